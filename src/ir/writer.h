/* writer.h: appends tasks, tables and offsets to a program that is being built in an arena. */
#ifndef GT_WRITER_H
#define GT_WRITER_H
#include "ir/view.h"

enum { GT_PIECE_OF_SUM = 128 }; /* entries, of a row with more than GT_LONGEST_SUM */

typedef struct {
    gt_arena *arena;
    gt_program *program;
} gt_writer;

enum { GT_NONE = -1 };
#define GT_NO_INDEX ((gt_index){GT_NONE, 0, GT_NONE})

static inline gt_index gt_consecutive(int32_t base) {
    return (gt_index){base, 1, GT_NONE};
}

/* The offset of `count` new values, among the parameters or the activations. */
int32_t gt_reserve_values(const gt_writer *w, bool invariant, int64_t count);
/* Where a copy of the values starts in the tables. */
int32_t gt_write_table(const gt_writer *w, const int32_t *values, int32_t count);
/* Uses no table when the values are evenly spaced. */
gt_index gt_write_index(const gt_writer *w, const int32_t *values, int32_t count);
void gt_write_task(const gt_writer *w, gt_task task);
/* Applies a unary op to each element of a view. Gives the first of the results, which have no gaps. */
int32_t gt_write_unary(const gt_writer *w, gt_op op, gt_view view);

/* The rows of an SpMM or an SDDMM, being collected. Starts zeroed but for the flags. */
typedef struct {
    bool sddmm, invariant, invariant_factors, guarded, accumulate;
    gt_ints out, start, bias, source, factor;
} gt_rows;

/* `out` may be left as GT_NONE in all rows, for gt_write_rows to choose. */
void gt_begin_row(const gt_writer *w, gt_rows *rows, int32_t out, int32_t bias);
void gt_add_entry(const gt_writer *w, gt_rows *rows, int32_t source, int32_t factor);
void gt_empty_rows(const gt_writer *w, gt_rows *rows);
/* Writes the task, if there are rows, and empties them. Gives the first row's offset.
 * Long rows are added in blocks, for accuracy and so that their work can be shared out. */
int32_t gt_write_rows(const gt_writer *w, gt_rows *rows);
/* Copies offsets (GT_NONE for zero) to those from `out`. */
void gt_write_copy(const gt_writer *w, bool invariant, gt_index source, int32_t out, int32_t count);
/* The same to new offsets, unless they are consecutive already. Gives the first. */
int32_t gt_write_gather(const gt_writer *w, bool invariant, const int32_t *offsets, int32_t count);
/* See kernels/shared/tasks.h. */
int32_t gt_write_set(const gt_writer *w, const bool *members, int32_t count);
/* Makes all tasks read and write the parameters, or the activations, at moved[offset]. The elements of a
 * range must stay together. */
void gt_move_operands(const gt_writer *w, bool invariant, const int32_t *moved);
#endif
