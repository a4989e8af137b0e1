#include "runtime/optimizer.h"

#include <math.h>
#include <stdlib.h>

#include "runtime/by_slot.h"
#include "runtime/own_settings.h"

gt_update_origin gt_origin_of_updates(const gt_optimizer *o, const gt_moments *moments) {
    const gt_step_counts *counts = moments->counts;
    return (gt_update_origin){o->rate,
                              o->momentum,
                              o->smoothing,
                              o->epsilon,
                              o->weight_decay,
                              o->clip_norm,
                              o->rule == GT_RULE_ADAM ? counts->fewest + moments->steps - counts->since : 0,
                              o->rule,
                              o->decoupled_decay,
                              gt_is_grouped(o),
                              gt_is_staggered(moments),
                              (int32_t)moments->dtype,
                              moments->span_count};
}

gt_update gt_optimizer_update(const gt_update_origin *o, int32_t i, double factor) {
    double rate = o->rate * factor, first_bias = 1, second_bias = 1;
    if (o->rule == GT_RULE_ADAM) {
        double step = (double)(o->steps + i + 1);
        first_bias = 1 - pow(o->momentum, step);
        second_bias = 1 - pow(o->smoothing, step);
    }
    /* Once the youngest needs no correction, none does. */
    bool staggers = o->is_staggered && gt_rounded_to((gt_dtype)o->dtype, GT_MIN(first_bias, second_bias)) < 1;
    gt_update update = {
        .rule = staggers ? GT_RULE_STAGGERED_ADAM : o->rule,
        .rate = staggers ? rate : rate / first_bias,
        .shrink = o->decoupled_decay ? 1 - rate * o->weight_decay : 1,
        .decay = o->decoupled_decay ? 0 : o->weight_decay,
        .momentum = o->momentum,
        .smoothing = o->smoothing,
        .first_gain = 1 - o->momentum,
        .second_gain = 1 - o->smoothing,
        .correction = 1 / sqrt(second_bias),
        .first_bias = first_bias,
        .second_bias = second_bias,
        .epsilon = o->epsilon,
        .clip_norm = o->clip_norm,
        .span_count = o->span_count,
    };
    if (o->is_grouped) {
        update.rule = GT_RULE_GROUPED + o->rule;
        update.rate = rate;
        update.correction = factor;
        update.shrink = o->decoupled_decay;
        update.decay = 0;
    }
    return update;
}

gt_status gt_moments_new(gt_model *model, gt_moments **out, gt_error *err) {
    gt_moments *moments = gt_allocate(1, sizeof *moments, err);
    if (!moments)
        return GT_ENOMEM;
    *moments = (gt_moments){.next = model->moments, .id = ++model->moments_made, .dtype = model->graph.dtype};
    *out = model->moments = moments;
    return GT_OK;
}

gt_moments *gt_moments_find(const gt_model *model, int64_t id) {
    gt_moments *moments = model->moments;
    while (moments && moments->id != id)
        moments = moments->next;
    return moments;
}

/* The buffer stays, since a loop may need new settings in it at each step. */
static void forget_own_settings(gt_moments *moments) {
    moments->has_own_settings = false;
    moments->span_count = 0;
}

void gt_moments_clear(gt_moments *moments) {
    while (moments->parked) {
        gt_parked_moments *parked = moments->parked;
        moments->parked = parked->older;
        gt_buffer_free(&parked->first);
        gt_buffer_free(&parked->second);
        gt_layout_assign(&parked->layout, NULL);
        free(parked);
    }
    gt_buffer_free(&moments->first);
    gt_buffer_free(&moments->second);
    gt_buffer_free(&moments->own_settings);
    forget_own_settings(moments);
    gt_layout_assign(&moments->layout, NULL);
}

void gt_moments_set_counts(gt_moments *moments, gt_step_counts *counts) {
    if (moments->counts != counts)
        forget_own_settings(moments);
    gt_step_counts_assign(&moments->counts, counts);
}

