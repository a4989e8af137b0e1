#include "backend/gpu/forms/storage.h"

#include <string.h>

#include "ir/spans.h"

enum { MOST_TASKS = 2048 }; /* the search is quadratic */

typedef struct {
    gt_scheduler *scheduler;
    gt_spans *spans; /* by task */
    bool *in_library;
} survey;

bool gt_is_long_map(const gt_scheduler *s, const gt_task *task) {
    int32_t rows = s->run->rows;
    return gt_is_map(task) && s->tunes && !task->invariant && gt_has_long_rows(s) &&
           (int64_t)task->map.lanes * rows >= GT_LONG_VALUES &&
           gt_operand_count(s->program, task) <= GT_LONG_MAP_LEAVES;
}

const gt_region *gt_region_at(const gt_scheduler *s, const gt_task *task, gt_index index) {
    for (gt_region *r = s->regions.at; gt_is_run(index) && r < s->regions.at + s->regions.count; r++)
        if (index.base >= r->storage.first && index.base < r->storage.first + r->count &&
            gt_is_alive(r->lifetime, gt_time_of(s->program, task)))
            return r;
    return NULL;
}

gt_storage gt_storage_of(const gt_scheduler *s, const gt_task *task, gt_index index) {
    const gt_region *region = gt_region_at(s, task, index);
    return region ? region->storage : (gt_storage){.as_floats = true, .bf16 = -1, .bias = -1};
}

int32_t gt_row_sums_of(const gt_scheduler *s, const gt_task *writer, gt_index index) {
    const gt_region *region = gt_region_at(s, writer, index);
    return region && region->writer == writer ? region->row_sums : -1;
}

/* What the tasks do with some activations. */
typedef struct {
    const gt_task *writer;
    int32_t writes, map_reads, library_reads, other_reads;
    int32_t row_sums;  /* the number of a task that does no more than sum them, or -1 */
    bool feeds_floats; /* some map that reads them keeps a result as floats */
} uses;

static bool writes_floats(const survey *v, int32_t task) {
    const gt_spans *spans = &v->spans[task];
    for (const gt_span *span = spans->at; span < spans->at + spans->count; span++)
        if (span->writes && gt_storage_of(v->scheduler, v->scheduler->tasks[task], span->index).as_floats)
            return true;
    return false;
}

static bool only_sums_rows(const gt_task *task) {
    return task->kind == GT_TASK_SDDMM && gt_has_single_entries(&task->spmm) &&
           gt_index_is_none(task->spmm.factor) && gt_is_run(task->spmm.out) && !task->spmm.accumulate;
}

static uses find_uses(const survey *v, int32_t first, int32_t count, gt_lifetime lifetime) {
    const gt_scheduler *s = v->scheduler;
    const gt_span whole = {.first = first, .end = first + count, .stride = 1};
    uses found = {.row_sums = -1};
    for (int32_t i = 0; i < s->task_count; i++)
        for (const gt_span *span = v->spans[i].at; span < v->spans[i].at + v->spans[i].count; span++) {
            if (!gt_may_overlap(span, &whole) || !gt_is_alive(lifetime, gt_time_of(s->program, s->tasks[i])))
                continue;
            bool inside = gt_is_run(span->index) && span->first >= first && span->end <= whole.end;
            bool exact = inside && span->count == count;
            if (span->writes) {
                found.writer = found.writes++ == 0 && exact ? s->tasks[i] : NULL;
            } else if (exact && v->in_library[i]) {
                found.library_reads++;
            } else if (exact && found.row_sums < 0 && only_sums_rows(s->tasks[i])) {
                found.row_sums = i;
            } else if (inside && gt_is_long_map(s, s->tasks[i])) {
                found.map_reads++;
                found.feeds_floats |= writes_floats(v, i);
            } else {
                found.other_reads++;
            }
        }
    return found;
}

/* With lines of zeros after it, for a GEMM that pads its sizes. */
static int32_t reserve_bf16(gt_scheduler *s, int32_t count) {
    return gt_reserve_workspace(s, (count + 7 * (int64_t)s->program->most_positions) * s->run->rows / 2);
}

