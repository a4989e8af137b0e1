/* export.h: a graph's predictions as a program for other runtimes. */
#ifndef GT_EXPORT_H
#define GT_EXPORT_H
#include "device/device.h"
#include "io/safetensors.h"
#include "plan/program.h"

/* The lifted GT_PREDICT program, with all that is the same for every row worked out. Starts zeroed. */
typedef struct {
    gt_program *program;
    gt_buffer uniforms;   /* U, on the host */
    const gt_task *tasks; /* those that remain: a load, if there are inputs, first, and the store last */
    int32_t task_count, inputs, outputs;
} gt_predictor;

/* The graph's values must be current. What it does only while training, such as dropout, is left out. */
gt_status gt_predictor_new(const gt_graph *g, gt_device *host, gt_predictor *out, gt_error *err);
/* Leaves it zeroed, and accepts a zeroed one. */
void gt_predictor_free(gt_predictor *predictor);

/* U[place], or `otherwise` for none. */
static inline float gt_uniform_or(const gt_predictor *predictor, int32_t place, float otherwise) {
    return place < 0 ? otherwise : ((const float *)predictor->uniforms.memory)[place];
}

static inline float gt_weight_of(const gt_predictor *predictor, const gt_product *p, int64_t source,
                                 int64_t unit) {
    return gt_uniform_or(predictor, (int32_t)(p->weights + source * p->source_stride + unit * p->unit_stride),
                         0);
}

static inline gt_index gt_slots_from(int32_t first) {
    return (gt_index){first, 1, -1};
}

/* Whether a sum only moves values: one source a row, and no factor, bias or accumulation. */
bool gt_sum_is_copy(const gt_program *program, const gt_sum *sum);

typedef struct {
    const char *const *at;
    int32_t count;
} gt_names;

enum { GT_LONGEST_STEM = 128 };

/* Both are atomic. `stem` is a C identifier, which starts the file's names. */
gt_status gt_export_c(const char *path, const gt_predictor *predictor, const char *stem, gt_names features,
                      gt_names classes, gt_error *err);
gt_status gt_export_onnx(const char *path, const gt_predictor *predictor, const char *stem,
                         const gt_metadata *metadata, size_t metadata_count, gt_error *err);
#endif
