#include "backend/gpu/forms/dynamic_sums.h"

#include "backend/gpu/forms/staging.h"

#include "kernels/shared/edges.h"

#include "kernels/shared/dynamic_layout.h" /* after the edges that it builds on */

enum { RECORD = GT_WARP * GT_RECORD_TERMS, SHARE = GT_STAGED_THREADS / GT_WARP /* slices */ };
enum { MOST_EDGES = 1 << 26 }; /* so that no table outgrows an int */

struct gt_dynamic_plan {
    gt_dynamic_layout layout;
    GT_LIST(gt_dynamic_sum) sums;
    GT_LIST(gt_dynamic_side) sides;
    gt_ints tasks; /* by side */
    int32_t scratch, slices;
    int32_t gradient_slices, gradient_records, most_shares, least_shares;
    gt_ints staged; /* by all gradients */
};

static bool is_sum(const gt_program *p, const gt_dynamic_tasks *layer) {
    return p->tasks.at[layer->forward].kind == GT_TASK_SPMM;
}

static int32_t count_passes(const gt_gpu_limits *limits, int32_t ends) {
    return gt_pieces(ends, GT_MIN(gt_spmm_room(limits), GT_MOST_STAGED));
}

bool gt_suits_dynamic_sums(const gt_program *p, const gt_gpu_limits *limits, int32_t rows) {
    bool suits = limits->has_warps && p->dtype == GT_FLOAT32 && gt_sddmm_room(limits) > 0 &&
                 (p->schedule == GT_ANY_SCHEDULE || p->schedule == GT_STEPS_SCHEDULE);
    int64_t edges = 0;
    for (const gt_dynamic_tasks *l = p->dynamic.at; suits && l < p->dynamic.at + p->dynamic.count; l++) {
        edges += l->count;
        suits = !is_sum(p, l) ||
                (gt_is_worth_staging(l->count, rows) &&
                 gt_reuses_stage(l->count, l->inputs, (int64_t)count_passes(limits, l->inputs) * l->units) &&
                 gt_reuses_stage(l->count, l->units, (int64_t)count_passes(limits, l->units) * l->inputs));
    }
    return suits && edges <= MOST_EDGES;
}

/* Zeros in the launch tables. */
static int32_t reserve(gt_scheduler *s, int64_t count) {
    gt_ints *tables = &s->schedule->launch_tables;
    const int32_t first = gt_list(s, NULL, 0);
    GT_RESERVE(s->arena, *tables, count);
    gt_extend_with_zeros(s->arena, tables, first + (int32_t)count);
    return first;
}

static int32_t take_scratch(gt_dynamic_plan *plan, int32_t count) {
    const int32_t first = plan->scratch;
    plan->scratch += count + count % 2;
    return first;
}

static int32_t list_offsets(gt_scheduler *s, gt_index index, int32_t count) {
    const int32_t first = reserve(s, count);
    for (int32_t i = 0; i < count; i++)
        s->schedule->launch_tables.at[first + i] = gt_at(s->program, index, i);
    return first;
}

/* In each pass, each number of ways may end with a slice that is not full. A piece wastes less than a record.
 * Every slice but a first is no longer than the mean of the one before, and those are as long as `firsts`. */
static void bound_slices(gt_dynamic_side *side, int32_t terms, int32_t pieces, int32_t ways, int32_t firsts) {
    side->most_slices = pieces / GT_WARP + side->passes * ways;
    side->most_records =
        gt_pieces(gt_pieces(terms, GT_RECORD_TERMS) + pieces, GT_WARP) + side->passes * firsts;
}

static void add_side(gt_scheduler *s, int32_t task, gt_dynamic_side side) {
    gt_dynamic_plan *plan = s->dynamic;
    side.bounds = reserve(s, side.passes + 1);
    side.pieces =
        take_scratch(plan, side.most_slices * GT_WARP * (int32_t)(sizeof(gt_dynamic_piece) / sizeof(int)));
    plan->slices += side.most_slices;
    GT_PUSH(s->arena, plan->sides, side);
    GT_PUSH(s->arena, plan->tasks, task);
}

