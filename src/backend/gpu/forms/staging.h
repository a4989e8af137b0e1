/* staging.h: lays out the terms of large SpMMs and SDDMMs for kernels/cuda/sparse/staging.cu; see
 * gt_staging. The terms are ordered so that few reads share a bank. */
#ifndef GT_STAGING_H
#define GT_STAGING_H
#include "backend/gpu/schedule/scheduler.h"

enum {
    GT_BANK_GROUPS = 4, /* staged activations whose rows lie side by side in the banks */
    GT_STAGED_BYTES = GT_STAGED_ROWS * sizeof(float)
};

typedef struct {
    int32_t offset, entry; /* the entry is -1 for padding */
} gt_staged_term;

/* The terms that one thread takes. */
typedef struct {
    int32_t owner, first, count;
    int32_t by_group[GT_BANK_GROUPS];
} gt_piece;

typedef struct {
    gt_scheduler *scheduler;
    int32_t room;    /* activations that a stage holds */
    gt_ints sources; /* all that are read at random */

    /* One task: */
    int32_t *numbers; /* by activation, from the least that it reads: its position among those */
    int32_t least_offset, first_of_task, passes;

    /* One pass, which stages some of its activations: */
    int32_t first_number, end_number;
    GT_LIST(gt_staged_term) terms;
    GT_LIST(gt_piece) pieces;

    /* What is laid out so far: */
    gt_ints starts, owners, offsets;
    gt_ints entries; /* by record, piece and term */
} gt_layout;

/* Takes up a task that reads the activations of `index` at random. Gives whether it is large enough, and
 * reads them often enough, for staging to pay. */
bool gt_begin_staging(gt_layout *l, const gt_task *task, gt_index index);
/* Makes room for the terms of so many entries. */
void gt_begin_pass(gt_layout *l, int32_t pass, int32_t entries);

/* The list of terms has room for one more. */
static inline void gt_add_term_if_staged(gt_layout *l, int32_t offset, int32_t entry) {
    const int32_t number = l->numbers[offset - l->least_offset], count = l->terms.count;
    l->terms.count += (number >= l->first_number) & (number < l->end_number);
    l->terms.at[count] = (gt_staged_term){GT_SPARE_OFFSETS + number - l->first_number, entry};
}

/* Lays out the pass's pieces in slices. */
void gt_end_pass(gt_layout *l);
/* Makes the list as long as the layout's entries, with what the index has for each new one. */
void gt_list_by_entry(const gt_layout *l, gt_index index, int32_t padding, int32_t none, gt_ints *list);
/* Lists all that is laid out, with the activations from `first_number` on. */
gt_staging gt_list_staging(gt_layout *l, int32_t first_number, int32_t count);
/* Frees its lists, which would otherwise last as long as the schedule. */
void gt_drop_layout(gt_layout *l);
#endif
