#include "runtime/layout_moves.h"

#include <stdlib.h>
#include <string.h>

#include "backend/scatter.h"
#include "base/arena.h"
#include "base/random.h"

/* A shorter run is moved value by value, unless it is the only one. A GPU takes a launch for each run, and
 * one for all single values. */
enum { SHORTEST_HOST_RUN = 16, SHORTEST_DEVICE_RUN = 1 << 16 };

/* In place of the offset that a value comes from. */
enum { HOLE = -1, KEPT = -2 };

typedef struct {
    int32_t from, to;
} pair;

typedef struct {
    pair first;
    int32_t length;
} run;

struct gt_layout_move {
    gt_layout_move *next;
    gt_placement from, to;
    uint64_t slots_hash; /* of those that it moves */
    int32_t run_count, single_count;
    run *runs; /* in the same allocation, as is the next */
    pair *singles;
    gt_buffer singles_on_gpu;
};

void gt_layout_moves_free(gt_layout_moves *moves) {
    while (moves->first) {
        gt_layout_move *move = moves->first;
        moves->first = move->next;
        gt_layout_assign(&move->from.layout, NULL);
        gt_layout_assign(&move->to.layout, NULL);
        gt_buffer_free(&move->singles_on_gpu);
        free(move);
    }
}

static size_t bytes_of_move(int32_t runs, int32_t singles) {
    return sizeof(gt_layout_move) + (size_t)runs * sizeof(run) + (size_t)singles * sizeof(pair);
}

size_t gt_layout_moves_bytes(const gt_layout_moves *moves) {
    size_t bytes = 0;
    for (const gt_layout_move *move = moves->first; move; move = move->next)
        bytes += bytes_of_move(move->run_count, move->single_count) + move->singles_on_gpu.bytes;
    return bytes;
}

static int32_t extent_of(gt_placement p) {
    return gt_used_offsets(p.layout, p.slot_count);
}

/* Negative for a slot that is not used. */
static int32_t offset_of(gt_placement p, int32_t slot) {
    int32_t offset = slot < p.slot_count ? gt_parameter_offset(p.layout, slot) : -1;
    return offset < extent_of(p) ? offset : -1;
}

typedef struct {
    gt_layout_move head;
    bool is_on_host;
    int32_t *sources; /* by new offset */
    bool *is_taken;   /* by old offset */
    GT_LIST(run) runs;
    GT_LIST(pair) singles;
    gt_layout_move *made;
} comparison;

static void find_sources(gt_arena *arena, comparison *c) {
    const gt_placement from = c->head.from, to = c->head.to;
    c->sources = gt_arena_filled(arena, (size_t)extent_of(to), HOLE);
    c->is_taken = GT_TAKE(arena, bool, extent_of(from));
    for (int32_t slot = 0; slot < GT_MAX(from.slot_count, to.slot_count); slot++) {
        int32_t source = offset_of(from, slot), target = offset_of(to, slot);
        if (source >= 0)
            c->is_taken[source] = true;
        if (target >= 0)
            c->sources[target] = source >= 0 ? source : KEPT;
        if (source >= 0 && target >= 0)
            c->head.slots_hash = gt_mix(c->head.slots_hash, (uint64_t)slot);
    }
}

static bool is_hole_in_both(const comparison *c, int32_t source, int32_t target) {
    return !c->is_taken[source] && c->sources[target] == HOLE;
}

/* The next run at or after `target`, which is empty if there is none. Holes hold zeros, so it may span those
 * of both layouts. */
static run next_run(const comparison *c, int32_t target) {
    const int32_t from_end = extent_of(c->head.from), to_end = extent_of(c->head.to), lowest = target;
    while (target < to_end && c->sources[target] < 0)
        target++;
    if (target == to_end)
        return (run){.length = 0};
    int32_t source = c->sources[target];
    while (target > lowest && source > 0 && is_hole_in_both(c, source - 1, target - 1))
        source--, target--;
    run found = {{source, target}, 0};
    for (; target < to_end && source < from_end; source++, target++)
        if (c->sources[target] == source)
            found.length = target + 1 - found.first.to;
        else if (!is_hole_in_both(c, source, target))
            break;
    return found;
}

static int32_t shortest_run(const comparison *c) {
    run first = next_run(c, 0);
    bool is_alone = next_run(c, first.first.to + first.length).length == 0;
    return is_alone ? 1 : c->is_on_host ? SHORTEST_HOST_RUN : SHORTEST_DEVICE_RUN;
}

static gt_status compare(gt_arena *arena, void *context, gt_error *err) {
    comparison *c = context;
    find_sources(arena, c);
    const int32_t shortest = shortest_run(c);
    for (run r = next_run(c, 0); r.length > 0; r = next_run(c, r.first.to + r.length)) {
        if (r.length >= shortest)
            GT_PUSH(arena, c->runs, r);
        for (int32_t target = r.first.to; r.length < shortest && target < r.first.to + r.length; target++)
            if (c->sources[target] >= 0)
                GT_PUSH(arena, c->singles, (pair){c->sources[target], target});
    }
    gt_layout_move *move = c->made = gt_allocate(1, bytes_of_move(c->runs.count, c->singles.count), err);
    if (!move)
        return GT_ENOMEM;
    *move = c->head;
    move->from.layout = move->to.layout = NULL;
    gt_layout_assign(&move->from.layout, c->head.from.layout);
    gt_layout_assign(&move->to.layout, c->head.to.layout);
    move->runs = (run *)(move + 1);
    move->singles = (pair *)(move->runs + c->runs.count);
    for (; move->run_count < c->runs.count; move->run_count++)
        move->runs[move->run_count] = c->runs.at[move->run_count];
    for (; move->single_count < c->singles.count; move->single_count++)
        move->singles[move->single_count] = c->singles.at[move->single_count];
    return GT_OK;
}

