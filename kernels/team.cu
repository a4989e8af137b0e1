/* team.cu: the threads that share a task, and the memory they see. A team is a whole grid in the
 * steps schedule and one block in the fused ones, so each task is written once for both. */

/* Every kernel starts with these. */
#define GT_PARAMETERS                                                                                        \
    GT_GLOBAL float *v, GT_GLOBAL float *u, GT_GLOBAL const int *tables, GT_GLOBAL const gt_step *steps,     \
        GT_GLOBAL gt_report *report, GT_GLOBAL const float *x, GT_GLOBAL const float *y,                     \
        GT_GLOBAL float *result, GT_GLOBAL float *first_moments, GT_GLOBAL float *second_moments,            \
        GT_GLOBAL float *workspace, gt_spread spread
#define GT_ARGUMENTS                                                                                         \
    v, u, tables, steps, report, x, y, result, first_moments, second_moments, workspace, spread

typedef struct {
    GT_GLOBAL float *v, *u, *result, *first_moments, *second_moments, *workspace, *packed, *scratch;
    GT_GLOBAL const float *x, *y;
    GT_GLOBAL const int *tables, *listing;
    GT_GLOBAL const gt_step *step;
    GT_GLOBAL gt_report *report;
    int rows, first_row;                /* V's rows, and where they start in the batch */
    int row, row_step, item, item_step; /* this thread's share */
    int member, members;                /* within a block */
    int held;
} gt_team;

#define GT_WORKSPACE(t, place) ((t)->workspace + (gt_size)(place)*GT_WORKSPACE_UNIT)

GT_INLINE gt_team gt_grid_team(GT_PARAMETERS) {
    int width = 1 << spread.row_bits, height = GT_BLOCK >> spread.row_bits;
    gt_team t;
    t.v = spread.uniform ? u : v;
    t.u = u;
    t.result = result;
    t.first_moments = first_moments;
    t.second_moments = second_moments;
    t.workspace = workspace;
    t.packed = GT_WORKSPACE(&t, spread.packed);
    t.scratch = GT_WORKSPACE(&t, spread.scratch);
    t.listing = (GT_GLOBAL const int *)GT_WORKSPACE(&t, spread.listing);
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
    t.held = spread.held;
    return t;
}

#define GT_BEGIN(team)                                                                                       \
    gt_team team = gt_grid_team(GT_ARGUMENTS);                                                               \
    gt_await_previous_kernel()

/* In a fused kernel V is small and each thread has one row, which saves a loop and wide offsets. */
#ifdef GT_TILE_ROWS
#ifndef GT_PLACE_OF
#define GT_PLACE_OF(slot) (slot)
#endif
#define GT_EACH_ROW(t, name) for (int name = (t)->row, gt_once = 1; gt_once; gt_once = 0)
#define GT_V(t, slot, row) (t)->v[GT_PLACE_OF(slot) * (t)->rows + (row)]
#else
#define GT_EACH_ROW(t, name) for (int name = (t)->row; name < (t)->rows; name += (t)->row_step)
#define GT_V(t, slot, row) (t)->v[(gt_size)(slot) * (t)->rows + (row)]
#endif
#define GT_EACH_ITEM(t, name, count) for (int name = (t)->item; name < (count); name += (t)->item_step)
#define GT_AT(t, index, i) gt_index_at(index, (t)->tables, i)

GT_INLINE float gt_team_random(const gt_team *t, int row, int stream) {
    return gt_random_value(t->step->random_key, t->step->first_row + t->first_row + row, stream);
}

GT_INLINE void gt_deliver(const gt_team *t, gt_destination destination, int i, int row, float gradient) {
    GT_GLOBAL float *out = &GT_V(t, GT_AT(t, destination.at, i), row);
    *out = destination.mode == GT_ACCUMULATE ? *out + gradient : gradient;
}

GT_INLINE int gt_data_row(GT_GLOBAL const gt_step *step, int row) {
    return gt_shuffled_row(step->shuffle_key, step->shuffled_rows, step->first_row - step->absent_rows + row);
}

/* What a load puts in one column's slot for one row of the data, unless that is a blank. */
GT_INLINE float gt_loaded(const gt_team *t, gt_load load, int data_row, int column) {
    if (load.labels)
        return t->y[data_row] == (float)(column + 1);
    return (load.targets ? t->y : t->x)[(gt_size)data_row * load.columns + column];
}
