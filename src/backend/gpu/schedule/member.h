/* member.h: a program as the task table of one block of a population's launch. */
#ifndef GT_MEMBER_H
#define GT_MEMBER_H
#include "backend/members.h"
#include "ir/program.h"

typedef struct {
    const gt_program *program;
    int32_t *words; /* NULL if the program has a task that no block runs */
    int32_t tasks, word_count;
    gt_update_task update;
    double row_work; /* roughly, to start the slowest members first */
} gt_member_table;

extern const gt_costs gt_member_costs;

/* The caller frees out->words. */
gt_status gt_member_table_new(const gt_program *program, gt_member_table *out, gt_error *err);
/* For batches of `rows`, in a block of at most `bytes`. Its `end` is 0 if it does not fit. */
gt_member_layout gt_lay_out_member(const gt_member_table *table, int32_t rows, size_t bytes);
#endif
