#include "backend/host_memory.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/poison.h"

enum { ALIGNMENT = 64 }; /* so that no vector straddles two cache lines */

/* The byte before the memory says how far into its block it starts. */
gt_status gt_host_allocate(gt_device *device, size_t bytes, void **memory, gt_error *err) {
    (void)device;
    unsigned char *block = gt_allocate(GT_MIN(bytes, SIZE_MAX - ALIGNMENT) + ALIGNMENT, 1, err);
    if (!block)
        return GT_ENOMEM;
    size_t offset = ALIGNMENT - (uintptr_t)block % ALIGNMENT;
    block[offset - 1] = (unsigned char)offset;
    *memory = block + offset;
    ASAN_POISON_MEMORY_REGION(block + offset + bytes, ALIGNMENT - offset);
    return GT_OK;
}

void gt_host_release(gt_device *device, void *memory, size_t bytes) {
    (void)device;
    (void)bytes;
    unsigned char *start = memory;
    free(start - start[-1]);
}

gt_status gt_host_write(const gt_buffer *to, size_t offset, const void *from, size_t bytes, gt_error *err) {
    (void)err;
    memmove((char *)to->memory + offset, from, bytes);
    return GT_OK;
}

gt_status gt_host_read(const gt_buffer *from, size_t offset, void *to, size_t bytes, gt_error *err) {
    (void)err;
    memmove(to, (const char *)from->memory + offset, bytes);
    return GT_OK;
}

gt_status gt_host_copy(const gt_buffer *to, size_t to_offset, const gt_buffer *from, size_t from_offset,
                       size_t bytes, gt_error *err) {
    return gt_host_write(to, to_offset, (const char *)from->memory + from_offset, bytes, err);
}
