/* by_slot.h: moves values between the host, which has them by slot, and buffers that have them in homes. */
#ifndef GT_BY_SLOT_H
#define GT_BY_SLOT_H
#include "device/device.h"
#include "plan/homes.h"

/* Reads the buffer's first `places` floats. A slot without a home keeps its value. */
gt_status gt_read_by_slot(const gt_buffer *from, const gt_homes *homes, int32_t places, float *values,
                          gt_error *err);
/* Writes as many. A place without a slot gets 0. */
gt_status gt_write_by_slot(const gt_buffer *to, const gt_homes *homes, int32_t places, const float *values,
                           gt_error *err);
#endif
