#include "backend/run.h"

#include "ir/program.h"

gt_single_update gt_round_update(const gt_update *u) {
    return (gt_single_update){.rule = u->rule,
                              .rate = (float)u->rate,
                              .shrink = (float)u->shrink,
                              .decay = (float)u->decay,
                              .momentum = (float)u->momentum,
                              .smoothing = (float)u->smoothing,
                              .first_gain = (float)u->first_gain,
                              .second_gain = (float)u->second_gain,
                              .correction = (float)u->correction,
                              .first_bias = (float)u->first_bias,
                              .second_bias = (float)u->second_bias,
                              .epsilon = (float)u->epsilon,
                              .clip_norm = (float)u->clip_norm,
                              .span_count = u->span_count};
}

void gt_round_steps(const gt_step *steps, int32_t count, gt_single_step *out) {
    for (const gt_step *s = steps; s < steps + count; s++)
        out[s - steps] = (gt_single_step){
            s->number,      s->first_row,  s->shuffled_rows,     s->absent_rows,
            s->shuffle_key, s->random_key, (float)s->row_weight, gt_round_update(&s->update)};
}

gt_status gt_upload_steps(const gt_buffer *to, gt_dtype dtype, const gt_step *steps, int32_t count,
                          gt_single_step *room, gt_error *err) {
    if (dtype == GT_FLOAT64)
        return gt_buffer_write(to, 0, steps, (size_t)count * sizeof *steps, err);
    gt_round_steps(steps, count, room);
    return gt_buffer_write(to, 0, room, (size_t)count * sizeof *room, err);
}

gt_status gt_reload_set(const gt_buffer *tables, const gt_program *program, int32_t set, int32_t size,
                        const gt_buffer *from, size_t offset, gt_error *err) {
    const size_t first = (size_t)set * sizeof(int32_t),
                 bytes = (size_t)gt_words_of_set(size) * sizeof(int32_t);
    return from ? gt_buffer_copy(tables, first, from, offset, bytes, err)
                : gt_buffer_write(tables, first, program->tables.at + set, bytes, err);
}
