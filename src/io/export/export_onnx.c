/* Writes an outline as ONNX. A scan becomes a Scan, and a map takes its instances as more rows. */
#include "io/export/export.h"
#include "io/export/onnx_tasks.h"

/* A map that reads this many more outside values than its item has is a Scan, so that those are not copied
 * for each instance. */
enum { FEW_OUTSIDE_READS = 16 };

static void store_range(gt_onnx_writer *w, int32_t value, int32_t first, int32_t count) {
    gt_onnx_store_index(w, value, gt_offsets_from(first), count);
}

static int32_t gather_list(gt_onnx_writer *w, gt_ints offsets) {
    return offsets.count > 0 ? gt_onnx_gather(w, offsets.at, offsets.count) : UNMADE;
}

/* The offsets below its arguments that a loop's body reads, each once. */
static gt_ints list_outside_reads(const gt_onnx_writer *w, const gt_outline_part *part) {
    gt_ints found = {0};
    gt_map seen = {0};
    for (const gt_outline_part *inner = part; inner < w->outline->parts.at + part->end; inner++) {
        const gt_ints none = {0}, *lists[] = {&none, &none, &none, &none};
        if (inner != part)
            lists[0] = inner->is_loop ? &inner->loop.first_state : &inner->piece.inputs;
        if (inner->is_loop) {
            lists[1] = inner != part ? &inner->loop.items : &none;
            lists[2] = &inner->loop.next_state;
            lists[3] = &inner->loop.outputs;
        }
        for (size_t k = 0; k < GT_LENGTH(lists); k++)
            for (int32_t i = 0; i < lists[k]->count; i++) {
                const int32_t offset = lists[k]->at[i];
                if (offset < part->loop.arguments && ++*gt_map_entry(w->arena, &seen, (uint64_t)offset) == 0)
                    GT_PUSH(w->arena, found, offset);
            }
    }
    gt_map_drop(w->arena, &seen);
    return found;
}

static int32_t with_columns(gt_onnx_writer *w, int32_t value, int32_t columns) {
    int32_t shape = gt_onnx_sizes(w, 2, (const int64_t[]){-1, columns});
    return OP(w, "Reshape", value, shape);
}

static void write_parts(gt_onnx_writer *w, const gt_outline_part *first, const gt_outline_part *end);

/* The matrices that a body starts from. */
typedef struct {
    int32_t state, item, outside;
} body_inputs;

/* Gives its outputs, and the next state in *state. Its rows need not be those around it, so it shares none of
 * their matrices. */
static int32_t write_body(gt_onnx_writer *w, const gt_outline_part *part, gt_ints outside, body_inputs in,
                          int32_t *state) {
    const gt_outline_loop *loop = &part->loop;
    const int32_t rows = w->rows, zeros = w->zeros;
    const gt_onnx_location fixed[] = {w->locations[ZEROS], w->locations[ONES]};
    gt_onnx_location *hidden = GT_TAKE(w->arena, gt_onnx_location, outside.count);
    for (int32_t i = 0; i < outside.count; i++)
        hidden[i] = w->locations[outside.at[i]];
    w->rows = in.item;
    w->locations[ZEROS].matrix = w->locations[ONES].matrix = w->zeros = UNMADE;
    gt_onnx_store(w, in.outside, outside.at, outside.count);
    store_range(w, in.state, loop->arguments, loop->first_state.count);
    store_range(w, in.item, loop->arguments + loop->first_state.count, loop->item_size);
    write_parts(w, part + 1, w->outline->parts.at + part->end);
    *state = gather_list(w, loop->next_state);
    const int32_t outputs = gather_list(w, loop->outputs);
    for (int32_t i = 0; i < outside.count; i++)
        w->locations[outside.at[i]] = hidden[i];
    gt_arena_drop(w->arena, hidden);
    w->locations[ZEROS] = fixed[0];
    w->locations[ONES] = fixed[1];
    w->rows = rows;
    w->zeros = zeros;
    return outputs;
}

