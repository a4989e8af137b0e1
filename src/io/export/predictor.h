/* predictor.h: a graph's predictions as a program without loops, for exports and drawings to read. */
#ifndef GT_PREDICTOR_H
#define GT_PREDICTOR_H
#include "backend/device.h"
#include "ir/program.h"

/* The lifted GT_PREDICT program, with all that is the same for every row worked out. Starts zeroed. */
typedef struct {
    gt_program *program;
    gt_buffer parameters; /* The parameters, on the host */
    const gt_task *tasks; /* those that remain: a load, if there are inputs, first, and the store last */
    int32_t task_count, inputs, outputs;
} gt_predictor;

/* The graph's values must be current. What it does only while training, such as dropout, is left out. */
gt_status gt_predictor_new(const gt_graph *g, gt_device *host, gt_predictor *out, gt_error *err);
/* Leaves it zeroed, and accepts a zeroed one. */
void gt_predictor_free(gt_predictor *predictor);

/* parameters[offset], or `otherwise` for none. */
static inline double gt_parameter_or(const gt_predictor *predictor, int32_t offset, double otherwise) {
    return offset < 0 ? otherwise
                      : gt_element_at(predictor->program->dtype, predictor->parameters.memory, offset);
}

static inline double gt_weight_of(const gt_predictor *predictor, const gt_gemm *p, int64_t source,
                                  int64_t unit) {
    return gt_parameter_or(predictor,
                           (int32_t)(p->weights + source * p->source_stride + unit * p->unit_stride), 0);
}

/* Equal for equal matrices, so that a file has each once however many tasks read it. */
uint64_t gt_hash_weights(const gt_predictor *predictor, const gt_gemm *p);

/* Whether zeros may stand for absent weights. They must not make a NaN of a source that is not finite. */
bool gt_has_absent_weights(const gt_predictor *predictor, const gt_task *gemm);

static inline gt_index gt_offsets_from(int32_t first) {
    return (gt_index){first, 1, -1};
}

/* Whether a sum only moves values: one source a row, and no factor, bias or accumulation. */
bool gt_spmm_is_copy(const gt_program *program, const gt_spmm *spmm);
#endif
