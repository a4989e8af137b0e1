/* host_memory.h: the calls of a device whose buffers are plain memory. Any thread may make them. */
#ifndef GT_HOST_MEMORY_H
#define GT_HOST_MEMORY_H
#include "backend/device.h"

gt_status gt_host_allocate(gt_device *device, size_t bytes, void **memory, gt_error *err);
void gt_host_release(gt_device *device, void *memory, size_t bytes);
gt_status gt_host_write(const gt_buffer *to, size_t offset, const void *from, size_t bytes, gt_error *err);
gt_status gt_host_read(const gt_buffer *from, size_t offset, void *to, size_t bytes, gt_error *err);
gt_status gt_host_copy(const gt_buffer *to, size_t to_offset, const gt_buffer *from, size_t from_offset,
                       size_t bytes, gt_error *err);

/* For the initializer of a gt_device_calls. */
#define GT_HOST_MEMORY_CALLS                                                                                 \
    .allocate = gt_host_allocate, .release = gt_host_release, .write = gt_host_write, .read = gt_host_read,  \
    .copy = gt_host_copy
#endif
