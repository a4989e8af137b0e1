#include "distributed/agreement.h"

#include <string.h>

#include "base/random.h"
#include "graph/repeat.h"

/* A note's words. Those before KEY are hashes that must be the same on all ranks. */
enum { WIRING, PARAMETERS, DATA, BATCHES, LOSS, OPTIMIZER, DEVICE, KEY, HAS_CHANGED };

static const char *const subjects[KEY] = {[WIRING] = "graphs",
                                          [PARAMETERS] = "parameter values (are their seeds the same?)",
                                          [DATA] = "data (each needs all the rows, and takes its own share)",
                                          [BATCHES] = "batch sizes or shuffling",
                                          [LOSS] = "losses or views",
                                          [OPTIMIZER] = "optimizers, learning rates or numbers of steps",
                                          [DEVICE] = "engines, precisions or kinds of device"};

enum { SAMPLED_RUNS = 3, SAMPLED_VALUES = 256 };

static uint64_t hash_numbers(const double *numbers, size_t count) {
    return gt_hash_bytes(0, numbers, count * sizeof *numbers);
}

static uint64_t hash_wiring(const gt_graph *g) {
    uint64_t hash = gt_hash_bytes(0, g->roles, (size_t)g->slot_count);
    for (gt_node node = 0; node < g->count; node++) {
        gt_op op = gt_op_of(g, node);
        hash = gt_mix(hash, op);
        if (op == GT_OP_CONST || op == GT_OP_INPUT || op == GT_OP_TARGET || op == GT_OP_RANDOM)
            hash = gt_mix(hash, (uint64_t)gt_leaf_number(g, node));
        if (op == GT_OP_RESULT)
            hash = gt_mix(hash, (uint64_t)gt_name_of_node(g, node));
        for (int which = 0; which < gt_arity_of(g, node); which++)
            hash = gt_mix(hash, (uint64_t)gt_operand(g, node, which));
    }
    for (const gt_repeat *r = g->repeats.at; r < g->repeats.at + g->repeats.count; r++)
        hash = gt_hash_bytes(gt_mix(hash, (uint64_t)r->count), r->names,
                             (size_t)gt_name_count(r) * sizeof *r->names);
    return gt_hash_bytes(hash, g->outputs.at, (size_t)g->outputs.count * sizeof(gt_node));
}

/* The start, middle and end: reading all of it could take as long as the epoch. */
static gt_status hash_sample(const gt_tensor *tensor, uint64_t *hash, gt_error *err) {
    int64_t count = tensor->buffer.device ? gt_shape_count(&tensor->shape) : 0,
            length = GT_MIN(count, SAMPLED_VALUES);
    *hash = gt_mix(*hash, (uint64_t)count);
    for (int run = 0; run < SAMPLED_RUNS && count > 0; run++) {
        double values[SAMPLED_VALUES];
        GT_TRY(gt_tensor_read(tensor, (count - length) * run / (SAMPLED_RUNS - 1), values, length, err));
        *hash = gt_hash_bytes(*hash, values, gt_bytes_of(tensor->dtype, length));
    }
    return GT_OK;
}

static gt_status describe_steps(const gt_model *model, const gt_training *t, uint64_t *words, gt_error *err) {
    const gt_optimizer *o = &t->optimizer;
    const char *device = model->settings.device->name;
    const double batches[] = {t->batch_size, t->first_step, t->step_count, t->shuffles},
                 optimizer[] = {o->rule,
                                o->rate,
                                o->momentum,
                                o->smoothing,
                                o->epsilon,
                                o->weight_decay,
                                o->clip_norm,
                                o->decoupled_decay,
                                (double)t->moments->steps};
    words[BATCHES] = hash_numbers(batches, GT_LENGTH(batches));
    words[LOSS] = gt_mix(gt_hash_loss(t->loss), gt_hash_terms(t->data->terms, t->data->term_count));
    words[LOSS] = gt_mix(words[LOSS], gt_hash_loss_numbers(t->loss, t->data->terms, t->data->term_count));
    words[OPTIMIZER] = gt_hash_bytes(hash_numbers(optimizer, GT_LENGTH(optimizer)), t->factors,
                                     t->factors ? (size_t)t->step_count * sizeof *t->factors : 0);
    words[OPTIMIZER] = gt_mix(words[OPTIMIZER], o->groups ? o->groups->hash : 0);
    words[DEVICE] =
        gt_hash_bytes(gt_mix(gt_mix(model->settings.engine, model->settings.precision), model->graph.dtype),
                      device, strcspn(device, ":"));
    words[KEY] = t->key;
    words[HAS_CHANGED] = !model->shared.is_known || model->shared.revision != model->graph.revision ||
                         model->shared.values_version != model->values_version;
    words[DATA] = (uint64_t)t->data->rows;
    if (t->first_step > 0)
        return GT_OK;
    GT_TRY(hash_sample(&t->data->x, &words[DATA], err));
    return hash_sample(&t->data->y, &words[DATA], err);
}

static gt_status describe_contents(gt_model *model, uint64_t *words, gt_error *err) {
    const gt_graph *g = &model->graph;
    GT_TRY(gt_model_pull(model, err));
    words[WIRING] = hash_wiring(g);
    words[PARAMETERS] = gt_hash_bytes(0, g->values, gt_bytes_of(g->dtype, g->slot_count));
    return GT_OK;
}

gt_status gt_agree_on_steps(gt_model *model, gt_training *t, gt_error *err) {
    gt_world *world = t->world;
    gt_note note = {.topic = GT_ABOUT_STEPS};
    note.status = describe_steps(model, t, note.words, &note.error);
    GT_TRY(gt_world_meet(world, &note, err));

    /* Training keeps the ranks alike, so the graph is only read when something else has touched it. */
    bool has_changed = false;
    for (int rank = 0; rank < world->size; rank++)
        has_changed |= world->notes[rank].words[HAS_CHANGED] != 0;
    if (has_changed) {
        note.topic = GT_ABOUT_CONTENTS;
        note.status = describe_contents(model, note.words, &note.error);
        GT_TRY(gt_world_meet(world, &note, err));
    }

    for (int word = 0; word < KEY; word++)
        for (int rank = 1; rank < world->size; rank++)
            if (world->notes[rank].words[word] != world->notes[0].words[word])
                return GT_FAIL(err, GT_EINVAL, "ranks 0 and %d have different %s", rank, subjects[word]);
    /* A rank that has drawn random numbers of its own still shuffles as the others do. */
    t->key = world->notes[0].words[KEY];
    return GT_OK;
}
