/* writer.h: appends tasks, tables and places to a program that is being built in an arena. */
#ifndef GT_WRITER_H
#define GT_WRITER_H
#include "plan/program.h"

typedef struct {
    gt_arena *arena;
    gt_program *program;
} gt_writer;

enum { GT_NONE = -1 };
#define GT_NO_INDEX ((gt_index){GT_NONE, 0, GT_NONE})

static inline gt_index gt_consecutive(int32_t base) {
    return (gt_index){base, 1, GT_NONE};
}

/* The first of `count` new places in U, or slots in V. */
int32_t gt_new_places(const gt_writer *w, bool uniform, int64_t count);
/* Where a copy of the values starts in the tables. */
int32_t gt_write_table(const gt_writer *w, const int32_t *values, int32_t count);
/* Uses no table when the values are evenly spaced. */
gt_index gt_write_index(const gt_writer *w, const int32_t *values, int32_t count);
void gt_write_task(const gt_writer *w, gt_task task);
/* Applies a unary op to `count` consecutive places; gives the first of the results. */
int32_t gt_write_unary(const gt_writer *w, bool uniform, gt_op op, int32_t first, int32_t count);

/* The rows of a sum or of dots, being collected. Starts zeroed but for the flags. */
typedef struct {
    bool dots, uniform, uniform_factors, guarded, accumulate;
    gt_ints out, start, bias, source, factor;
} gt_rows;

/* `out` may be left as GT_NONE in all rows, for gt_write_rows to choose. */
void gt_begin_row(const gt_writer *w, gt_rows *rows, int32_t out, int32_t bias);
void gt_add_entry(const gt_writer *w, gt_rows *rows, int32_t source, int32_t factor);
/* Writes the task, if there are rows, and empties them. Gives the first row's place.
 * Long rows are added in blocks, for accuracy and so that their work can be shared out. */
int32_t gt_write_rows(const gt_writer *w, gt_rows *rows);
/* Copies places (GT_NONE for zero) to those from `out`. */
void gt_write_copy(const gt_writer *w, bool uniform, gt_index source, int32_t out, int32_t count);
/* The same for slots of V and new ones, unless they are consecutive already. Gives the first. */
int32_t gt_write_gather(const gt_writer *w, const int32_t *slots, int32_t count);
/* See kernels/tasks.h. */
int32_t gt_write_set(const gt_writer *w, const bool *members, int32_t count);
#endif
