#include "io/words.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/random.h"

/* Where the text is, or would go. The capacity is a power of two, and never all in use. */
static gt_word *slot_of(const gt_words *words, const char *text) {
    for (size_t at = gt_hash_bytes(0, text, strlen(text));; at++) {
        gt_word *slot = &words->slots[at & (words->capacity - 1)];
        if (!slot->text || strcmp(slot->text, text) == 0)
            return slot;
    }
}

gt_word *gt_words_find(const gt_words *words, const char *text) {
    gt_word *slot = words->count ? slot_of(words, text) : NULL;
    return slot && slot->text ? slot : NULL;
}

static gt_status grow(gt_words *words, gt_error *err) {
    gt_words larger = {.count = words->count, .capacity = GT_MAX(2 * words->capacity, 8)};
    larger.slots = gt_allocate(larger.capacity, sizeof *larger.slots, err);
    if (!larger.slots)
        return GT_ENOMEM;
    for (size_t i = 0; i < words->capacity; i++)
        if (words->slots[i].text)
            *slot_of(&larger, words->slots[i].text) = words->slots[i];
    free(words->slots);
    *words = larger;
    return GT_OK;
}

gt_status gt_words_add(gt_words *words, const char *text, int64_t value, gt_error *err) {
    if (2 * words->count >= words->capacity)
        GT_TRY(grow(words, err));
    size_t bytes = strlen(text) + 1;
    char *copy = gt_allocate(bytes, 1, err);
    if (!copy)
        return GT_ENOMEM;
    *slot_of(words, text) = (gt_word){memcpy(copy, text, bytes), value};
    words->count++;
    return GT_OK;
}

static int compare_slots(const void *left, const void *right) {
    const char *a = ((const gt_word *)left)->text, *b = ((const gt_word *)right)->text;
    return a && b ? strcmp(a, b) : !a - !b;
}

void gt_words_sort(gt_words *words) {
    if (words->count)
        qsort(words->slots, words->capacity, sizeof *words->slots, compare_slots);
}

void gt_words_free(gt_words *words) {
    for (size_t i = 0; i < words->capacity; i++)
        free(words->slots[i].text);
    free(words->slots);
    *words = (gt_words){0};
}
