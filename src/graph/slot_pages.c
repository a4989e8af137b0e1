#include "graph/slot_pages.h"

static gt_node start_of(int32_t page) {
    return page * GT_SLOT_PAGE;
}

static bool is_all_const(const gt_graph *g, int32_t page) {
    const uint8_t *ops = g->op + start_of(page);
    return ops[0] == GT_OP_CONST && memcmp(ops, ops + 1, GT_SLOT_PAGE - 1) == 0;
}

/* An edit may have made some of its nodes others, which need their operands. */
static bool is_unused(const gt_graph *g, int32_t page) {
    return page < g->slot_pages.count && g->slot_pages.at[page] >= 0 && is_all_const(g, page);
}

/* A huge page that is touched anywhere would take up the room of the weights beside it. */
static void release_from(const gt_graph *g, int32_t page) {
    gt_node *arrays[] = {g->first, g->second};
    for (size_t i = 0; g->paged_slots > g->count / 2 && i < GT_LENGTH(arrays); i++)
        gt_avoid_huge_pages(arrays[i]);
    for (int32_t end; page < g->slot_pages.count; page = end + 1) {
        for (end = page; is_unused(g, end);)
            end++;
        for (size_t i = 0; i < GT_LENGTH(arrays); i++)
            gt_discard(arrays[i] + start_of(page), (size_t)start_of(end - page) * sizeof(gt_node));
    }
}

void gt_release_slot_pages(const gt_graph *g) {
    release_from(g, 0);
}

static void set_page(gt_graph *g, int32_t page, int32_t slot) {
    while (g->slot_pages.count <= page)
        g->slot_pages.at[g->slot_pages.count++] = -1;
    g->paged_slots += g->slot_pages.at[page] < 0 ? GT_SLOT_PAGE : 0;
    g->slot_pages.at[page] = slot;
}

void gt_number_slots(gt_graph *g, int32_t count, int32_t slot) {
    const gt_node first = g->count - count;
    const int32_t first_page = (first + GT_SLOT_PAGE - 1) / GT_SLOT_PAGE, end_page = g->count / GT_SLOT_PAGE;
    for (gt_node node = first; node < g->count; node++)
        if (node % GT_SLOT_PAGE == 0 && node / GT_SLOT_PAGE < end_page) {
            set_page(g, node / GT_SLOT_PAGE, slot + node - first);
            node += GT_SLOT_PAGE - 1;
        } else {
            g->first[node] = slot + node - first;
        }
    if (first_page < end_page)
        release_from(g, first_page);
}

void gt_find_slot_pages(gt_graph *g) {
    for (int32_t page = 0; page < g->count / GT_SLOT_PAGE; page++) {
        bool is_run = is_all_const(g, page);
        const int32_t slot = gt_leaf_number(g, start_of(page));
        for (int32_t i = 1; is_run && i < GT_SLOT_PAGE; i++)
            is_run = gt_leaf_number(g, start_of(page) + i) == slot + i;
        if (is_run)
            set_page(g, page, slot);
    }
    release_from(g, 0);
}

/* Takes back the pages that have any node from `first` on, and spells out their slots up to `end`. */
static void drop_pages(gt_graph *g, gt_node first, gt_node end) {
    while (g->slot_pages.count > first / GT_SLOT_PAGE) {
        const int32_t page = --g->slot_pages.count, slot = g->slot_pages.at[page];
        if (slot < 0)
            continue;
        g->paged_slots -= GT_SLOT_PAGE;
        for (gt_node node = start_of(page); node < GT_MIN(start_of(page + 1), end); node++)
            if (gt_op_of(g, node) == GT_OP_CONST)
                g->first[node] = slot + node % GT_SLOT_PAGE;
    }
}

void gt_spell_out_slots(gt_graph *g, gt_node first) {
    drop_pages(g, first, g->count);
}

void gt_truncate_slot_pages(gt_graph *g, gt_node count) {
    drop_pages(g, count, count);
}

/* A borrowed graph may be the start of another, whose pages it has. */
void gt_copy_operands(const gt_graph *g, gt_graph *copy) {
    const int32_t pages = GT_MIN(g->slot_pages.count, g->count / GT_SLOT_PAGE);
    for (int32_t page = 0; page < pages; page++)
        if (g->slot_pages.at[page] >= 0)
            set_page(copy, page, g->slot_pages.at[page]);
    release_from(copy, 0);
    for (int32_t page = 0; start_of(page) < g->count; page++) {
        const gt_node first = start_of(page), count = GT_MIN(g->count - first, GT_SLOT_PAGE);
        if (is_unused(copy, page))
            continue;
        memcpy(copy->first + first, g->first + first, (size_t)count * sizeof(gt_node));
        memcpy(copy->second + first, g->second + first, (size_t)count * sizeof(gt_node));
    }
    for (gt_node node = start_of(pages); pages < g->slot_pages.count && node < g->count; node++)
        copy->first[node] = gt_leaf_number(g, node);
}
