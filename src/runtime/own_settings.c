#include "runtime/own_settings.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "backend/scatter.h"
#include "base/random.h"

/* Works out the settings of kinds. */
typedef struct {
    const gt_optimizer *optimizer;
    const gt_step_counts *counts; /* may be NULL */
    const gt_groups *groups;      /* likewise */
    gt_dtype dtype;
    struct {
        int32_t steps;
        double factors[2];
    } known[61]; /* parameters join in few rounds, so few powers differ */
} calculator;

void gt_find_head_start(const gt_optimizer *o, gt_dtype dtype, int32_t steps, double own[GT_OWN_RATE]) {
    own[GT_OWN_FIRST] = gt_rounded_to(dtype, 1 - pow(o->momentum, steps));
    own[GT_OWN_SECOND] = gt_rounded_to(dtype, 1 - pow(o->smoothing, steps));
}

static void find_head_start(calculator *c, int32_t cohort, double *own) {
    int32_t steps = GT_MAX(c->counts->of[cohort].count - c->counts->fewest, 0),
            i = steps % (int32_t)GT_LENGTH(c->known);
    if (c->known[i].steps != steps) {
        c->known[i].steps = steps;
        gt_find_head_start(c->optimizer, c->dtype, steps, c->known[i].factors);
    }
    memcpy(own + GT_OWN_FIRST, c->known[i].factors, sizeof c->known[i].factors);
}

static void find_group(const gt_group *group, double *own) {
    own[GT_OWN_RATE] = fmax(group->rate, 0);
    own[GT_OWN_FOLLOWS_RATE] = group->rate < 0;
    own[GT_OWN_DECAY] = group->weight_decay;
    own[GT_OWN_MIN] = group->min;
    own[GT_OWN_MAX] = group->max;
}

static gt_own_span settings_of(calculator *c, gt_kind kind) {
    gt_own_span span = {0};
    if (c->counts)
        find_head_start(c, kind.cohort, span.own);
    if (c->groups)
        find_group(&c->groups->groups[kind.group], span.own);
    return span;
}

static bool has_same_settings(const gt_own_span *a, const gt_own_span *b) {
    for (int i = 0; i < GT_OWN_FLOATS; i++)
        if (a->own[i] != b->own[i])
            return false;
    return true;
}

/* Lists none if there are too many. Equal neighbours are joined, so that a resumed run decides alike. */
static void list_spans_of_slots(gt_moments *moments, calculator *c) {
    int32_t count = 0;
    for (gt_kind_walk w = gt_walk_kinds(c->counts, c->groups); gt_next_kind(&w);) {
        gt_own_span span = settings_of(c, w.kind);
        span.end = w.end;
        count += count == 0 || !has_same_settings(&moments->spans[count - 1], &span);
        if (count > GT_MOST_SPANS)
            return;
        moments->spans[count - 1] = span;
    }
    moments->span_count = count;
}

/* The different settings that have been met. */
typedef struct {
    int32_t count;
    gt_own_span at[GT_MOST_SPANS];
} settings_list;

/* From 1; 0 if there are too many. */
static int32_t number_settings(settings_list *list, const gt_own_span *span) {
    for (int32_t i = 0; i < list->count; i++)
        if (has_same_settings(&list->at[i], span))
            return i + 1;
    if (list->count == GT_MOST_SPANS)
        return 0;
    list->at[list->count] = *span;
    return ++list->count;
}

/* `numbers` has those of the settings, as by_offset counts kinds. A place that does not train joins the span
 * before it. */
static void find_span_layout(gt_kinds *kinds, const int32_t *numbers, int32_t offsets) {
    kinds->span_count = 0;
    for (int32_t offset = 0, last = 0; offset < offsets; offset++) {
        int32_t number = numbers[kinds->by_offset[offset]];
        if (number * (number - last) == 0) /* one branch, since the holes are unpredictable */
            continue;
        if (kinds->span_count == GT_MOST_SPANS) {
            kinds->span_count = 0;
            return;
        }
        kinds->firsts[kinds->span_count] = offset;
        kinds->settings[kinds->span_count++] = last = number;
    }
}

static gt_status list_spans_of_layout(gt_moments *moments, calculator *c, gt_compiled *compiled,
                                      gt_error *err) {
    gt_kinds *kinds = &compiled->kinds;
    GT_TRY(gt_find_kinds(kinds, compiled->program, c->counts, c->groups, err));
    int32_t *numbers = gt_allocate((size_t)kinds->list.count + 1, sizeof *numbers, err);
    if (!numbers)
        return GT_ENOMEM;
    settings_list settings = {0};
    bool are_few = true;
    for (int32_t i = 0; are_few && i < kinds->list.count; i++) {
        gt_own_span span = settings_of(c, kinds->list.at[i]);
        are_few = (numbers[i + 1] = number_settings(&settings, &span)) > 0;
    }
    uint64_t key = gt_hash_bytes(0, numbers, ((size_t)kinds->list.count + 1) * sizeof *numbers) | 1;
    if (are_few && kinds->spans_key != key) {
        find_span_layout(kinds, numbers, compiled->program->parameter_count);
        kinds->spans_key = key;
    }
    free(numbers);
    moments->span_count = are_few ? kinds->span_count : 0;
    for (int32_t i = 0; i < moments->span_count; i++) {
        moments->spans[i] = settings.at[kinds->settings[i] - 1];
        moments->spans[i].end = i + 1 < kinds->span_count ? kinds->firsts[i + 1] : INT32_MAX;
    }
    return GT_OK;
}

