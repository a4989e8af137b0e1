/* words.h: a hash table from strings to integers. */
#ifndef GT_WORDS_H
#define GT_WORDS_H
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

typedef struct {
    char *text; /* NULL in a free slot */
    int64_t value;
} gt_word;

/* Starts zeroed, and owns copies of its strings. */
typedef struct {
    gt_word *slots;
    size_t count, capacity;
} gt_words;

/* NULL when it is not there. Valid until the next addition. */
gt_word *gt_words_find(const gt_words *words, const char *text);
/* The text must not be there yet. */
gt_status gt_words_add(gt_words *words, const char *text, int64_t value, gt_error *err);
/* Puts the words in the first `count` slots, in byte order. Afterwards the table can only be freed. */
void gt_words_sort(gt_words *words);
void gt_words_free(gt_words *words);
#endif
