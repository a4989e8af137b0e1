#include "base/memory.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { LARGE_BLOCK = 4 << 20 };

size_t gt_host_memory(void) {
    return (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
}

static int can_fit(size_t count, size_t size) {
    size_t bytes;
    return !__builtin_mul_overflow(count, size, &bytes) && (bytes < LARGE_BLOCK || bytes <= gt_host_memory());
}

static gt_status refuse(size_t count, size_t size, gt_error *err) {
    return GT_FAIL(err, GT_ENOMEM, "out of memory: could not allocate %.1f MB on a host with %.0f MB",
                   (double)count * (double)size / 1e6, (double)gt_host_memory() / 1e6);
}

/* Page faults would otherwise take most of the time that a large graph needs to be built. */
static void prefer_huge_pages(void *block, size_t bytes) {
    if (bytes < LARGE_BLOCK)
        return;
    size_t into_page = (uintptr_t)block % (size_t)sysconf(_SC_PAGESIZE);
    madvise((char *)block - into_page, bytes + into_page, MADV_HUGEPAGE);
}

void *gt_allocate(size_t count, size_t size, gt_error *err) {
    void *block = can_fit(count, size) ? calloc(GT_MAX(count * size, 1), 1) : NULL;
    if (block)
        prefer_huge_pages(block, count * size);
    else
        refuse(count, size, err);
    return block;
}

gt_status gt_resize(void *address, size_t count, size_t size, gt_error *err) {
    void *block;
    memcpy(&block, address, sizeof block);
    block = can_fit(count, size) ? realloc(block, GT_MAX(count * size, 1)) : NULL;
    if (!block)
        return refuse(count, size, err);
    prefer_huge_pages(block, count * size);
    memcpy(address, &block, sizeof block);
    return GT_OK;
}
