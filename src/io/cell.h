/* cell.h: what a table's cell holds. */
#ifndef GT_CELL_H
#define GT_CELL_H
#include <stdbool.h>

#include "io/words.h"

typedef enum {
    GT_CELL_MISSING,         /* "", NA */
    GT_CELL_PLACEHOLDER,     /* -, None: missing among numbers, but a category among words */
    GT_CELL_WHOLE,           /* 12: the same under both decimal marks */
    GT_CELL_POINT,           /* 1.5: a number only with a decimal point */
    GT_CELL_COMMA,           /* 1,5 */
    GT_CELL_AMBIGUOUS_POINT, /* 1.234: a different number under each mark */
    GT_CELL_AMBIGUOUS_COMMA, /* 1,234 */
    GT_CELL_HUGE,            /* a number past float32 */
    GT_CELL_WORD,
    GT_CELL_KIND_COUNT
} gt_cell_kind;

/* By gt_cell_kind. */
extern const char *const gt_cell_kind_names[GT_CELL_KIND_COUNT];

enum { GT_MOST_EXTRAS = 32, GT_MOST_UNIT_BYTES = 31 };

/* Starts zeroed. */
typedef struct {
    gt_words markers; /* to their gt_cell_kind */
    double missing_numbers[GT_MOST_EXTRAS];
    char units[GT_MOST_EXTRAS][GT_MOST_UNIT_BYTES + 1];
    int missing_number_count, unit_count;
} gt_vocabulary;

/* Adds the usual spellings of a missing value, unless they are there. */
gt_status gt_vocabulary_add_defaults(gt_vocabulary *vocabulary, gt_error *err);
/* A number also matches its other spellings. */
gt_status gt_vocabulary_add_missing(gt_vocabulary *vocabulary, const char *text, gt_error *err);
/* Text to ignore before or after a number: "$", "kg". */
gt_status gt_vocabulary_add_unit(gt_vocabulary *vocabulary, const char *text, gt_error *err);
void gt_vocabulary_free(gt_vocabulary *vocabulary);

/* The values under a decimal point and under a decimal comma; NaN where it is no such number. */
typedef struct {
    double point, comma;
} gt_readings;

gt_cell_kind gt_classify_cell(const gt_vocabulary *vocabulary, const char *text, gt_readings *out);
#endif