static void add_spmm(gt_scheduler *s, int32_t task, int32_t edges, int32_t first_row, int32_t ends) {
    const gt_spmm *spmm = &s->program->tasks.at[task].spmm;
    gt_dynamic_side side = {false, first_row, spmm->count, ends, .passes = count_passes(s->limits, ends)};
    bound_slices(&side, edges, side.passes * side.rows + edges / (GT_USUAL_PIECE / 2), GT_MOST_WAY_BITS + 1,
                 GT_MOST_WAY_BITS * GT_USUAL_PIECE / GT_RECORD_TERMS + GT_MOST_RECORDS);
    side.outs = list_offsets(s, spmm->out, side.rows);
    side.biases = list_offsets(s, spmm->bias, side.rows);
    side.starts = reserve(s, side.most_slices + 1);
    side.owners = reserve(s, (int64_t)side.most_slices * GT_WARP);
    side.ways = reserve(s, side.most_slices);
    side.offsets = reserve(s, (int64_t)side.most_records * RECORD / 2);
    const int32_t count = side.most_records * RECORD + side.most_slices * GT_WARP;
    gt_ints values = {gt_arena_filled(s->arena, (size_t)count, GT_PACK_ZERO), count, count};
    side.values = gt_pack_parameters(s, &values);
    gt_arena_drop(s->arena, values.at);
    add_side(s, task, side);
}

/* The task's rows after those of the edges are the gradients of biases, in the order of their units. */
static int32_t list_bias_gradients(gt_scheduler *s, const gt_dynamic_tasks *layer) {
    const gt_program *p = s->program;
    const gt_spmm *sddmm = &p->tasks.at[layer->gradient].spmm;
    const int32_t first = reserve(s, layer->units);
    for (int32_t unit = 0, r = layer->count; unit < layer->units; unit++) {
        const bool has_bias = r < sddmm->count && gt_at(p, sddmm->source, r) == layer->gradients[unit];
        s->schedule->launch_tables.at[first + unit] = has_bias ? gt_at(p, sddmm->out, r++) : -1;
    }
    return first;
}

static void add_sddmm(gt_scheduler *s, const gt_dynamic_tasks *layer, int32_t first_row) {
    enum { LONGEST = GT_STAGED_RECORDS * GT_RECORD_TERMS };
    gt_dynamic_plan *plan = s->dynamic;
    const int32_t terms = layer->count + layer->units;
    gt_dynamic_side side = {true,
                            first_row,
                            layer->units,
                            layer->inputs,
                            gt_pieces(layer->inputs, gt_sddmm_room(s->limits)),
                            .first_staged = plan->staged.count,
                            .first_slice = plan->gradient_slices,
                            .first_record = plan->gradient_records};
    bound_slices(&side, terms, (int32_t)GT_MIN((int64_t)side.passes * side.rows + terms / LONGEST, terms), 1,
                 GT_STAGED_RECORDS);
    side.outs = gt_list(s, layer->gradients, layer->units);
    side.biases = list_bias_gradients(s, layer);
    side.staged = gt_list(s, layer->sources, layer->inputs);
    for (int32_t i = 0; i < layer->inputs; i++)
        GT_PUSH(s->arena, plan->staged, layer->sources[i]);
    plan->gradient_slices += side.most_slices + 1;
    plan->gradient_records += side.most_records;
    plan->most_shares += side.most_slices / SHARE + side.passes;
    plan->least_shares += gt_pieces(layer->count, (int64_t)GT_STAGED_THREADS * LONGEST);
    add_side(s, layer->gradient, side);
}

