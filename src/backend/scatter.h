/* scatter.h: reads and writes scattered elements of a buffer on any device. An element is a whole number of
 * words, and no place is given twice. A GPU needs `scratch`, which the caller keeps from call to call. */
#ifndef GT_SCATTER_H
#define GT_SCATTER_H
#include "backend/device.h"

typedef struct {
    const int32_t *places;
    int32_t count;
    size_t element_bytes;
} gt_elements;

gt_status gt_buffer_gather(const gt_buffer *from, gt_elements elements, void *values, gt_buffer *scratch,
                           gt_error *err);
gt_status gt_buffer_scatter(const gt_buffer *to, gt_elements elements, const void *values, gt_buffer *scratch,
                            gt_error *err);
/* Sets every byte of the elements to 0, or to 0xff. */
gt_status gt_buffer_fill(const gt_buffer *to, gt_elements elements, bool with_ones, gt_buffer *scratch,
                         gt_error *err);

/* These two stay on one GPU, which also holds the places. Element i of `to` becomes element places[i] of
 * `from`. */
gt_status gt_buffer_take(const gt_buffer *to, const gt_buffer *from, const gt_buffer *places,
                         size_t element_bytes, gt_error *err);
/* Element places[2i + 1] of `to` becomes element places[2i] of `from`. */
gt_status gt_buffer_move(const gt_buffer *to, const gt_buffer *from, const gt_buffer *places,
                         size_t element_bytes, gt_error *err);
/* Gives an empty buffer a copy of the places, and leaves any other alone. */
gt_status gt_keep_places(gt_buffer *copy, gt_device *device, const void *places, size_t bytes, gt_error *err);

/* As gt_buffer_reserve, with room to spare, for sizes that change a little from call to call. */
gt_status gt_reserve_scratch(gt_buffer *scratch, gt_device *device, size_t bytes, gt_error *err);
#endif
