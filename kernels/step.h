/* step.h: what the host tells a device about one step, and what the device reports back.
 * Compiled on both sides, so it holds only plain 4- and 8-byte fields. */
#ifndef GT_STEP_H
#define GT_STEP_H

enum { GT_RULE_SGD, GT_RULE_NESTEROV, GT_RULE_ADAM, GT_RULE_RMSPROP };

typedef struct {
    int rule;
    float rate;                    /* with the schedule and Adam's first bias correction in it */
    float shrink;                  /* AdamW: multiplies the parameter */
    float decay;                   /* the others: adds this much of the parameter to its gradient */
    float momentum;                /* the share of the first moment that is kept */
    float smoothing;               /* the share of the second moment that is kept */
    float first_gain, second_gain; /* 1 - momentum and 1 - smoothing, rounded once */
    float correction;              /* Adam: 1 / sqrt(1 - beta2^t) */
    float epsilon;
    float clip_norm; /* 0 for none */
} gt_update;

typedef struct {
    int number;        /* from 1 */
    int first_row;     /* where its rows start in the order of the data */
    int shuffled_rows; /* how many rows are shuffled; 0 keeps their order */
    int absent_rows;   /* in a stream of chunks: how many before its rows x and y do not hold */
    unsigned shuffle_key;
    unsigned random_key;
    float row_weight; /* each row's share of the loss */
    gt_update update;
} gt_step;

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
    int failed_step;   /* the first whose loss was not finite; no update happens from then on */
    int update_failed; /* set when an update leaves a parameter that is not finite */
    gt_wide loss[GT_PARTIAL_SUMS];
    gt_wide squared_norm[GT_PARTIAL_SUMS];
} gt_report;

/* Entry i is tables[table + i], or base + i * stride when table is negative. */
typedef struct {
    int base, stride, table;
} gt_index;
#endif