gt_status gt_moments_load_counts(gt_moments *moments, int64_t steps, const int32_t *counts,
                                 int32_t slot_count, gt_error *err) {
    gt_step_counts *made = NULL;
    GT_TRY(gt_step_counts_new(steps, counts, slot_count, &made, err));
    gt_moments_set_counts(moments, NULL);
    moments->counts = made;
    moments->steps = steps;
    return GT_OK;
}

void gt_moments_release(gt_model *model, int64_t id) {
    gt_moments **link = &model->moments;
    while (*link && (*link)->id != id)
        link = &(*link)->next;
    gt_moments *moments = *link;
    if (!moments)
        return;
    *link = moments->next;
    gt_moments_clear(moments);
    gt_moments_set_counts(moments, NULL);
    free(moments);
}

static gt_status reserve_one(gt_buffer *buffer, gt_device *device, size_t bytes, gt_error *err) {
    if (buffer->device == device && buffer->bytes >= bytes)
        return GT_OK;
    gt_buffer grown;
    GT_TRY(gt_buffer_new(device, GT_MAX(bytes, buffer->bytes), &grown, err));
    gt_status status = gt_buffer_copy(&grown, 0, buffer, 0, buffer->bytes, err);
    gt_buffer_free(status == GT_OK ? buffer : &grown);
    if (status == GT_OK)
        *buffer = grown;
    return status;
}

/* The present moments and then the parked ones, which is from the newest to the oldest. Gives their number.
 */
static int list_copies(const gt_moments *moments, gt_copy copies[GT_MOST_COPIES]) {
    int count = 0;
    copies[count++] = (gt_copy){{moments->layout, 0}, {&moments->first, &moments->second}};
    for (const gt_parked_moments *parked = moments->parked; parked; parked = parked->older)
        copies[count++] = (gt_copy){{parked->layout, 0}, {&parked->first, &parked->second}};
    for (gt_copy *c = copies; c < copies + count; c++)
        c->placement.slot_count = c->placement.layout
                                      ? c->placement.layout->slot_count
                                      : (int32_t)(c->buffers[0]->bytes / gt_element_bytes(moments->dtype));
    return count;
}

/* Joins the copies of the first or the second moment. A layout's room is in the dtype of the state that it
 * holds. */
static gt_status move_to_layout(const gt_moments *old, int which, const gt_moments *new, gt_buffer *to,
                                int32_t slot_count, gt_error *err) {
    gt_copy copies[GT_MOST_COPIES];
    const int count = list_copies(old, copies);
    const gt_buffer *from = copies[0].buffers[which];
    if (!from->device)
        return GT_OK;
    int32_t slots = gt_slots_in(new->layout, gt_offsets_for(new->layout, slot_count));
    for (int i = 0; i < count; i++)
        slots = GT_MAX(slots, copies[i].placement.layout ? copies[i].placement.slot_count : 0);
    int32_t offsets = gt_offsets_for(new->layout, slots),
            old_offsets = GT_MIN((int32_t)(from->bytes / gt_element_bytes(old->dtype)),
                                 gt_offsets_for(old->layout, slots));
    size_t before = gt_bytes_of(old->dtype, slots + slots % 2),
           after = old->dtype == new->dtype ? 0 : gt_bytes_of(new->dtype, slots);
    char *values = gt_allocate(before + after, 1, err);
    gt_status status =
        values ? gt_read_by_slot(from, old->layout, old->dtype, old_offsets, values, err) : GT_ENOMEM;
    for (int i = count - 1; status == GT_OK && count > 1 && i >= 0; i--)
        status = gt_read_used_slots(copies[i].buffers[which], copies[i].placement.layout, old->dtype,
                                    GT_MIN(copies[i].placement.slot_count, slots), values, err);
    if (status == GT_OK && after > 0)
        gt_convert_elements(new->dtype, values + before, old->dtype, values, slots);
    if (status == GT_OK)
        status = gt_buffer_new(from->device, gt_bytes_of(new->dtype, offsets), to, err);
    if (status == GT_OK)
        status =
            gt_write_by_slot(to, new->layout, new->dtype, offsets, after > 0 ? values + before : values, err);
    free(values);
    return status;
}

