/* model.h: a graph with all that it takes to run it: its programs, and their memory on a device.
 *
 * Training leaves the newest parameters on the device, with the programs that trained them. Call
 * gt_model_pull before reading graph.values, and gt_model_touch after writing them. Edits need neither.
 * Rewiring may leave the newest edges there too. Call gt_follow_device before anything but more of that. */
#ifndef GT_MODEL_H
#define GT_MODEL_H
#include "backend/run.h"
#include "backend/upload_ring.h"
#include "compile/compile.h"
#include "graph/edit.h"
#include "layer/loss.h"
#include "runtime/groups.h"
#include "runtime/growth/device_edges.h"
#include "runtime/kinds.h"
#include "runtime/layout_moves.h"
#include "runtime/step_counts.h"
#include "runtime/terms.h"
#include "runtime/usage.h"
#include "tensor/tensor.h"

typedef struct {
    gt_device *device; /* the host, for the reference engine */
    gt_engine engine;
    gt_precision precision;
    gt_schedule_kind schedule;
    bool is_temporary; /* as in gt_run */
} gt_settings;

/* What a program is for. All is borrowed. */
typedef struct {
    gt_purpose purpose;
    const gt_loss *loss; /* may be NULL */
    int32_t y_columns;
    const gt_term *terms; /* as in gt_data */
    int32_t term_count;
    const gt_groups *groups;     /* may be NULL */
    bool has_few_rows, is_exact; /* as in gt_request */
    bool is_member;              /* for the device's member device */
    const gt_dynamic *dynamic;   /* may be NULL; layers that are to be planned as such, if they can be */
} gt_goal;

/* Hashes of what can change while the wiring stays, as of a revision. */
typedef struct {
    bool is_known;
    int32_t slot_count;
    int64_t revision, output_switches;
    uint64_t outputs, frozen;
} gt_switches;

/* A part of a training program, from gt_program_halve. */
typedef struct {
    gt_program program;
    gt_executable *executable;
} gt_half;

typedef struct gt_compiled {
    struct gt_compiled *next;
    uint64_t key;   /* from gt_key_of_goal */
    gt_id id_count; /* of the graph, when it was planned */
    gt_program *program;
    gt_executable *executable;
    gt_half gradients, update; /* loaded once ranks share the steps */
    gt_half probe;             /* loaded once a round needs the activations and their gradients */
    gt_device_edges edges;
    gt_buffer scratch; /* for scattered elements */
    gt_buffer parameters;
    gt_loss_constants loss_constants; /* among the program's literals */
    uint64_t loss_numbers;            /* a hash of what they hold */
    uint32_t *removed_slots;          /* for training: as long as the program's trained_slots */
    gt_kinds kinds;
    bool has_run;
    bool is_specialised; /* it has lasted, or is planned to last, long enough for any kernel of its own */
    bool follows_pruned_form; /* it trains with a layout of its own, and so did an earlier program */
    int64_t
        values_version; /* as of which the parameters that it uses are right; -1 if it must load them all */
    int64_t trained_version; /* that it last made; 0 if none, or if another program has all of that */
    int64_t last_use, steps;
} gt_compiled;

/* An optimizer's moments as they were when it left a layout, to which it is likely to come back. */
typedef struct gt_parked_moments {
    struct gt_parked_moments *older;
    gt_buffer first, second;
    gt_parameter_layout *layout;
} gt_parked_moments;

/* An optimizer's state, in the layout of the last program that it served. While some moments are parked, it
 * is right only for the slots that this program uses, until gt_moments_lay_out joins them. */
typedef struct gt_moments {
    struct gt_moments *next;
    int64_t id, steps;
    gt_buffer first, second;
    gt_dtype dtype;
    gt_parameter_layout *layout;
    gt_parked_moments *parked;
    gt_step_counts *counts;           /* for Adam */
    gt_buffer own_settings;           /* made from those and the groups, for a rule that reads them */
    uint64_t groups_hash;             /* of those groups */
    gt_own_span spans[GT_MOST_SPANS]; /* when they are few */
    int32_t span_count;
    bool has_own_settings; /* those are written */
} gt_moments;

/* The state of training at one step. Starts zeroed. */
typedef struct {
    gt_buffer buffer; /* the parameters, then those of the two moments that the steps change */
    bool is_taken, has_first, has_second;
    bool is_in_graph; /* the parameters are the graph's values, and a pull moves them to the buffer */
    gt_parameter_layout *layout;
    gt_step_counts *counts;
    int32_t count;
    int64_t steps, moments_id;
} gt_snapshot;

/* Restoring it then does nothing. It keeps its buffer for the next. */
static inline void gt_snapshot_clear(gt_snapshot *snapshot) {
    snapshot->is_taken = snapshot->is_in_graph = false;
}

typedef struct {
    gt_id id;
    double gradient;
} gt_node_gradient;

/* When all ranks were last known to have the same graph and values. */
typedef struct {
    bool is_known;
    int64_t revision, values_version;
} gt_shared_state;

/* Where x or y is put when it is not on the model's device: all of it, or a chunk at a time. */
typedef struct {
    gt_buffer buffer;
    gt_upload_ring *ring;
} gt_staging_area;