static bool sums_rows_already(const gt_scheduler *s, const gt_task *writer) {
    for (const gt_region *r = s->regions.at; r < s->regions.at + s->regions.count; r++)
        if (r->writer == writer && r->row_sums >= 0)
            return true;
    return false;
}

/* A map writes the operand as the library wants it, and sums it on the way. */
static void plan_operand(const survey *v, const gt_task *task, int32_t first, int32_t count) {
    gt_scheduler *s = v->scheduler;
    if (gt_region_at(s, task, (gt_index){first, 1, -1}))
        return;
    gt_lifetime lifetime = gt_lifetime_of(s->program, task, first);
    uses u = find_uses(v, first, count, lifetime);
    if (!u.writer || !gt_is_long_map(s, u.writer))
        return;
    bool sums = u.row_sums >= 0 && u.writer->kind == GT_TASK_MAP_ADJOINT && !sums_rows_already(s, u.writer);
    gt_region region = {
        count, {first, true, -1, -1, 1}, u.writer, sums ? s->tasks[u.row_sums]->spmm.out.base : -1, lifetime};
    if (gt_uses_bf16(s)) {
        region.storage.bf16 = reserve_bf16(s, count);
        region.storage.as_floats = u.map_reads + u.other_reads > 0 || (u.row_sums >= 0 && !sums);
    }
    GT_PUSH(s->arena, s->regions, region);
    if (sums)
        v->spans[u.row_sums].count = 0;
}

/* The maps that read the result add its bias. If all that they make is rounded anyway, so may it be. */
static void plan_result(const survey *v, const gt_task *task) {
    gt_scheduler *s = v->scheduler;
    const gt_gemm *p = &task->gemm;
    const int32_t count = p->units * p->positions;
    gt_lifetime lifetime = gt_lifetime_of(s->program, task, p->out);
    uses u = find_uses(v, p->out, count, lifetime);
    if (u.writer != task || p->accumulate || u.library_reads + u.other_reads > 0 || u.row_sums >= 0 ||
        u.map_reads == 0)
        return;
    bool bf16 = gt_uses_bf16(s) && !u.feeds_floats;
    if (!bf16 && p->bias < 0)
        return;
    gt_region region = {count,
                        {p->out, !bf16, bf16 ? reserve_bf16(s, count) : -1, p->bias, p->positions},
                        task,
                        -1,
                        lifetime};
    GT_PUSH(s->arena, s->regions, region);
}

void gt_plan_storage(gt_scheduler *s) {
    if (!s->tunes || s->task_count > MOST_TASKS)
        return;
    survey v = {s, GT_TAKE(s->arena, gt_spans, s->task_count), GT_TAKE(s->arena, bool, s->task_count)};
    bool any = false;
    for (int32_t i = 0; i < s->task_count; i++)
        if (s->tasks[i]->kind == GT_TASK_GEMM || s->tasks[i]->kind == GT_TASK_GEMM_GRADIENT)
            any |= v.in_library[i] = s->tasks[i]->gemm.in >= 0 && gt_matmul_of(s, s->tasks[i]).tile == 0;
    if (!any)
        return;
    for (int32_t i = 0; i < s->task_count; i++)
        gt_add_spans(s->arena, s->program, s->tasks[i], &v.spans[i]);
    for (int32_t i = 0; i < s->task_count; i++) {
        const gt_gemm *p = &s->tasks[i]->gemm;
        if (v.in_library[i])
            plan_operand(&v, s->tasks[i], p->in, p->sources * p->positions);
        if (v.in_library[i] && s->tasks[i]->kind == GT_TASK_GEMM_GRADIENT)
            plan_operand(&v, s->tasks[i], p->out, p->units * p->positions);
    }
    for (int32_t i = 0; i < s->task_count; i++)
        if (v.in_library[i] && s->tasks[i]->kind == GT_TASK_GEMM)
            plan_result(&v, s->tasks[i]);
    int32_t kept = s->end_row_task;
    for (int32_t i = kept; i < s->task_count; i++)
        if (s->tasks[i]->kind != GT_TASK_SDDMM || v.spans[i].count > 0)
            s->tasks[kept++] = s->tasks[i];
    s->task_count = kept;
}