/* Only the buffers, the layout and the dtype of *out are set. */
static gt_status copy_to_layout(const gt_moments *moments, gt_parameter_layout *layout, const gt_graph *g,
                                gt_moments *out, gt_error *err) {
    *out = (gt_moments){.dtype = g->dtype};
    gt_layout_assign(&out->layout, layout);
    gt_status status = move_to_layout(moments, 0, out, &out->first, g->slot_count, err);
    if (status == GT_OK)
        status = move_to_layout(moments, 1, out, &out->second, g->slot_count, err);
    if (status != GT_OK)
        gt_moments_clear(out);
    return status;
}

gt_status gt_moments_lay_out(gt_moments *moments, gt_parameter_layout *layout, const gt_graph *g,
                             gt_error *err) {
    if (!moments->parked && g->dtype == moments->dtype && gt_layout_equal(moments->layout, layout)) {
        gt_layout_assign(&moments->layout, layout);
        return GT_OK;
    }
    gt_moments moved;
    GT_TRY(copy_to_layout(moments, layout, g, &moved, err));
    gt_moments_clear(moments);
    moments->first = moved.first;
    moments->second = moved.second;
    moments->layout = moved.layout;
    moments->dtype = moved.dtype;
    return GT_OK;
}

static bool trains_in(const gt_model *model, const gt_parameter_layout *layout) {
    const gt_compiled *c = model->cache;
    while (c && !(c->program->purpose == GT_TRAIN && c->program->layout == layout))
        c = c->next;
    return c != NULL;
}

/* A program that has run before has come back, so the others are likely to as well. Each copy is then for a
 * program in the cache, which bounds their number. */
static bool goes_back_and_forth(const gt_model *model, const gt_moments *moments, const gt_compiled *c) {
    bool may_park = c->has_run && moments->first.device == c->parameters.device &&
                    moments->dtype == c->program->dtype && trains_in(model, moments->layout);
    for (const gt_parked_moments *parked = moments->parked; may_park && parked; parked = parked->older)
        may_park = trains_in(model, parked->layout);
    return may_park;
}

static gt_status add_parked(gt_model *model, const gt_moments *moments, gt_parameter_layout *layout,
                            gt_parked_moments **link, gt_error *err) {
    gt_moments made;
    GT_TRY(copy_to_layout(moments, layout, &model->graph, &made, err));
    *link = gt_allocate(1, sizeof **link, err);
    if (!*link) {
        gt_moments_clear(&made);
        return GT_ENOMEM;
    }
    **link = (gt_parked_moments){NULL, made.first, made.second, made.layout};
    return GT_OK;
}

/* Two buffers of one size on the host change places, but for their first bytes. */
static void exchange_but_for(size_t kept, gt_buffer *a, gt_buffer *b) {
    unsigned char *restrict of_a = a->memory, *restrict of_b = b->memory;
    for (size_t i = kept, end = a->bytes; i < end; i++) {
        unsigned char byte = of_a[i];
        of_a[i] = of_b[i];
        of_b[i] = byte;
    }
    gt_buffer first = *a;
    *a = *b;
    *b = first;
}

/* Where the two layouts start with a large trunk, the CPU hands that over and copies the rest. The moments
 * that are left behind then have an old trunk, which does no harm, since newer ones take precedence. */
