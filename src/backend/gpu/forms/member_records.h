/* member_records.h: turns a member's sums and narrow maps into records, in rounds that each need only a
 * barrier. A block then looks up no index and no task for them, since a branch costs more than a term.
 * kernels/shared/members.h has their form. */
#ifndef GT_MEMBER_RECORDS_H
#define GT_MEMBER_RECORDS_H
#include "ir/program.h"

#include "kernels/shared/members.h"

typedef struct {
    int32_t written, read; /* the last rounds in which it was */
    int32_t writer;        /* the record whose sum it holds, from 1, or 0 */
} gt_value_use;

/* Starts zeroed but for the first two. */
typedef struct {
    gt_arena *arena;
    const gt_program *program;
    bool invariant; /* all of the records so far */
    bool overflows; /* an offset does not fit a record */
    GT_LIST(gt_record) records;
    GT_LIST(gt_record_terms) more_terms;
    gt_ints rounds; /* by record */
    int32_t first_round, last_round;
    gt_value_use *uses[2]; /* of the activations and the parameters */
} gt_record_writer;

typedef GT_LIST(gt_operation) gt_operations;

/* What a map of one op does, or its adjoint. They go in this order. */
gt_operations gt_operations_of(gt_arena *arena, const gt_program *program, const gt_task *task);

/* A wide map does if it is likely to join the sums before it. */
bool gt_suits_records(const gt_record_writer *w, const gt_task *task);
/* The task must be as invariant as those before. */
void gt_add_records(gt_record_writer *w, const gt_task *task);
/* Appends the records so far to `words`, and starts afresh. */
gt_rounds gt_write_rounds(gt_record_writer *w, gt_ints *words);

/* Appends bytes at a multiple of four words, and gives that position. */
int32_t gt_append_words(gt_arena *arena, gt_ints *words, const void *values, size_t bytes);
#endif
