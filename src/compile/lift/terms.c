/* Brings the terms of sums to the form that a task needs: one bias each, and no dots. */
#include "compile/lift/lifter.h"

/* A recurrence adds the same ones at every step, and gets the sums of the first. */
static int32_t write_bias_sums(gt_lifter *l, const gt_ints *terms) {
    int32_t number = gt_intern(l->arena, &l->bias_sums, terms->at, terms->count);
    if (number < l->bias_sum_offsets.count)
        return l->bias_sum_offsets.at[number];
    gt_rows sums = {.invariant = true};
    for (int32_t i = 0; i < terms->count; i++)
        if (terms->at[i] == GT_NONE)
            gt_begin_row(&l->writer, &sums, GT_NONE, GT_NONE);
        else
            gt_add_entry(&l->writer, &sums, terms->at[i], GT_NONE);
    int32_t first = gt_write_rows(&l->writer, &sums);
    GT_PUSH(l->arena, l->bias_sum_offsets, first);
    return first;
}

int32_t *gt_merge_biases(gt_lifter *l, gt_item *const *items, int32_t count) {
    int32_t *biases = gt_arena_filled(l->arena, (size_t)count, GT_NONE);
    gt_ints merged_items = {0}, terms = {0}; /* each sum's come after a GT_NONE */
    for (int32_t i = 0; i < count; i++) {
        int32_t found = 0;
        for (const gt_term *term = l->terms.at + items[i]->first, *end = term + items[i]->count; term < end;
             term++) {
            if (term->source != GT_NONE)
                continue;
            if (++found == 2) {
                GT_PUSH(l->arena, merged_items, i);
                GT_PUSH(l->arena, terms, GT_NONE);
                GT_PUSH(l->arena, terms, biases[i]);
            }
            biases[i] = gt_resolved(l, term->weight);
            if (found >= 2)
                GT_PUSH(l->arena, terms, biases[i]);
        }
    }
    for (int32_t i = 0, first = terms.count > 0 ? write_bias_sums(l, &terms) : 0; i < merged_items.count; i++)
        biases[merged_items.at[i]] = first + i;
    gt_arena_drop(l->arena, merged_items.at);
    gt_arena_drop(l->arena, terms.at);
    return biases;
}

void gt_write_out_dots(gt_lifter *l, gt_item *const *items, int32_t count) {
    for (int32_t i = 0; i < count; i++) {
        gt_item *item = items[i];
        if (item->hidden_terms == 0)
            continue;
        GT_RESERVE(l->arena, l->terms, (int64_t)item->count + item->hidden_terms);
        gt_term *first = l->terms.at + l->terms.count, *next = first;
        for (const gt_term *term = l->terms.at + item->first, *end = term + item->count; term < end; term++) {
            if (!gt_is_dot_term(l, *term)) {
                *next++ = *term;
                continue;
            }
            const gt_node_list *weights = gt_referred_list(l, term->weight),
                               *sources = gt_referred_list(l, term->source);
            for (int32_t k = 0; k < sources->count; k++)
                *next++ = (gt_term){gt_refer_to_member(l, weights, k), gt_refer_to_member(l, sources, k)};
        }
        item->first = l->terms.count;
        item->count = (int32_t)(next - first);
        item->hidden_terms = 0;
        l->terms.count += item->count;
    }
}