static gt_status catch_up(gt_model *model, gt_moments *moments, gt_parked_moments *parked, int newer,
                          gt_error *err) {
    gt_device *device = moments->first.device;
    gt_buffer *buffers[] = {&parked->second, &parked->first, &moments->second, &moments->first};
    size_t bytes = parked->layout ? 0 : gt_bytes_of(moments->dtype, model->graph.slot_count);
    for (int i = 0; i < 2; i++) /* without a layout they have every slot, and so grow with the graph */
        GT_TRY(reserve_one(buffers[i], device, bytes, err));
    gt_copy copies[GT_MOST_COPIES];
    list_copies(moments, copies);
    int32_t trunk = 0;
    if (device->is_host && moments->layout && parked->layout)
        GT_TRY(gt_count_common_offsets(&model->moves, &copies[0], &copies[newer], &trunk, err));
    const size_t kept = gt_bytes_of(moments->dtype, trunk);
    bytes = GT_MAX(moments->second.bytes, parked->second.bytes);
    const bool hands_over = kept > 2 * (bytes - kept);
    for (size_t i = 0; hands_over && i < GT_LENGTH(buffers); i++)
        GT_TRY(reserve_one(buffers[i], device, bytes, err));
    GT_TRY(gt_catch_up(&model->moves, &copies[newer], hands_over ? trunk : 0, copies, newer, moments->dtype,
                       err));
    for (int i = 0; hands_over && i < 2; i++)
        exchange_but_for(kept, buffers[i], buffers[i + 2]);
    return GT_OK;
}

/* Parks the present moments, and takes up those for the layout. */
static gt_status switch_layout(gt_model *model, gt_moments *moments, gt_parameter_layout *layout,
                               gt_error *err) {
    gt_parked_moments **link = &moments->parked;
    int newer = 1;
    for (; *link && (*link)->layout != layout; newer++)
        link = &(*link)->older;
    GT_TRY(*link ? catch_up(model, moments, *link, newer, err)
                 : add_parked(model, moments, layout, link, err));
    gt_parked_moments *entry = *link, taken = *entry;
    *link = taken.older;
    *entry = (gt_parked_moments){moments->parked, moments->first, moments->second, moments->layout};
    moments->parked = entry;
    moments->first = taken.first;
    moments->second = taken.second;
    moments->layout = taken.layout;
    forget_own_settings(moments);
    return GT_OK;
}

static gt_status follow_program(gt_moments *moments, const gt_compiled *c, gt_error *err) {
    gt_step_counts *counts = NULL;
    gt_step_counts_assign(&counts, moments->counts);
    gt_status status = gt_step_counts_follow(&counts, moments->steps, &c->program->trained_slots,
                                             c->program->trained_hash, c->removed_slots, err);
    gt_moments_set_counts(moments, counts);
    gt_step_counts_assign(&counts, NULL);
    return status;
}

gt_status gt_moments_reserve(gt_model *model, gt_moments *moments, const gt_optimizer *optimizer,
                             gt_compiled *compiled, gt_error *err) {
    const gt_program *program = compiled->program;
    int32_t count = program->parameter_count;
    gt_device *device = compiled->parameters.device;
    if (moments->layout != program->layout && goes_back_and_forth(model, moments, compiled))
        GT_TRY(switch_layout(model, moments, program->layout, err));
    else if (moments->layout != program->layout || moments->dtype != program->dtype ||
             moments->first.device != device) /* all copies stay on one device */
        GT_TRY(gt_moments_lay_out(moments, program->layout, &model->graph, err));
    GT_TRY(reserve_one(&moments->second, device, gt_bytes_in(program, count), err));
    GT_TRY(reserve_one(&moments->first, device, gt_bytes_in(program, count), err)); /* so never the larger */
    if (optimizer->rule == GT_RULE_ADAM)
        GT_TRY(follow_program(moments, compiled, err));
    else
        gt_moments_set_counts(moments, NULL);
    /* Once a step needs no head starts, no later one does. */
    const gt_update_origin origin = gt_origin_of_updates(optimizer, moments);
    return origin.is_grouped ||
                   (origin.is_staggered && gt_optimizer_update(&origin, 0, 1).rule == GT_RULE_STAGGERED_ADAM)
               ? gt_write_own_settings(moments, optimizer, device, compiled, err)
               : GT_OK;
}

