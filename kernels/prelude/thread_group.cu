/* thread_group.cu: the threads that share a task, and the memory they see. A thread group is a whole grid in
 * the steps schedule and one block in the fused ones, so each task is written once for both. */

/* Every kernel starts with these. */
#define GT_KERNEL_PARAMETERS                                                                                 \
    GT_GLOBAL gt_real *activations, GT_GLOBAL gt_real *parameters, GT_GLOBAL const int *tables,              \
        GT_GLOBAL const gt_step *steps, GT_GLOBAL gt_report *report, GT_GLOBAL const gt_real *x,             \
        GT_GLOBAL const gt_real *y, GT_GLOBAL gt_real *result, GT_GLOBAL gt_real *first_moments,             \
        GT_GLOBAL gt_real *second_moments, GT_GLOBAL const gt_real *own_settings,                            \
        GT_GLOBAL gt_real *workspace, gt_spread spread
#define GT_ARGUMENTS                                                                                         \
    activations, parameters, tables, steps, report, x, y, result, first_moments, second_moments,             \
        own_settings, workspace, spread

typedef struct {
    GT_GLOBAL gt_real *activations, *parameters, *result, *first_moments, *second_moments, *workspace,
        *packed, *scratch;
    GT_GLOBAL const gt_real *x, *y, *own_settings;
    GT_GLOBAL const int *tables, *launch_tables;
    GT_GLOBAL const gt_step *step;
    GT_GLOBAL gt_report *report;
    int rows, first_row;                /* of the activations, and where they start in the batch */
    int row, row_step, item, item_step; /* this thread's share */
    int member, members;                /* within a block */
    int mask;
} gt_threads;

#define GT_WORKSPACE(t, offset) ((t)->workspace + (gt_size)(offset)*GT_WORKSPACE_UNIT)

GT_INLINE gt_threads gt_grid_threads(GT_KERNEL_PARAMETERS) {
    int width = 1 << spread.row_bits, height = GT_BLOCK >> spread.row_bits;
    gt_threads t;
    t.activations = spread.invariant ? parameters : activations;
    t.parameters = parameters;
    t.result = result;
    t.first_moments = first_moments;
    t.second_moments = second_moments;
    t.own_settings = own_settings;
    t.workspace = workspace;
    t.packed = GT_WORKSPACE(&t, spread.packed);
    t.scratch = GT_WORKSPACE(&t, spread.scratch);
    t.launch_tables = (GT_GLOBAL const int *)GT_WORKSPACE(&t, spread.launch_tables);
    t.x = x;
    t.y = y;
    t.tables = tables;
    t.step = steps + spread.step;
    t.report = report;
    t.rows = spread.rows;
    t.first_row = 0;
    t.row = GT_BLOCK_NUMBER % spread.row_blocks * width + (GT_THREAD & (width - 1));
    t.row_step = spread.row_blocks * width;
    t.item = GT_BLOCK_NUMBER / spread.row_blocks * height + (GT_THREAD >> spread.row_bits);
    t.item_step = GT_BLOCK_COUNT / spread.row_blocks * height;
    t.member = GT_THREAD;
    t.members = GT_BLOCK;
    t.mask = spread.mask;
    return t;
}

#define GT_BEGIN(group)                                                                                      \
    gt_threads group = gt_grid_threads(GT_ARGUMENTS);                                                        \
    GT_KEEP_ORDER(spread.is_independent)

/* A thread's place in a grid that covers items x ways x rows once. Past the end it repeats the last. */
typedef struct {
    int item, way, row;
    int ways, apart;      /* the threads of one result, and their distance */
    int exists, finishes; /* the second only for the first way */
} gt_split;

GT_INLINE gt_split gt_split_of(gt_spread spread, int items) {
    const int width = 1 << spread.row_bits, bits = spread.row_bits + spread.way_bits;
    const int row = GT_BLOCK_NUMBER % spread.row_blocks * width + (GT_THREAD & (width - 1)),
              item = GT_BLOCK_NUMBER / spread.row_blocks * (GT_BLOCK >> bits) + (GT_THREAD >> bits),
              way = GT_THREAD >> spread.row_bits & ((1 << spread.way_bits) - 1),
              exists = item < items && row < spread.rows;
    const gt_split split = {min(item, items - 1), way,   min(row, spread.rows - 1),
                            1 << spread.way_bits, width, exists,
                            exists && way == 0};
    return split;
}

/* In a fused kernel the activations are few and each thread has one row, which saves a loop and wide
 * offsets. */
#ifdef GT_TILE_ROWS
#ifndef GT_OFFSET_OF
#define GT_OFFSET_OF(offset) (offset)
#endif
#define GT_ROLLED
#define GT_EACH_ROW(t, name) for (int name = (t)->row, gt_once = 1; gt_once; gt_once = 0)
#define GT_ACTIVATION(t, offset, row) (t)->activations[GT_OFFSET_OF(offset) * (t)->rows + (row)]
#else
#define GT_ROLLED                                                                                            \
    _Pragma("unroll 1") /* a grid's threads seldom loop, and unrolling doubles the time to compile */
#define GT_EACH_ROW(t, name) for (int name = (t)->row; name < (t)->rows; name += (t)->row_step)
#define GT_ACTIVATION(t, offset, row) (t)->activations[(gt_size)(offset) * (t)->rows + (row)]
#endif
#define GT_EACH_ITEM(t, name, count) for (int name = (t)->item; name < (count); name += (t)->item_step)
#define GT_AT(t, index, i) gt_index_at(index, (t)->tables, i)

GT_INLINE gt_real gt_row_random(const gt_threads *t, int row, int stream) {
    return gt_random_value(t->step->random_key, t->step->first_row + t->first_row + row, stream);
}

GT_INLINE void gt_deliver(const gt_threads *t, gt_destination destination, int i, int row, gt_real gradient) {
    GT_GLOBAL gt_real *out = &GT_ACTIVATION(t, GT_AT(t, destination.at, i), row);
    *out = destination.mode == GT_ACCUMULATE ? *out + gradient : gradient;
}

GT_INLINE int gt_data_row(GT_GLOBAL const gt_step *step, int row) {
    return gt_shuffled_row(step->shuffle_key, step->shuffled_rows, step->first_row - step->absent_rows + row);
}

/* What a load puts in one column's activation for one row of the data, unless that is masked. */
GT_INLINE gt_real gt_loaded(const gt_threads *t, gt_load load, int data_row, int column) {
    if (load.labels)
        return t->y[data_row] == (gt_real)(column + 1);
    return (load.targets ? t->y : t->x)[(gt_size)data_row * load.columns + column];
}