/* Starts zeroed. `settings` must be set before it runs. */
typedef struct {
    gt_graph graph;
    gt_settings settings;
    gt_dynamic dynamic; /* the layers that were last made so */
    gt_compiled
        *ahead; /* NULL, or the one program, whose device has moved their edges; see growth/follow.h */

    gt_compiled *cache;
    int64_t cache_revision; /* of the wiring */
    int64_t uses, plans;
    int64_t values_version; /* grows with each change of any value */
    int64_t touched_version,
        pulled_version; /* when the graph's were last written, and last brought up to date */
    gt_id held_ids;     /* a view, a loss, gradients or optimizer state may refer to the ids below this */
    gt_switches switches;
    gt_forward forward;
    int64_t programs_with_layout; /* for training, with a layout of their own: how many have been made */
    bool has_unmet_plan;   /* the last one specialized has not taken the steps that it was planned to */
    gt_layout_moves moves; /* between the layouts of cached programs */
    gt_buffer values, report, result;
    gt_staging_area x, y;

    gt_moments *moments;
    int64_t moments_made;
    gt_report epoch;   /* the loss so far, so that how an epoch is cut into calls changes no bit */
    gt_snapshot saved; /* for gt_model_rewind */
    gt_usage usage, saved_usage;
    gt_snapshot before_call; /* for steps that may have to be taken again exactly */
    bool trained_inexactly;  /* in the last call */
    bool trains_exactly;     /* for the rest of this epoch */
    gt_shared_state shared;

    /* If set, it is asked between the parts of a prediction, which fails once it says yes. */
    bool (*must_stop)(void *context);
    void *stop_context;

    /* From the last backward: by slot, and for the computed batch-invariant nodes. */
    double *gradients;
    int32_t gradient_count;
    gt_node_gradient *watched;
    int32_t watched_count;
    int64_t watched_revision;
    bool watches_all; /* every batch-invariant node is there, in order */
} gt_model;

/* Rows in the graph's dtype, on any device. x or y may be closed tensors when they have no columns. */
typedef struct {
    gt_tensor x, y;
    int32_t rows, y_columns;
    const gt_term *terms; /* borrowed; none when unweighted rows meet the graph's own ends */
    int32_t term_count;
} gt_data;

/* How many columns x has. */
static inline int32_t gt_input_count(const gt_graph *g, const gt_data *data) {
    int32_t count = data->term_count > 0 ? 0 : g->inputs.count;
    for (int32_t i = 0; i < data->term_count; i++)
        count += data->terms[i].view.input_count;
    return count;
}

/* How many outputs a prediction has. */
static inline int32_t gt_output_count(const gt_graph *g, const gt_data *data) {
    return data->term_count > 0 ? data->terms->view.output_count : g->outputs.count;
}

static inline gt_goal gt_goal_for(gt_purpose purpose, const gt_loss *loss, const gt_data *data) {
    return (gt_goal){purpose, loss, data->y_columns, data->terms, data->term_count, .groups = NULL};
}

static inline gt_device *gt_device_for(const gt_model *model, const gt_goal *goal) {
    return goal->is_member ? model->settings.device->member_device : model->settings.device;
}

/* Leaves the model zeroed. */
void gt_model_free(gt_model *model);
size_t gt_model_bytes(const gt_model *model);
/* Another dtype widens or rounds the parameters, and the optimizer state at its next use. */
gt_status gt_model_configure(gt_model *model, gt_settings settings, gt_dtype dtype, gt_error *err);
gt_status gt_model_pull(gt_model *model, gt_error *err);
void gt_model_touch(gt_model *model);
/* In place of both, after writing slots that hold only constants. */
gt_status gt_model_touch_constants(gt_model *model, int32_t first, int32_t end, gt_error *err);
/* Compacts the graph, carrying gradients and optimizer state along. */
gt_status gt_model_compact(gt_model *model, gt_held_nodes held, gt_error *err);
/* For when the ids from `first` on are taken back, none of which may be held. */
void gt_model_forget_ids(gt_model *model, gt_id first);
/* Takes over `graph`, which is left empty, in place of its own. Gradients are dropped; optimizer state is
 * kept only if slots still mean what they did. */
void gt_model_adopt(gt_model *model, gt_graph *graph, bool same_slots);

/* The rest is for src/runtime. */

/* The program for a goal, loaded, with current parameters. */
gt_status gt_model_compile(gt_model *model, const gt_goal *goal, gt_compiled **out, gt_error *err);
/* Before a program's steps change its parameters. */
void gt_model_note_training(gt_model *model, gt_compiled *compiled);
/* Drops all else that was made for the present wiring. */
gt_status gt_model_keep_only(gt_model *model, const gt_compiled *compiled, gt_error *err);
/* Fails if the program keeps statistics of a batch, and one of these has a single row. */
gt_status gt_check_batches(const gt_program *program, int32_t rows, int32_t batch_size, gt_error *err);
/* Makes room for steps of `rows` rows, and starts the report as `report`, or as zeros for NULL. The run has
 * no data yet. */
gt_status gt_model_begin_run(gt_model *model, const gt_compiled *compiled, int32_t rows,
                             const gt_report *report, gt_run *run, gt_error *err);
/* Puts all of the data on the device, for the run. stream.h has the other way. */
gt_status gt_model_stage(gt_model *model, const gt_data *data, gt_run *run, gt_error *err);
gt_status gt_model_run(const gt_model *model, gt_compiled *compiled, const gt_run *run, gt_error *err);
gt_status gt_model_read_report(const gt_model *model, gt_report *report, double *loss_total, gt_error *err);
#endif
