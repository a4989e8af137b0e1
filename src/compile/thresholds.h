/* thresholds.h: every size at which the compiler changes its mind, other than the costs that a device gives.
 */
#ifndef GT_THRESHOLDS_H
#define GT_THRESHOLDS_H

enum {
    /* A sum or max with no more terms than this is cheaper inside a map, */
    GT_FEW_TERMS = 4,
    /* unless it has a learned weight, or more fixed ones than this. */
    GT_FEW_FIXED_WEIGHTS = 2,

    /* A product of varying factors that this many terms read is computed once for them all. */
    GT_SHARED_SOURCE = 4,
    /* Otherwise a factor that this many terms of one sum have is taken out of them. */
    GT_COMMON_FACTOR = 8,
    /* A constant is moved within a product only if its exponent is within this, so that nothing overflows. */
    GT_MOVABLE_EXPONENT = 24,

    /* Sums with a difference in each term are a pairwise task from this many units and terms on. A small
     * model at few rows needs more terms, since no fused kernel runs such a task. */
    GT_PAIRWISE_UNITS = 4,
    GT_PAIRWISE_TERMS = 128,
    GT_UNFUSED_PAIRWISE_TERMS = 2048,

    /* Sums of two varying factors are a batched GEMM from this size of matrix and this many terms on. No
     * fused kernel runs that task either. */
    GT_BATCHED_GEMM_SIDE = 4,
    GT_BATCHED_TERMS = 256,
    GT_UNFUSED_BATCHED_TERMS = 16384,

    /* Batch-invariant values with one formula, from which a map is faster than the interpreter. */
    GT_INVARIANT_MAP_LANES = 1024,
    /* From this many lanes on, a map reads equal constants as one. */
    GT_MERGED_CONSTANT_LANES = 1 << 13,
    /* The interpreter takes a run of at least GT_LONG_NARROW_RUN levels with under GT_NARROW_WORK terms each.
     */
    GT_NARROW_WORK = 32,
    GT_LONG_NARROW_RUN = 64,
    /* It also takes the formulas with under GT_FEW_LANES uses, if more than so many would need compiling. */
    GT_FEW_LANES = 16,
    GT_FEW_RARE_EXPRESSIONS = 12,

    /* A source or unit with under one in this many of a bucket's edges is a stray. */
    GT_STRAY_SHARE = 8,
    /* A bucket is worth a product with one in this many of its level's terms, or with this many terms. */
    GT_LEVEL_SHARE = 8,
    GT_MANY_TERMS = 4096,
    /* Up to this many terms in all its dots, a graph is searched term by term, which also joins small
       products. */
    GT_MANY_DOT_TERMS = 1 << 20,
    /* Zeros of units without edges, which cost less than a task for those units would. */
    GT_FREE_ZEROS = 256,
    /* A level this small may look built of parts by chance, or as if each unit had sources of its own. It is
       not worth a gather either. */
    GT_CHANCE_EDGES = 128,
    GT_CHANCE_UNITS = 8,
    /* Edges of neighbours that are wired alike, which chance rarely gives. */
    GT_BLOCK_EDGES = 4,
    /* A product of up to this many weights spans unread inputs, and a larger one if they are this rare. */
    GT_MOST_WITH_MASKED_COLUMNS = 1 << 20,
    GT_MASKED_COLUMN_SHARE = 16,
    /* How many times the cells of its largest product a shared matrix may have. */
    GT_MOST_GROWTH = 2,
    /* A convolution copies its patches if a source is in fewer than so many of them, on average. */
    GT_PATCHES_A_SOURCE = 2,
    /* From this many filters on, tensor cores gain more than that copy costs. */
    GT_WIDE_CONVOLUTION = 128,
    /* Up to this many matrices with the same sources may each keep a GEMM of their own. */
    GT_MOST_STACKED = 4,
    /* So may those of a recurrence that only have some sources in common, from this many terms on. */
    GT_LARGE_RECURRENCE = 1 << 15,
    /* A matrix in a layout, and the run that an update goes over, start at a multiple of this. */
    GT_PACK_ALIGNMENT = 8,
    /* A line of weights up to this long is not aligned. */
    GT_SHORT_LINE = 16,
    /* Where tables are costly, an update passes over this many offsets sooner than list some of them. */
    GT_FEW_OFFSETS = 4096,

    /* From this many stored nodes on, lifting takes long enough for programs to share their forward pass. A
     * smaller model gains more from maps that span its last layer and its loss. */
    GT_SHARED_FORWARD_NODES = 1 << 19,
    /* One with more words of tables is let go before another lifting, so that it does not add to the peak. */
    GT_MOST_IDLE_WORDS = 1 << 24,

    /* A graph whose repeats add no more stored nodes than this is unrolled, which takes about a second. */
    GT_MOST_UNROLLED_NODES = 1 << 22,
    /* In a larger one, so is a repeat with one batch-invariant argument in this many, */
    GT_INVARIANT_ARGUMENT_SHARE = 16,
    /* one with up to this many nodes for each of its results that a plain node reads, */
    GT_NODES_A_PLAIN_READ = 4,
    /* a map that reads this many more outside values than its item has, */
    GT_FEW_OUTSIDE_READS = 16,
    /* and a long scan of fewer nodes a step than this, or with narrow levels. */
    GT_NARROW_BODY = 64,

    /* From this many entries in all its steps, a scan's sparse sum has one table for them all. */
    GT_MOST_COPIED_ENTRIES = 1 << 22,
    /* Neighbouring lanes that share a value are a channel from this many on. */
    GT_LANES_A_CHANNEL = 16,
    /* A shorter program has too few launches to gain from another order. */
    GT_MANY_TASKS = 64,

    /* The allocator gives up the smallest hole past this many, so that its time stays linear. */
    GT_MOST_HOLES = 128,
};

/* A bucket or level that is this full is one product, whatever its structure. */
#define GT_NEARLY_FULL 0.75
/* A model that skips levels is taken for pruned layers if its levels are this full. */
#define GT_LAYERED_FILL 0.3
/* Rows are positions of one unit if they fill this share of its template, with this many terms a weight.
 * A batched GEMM needs the same share. */
#define GT_LEAST_FILL 0.25
#define GT_LEAST_REUSE 1.5

/* The rest are costs, in sparse terms. First, what a product costs besides its entries. */
#define GT_GEMM_COST 16
#define GT_GATHERING_GEMM_COST 8192
/* A factor on those of shared weights, whose gradients a sparse task has to gather from all positions. */
#define GT_SHARED_WEIGHTS_COST 0.4
/* At few rows, a model of up to this many entries is judged as a whole. Its entries cost GT_SMALL_MODEL_TERM.
 * Tables cost it a multiple of what the device says, and more for each further stage between two layers. */
#define GT_SMALL_MODEL (1 << 21)
#define GT_SMALL_MODEL_TERM 0.1
#define GT_SMALL_MODEL_TABLES 2
#define GT_SMALL_MODEL_STAGE (1.0 / 6)
#endif
