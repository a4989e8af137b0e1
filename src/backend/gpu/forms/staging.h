/* staging.h: lays out the terms of large SpMMs and SDDMMs for kernels/cuda/sparse/staging.cu; see
 * gt_staging. The terms are ordered so that few reads share a bank. */
#ifndef GT_STAGING_H
#define GT_STAGING_H
#include "backend/gpu/schedule/scheduler.h"
#include "base/host_kernels.h"

#include "kernels/shared/staging.h"

enum { GT_STAGED_BYTES = GT_STAGED_ROWS * sizeof(float) };

#define GT_SHARED_SPMM_FILES "cuda/copies.cu", "cuda/sparse/staging.cu", "cuda/sparse/shared_spmm.cu"
#define GT_SHARED_SDDMM_FILES                                                                                \
    "portable/spmm.cu", "cuda/copies.cu", "cuda/sparse/staging.cu", "cuda/sparse/shared_sddmm.cu"

/* The activations that a stage holds. An SDDMM has two, and each thread's rows of its source. */
static inline int32_t gt_spmm_room(const gt_gpu_limits *limits) {
    return (limits->shared_bytes - GT_STATIC_SHARED) / GT_STAGED_BYTES - GT_SPARE_OFFSETS;
}

static inline int32_t gt_sddmm_room(const gt_gpu_limits *limits) {
    return (gt_spmm_room(limits) - GT_SPARE_OFFSETS - GT_STAGED_THREADS) / 2;
}

/* Whether a task is large enough for staging, and whether its terms read the stage often enough to pay for
 * that and for writing so many results. */
bool gt_is_worth_staging(int32_t terms, int32_t rows);
bool gt_reuses_stage(int32_t terms, int32_t staged, int64_t results);

/* Adds both launches of an SDDMM, and scratch for its parts. */
void gt_add_shared_sddmm(gt_scheduler *s, const gt_shared_sddmm *sddmm, int32_t blocks, int32_t module);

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
