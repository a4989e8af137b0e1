/* columns.h: the two passes that turn a table into tensors. The first surveys each column, so that the
 * caller can decide what it is; the second fills tensors that are already of the right size. Neither
 * keeps any rows: they need about 3 kB for each column, and up to 24 bytes for each number above 2^24. */
#ifndef GT_COLUMNS_H
#define GT_COLUMNS_H
#include "io/table/cell.h"
#include "io/table/csv.h"
#include "io/table/offset.h"
#include "tensor/tensor.h"

/* float32 has to hold each id's label, and one more for an unknown id. */
enum { GT_MOST_CATEGORIES = 10000, GT_MOST_CATEGORY_BYTES = 128 << 20, GT_MOST_IDS = (1 << 24) - 1 };

typedef enum {
    GT_COLUMN_IGNORED,
    GT_COLUMN_NUMBERS,
    GT_COLUMN_AMOUNTS,    /* numbers that may have a unit, or brackets for a minus */
    GT_COLUMN_CATEGORIES, /* every cell that is not missing is a word: one-hot in x, a label in y */
    GT_COLUMN_IDS,        /* words too, but a label in x */
    GT_COLUMN_DATES,
    GT_COLUMN_TIMES,
    GT_COLUMN_TYPE_COUNT
} gt_column_type;

/* By gt_column_type, and then NULL. */
extern const char *const gt_column_type_names[GT_COLUMN_TYPE_COUNT + 1];

/* How many cells were of a kind, and the first of them. */
typedef struct {
    int64_t count, line;
    char text[48];
} gt_sighting;

/* A column's numbers or dates under one convention. */
typedef struct {
    long double sums[GT_DATE_PART_COUNT];
    double least, most; /* of the first part, unless it is among `large` */
} gt_totals;

/* Starts zeroed. */
typedef struct {
    gt_column_type type;
    bool required; /* a row without it is left out */
    char unit[GT_MOST_UNIT_BYTES + 1];
    /* A cell that is here is a word, even if it spells a missing one. The survey counts each word here. For
     * filling, the caller maps each to its position from 1. */
    gt_words words;

    /* For filling. */
    bool is_target;
    int convention;
    int64_t first;  /* its first column in the tensor */
    int64_t offset; /* comes off each number, or off a date's days */
    bool has_part[GT_DATE_PART_COUNT];
    double stand_ins[GT_DATE_PART_COUNT]; /* for a missing cell, or an unknown id */

    /* Filling notes here only missing cells, and the words that it was not given. */
    gt_sighting seen[GT_CELL_KIND_COUNT];
    bool too_many_words;
    bool holds_stand_in; /* filling found it as a cell's own number */
    gt_totals totals[GT_CONVENTION_COUNT];
    int64_t *large; /* the whole parts that float32 may round; the caller frees them, and the words */
    size_t large_count, large_capacity;
    int64_t values;   /* how many cells are in the totals */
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
    gt_sighting total;     /* cells that say "Total", even in a column that is ignored */
} gt_table_pass;

/* What a cell holds, if it is in this column. */
gt_cell_kind gt_read_cell(const gt_vocabulary *vocabulary, const gt_column *column, const char *text,
                          gt_readings out);

gt_status gt_survey_columns(gt_table_pass *pass, gt_error *err);
/* x and y (or NULL) are zeros on the host, with a row for each that the survey kept. */
gt_status gt_fill_columns(gt_table_pass *pass, const gt_tensor *x, const gt_tensor *y, gt_error *err);
#endif