typedef struct {
    gt_model *model;
    const int32_t *new_slots;
    int32_t count;
    gt_moments *moved; /* one for each state */
} renumbering;

static gt_status move_one(gt_arena *arena, const renumbering *job, const gt_buffer *from, gt_buffer *to,
                          gt_error *err) {
    if (!from->device)
        return GT_OK;
    gt_dtype dtype = job->model->graph.dtype;
    size_t size = gt_element_bytes(dtype),
           old_count = GT_MIN(from->bytes / size, (size_t)job->model->graph.slot_count);
    void *before = gt_arena_take(arena, old_count, size),
         *after = gt_arena_take(arena, (size_t)job->count, size);
    GT_TRY(gt_buffer_read(from, 0, before, old_count * size, err));
    for (int32_t slot = 0; slot < (int32_t)old_count; slot++)
        if (job->new_slots[slot] >= 0)
            gt_copy_element(dtype, after, job->new_slots[slot], before, slot);
    GT_TRY(gt_buffer_new(from->device, gt_bytes_of(dtype, job->count), to, err));
    GT_TRY(gt_buffer_write(to, 0, after, to->bytes, err));
    gt_arena_drop(arena, before);
    gt_arena_drop(arena, after);
    return GT_OK;
}

static gt_status move_counts(gt_arena *arena, const renumbering *job, const gt_moments *from, gt_moments *to,
                             gt_error *err) {
    if (!from->counts)
        return GT_OK;
    int32_t *counts = GT_TAKE(arena, int32_t, job->count),
            *old = GT_TAKE(arena, int32_t, job->model->graph.slot_count);
    gt_list_step_counts(from->counts, from->steps, job->model->graph.slot_count, old);
    for (int32_t slot = 0; slot < job->model->graph.slot_count; slot++)
        if (job->new_slots[slot] >= 0)
            counts[job->new_slots[slot]] = old[slot];
    return gt_step_counts_new(from->steps, counts, job->count, &to->counts, err);
}

/* Leaves the old state in job->moved. */
static gt_status move_all(gt_arena *arena, void *context, gt_error *err) {
    const renumbering *job = context;
    gt_moments *moved = job->moved;
    for (const gt_moments *moments = job->model->moments; moments; moments = moments->next, moved++) {
        *moved = (gt_moments){
            .next = moments->next, .id = moments->id, .steps = moments->steps, .dtype = moments->dtype};
        GT_TRY(move_one(arena, job, &moments->first, &moved->first, err));
        GT_TRY(move_one(arena, job, &moments->second, &moved->second, err));
        GT_TRY(move_counts(arena, job, moments, moved, err));
    }
    moved = job->moved;
    for (gt_moments *moments = job->model->moments; moments; moments = moments->next, moved++) {
        gt_moments old = *moments;
        *moments = *moved;
        *moved = old;
    }
    return GT_OK;
}

gt_status gt_moments_renumber(gt_model *model, const int32_t *new_slots, int32_t count, gt_error *err) {
    size_t states = 0;
    for (gt_moments *moments = model->moments; moments; moments = moments->next, states++)
        GT_TRY(gt_moments_lay_out(moments, NULL, &model->graph, err));
    renumbering job = {model, new_slots, count, gt_allocate(states, sizeof(gt_moments), err)};
    if (!job.moved)
        return GT_ENOMEM;
    gt_status status = gt_with_arena(move_all, &job, err);
    for (size_t i = 0; i < states; i++) {
        gt_moments_clear(&job.moved[i]);
        gt_moments_set_counts(&job.moved[i], NULL);
    }
    free(job.moved);
    return status;
}