static inline void spread(char *restrict by_offset, const char *restrict by_kind, const int32_t *kinds,
                          int32_t offsets, size_t size) {
    for (int32_t offset = 0; offset < offsets; offset++)
        memcpy(by_offset + (size_t)offset * size, by_kind + (size_t)kinds[offset] * size, size);
}

static gt_status spread_on_gpu(const gt_buffer *to, gt_compiled *compiled, const char *by_kind, size_t size,
                               gt_error *err) {
    gt_kinds *kinds = &compiled->kinds;
    gt_buffer *scratch = &compiled->scratch;
    const size_t bytes = ((size_t)kinds->list.count + 1) * size;
    GT_TRY(gt_keep_places(&kinds->by_offset_on_gpu, to->device, kinds->by_offset,
                          (size_t)compiled->program->parameter_count * sizeof *kinds->by_offset, err));
    GT_TRY(gt_reserve_scratch(scratch, to->device, bytes, err));
    GT_TRY(gt_buffer_write(scratch, 0, by_kind, bytes, err));
    return gt_buffer_take(to, scratch, &kinds->by_offset_on_gpu, size, err);
}

/* Each offset has `width` numbers. */
static gt_status write_table(const gt_buffer *to, calculator *c, gt_compiled *compiled, int64_t width,
                             gt_error *err) {
    const gt_kinds *kinds = &compiled->kinds;
    GT_TRY(gt_find_kinds(&compiled->kinds, compiled->program, c->counts, c->groups, err));
    int32_t offsets = gt_used_offsets(compiled->program->layout, compiled->program->parameter_count);
    size_t size = gt_bytes_of(c->dtype, width), rows = (size_t)kinds->list.count + 1;
    char *by_kind = gt_allocate(rows, size, err);
    if (!by_kind)
        return GT_ENOMEM;
    for (int32_t i = 0; i < kinds->list.count; i++) {
        gt_own_span span = settings_of(c, kinds->list.at[i]);
        gt_convert_elements(c->dtype, by_kind + (size_t)(i + 1) * size, GT_FLOAT64, span.own, width);
    }
    gt_status status = GT_OK;
    if (!gt_has_host_memory(to->device))
        status = spread_on_gpu(to, compiled, by_kind, size, err);
    else if (size == 2 * sizeof(float)) /* plain Adam's, which a known size makes one move each */
        spread(to->memory, by_kind, kinds->by_offset, offsets, 2 * sizeof(float));
    else
        spread(to->memory, by_kind, kinds->by_offset, offsets, size);
    free(by_kind);
    return status;
}

typedef struct {
    const gt_buffer *to;
    calculator *calculator;
    gt_compiled *compiled;
    int64_t width;
} scattering;

/* The numbers of each cohort, in the first group; and then those of each group, in the first cohort. */
static char *list_settings(gt_arena *arena, const scattering *job, int32_t cohorts) {
    calculator *c = job->calculator;
    const int32_t count = cohorts + (c->groups ? c->groups->group_count : 0);
    char *all = gt_arena_take(arena, (size_t)count, gt_bytes_of(c->dtype, job->width));
    for (int32_t i = 0; i < count; i++) {
        gt_own_span span = settings_of(c, i < cohorts ? (gt_kind){i, 0} : (gt_kind){0, i - cohorts});
        gt_convert_elements(c->dtype, gt_element_address(c->dtype, all, i * job->width), GT_FLOAT64, span.own,
                            job->width);
    }
    return all;
}

/* With dynamic layers the kinds change in every round, and a matrix has far more cells than weights. So the
 * settings go straight to where the trained slots are. */
