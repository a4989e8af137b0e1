#include "runtime/by_slot.h"

#include <stdlib.h>
#include <string.h>

gt_status gt_read_by_slot(const gt_buffer *from, const gt_parameter_layout *layout, gt_dtype dtype,
                          int32_t offsets, void *values, gt_error *err) {
    if (!layout)
        return gt_buffer_read(from, 0, values, gt_bytes_of(dtype, offsets), err);
    size_t laid_out = gt_bytes_of(dtype, layout->offset_count);
    GT_TRY(gt_buffer_read(from, 0, layout->room, laid_out, err));
    for (int32_t slot = 0; slot < layout->slot_count; slot++)
        if (layout->offsets[slot] >= 0)
            gt_copy_element(dtype, values, slot, layout->room, layout->offsets[slot]);
    return gt_buffer_read(from, laid_out, gt_element_address(dtype, values, layout->slot_count),
                          gt_bytes_of(dtype, offsets) - laid_out, err);
}

gt_status gt_read_used_slots(const gt_buffer *from, const gt_parameter_layout *layout, gt_dtype dtype,
                             int32_t offsets, void *values, gt_error *err) {
    size_t bytes = gt_bytes_of(dtype, gt_used_offsets(layout, offsets));
    GT_TRY(gt_buffer_read(from, 0, layout ? layout->room : values, bytes, err));
    for (int32_t slot = 0; layout && slot < layout->slot_count; slot++)
        if (layout->offsets[slot] >= 0 && layout->offsets[slot] < layout->used_count)
            gt_copy_element(dtype, values, slot, layout->room, layout->offsets[slot]);
    return GT_OK;
}

gt_status gt_write_by_slot(const gt_buffer *to, const gt_parameter_layout *layout, gt_dtype dtype,
                           int32_t offsets, const void *values, gt_error *err) {
    if (!layout)
        return gt_buffer_write(to, 0, values, gt_bytes_of(dtype, offsets), err);
    size_t laid_out = gt_bytes_of(dtype, layout->offset_count);
    memset(layout->room, 0, laid_out);
    for (int32_t slot = 0; slot < layout->slot_count; slot++)
        if (layout->offsets[slot] >= 0)
            gt_copy_element(dtype, layout->room, layout->offsets[slot], values, slot);
    GT_TRY(gt_buffer_write(to, 0, layout->room, laid_out, err));
    return gt_buffer_write(to, laid_out, gt_element_address(dtype, values, layout->slot_count),
                           gt_bytes_of(dtype, offsets) - laid_out, err);
}

gt_status gt_write_slots(const gt_buffer *to, const gt_parameter_layout *layout, gt_dtype dtype,
                         int32_t first, int32_t end, const void *values, gt_error *err) {
    for (int32_t slot = first, run; slot < end; slot += run) {
        int32_t offset = gt_parameter_offset(layout, slot);
        for (run = 1;
             offset >= 0 && slot + run < end && gt_parameter_offset(layout, slot + run) == offset + run;)
            run++;
        if (offset >= 0)
            GT_TRY(gt_buffer_write(to, gt_bytes_of(dtype, offset), gt_element_address(dtype, values, slot),
                                   gt_bytes_of(dtype, run), err));
    }
    return GT_OK;
}

gt_status gt_write_literals(const gt_buffer *parameters, const gt_program *p, gt_error *err) {
    void *literals = gt_allocate((size_t)p->literals.count, gt_element_bytes(p->dtype), err);
    if (!literals)
        return GT_ENOMEM;
    gt_convert_elements(p->dtype, literals, GT_FLOAT64, p->literals.at, p->literals.count);
    gt_status status = gt_buffer_write(parameters, gt_bytes_in(p, p->parameter_count), literals,
                                       gt_bytes_in(p, p->literals.count), err);
    free(literals);
    return status;
}
