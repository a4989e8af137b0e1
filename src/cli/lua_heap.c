#include "cli/lua_heap.h"

#include <lauxlib.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/poison.h"

enum {
    GRAIN = 16,
    PAGE_BYTES = 16 << 10,
    USABLE_BYTES = PAGE_BYTES - GRAIN, /* which leaves room for malloc's header before the next page */
    MOST_SPARE_PAGES = 1024,
#ifdef GT_SANITIZED
    LARGEST_SMALL = 0, /* the sanitizer must see each block */
#else
    LARGEST_SMALL = 1024,
#endif
};

/* At a multiple of PAGE_BYTES, before its blocks. */
typedef struct page {
    _Alignas(GRAIN) struct page *next;
    struct page **link; /* that points to it; NULL while it is full */
    void *freed;        /* each such block points to the next */
    uint32_t taken, untouched;
} page;

typedef struct {
    page *with_room[LARGEST_SMALL / GRAIN + 1], *spare;
    int spare_count;
} heap;

static bool is_small(size_t bytes) {
    return bytes > 0 && bytes <= LARGEST_SMALL;
}

static size_t class_of(size_t bytes) {
    return (bytes + GRAIN - 1) / GRAIN;
}

static void add_to_list(page **list, page *p) {
    p->next = *list;
    p->link = list;
    if (p->next)
        p->next->link = &p->next;
    *list = p;
}

static void remove_from_list(page *p) {
    *p->link = p->next;
    if (p->next)
        p->next->link = p->link;
    p->link = NULL;
}

static page *add_page(heap *h, size_t class) {
    void *memory = h->spare;
    if (memory) {
        remove_from_list(memory);
        h->spare_count--;
    } else if (posix_memalign(&memory, PAGE_BYTES, USABLE_BYTES) != 0) {
        return NULL;
    }
    *(page *)memory = (page){.untouched = sizeof(page)};
    add_to_list(&h->with_room[class], memory);
    return memory;
}

static void *take(heap *h, size_t class) {
    page *p = h->with_room[class] ? h->with_room[class] : add_page(h, class);
    if (!p)
        return NULL;
    void *block = p->freed;
    if (block) {
        memcpy(&p->freed, block, sizeof p->freed);
    } else {
        block = (char *)p + p->untouched;
        p->untouched += (uint32_t)(class * GRAIN);
    }
    p->taken++;
    if (!p->freed && p->untouched + class * GRAIN > USABLE_BYTES)
        remove_from_list(p);
    return block;
}

static void give_back(heap *h, void *block, size_t class) {
    page *p = (page *)((char *)block - (uintptr_t)block % PAGE_BYTES);
    memcpy(block, &p->freed, sizeof p->freed);
    p->freed = block;
    if (!p->link)
        add_to_list(&h->with_room[class], p);
    if (--p->taken > 0)
        return;
    remove_from_list(p);
    if (h->spare_count == MOST_SPARE_PAGES) {
        free(p);
        return;
    }
    add_to_list(&h->spare, p);
    h->spare_count++;
}

/* A lua_Alloc. */
static void *reallocate(void *context, void *block, size_t old_bytes, size_t bytes) {
    heap *h = context;
    old_bytes = block ? old_bytes : 0; /* or it is the type of a new object */
    if (is_small(old_bytes) && class_of(old_bytes) == class_of(bytes))
        return block;
    if (bytes > LARGEST_SMALL && !is_small(old_bytes))
        return realloc(block, bytes);
    void *moved = is_small(bytes) ? take(h, class_of(bytes)) : bytes > 0 ? malloc(bytes) : NULL;
    if (!moved && bytes > 0)
        return NULL;
    if (moved && block)
        memcpy(moved, block, GT_MIN(old_bytes, bytes));
    if (is_small(old_bytes))
        give_back(h, block, class_of(old_bytes));
    else
        free(block);
    return moved;
}

/* The standard one, which only luaL_newstate can install. */
static void warn(void *context, const char *text, int goes_on) {
    static bool is_on, is_within;
    (void)context;
    if (!is_within && !goes_on && *text == '@')
        is_on = strcmp(text, "@on") == 0 || (is_on && strcmp(text, "@off") != 0);
    else if (is_on)
        fprintf(stderr, "%s%s%s", is_within ? "" : "Lua warning: ", text, goes_on ? "" : "\n");
    is_within = goes_on;
}

lua_State *gt_new_lua_state(void) {
    static heap own;
    lua_State *L = lua_newstate(reallocate, &own);
    if (L)
        lua_setwarnf(L, warn, NULL);
    return L;
}