static gt_status scatter_settings(gt_arena *arena, void *context, gt_error *err) {
    const scattering *job = context;
    const calculator *c = job->calculator;
    const gt_program *p = job->compiled->program;
    static const gt_cohort_run one_cohort = {INT32_MAX, 0};
    const int32_t cohorts = c->counts ? c->counts->cohorts->cohort_count : 1;
    const size_t size = gt_bytes_of(c->dtype, job->width), head = gt_bytes_of(c->dtype, GT_OWN_RATE);
    const char *settings = list_settings(arena, job, cohorts);
    int32_t count = 0;
    for (int32_t word = 0; word < p->trained_slots.count; word++)
        count += __builtin_popcount((uint32_t)p->trained_slots.at[word]);
    int32_t *places = GT_TAKE(arena, int32_t, count), *place = places;
    char *values = gt_arena_take(arena, (size_t)count, size), *value = values;
    const gt_cohort_run *cohort = c->counts ? c->counts->cohorts->runs : &one_cohort;
    const gt_group_run *group = c->groups ? c->groups->runs : NULL;
    for (int32_t word = 0; word < p->trained_slots.count; word++)
        for (uint32_t bits = (uint32_t)p->trained_slots.at[word]; bits; bits &= bits - 1, value += size) {
            const int32_t slot = 32 * word + __builtin_ctz(bits);
            for (cohort += cohort->end <= slot; cohort->end <= slot;)
                cohort++;
            while (group && group->end <= slot)
                group++;
            *place++ = gt_parameter_offset(p->layout, slot);
            if (group)
                memcpy(value, settings + (size_t)(cohorts + group->group) * size, size);
            if (head == 2 * sizeof(float)) /* a known size makes it one move */
                memcpy(value, settings + (size_t)cohort->cohort * size, 2 * sizeof(float));
            else
                memcpy(value, settings + (size_t)cohort->cohort * size, head);
        }
    return gt_buffer_scatter(job->to, (gt_elements){places, count, size}, values, &job->compiled->scratch,
                             err);
}

static gt_status upload(gt_moments *moments, gt_device *device, const void *settings, size_t bytes,
                        gt_error *err) {
    GT_TRY(gt_buffer_reserve(&moments->own_settings, device, bytes, err));
    return gt_buffer_write(&moments->own_settings, 0, settings, bytes, err);
}

static gt_status upload_spans(gt_moments *moments, gt_device *device, gt_error *err) {
    union {
        int32_t ends[GT_MOST_SPANS];
        double room[GT_MOST_SPANS * (1 + GT_OWN_FLOATS)];
    } all = {.room = {0}};
    for (int32_t i = 0; !device->is_host && i < moments->span_count; i++) {
        all.ends[i] = moments->spans[i].end;
        gt_convert_elements(moments->dtype,
                            gt_element_address(moments->dtype, &all, GT_MOST_SPANS + i * GT_OWN_FLOATS),
                            GT_FLOAT64, moments->spans[i].own, GT_OWN_FLOATS);
    }
    return device->is_host
               ? GT_OK
               : upload(moments, device, &all, gt_bytes_of(moments->dtype, GT_LENGTH(all.room)), err);
}

/* Spans round differently from a table, so a program must not find those of the other sort. */
static uint64_t hash_settings(const gt_optimizer *o, const gt_program *program) {
    return (gt_is_grouped(o) ? o->groups->hash : 0) ^
           (program->dynamic.count > 0 ? program->trained_hash : 0);
}

void gt_accept_own_settings(gt_moments *moments, const gt_optimizer *o, const gt_program *program) {
    moments->span_count = 0;
    moments->groups_hash = hash_settings(o, program);
    moments->has_own_settings = true;
}

gt_status gt_write_own_settings(gt_moments *moments, const gt_optimizer *o, gt_device *device,
                                gt_compiled *compiled, gt_error *err) {
    const gt_program *program = compiled->program;
    int64_t width = GT_OWN_FLOATS_OF(gt_is_grouped(o) ? GT_RULE_GROUPED : GT_RULE_STAGGERED_ADAM);
    size_t bytes = gt_bytes_in(program, program->parameter_count * width);
    uint64_t hash = hash_settings(o, program);
    bool is_there = (moments->span_count > 0 && device->is_host) ||
                    (moments->own_settings.device == device &&
                     (moments->span_count > 0 || moments->own_settings.bytes >= bytes));
    if (moments->has_own_settings && is_there && moments->groups_hash == hash)
        return GT_OK;
    moments->span_count = 0;
    moments->groups_hash = hash;
    moments->has_own_settings = false;
    calculator c = {o, moments->counts, gt_is_grouped(o) ? o->groups : NULL, .dtype = moments->dtype};
    const bool is_dynamic = program->dynamic.count > 0;
    if (program->layout && !is_dynamic)
        GT_TRY(list_spans_of_layout(moments, &c, compiled, err));
    else if (!is_dynamic)
        list_spans_of_slots(moments, &c);
    if (moments->span_count > 0) {
        GT_TRY(upload_spans(moments, device, err));
    } else {
        GT_TRY(gt_buffer_reserve(&moments->own_settings, device, bytes, err));
        GT_TRY(is_dynamic ? gt_with_arena(scatter_settings,
                                          &(scattering){&moments->own_settings, &c, compiled, width}, err)
                          : write_table(&moments->own_settings, &c, compiled, width, err));
    }
    moments->has_own_settings = true;
    return GT_OK;
}