static void add_layer(gt_scheduler *s, const gt_dynamic_tasks *layer, int32_t first_edge) {
    gt_dynamic_layout *layout = &s->dynamic->layout;
    const int32_t first_row = layout->row_count;
    GT_PUSH(s->arena, s->dynamic->sums,
            (gt_dynamic_sum){first_edge, layer->count, layer->inputs, layer->units, layout->edge_count,
                             first_row});
    layout->edge_count += layer->count;
    layout->row_count += layer->units + layer->inputs;
    add_spmm(s, layer->forward, layer->count, first_row, layer->inputs);
    if (layer->transposed >= 0)
        add_spmm(s, layer->transposed, layer->count, first_row + layer->units, layer->units);
    add_sddmm(s, layer, first_row);
}

static void remove_task(gt_scheduler *s, int32_t number) {
    int32_t i = 0;
    while (s->tasks[i] != &s->program->tasks.at[number])
        i++;
    memmove(s->tasks + i, s->tasks + i + 1, (size_t)(--s->task_count - i) * sizeof(const gt_task *));
    s->end_row_task -= i < s->end_row_task;
}

void gt_plan_dynamic_sums(gt_scheduler *s) {
    const gt_program *p = s->program;
    if (!p->has_moving_edges)
        return;
    s->dynamic = GT_TAKE(s->arena, gt_dynamic_plan, 1);
    for (int32_t i = 0, first_edge = 0; i < p->dynamic.count; first_edge += p->dynamic.at[i++].count) {
        const gt_dynamic_tasks *layer = &p->dynamic.at[i];
        if (!is_sum(p, layer))
            continue;
        add_layer(s, layer, first_edge);
        for (size_t k = 0; k < GT_LENGTH(layer->pieces); k++)
            if (layer->pieces[k] >= 0)
                remove_task(s, layer->pieces[k]);
    }
}

static const gt_dynamic_side *side_of(const gt_scheduler *s, const gt_task *task) {
    for (int32_t i = 0; s->dynamic && i < s->dynamic->sides.count; i++)
        if (task == &s->program->tasks.at[s->dynamic->tasks.at[i]])
            return &s->dynamic->sides.at[i];
    return NULL;
}

int32_t gt_count_dynamic_passes(const gt_scheduler *s, const gt_task *task) {
    const gt_dynamic_side *side = side_of(s, task);
    return side ? side->passes : 0;
}

void gt_describe_dynamic_pass(gt_scheduler *s, const gt_task *task, int32_t pass, gt_shared_spmm *spmm) {
    const gt_dynamic_side *side = side_of(s, task);
    const gt_dynamic_tasks *layer = &s->program->dynamic.at[task->dynamic_layer - 1];
    int32_t *ends = task == &s->program->tasks.at[layer->forward] ? layer->sources : layer->gradients;
    const int32_t first = (int32_t)((int64_t)side->ends * pass / side->passes),
                  count = (int32_t)((int64_t)side->ends * (pass + 1) / side->passes) - first;
    spmm->staging = (gt_staging){gt_list_index(s, &(gt_ints){.at = ends + first, .count = count}),
                                 count,
                                 gt_pieces(side->rows, GT_WARP),
                                 side->starts,
                                 side->owners,
                                 side->offsets,
                                 .sizes = side->bounds + pass,
                                 .ways = side->ways};
    spmm->records = side->most_records;
    spmm->values = side->values;
}

