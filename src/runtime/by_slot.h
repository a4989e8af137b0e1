/* by_slot.h: moves values between the host, which has them by slot, and buffers that have them in a program's
 * layout. */
#ifndef GT_BY_SLOT_H
#define GT_BY_SLOT_H
#include "backend/device.h"
#include "ir/program.h"

/* Reads the buffer's first `offsets` numbers. A slot without an offset keeps its value. */
gt_status gt_read_by_slot(const gt_buffer *from, const gt_parameter_layout *layout, gt_dtype dtype,
                          int32_t offsets, void *values, gt_error *err);
/* Writes as many. An offset without a slot gets 0. */
gt_status gt_write_by_slot(const gt_buffer *to, const gt_parameter_layout *layout, gt_dtype dtype,
                           int32_t offsets, const void *values, gt_error *err);
/* Writes only those of the slots from `first` up to `end`. */
gt_status gt_write_slots(const gt_buffer *to, const gt_parameter_layout *layout, gt_dtype dtype,
                         int32_t first, int32_t end, const void *values, gt_error *err);
/* Writes the values that follow the slots in a program's parameters. */
gt_status gt_write_literals(const gt_buffer *parameters, const gt_program *program, gt_error *err);
/* Like gt_read_by_slot, but leaves alone the slots that the layout's programs do not use. */
gt_status gt_read_used_slots(const gt_buffer *from, const gt_parameter_layout *layout, gt_dtype dtype,
                             int32_t offsets, void *values, gt_error *err);
#endif
