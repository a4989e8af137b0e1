#include "backend/scatter.h"

#include <string.h>

#include "backend/tensor_job.h"

enum { WORD = sizeof(int32_t) };

gt_status gt_reserve_scratch(gt_buffer *scratch, gt_device *device, size_t bytes, gt_error *err) {
    return scratch->device == device && scratch->bytes >= bytes
               ? GT_OK
               : gt_buffer_reserve(scratch, device, bytes + bytes / 2, err);
}

/* The places go to the start of the scratch, which gets room for the values after them. */
static gt_status begin_job(gt_device *device, gt_elements e, gt_buffer *scratch, gt_tensor_job *job,
                           gt_error *err) {
    GT_TRY(gt_reserve_scratch(scratch, device, (size_t)e.count * (WORD + e.element_bytes), err));
    job->positions = scratch->memory;
    job->task.count = job->task.edges.first = e.count;
    job->task.edges.words = (int)(e.element_bytes / WORD);
    return gt_buffer_write(scratch, 0, e.places, (size_t)e.count * WORD, err);
}

gt_status gt_buffer_gather(const gt_buffer *from, gt_elements e, void *values, gt_buffer *scratch,
                           gt_error *err) {
    const size_t words = e.element_bytes / WORD;
    for (size_t k = 0; from->device->is_host && k < words; k++)
        for (size_t i = 0; i < (size_t)e.count; i++)
            memcpy((char *)values + (i * words + k) * WORD,
                   (const char *)from->memory + ((size_t)e.places[i] * words + k) * WORD, WORD);
    if (from->device->is_host || e.count == 0)
        return GT_OK;
    gt_tensor_job job = {GT_TAKE_KERNEL, .operands = {from->memory}};
    GT_TRY(begin_job(from->device, e, scratch, &job, err));
    job.out = scratch->memory;
    GT_TRY(from->device->calls->compute(from->device, &job, err));
    return gt_buffer_read(scratch, (size_t)e.count * WORD, values, (size_t)e.count * e.element_bytes, err);
}

static gt_status put(const gt_buffer *to, gt_elements e, const char *values, int32_t fill, gt_buffer *scratch,
                     gt_error *err) {
    const size_t words = e.element_bytes / WORD;
    for (size_t i = 0; to->device->is_host && i < (size_t)e.count; i++)
        for (size_t k = 0; k < words; k++)
            memcpy((char *)to->memory + ((size_t)e.places[i] * words + k) * WORD,
                   values ? values + (i * words + k) * WORD : (const char *)&fill, WORD);
    if (to->device->is_host || e.count == 0)
        return GT_OK;
    gt_tensor_job job = {GT_PUT_KERNEL, to->memory,
                         .task.edges = {.has_values = values != NULL, .fill = fill}};
    GT_TRY(begin_job(to->device, e, scratch, &job, err));
    if (values)
        GT_TRY(
            gt_buffer_write(scratch, (size_t)e.count * WORD, values, (size_t)e.count * e.element_bytes, err));
    return to->device->calls->compute(to->device, &job, err);
}

gt_status gt_buffer_scatter(const gt_buffer *to, gt_elements e, const void *values, gt_buffer *scratch,
                            gt_error *err) {
    return put(to, e, values, 0, scratch, err);
}

gt_status gt_buffer_fill(const gt_buffer *to, gt_elements e, bool with_ones, gt_buffer *scratch,
                         gt_error *err) {
    return put(to, e, NULL, with_ones ? -1 : 0, scratch, err);
}

static gt_status copy_elements(gt_tensor_kernel kernel, const gt_buffer *to, const gt_buffer *from,
                               const gt_buffer *places, size_t element_bytes, gt_error *err) {
    gt_tensor_job job = {kernel, to->memory, places->memory, .operands = {from->memory}};
    job.task.count = (long)(places->bytes / WORD / (kernel == GT_MOVE_KERNEL ? 2 : 1));
    job.task.edges.words = (int)(element_bytes / WORD);
    return job.task.count > 0 ? to->device->calls->compute(to->device, &job, err) : GT_OK;
}

gt_status gt_buffer_take(const gt_buffer *to, const gt_buffer *from, const gt_buffer *places,
                         size_t element_bytes, gt_error *err) {
    return copy_elements(GT_TAKE_KERNEL, to, from, places, element_bytes, err);
}

gt_status gt_buffer_move(const gt_buffer *to, const gt_buffer *from, const gt_buffer *places,
                         size_t element_bytes, gt_error *err) {
    return copy_elements(GT_MOVE_KERNEL, to, from, places, element_bytes, err);
}

gt_status gt_keep_places(gt_buffer *copy, gt_device *device, const void *places, size_t bytes,
                         gt_error *err) {
    if (copy->device)
        return GT_OK;
    GT_TRY(gt_buffer_new(device, bytes, copy, err));
    gt_status status = gt_buffer_write(copy, 0, places, bytes, err);
    if (status != GT_OK)
        gt_buffer_free(copy);
    return status;
}
