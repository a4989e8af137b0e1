/* text.h: a growing string in an arena. */
#ifndef GT_TEXT_BUILDER_H
#define GT_TEXT_BUILDER_H
#include "base/arena.h"

/* Starts with only its arena set. `chars.at` ends with a zero once anything is written. */
typedef struct {
    gt_arena *arena;
    GT_LIST(char) chars;
} gt_string;

void gt_append(gt_string *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
#endif
