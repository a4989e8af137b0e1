#include "base/memory.h"

#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SMALL_BLOCK = 1024, LEAST_DISCARDED = 64 << 10, LARGE_BLOCK = 4 << 20 };

gt_status gt_refuse_memory(const char *what, double bytes, gt_error *err) {
    return GT_FAIL(err, GT_ENOMEM,
                   "out of memory: %s needs %.1f MB; the host has %.0f MB, with %.0f MB in use", what,
                   bytes / 1e6, (double)gt_host_memory() / 1e6, (double)gt_host_memory_in_use() / 1e6);
}

/* The advice covers the whole of a block, since realloc would copy one whose pages differ in it. */
static void advise(void *block, size_t bytes, int advice) {
    if (bytes < LARGE_BLOCK)
        return;
    size_t into_page = (uintptr_t)block % (size_t)sysconf(_SC_PAGESIZE);
    madvise((char *)block - into_page, malloc_usable_size(block) + into_page, advice);
}

/* Page faults would otherwise take most of the time that a large graph needs to be built. */
static void prefer_huge_pages(void *block, size_t bytes) {
    advise(block, bytes, MADV_HUGEPAGE);
}

void gt_avoid_huge_pages(void *block) {
    advise(block, malloc_usable_size(block), MADV_NOHUGEPAGE);
}

void gt_discard(void *part, size_t bytes) {
    if (bytes < LEAST_DISCARDED)
        return;
    const size_t page = (size_t)sysconf(_SC_PAGESIZE), before = -(uintptr_t)part % page;
    madvise((char *)part + before, (bytes - before) / page * page, MADV_DONTNEED);
}

/* glibc keeps small blocks in a cache for each thread, which malloc uses and calloc does not. */
static void *allocate_zeros(size_t bytes) {
    if (bytes > SMALL_BLOCK)
        return calloc(bytes, 1);
    void *volatile block = malloc(bytes); /* or the compiler would make a calloc of the two calls */
    return block ? memset(block, 0, bytes) : NULL;
}

void *gt_allocate(size_t count, size_t size, gt_error *err) {
    double bytes = (double)count * (double)size;
    void *block = gt_host_has_room(bytes) ? allocate_zeros(GT_MAX(count * size, 1)) : NULL;
    if (block)
        prefer_huge_pages(block, count * size);
    else
        gt_refuse_memory("an allocation", bytes, err);
    return block;
}

gt_status gt_resize(void *address, size_t count, size_t size, gt_error *err) {
    void *block;
    memcpy(&block, address, sizeof block);
    double bytes = (double)count * (double)size;
    bool fits = gt_host_has_room(bytes - (double)malloc_usable_size(block));
    block = fits ? realloc(block, GT_MAX(count * size, 1)) : NULL;
    if (!block)
        return gt_refuse_memory("an allocation", bytes, err);
    prefer_huge_pages(block, count * size);
    memcpy(address, &block, sizeof block);
    return GT_OK;
}
