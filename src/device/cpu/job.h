/* job.h: shared by the files that run tasks on the CPU. */
#ifndef GT_CPU_JOB_H
#define GT_CPU_JOB_H
#include "device/run.h"
#include "plan/program.h"

/* Compiles a function for each vector width; the loader picks one. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define GT_VECTORISED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define GT_VECTORISED
#endif

/* One task of one step. */
typedef struct {
    const gt_program *program;
    const gt_task *task;
    const gt_run *run;
    const gt_step *step;
    float *v, *u;
    size_t rows;
} gt_job;

static inline float *gt_slot(const gt_job *job, int32_t slot) {
    return job->v + (size_t)slot * job->rows;
}

static inline float *gt_slot_at(const gt_job *job, gt_index index, int32_t i) {
    return gt_slot(job, gt_at(job->program, index, i));
}

typedef void gt_job_part(const gt_job *job, int64_t begin, int64_t end);

/* Runs `part` over 0..count, in pieces that are multiples of `grain` on several threads when
 * `cost`, in multiply-adds over memory, pays for waking them. */
void gt_share_out(const gt_job *job, gt_job_part *part, int64_t count, int64_t grain, double cost);

/* Elementwise over n values. Operands past the op's arity must still be readable. */
void gt_cpu_values(gt_op op, size_t n, const float *const in[3], float *out);
/* Adds the adjoint of operand `which` to out. */
void gt_cpu_adjoints(gt_op op, int which, size_t n, const float *const in[3], const float *value,
                     const float *gradient, float *out);

void gt_cpu_load(const gt_job *job);
void gt_cpu_store(const gt_job *job);
void gt_cpu_product(const gt_job *job);
void gt_cpu_outer(const gt_job *job);
void gt_cpu_sum(const gt_job *job);
void gt_cpu_dots(const gt_job *job);
void gt_cpu_extreme(const gt_job *job);
void gt_cpu_map(const gt_job *job);
void gt_cpu_nodes(const gt_job *job);
void gt_cpu_loss(const gt_job *job);
void gt_cpu_norm(const gt_job *job);
void gt_cpu_update(const gt_job *job);
/* `scratch` has two doubles a node and one a parameter. */
void gt_cpu_reference(const gt_job *job, double *scratch);

gt_status gt_cpu_load_program(gt_device *device, const gt_program *program, gt_executable **out,
                              gt_error *err);
gt_status gt_cpu_run(gt_executable *executable, const gt_run *run, gt_error *err);
void gt_cpu_unload(gt_executable *executable);
#endif
