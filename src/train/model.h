/* model.h: a graph with all that it takes to run it: its programs, and their memory on a device.
 *
 * Training leaves the newest parameters on the device. Call gt_model_pull before reading
 * graph.values, and gt_model_touch after writing them. Edits need neither. */
#ifndef GT_MODEL_H
#define GT_MODEL_H
#include "device/run.h"
#include "device/uplink.h"
#include "layer/loss.h"
#include "plan/program.h"
#include "tensor/tensor.h"

typedef struct {
    gt_device *device; /* the host, for the reference engine */
    gt_engine engine;
    gt_precision precision;
    gt_schedule_kind schedule;
} gt_settings;

/* What tells programs apart. */
typedef struct {
    uint64_t class_weights; /* a hash */
    float delta;
    int32_t purpose, loss_kind, loss_node, target_columns;
    bool of_prediction, has_few_rows;
} gt_program_key;

/* A part of a training program, from gt_program_halve. */
typedef struct {
    gt_program program;
    gt_executable *executable;
} gt_half;

typedef struct {
    gt_program_key key;
    gt_program *program; /* NULL when this entry is free */
    gt_executable *executable;
    gt_half gradients, update; /* loaded once ranks share the steps */
    gt_buffer uniforms;
    int32_t node_count;
    bool has_run;
    bool is_settled; /* it has lasted, or is planned to last, long enough for any kernel of its own */
    bool follows_pruned_form; /* it trains with homes, and so did an earlier program */
    int64_t values_version, last_use, steps;
} gt_compiled;

/* An optimizer's state, in the homes of the last program that it served. */
typedef struct gt_moments {
    struct gt_moments *next;
    int64_t id, steps;
    gt_buffer first, second;
    gt_homes *homes;
} gt_moments;

typedef struct {
    gt_node node;
    float gradient;
} gt_node_gradient;

/* When all ranks were last known to have the same graph and values. */
typedef struct {
    bool is_known;
    int64_t revision, values_version;
} gt_shared_state;

/* Where x or y is put when it is not on the model's device: all of it, or a chunk at a time. */
typedef struct {
    gt_buffer buffer;
    gt_uplink *uplink;
} gt_staging_area;

enum { GT_CACHED_PROGRAMS = 6 };

/* Starts zeroed. `settings` must be set before it runs. */
typedef struct {
    gt_graph graph;
    gt_settings settings;

    gt_compiled cache[GT_CACHED_PROGRAMS];
    int64_t cache_revision, uses, values_version;
    int64_t housed_programs; /* for training, with homes: how many have been made */
    bool has_unmet_plan;     /* the last program to settle has not taken the steps that it was planned to */
    gt_compiled *newest;     /* holds values that the graph does not have yet */
    gt_buffer values, report, result;
    gt_staging_area x, y;

    gt_moments *moments;
    int64_t moments_made;
    gt_report epoch; /* the loss so far, so that how an epoch is cut into calls changes no bit */
    struct {
        gt_buffer buffer; /* parameters, then both moments */
        gt_homes *homes;
        int32_t count;
        int64_t steps, moments_id;
    } saved;
    gt_shared_state shared;

    /* If set, it is asked between the parts of a prediction, which fails once it says yes. */
    bool (*must_stop)(void *context);
    void *stop_context;

    /* From the last backward: by slot, and for the computed uniform nodes. */
    float *gradients;
    int32_t gradient_count;
    gt_node_gradient *watched;
    int32_t watched_count;
    int64_t watched_revision;
    bool watches_all; /* every uniform node is there, in order */
} gt_model;

/* Rows of float32 on any device. x or y may be closed tensors when they have no columns. */
typedef struct {
    gt_tensor x, y;
    int32_t rows, y_columns;
} gt_data;

/* Leaves the model zeroed. */
void gt_model_free(gt_model *model);
size_t gt_model_bytes(const gt_model *model);
gt_status gt_model_configure(gt_model *model, gt_settings settings, gt_error *err);
gt_status gt_model_pull(gt_model *model, gt_error *err);
void gt_model_touch(gt_model *model);
/* Compacts the graph, carrying gradients and optimizer state along. */
gt_status gt_model_compact(gt_model *model, gt_error *err);
/* Takes over `graph`, which is left empty, in place of its own. Gradients are dropped; optimizer state is
 * kept only if slots still mean what they did. */
void gt_model_adopt(gt_model *model, gt_graph *graph, bool same_slots);

/* The rest is for src/train. */

/* Adds the loss over the graph's outputs; the caller takes the nodes back with gt_build_undo. */
gt_node gt_model_lower_loss(gt_builder *builder, const gt_loss *loss, bool prefer_logits);
/* The program for a purpose, loaded, with current parameters. `loss` may be NULL. `has_few_rows` is that of
 * gt_request. */
gt_status gt_model_compile(gt_model *model, gt_purpose purpose, const gt_loss *loss, int32_t y_columns,
                           bool has_few_rows, gt_compiled **out, gt_error *err);
/* The same program, not loaded or cached. The caller owns it. */
gt_status gt_model_plan(gt_model *model, gt_purpose purpose, const gt_loss *loss, int32_t y_columns,
                        bool has_few_rows, gt_program **out, gt_error *err);
/* Makes room for steps of `rows` rows, and starts the report as `report`, or as zeros for NULL. The run has
 * no data yet. */
gt_status gt_model_begin_run(gt_model *model, const gt_compiled *compiled, int32_t rows,
                             const gt_report *report, gt_run *run, gt_error *err);
/* Puts all of the data on the device, for the run. train/stream.h has the other way. */
gt_status gt_model_stage(gt_model *model, const gt_data *data, gt_run *run, gt_error *err);
gt_status gt_model_run(const gt_model *model, gt_compiled *compiled, const gt_run *run, gt_error *err);
gt_status gt_model_read_report(const gt_model *model, gt_report *report, double *loss_total, gt_error *err);
#endif
