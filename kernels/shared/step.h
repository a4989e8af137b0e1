/* step.h: what the host tells a device about one step, and what the device reports back.
 * Compiled on both sides, so it holds only plain 4- and 8-byte fields. */
#ifndef GT_STEP_H
#define GT_STEP_H

/* The rules from staggered Adam on also read each parameter's own settings.
 *
 * Staggered Adam is for parameters that have taken different numbers of steps. Its t is that of the youngest.
 * One that has taken h steps more has a head start of two floats: 1 - beta1^h and 1 - beta2^h.
 *
 * GT_RULE_GROUPED plus one of the first four is that rule with parameter groups. */
enum {
    GT_RULE_SGD,
    GT_RULE_NESTEROV,
    GT_RULE_ADAM,
    GT_RULE_RMSPROP,
    GT_RULE_STAGGERED_ADAM,
    GT_RULE_GROUPED
};

/* A parameter's own floats. Staggered Adam has only the first two. A group has a rate, or else follows the
 * step's, which is a 1 there. Eight of them load well as vectors. */
enum {
    GT_OWN_FIRST,
    GT_OWN_SECOND,
    GT_OWN_RATE,
    GT_OWN_FOLLOWS_RATE,
    GT_OWN_DECAY,
    GT_OWN_MIN,
    GT_OWN_MAX,
    GT_OWN_FLOATS = 8
};

/* Own settings lie in a table by parameter, unless a few spans of parameters have equal ones. A GPU then gets
 * the end of each span, as ints in the room of GT_MOST_SPANS numbers, and after those GT_OWN_FLOATS for each.
 */
enum { GT_MOST_SPANS = 32 };
#define GT_OWN_FLOATS_OF(rule) ((rule) < GT_RULE_GROUPED ? GT_OWN_RATE : GT_OWN_FLOATS)

/* With groups, `decay` is 0, `shrink` is 1 for AdamW and else 0, and `correction` is the schedule's factor.
 */
#define GT_UPDATE_IN(real)                                                                                   \
    struct {                                                                                                 \
        int rule;                                                                                            \
        real rate;                    /* with the schedule and Adam's first bias correction in it */         \
        real shrink;                  /* AdamW: multiplies the parameter */                                  \
        real decay;                   /* the others: adds this much of the parameter to its gradient */      \
        real momentum;                /* the share of the first moment that is kept */                       \
        real smoothing;               /* the share of the second moment that is kept */                      \
        real first_gain, second_gain; /* 1 - momentum and 1 - smoothing, rounded once */                     \
        real correction;              /* Adam: 1 / sqrt(1 - beta2^t) */                                      \
        real first_bias, second_bias; /* staggered Adam, in place of both corrections: 1 - beta^t */         \
        real epsilon;                                                                                        \
        real clip_norm; /* 0 for none */                                                                     \
        int span_count; /* of the own settings; 0 for a table */                                             \
    }

#define GT_STEP_IN(real, update_type)                                                                        \
    struct {                                                                                                 \
        int number;        /* from 1 */                                                                      \
        int first_row;     /* where its rows start in the order of the data */                               \
        int shuffled_rows; /* how many rows are shuffled; 0 keeps their order */                             \
        int absent_rows;   /* in a stream of chunks: how many before its rows x and y do not hold */         \
        unsigned shuffle_key;                                                                                \
        unsigned random_key;                                                                                 \
        real row_weight; /* each row's share of the loss */                                                  \
        update_type update;                                                                                  \
    }

/* The host describes a step in doubles. A device gets it in the type that it computes in. */
#ifdef GT_KERNEL
typedef GT_UPDATE_IN(gt_real) gt_update;
typedef GT_STEP_IN(gt_real, gt_update) gt_step;
typedef gt_update gt_real_update;
#else
typedef GT_UPDATE_IN(double) gt_update;
typedef GT_STEP_IN(double, gt_update) gt_step;
typedef GT_UPDATE_IN(float) gt_single_update;
typedef GT_STEP_IN(float, gt_single_update) gt_single_step;
#endif

/* A double. A device without them has the same bits and operations from emulated_double.cl. */
#ifndef GT_EMULATED_DOUBLE
typedef double gt_wide;
#define GT_WIDE(number) ((double)(number))
#define GT_WIDE_SQUARE(number) ((double)(number) * (number))
#define GT_WIDE_SUM(a, b) ((a) + (b))
#define GT_WIDE_ROOT(a) sqrt(a)
#define GT_WIDE_IS_FINITE(a) ((a) - (a) == 0)
#endif

enum { GT_PARTIAL_SUMS = 128 };

/* Each partial sum has one writer, and they are added in order, so reruns match bit for bit. */
typedef struct {
    int failed_step;    /* the first whose loss was not finite; no update happens from then on */
    int update_failed;  /* set when an update leaves a parameter that is not finite */
    int stored_nan;     /* set when the result gets a NaN */
    int bad_index_step; /* the first in which a lookup's index was out of range, which fails it too */
    gt_wide loss[GT_PARTIAL_SUMS];
    gt_wide squared_norm[GT_PARTIAL_SUMS];
} gt_report;

/* Entry i is base + tables[table + i], or base + i * stride when table is negative. Most tables have a base
 * and a stride of 0. The others are windows, with which the calls of a sparse layer share one table: their
 * entries lie in the `stride` activations from `base`. Only the sources and factors of an SpMM or SDDMM may
 * be windows. */
typedef struct {
    int base, stride, table;
} gt_index;
#endif