static bool is_same(gt_placement a, gt_placement b) {
    return a.layout == b.layout && a.slot_count == b.slot_count;
}

/* Gives NULL where the layouts are the same, and a plain copy will do. */
static gt_status find_move(gt_layout_moves *moves, const gt_copy *from, const gt_copy *to,
                           gt_layout_move **out, gt_error *err) {
    *out = NULL;
    if (from->placement.layout == to->placement.layout)
        return GT_OK;
    for (*out = moves->first; *out; *out = (*out)->next)
        if (is_same((*out)->from, from->placement) && is_same((*out)->to, to->placement))
            return GT_OK;
    comparison c = {{moves->first, from->placement, to->placement, .slots_hash = 0},
                    .is_on_host = gt_has_host_memory(to->buffers[0]->device)};
    GT_TRY(gt_with_arena(compare, &c, err));
    *out = moves->first = c.made;
    return GT_OK;
}

#define SCATTER(type)                                                                                        \
    for (const pair *p = move->singles, *end = p + move->single_count; p < end; p++)                         \
        memcpy(new + (size_t)p->to * sizeof(type), old + (size_t)p->from * sizeof(type), sizeof(type));

static void scatter(const gt_layout_move *move, gt_dtype dtype, char *restrict new,
                    const char *restrict old) {
    if (dtype == GT_FLOAT64)
        SCATTER(double)
    else
        SCATTER(float)
}

/* For the members of a population, whose programs are on a device of their own. */
static gt_status move_between_devices(const gt_layout_move *move, const gt_buffer *from, const gt_buffer *to,
                                      gt_dtype dtype, gt_error *err) {
    const size_t old_bytes = gt_bytes_of(dtype, extent_of(move->from)),
                 new_bytes = gt_bytes_of(dtype, extent_of(move->to));
    char *old = gt_allocate(old_bytes + new_bytes, 1, err);
    gt_status status = old ? gt_buffer_read(from, 0, old, old_bytes, err) : GT_ENOMEM;
    if (status == GT_OK)
        status = gt_buffer_read(to, 0, old + old_bytes, new_bytes, err);
    if (status == GT_OK) {
        scatter(move, dtype, old + old_bytes, old);
        status = gt_buffer_write(to, 0, old + old_bytes, new_bytes, err);
    }
    free(old);
    return status;
}

static gt_status move_singles(gt_layout_move *move, const gt_buffer *from, const gt_buffer *to,
                              gt_dtype dtype, gt_error *err) {
    if (gt_has_host_memory(from->device) && gt_has_host_memory(to->device)) {
        scatter(move, dtype, to->memory, from->memory);
        return GT_OK;
    }
    if (from->device != to->device)
        return move_between_devices(move, from, to, dtype, err);
    GT_TRY(gt_keep_places(&move->singles_on_gpu, to->device, move->singles,
                          (size_t)move->single_count * sizeof(pair), err));
    return gt_buffer_move(to, from, &move->singles_on_gpu, gt_element_bytes(dtype), err);
}

static gt_status copy_run(run r, int32_t first, const gt_buffer *from, const gt_buffer *to, gt_dtype dtype,
                          gt_error *err) {
    int32_t skipped = GT_MIN(GT_MAX(first - r.first.to, 0), r.length);
    return gt_buffer_copy(to, gt_bytes_of(dtype, r.first.to + skipped), from,
                          gt_bytes_of(dtype, r.first.from + skipped), gt_bytes_of(dtype, r.length - skipped),
                          err);
}

static gt_status apply(gt_layout_move *move, int32_t first, const gt_buffer *from, const gt_buffer *to,
                       gt_dtype dtype, gt_error *err) {
    if (move->single_count > 0)
        GT_TRY(move_singles(move, from, to, dtype, err));
    for (const run *r = move->runs; r < move->runs + move->run_count; r++)
        GT_TRY(copy_run(*r, first, from, to, dtype, err));
    return GT_OK;
}

gt_status gt_count_common_offsets(gt_layout_moves *moves, const gt_copy *from, const gt_copy *to,
                                  int32_t *count, gt_error *err) {
    gt_layout_move *move;
    GT_TRY(find_move(moves, from, to, &move, err));
    bool starts_alike = move && move->run_count > 0 && move->runs->first.from == move->runs->first.to;
    *count = starts_alike && move->runs->first.to == 0 ? move->runs->length : 0;
    return GT_OK;
}

/* Heads on one trunk all have the same slots to give, and the newest will do. */
static bool is_outdated(gt_layout_move *const *chosen, int which) {
    for (int newer = 0; chosen[which] && newer < which; newer++)
        if (chosen[newer] && chosen[newer]->slots_hash == chosen[which]->slots_hash)
            return true;
    return false;
}

gt_status gt_catch_up(gt_layout_moves *moves, const gt_copy *target, int32_t first, const gt_copy *sources,
                      int count, gt_dtype dtype, gt_error *err) {
    gt_layout_move *chosen[GT_MOST_COPIES] = {0};
    for (int i = 0; i < count; i++)
        GT_TRY(find_move(moves, &sources[i], target, &chosen[i], err));
    for (int i = count - 1; i >= 0; i--)
        for (int k = 0; k < 2 && target->buffers[k] && !is_outdated(chosen, i); k++) {
            const gt_buffer *from = sources[i].buffers[k], *to = target->buffers[k];
            run all = {{0, 0}, GT_MIN(extent_of(sources[i].placement), extent_of(target->placement))};
            GT_TRY(chosen[i] ? apply(chosen[i], first, from, to, dtype, err)
                             : copy_run(all, first, from, to, dtype, err));
        }
    return GT_OK;
}
