/* run.h: the memory and the steps of one call to a device's `run`. */
#ifndef GT_RUN_H
#define GT_RUN_H
#include "backend/device.h"
#include "base/dtype.h"
#include "kernels/shared/step.h"

/* How much of a program is worth building into its kernels. */
typedef enum {
    GT_SIZES_SPECIALISED, /* the sizes of regular layers */
    GT_UNSPECIALISED,     /* no sizes, so that they also serve the program after it */
    GT_FULLY_SPECIALISED  /* all tasks, however irregular */
} gt_specialisation;

/* The own settings of the offsets from the end of the span before. */
typedef struct {
    int32_t end;
    double own[GT_OWN_FLOATS];
} gt_own_span;

/* The other processes that share a batch. `add` sums `count` of the run's parameters over them all. */
typedef struct gt_other_ranks {
    gt_status (*add)(struct gt_other_ranks *ranks, int32_t first, int32_t count, gt_error *err);
} gt_other_ranks;

/* All buffers are on the device. Those that the program does not use may be empty. */
struct gt_run {
    gt_buffer values;     /* The activations: activation_count x rows */
    gt_buffer parameters; /* The parameters */
    gt_buffer report;     /* a gt_report, which the caller clears */
    gt_buffer x, y, result;
    size_t x_first, y_first; /* in elements */
    gt_buffer first_moments, second_moments, own_settings;
    const gt_own_span *spans; /* for the host, in place of own_settings, when they are few */
    int32_t span_count;
    int32_t rows;       /* of every step */
    int32_t usual_rows; /* at least `rows`: those of a full batch */
    bool is_long;       /* many steps are planned or taken, so kernels made for this program will pay */
    bool may_be_long;   /* not yet, but it will be if the calls go on */
    bool will_be_long;  /* and they have gone on for long enough to start compiling those kernels */
    bool is_temporary;  /* the program is dropped after one call of the script, and seldom comes back */
    gt_specialisation specialisation;
    gt_other_ranks *ranks; /* NULL unless batch sums go over them */
    gt_buffer edges; /* empty, or a gt_listed_edge for each of the dynamic layers'; see `follows_edges` */
    int64_t edges_version; /* changes with them */
    int32_t step_count;
    const gt_step *steps; /* on the host, needed only during the call; all clip, or none does */
};

gt_single_update gt_round_update(const gt_update *update);
void gt_round_steps(const gt_step *steps, int32_t count, gt_single_step *out);
/* A device's `reload_set`, given its copy of the program's tables. */
gt_status gt_reload_set(const gt_buffer *tables, const gt_program *program, int32_t set, int32_t size,
                        const gt_buffer *from, size_t offset, gt_error *err);
/* Puts the steps at the start of a device's buffer, as its kernels of this dtype read them. `room` is for as
 * many. */
gt_status gt_upload_steps(const gt_buffer *to, gt_dtype dtype, const gt_step *steps, int32_t count,
                          gt_single_step *room, gt_error *err);
#endif
