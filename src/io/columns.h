/* columns.h: the two passes that turn a table into tensors. The first surveys each column, so that the
 * caller can decide what it is; the second fills tensors that are already of the right size. Neither
 * keeps any rows. */
#ifndef GT_COLUMNS_H
#define GT_COLUMNS_H
#include "io/cell.h"
#include "io/csv.h"
#include "tensor/tensor.h"

enum { GT_MOST_CATEGORIES = 10000, GT_MOST_CATEGORY_BYTES = 128 << 20 };

/* How many cells were of a kind, and the first of them. */
typedef struct {
    int64_t count, line;
    char text[48];
} gt_sighting;

/* Starts zeroed, which is a column to ignore. */
typedef struct {
    bool used;
    bool as_text;  /* every cell that is not missing is a word */
    bool required; /* a row without it is left out */

    /* For filling. */
    bool is_target; /* goes to y, where a word becomes its label; in x it becomes one-hot */
    bool decimal_comma;
    int64_t offset; /* its first column in the tensor */
    float stand_in; /* for a missing number */

    /* The survey counts each word here. For filling, the caller maps each to its position from 0. */
    gt_words words;
    bool too_many_words;
    /* Filling notes here only the words that it was not given. */
    gt_sighting seen[GT_CELL_KIND_COUNT];
    gt_readings sums;
    double first_value;
    int64_t counting; /* how many rows, from the first, hold 0, 1, 2, ... or 1, 2, 3, ... */
} gt_column;

/* `columns` has the layout's width. */
typedef struct {
    gt_csv *csv;
    const gt_csv_layout *layout;
    const gt_vocabulary *vocabulary;
    gt_column *columns;
    int64_t rows;          /* kept */
    gt_sighting left_out;  /* rows that lack a required cell */
    gt_sighting after_gap; /* rows that follow a blank one, other than the first */
} gt_table_pass;

gt_status gt_survey_columns(gt_table_pass *pass, gt_error *err);
/* x and y (or NULL) are zeros on the host, with a row for each that the survey kept. */
gt_status gt_fill_columns(gt_table_pass *pass, const gt_tensor *x, const gt_tensor *y, gt_error *err);
#endif