void gt_launch_dynamic_sddmms(gt_scheduler *s) {
    gt_dynamic_plan *plan = s->dynamic;
    if (!plan)
        return;
    const int32_t processors = s->limits->processors;
    gt_shared_sddmm sddmm = {.staging.sources = gt_list_index(s, &plan->staged),
                             .terms = plan->gradient_records * RECORD};
    gt_staging *staging = &sddmm.staging;
    staging->parts = GT_MIN(GT_MAX(processors / plan->least_shares, GT_USUAL_PARTS),
                            gt_pieces(s->run->rows, GT_STAGED_ROWS));
    staging->starts = reserve(s, plan->gradient_slices);
    staging->owners = reserve(s, (int64_t)plan->gradient_slices * GT_WARP);
    staging->offsets = reserve(s, sddmm.terms / 2);
    staging->sizes = plan->layout.grid = reserve(s, sizeof(gt_sddmm_grid) / sizeof(int));
    sddmm.shares = plan->layout.shares =
        reserve(s, plan->most_shares * (int64_t)(sizeof(gt_sddmm_part) / sizeof(int)));
    sddmm.outs = reserve(s, sddmm.terms);
    sddmm.sources = reserve(s, sddmm.terms);
    sddmm.factors = reserve(s, sddmm.terms);
    for (int32_t i = 0; i < plan->sides.count; i++) {
        gt_dynamic_side *side = &plan->sides.at[i];
        if (!side->is_gradient)
            continue;
        side->starts = staging->starts + side->first_slice;
        side->owners = staging->owners + side->first_slice * GT_WARP;
        side->offsets = staging->offsets;
        side->values = sddmm.outs;
        side->sources = sddmm.sources;
        side->factors = sddmm.factors;
        staging->count = GT_MAX(staging->count, gt_pieces(side->ends, side->passes));
        remove_task(s, plan->tasks.at[i]);
    }
    gt_add_shared_sddmm(s, &sddmm, GT_MAX(processors, GT_USUAL_PARTS * plan->most_shares),
                        GT_MODULE(s, "cuda/sparse/dynamic.cu", GT_SHARED_SDDMM_FILES));
}

void gt_launch_dynamic_layout(gt_scheduler *s) {
    gt_dynamic_plan *plan = s->dynamic;
    if (!plan)
        return;
    for (gt_dynamic_side *side = plan->sides.at; side < plan->sides.at + plan->sides.count; side++)
        side->values += side->is_gradient ? 0 : s->packed_offsets;
    gt_dynamic_layout *l = &plan->layout;
    l->list = s->run->edges.memory;
    l->side_count = plan->sides.count;
    l->processors = s->limits->processors;
    l->to_gradients = s->program->invariant_gradients;
    l->sums = gt_list(s, plan->sums.at, plan->sums.count * (int64_t)(sizeof *plan->sums.at / sizeof(int)));
    l->sides = gt_list(s, plan->sides.at, l->side_count * (int64_t)(sizeof *plan->sides.at / sizeof(int)));
    l->lengths = take_scratch(plan, l->row_count);
    l->row_starts = take_scratch(plan, l->row_count);
    l->arrivals = take_scratch(plan, l->edge_count);
    l->unsorted = take_scratch(plan, l->edge_count);
    l->terms = take_scratch(plan, 4 * l->edge_count);
    s->scratch_floats = GT_MAX(s->scratch_floats, plan->scratch);
    const int32_t by_edge = gt_pieces(l->edge_count, GT_BLOCK),
                  module = GT_MODULE(s, "shared/edges.h", "shared/dynamic_layout.h", "shared/staging.h",
                                     "portable/scan.cu", "cuda/sparse/dynamic_layout.cu");
    const struct {
        const char *name;
        int32_t blocks;
    } kernels[] = {{"gt_clear_rows_kernel", gt_pieces(l->row_count, GT_BLOCK)},
                   {"gt_measure_rows_kernel", by_edge},
                   {"gt_start_rows_kernel", 2 * plan->sums.count},
                   {"gt_gather_rows_kernel", by_edge},
                   {"gt_sort_rows_kernel", by_edge},
                   {"gt_cut_rows_kernel", l->side_count},
                   {"gt_fill_slices_kernel", gt_pieces(plan->slices, GT_BLOCK / GT_WARP)},
                   {"gt_share_slices_kernel", 1}};
    for (size_t i = 0; i < GT_LENGTH(kernels); i++) {
        gt_launch *launch = gt_add_launch(s, kernels[i].name, kernels[i].blocks, l, sizeof *l);
        launch->module = module;
        launch->follows_edges = true;
    }
}