/* The same matrix for each instance, as rows x count x columns. */
static int32_t spread(gt_onnx_writer *w, int32_t value, int32_t count, int32_t columns) {
    int32_t once = gt_onnx_split_columns(w, value, 1, columns),
            shape = gt_onnx_sizes(w, 3, (const int64_t[]){1, count, 1});
    return OP(w, "Expand", once, shape);
}

/* Zeros stand in for items that nothing reads, since they tell the count. */
static void write_loop(gt_onnx_writer *w, const gt_outline_part *part) {
    const gt_outline_loop *loop = &part->loop;
    const gt_ints outside = list_outside_reads(w, part);
    const int32_t item_size = GT_MAX(loop->item_size, 1), stacked = loop->count * loop->outputs.count;
    int32_t items = loop->item_size > 0 ? gather_list(w, loop->items)
                                        : spread(w, gt_onnx_column_of_zeros(w), loop->count, 1);
    body_inputs in = {.outside = gather_list(w, outside)};
    int32_t ends[2] = {gather_list(w, loop->first_state)}, next_state;
    if (loop->first_state.count == 0 && outside.count <= item_size + FEW_OUTSIDE_READS) {
        in.item = with_columns(w, items, item_size);
        if (outside.count > 0)
            in.outside = with_columns(w, spread(w, in.outside, loop->count, outside.count), outside.count);
        ends[1] = write_body(w, part, outside, in, &next_state);
    } else {
        ends[1] = gt_onnx_split_columns(w, items, loop->count, item_size);
        gt_onnx_scan scan =
            gt_onnx_begin_scan(&w->model, w->heading.type, loop->first_state.count, item_size);
        in.state = scan.state.value;
        in.item = scan.item.value;
        const int32_t outputs = write_body(w, part, outside, in, &next_state);
        gt_onnx_end_scan(&w->model, &scan, next_state, (gt_onnx_port){outputs, loop->outputs.count}, ends);
    }
    store_range(w, ends[0], loop->last_state, loop->first_state.count);
    if (stacked > 0)
        store_range(w, with_columns(w, ends[1], stacked), loop->stack, stacked);
    gt_arena_drop(w->arena, outside.at);
}

static void write_parts(gt_onnx_writer *w, const gt_outline_part *first, const gt_outline_part *end) {
    for (const gt_outline_part *part = first; part < end; part = w->outline->parts.at + part->end)
        if (part->is_loop)
            write_loop(w, part);
        else
            gt_onnx_write_piece(w, &part->piece);
}

static gt_status write_model(gt_arena *arena, void *context, gt_error *err) {
    gt_onnx_writer *w = context;
    const gt_outline *outline = w->outline;
    w->math = (gt_onnx_math){&w->model, w->heading.type};
    w->arena = w->model.arena = arena;
    w->locations =
        GT_TAKE(arena, gt_onnx_location, (int64_t)outline->value_count + FIXED_COLUMNS) + FIXED_COLUMNS;
    w->locations[ZEROS].matrix = w->locations[ONES].matrix = w->zeros = UNMADE;
    w->rows = GT_ONNX_INPUT;
    store_range(w, GT_ONNX_INPUT, 0, outline->inputs);
    write_parts(w, outline->parts.at, outline->parts.at + outline->parts.count);
    int32_t result = gather_list(w, outline->outputs);
    gt_onnx_add_node(&w->model, &(gt_onnx_node){"Identity", &result, 1, .is_output = true});
    return gt_onnx_write(&w->model, &w->heading, w->path, err);
}

gt_status gt_export_onnx(const char *path, const gt_outline *outline, const char *stem,
                         const gt_metadata *metadata, size_t metadata_count, gt_error *err) {
    gt_onnx_writer w = {outline, .path = path,
                        .heading = {stem, outline->inputs, outline->outputs.count,
                                    outline->dtype == GT_FLOAT64 ? GT_ONNX_DOUBLE : GT_ONNX_FLOAT, metadata,
                                    metadata_count}};
    return gt_with_arena(write_model, &w, err);
}
