#include "train/by_slot.h"

#include <string.h>

static size_t floats(int32_t count) {
    return (size_t)count * sizeof(float);
}

gt_status gt_read_by_slot(const gt_buffer *from, const gt_homes *homes, int32_t places, float *values,
                          gt_error *err) {
    if (!homes)
        return gt_buffer_read(from, 0, values, floats(places), err);
    GT_TRY(gt_buffer_read(from, 0, homes->room, floats(homes->place_count), err));
    for (int32_t slot = 0; slot < homes->slot_count; slot++)
        if (homes->places[slot] >= 0)
            values[slot] = homes->room[homes->places[slot]];
    return gt_buffer_read(from, floats(homes->place_count), values + homes->slot_count,
                          floats(places - homes->place_count), err);
}

gt_status gt_write_by_slot(const gt_buffer *to, const gt_homes *homes, int32_t places, const float *values,
                           gt_error *err) {
    if (!homes)
        return gt_buffer_write(to, 0, values, floats(places), err);
    memset(homes->room, 0, floats(homes->place_count));
    for (int32_t slot = 0; slot < homes->slot_count; slot++)
        if (homes->places[slot] >= 0)
            homes->room[homes->places[slot]] = values[slot];
    GT_TRY(gt_buffer_write(to, 0, homes->room, floats(homes->place_count), err));
    return gt_buffer_write(to, floats(homes->place_count), values + homes->slot_count,
                           floats(places - homes->place_count), err);
}
