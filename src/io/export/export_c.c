/* Writes an outline as C99: a function for each task, and a `for` for each loop, over one array `v` that
 * holds one row's values. */
#include <math.h>
#include <string.h>

#include "io/export/export.h"
#include "io/export/index_formula.h"
#include "io/number.h"
#include "io/output.h"

enum { ITEMS_A_LINE = 8, MOST_BYTES_ON_STACK = 64 << 10 };

typedef struct {
    const gt_outline *outline;
    const char *stem;
    gt_column_names columns;
    FILE *out;
    gt_arena *arena;
    const gt_predictor *predictor; /* of the present piece */
    const gt_program *program;
    const char *real; /* "float" or "double" */
    int32_t array_count, formula_count, step_count;
    gt_map matrices; /* their arrays, by gt_hash_weights */
} writer;

/* A piece of C that stands for a value. */
typedef struct {
    char text[256];
} phrase;

static phrase real_literal(const writer *w, double value) {
    bool is_float = w->outline->dtype == GT_FLOAT32;
    phrase literal;
    gt_number_text number = gt_format_number(value, is_float);
    if (isfinite(value))
        snprintf(literal.text, sizeof literal.text, "%s%s%s", number.text,
                 strpbrk(number.text, ".e") ? "" : ".0", is_float ? "f" : "");
    else
        snprintf(literal.text, sizeof literal.text, "%s",
                 isnan(value) ? "NAN"
                 : value > 0  ? "INFINITY"
                              : "-INFINITY");
    return literal;
}

static phrase array_at(const writer *w, int32_t array, const char *position) {
    phrase element;
    snprintf(element.text, sizeof element.text, "%s_table%d[%s]", w->stem, array, position);
    return element;
}

static int32_t begin_array(writer *w, const char *type) {
    fprintf(w->out, "static const %s %s_table%d[] = {", type, w->stem, ++w->array_count);
    return w->array_count;
}

static void separate(const writer *w, int64_t i) {
    fputs(i == 0 ? "\n    " : i % ITEMS_A_LINE ? ", " : ",\n    ", w->out);
}

static void put_real(const writer *w, int64_t i, double value) {
    separate(w, i);
    fputs(real_literal(w, value).text, w->out);
}

static void put_integer(const writer *w, int64_t i, int32_t value) {
    separate(w, i);
    fprintf(w->out, "%d", value);
}

static void end_array(const writer *w) {
    fputs("\n};\n", w->out);
}

static phrase table_at(writer *w, const int32_t *entries, int64_t count, const char *position) {
    phrase entry = array_at(w, begin_array(w, "int32_t"), position);
    for (int64_t i = 0; i < count; i++)
        put_integer(w, i, entries[i]);
    end_array(w);
    return entry;
}

static phrase run_at(int32_t first, int32_t stride, const char *position) {
    phrase entry;
    if (stride == 0)
        snprintf(entry.text, sizeof entry.text, "%d", first);
    else if (stride == 1)
        snprintf(entry.text, sizeof entry.text, "%d + %s", first, position);
    else
        snprintf(entry.text, sizeof entry.text, "%d + (%s) * %d", first, position, stride);
    return entry;
}

/* Any table or function that it needs is written now. */
static phrase formula_at(writer *w, const gt_index_formula *f, const char *position) {
    if (f->kind == GT_INDEX_RUN)
        return run_at(f->first, f->stride, position);
    if (f->kind == GT_INDEX_TABLE)
        return table_at(w, f->table, f->count, position);
    const bool is_periodic = f->kind == GT_INDEX_PERIODIC;
    char place[32];
    snprintf(place, sizeof place, is_periodic ? "i %% %d" : "(i - %d)", f->a->count);
    phrase a = formula_at(w, f->a, is_periodic ? place : "i"), b = formula_at(w, f->b, place), call;
    fprintf(w->out, "static int32_t %s_index%d(int32_t i) { return ", w->stem, ++w->formula_count);
    if (is_periodic)
        fprintf(w->out, "%s + i / %d * (%s); }\n", a.text, f->a->count, b.text);
    else
        fprintf(w->out, "i < %d ? %s : %s; }\n", f->a->count, a.text, b.text);
    snprintf(call.text, sizeof call.text, "%s_index%d(%s)", w->stem, w->formula_count, position);
    return call;
}

static phrase list_at(writer *w, const int32_t *entries, int32_t count, const char *position) {
    return count > 0 ? formula_at(w, gt_find_index_formula(w->arena, entries, count), position)
                     : run_at(0, 0, position);
}

/* Entry `position` of an index with `count` entries. */
static phrase index_at(writer *w, gt_index index, int32_t count, const char *position) {
    return index.table < 0 ? run_at(index.base, index.stride, position)
                           : list_at(w, w->program->tables.at + index.table, count, position);
}

/* Likewise for the parameter that the entry points to. */
static phrase parameter_at(writer *w, gt_index index, int32_t count, const char *position, double otherwise) {
    if (count == 0 || (index.table < 0 && index.stride == 0))
        return real_literal(w, gt_parameter_or(w->predictor, count ? index.base : -1, otherwise));
    phrase value = array_at(w, begin_array(w, w->real), position);
    for (int32_t i = 0; i < count; i++)
        put_real(w, i, gt_parameter_or(w->predictor, gt_at(w->program, index, i), otherwise));
    end_array(w);
    return value;
}

static void begin_step(writer *w) {
    fprintf(w->out, "static void %s_step%d(%s *v) {\n", w->stem, ++w->step_count, w->real);
}

static int32_t write_matrix(writer *w, const gt_gemm *p) {
    int32_t *array = gt_map_entry(w->arena, &w->matrices, gt_hash_weights(w->predictor, p));
    if (*array < 0) {
        *array = begin_array(w, w->real);
        for (int64_t i = 0; i < (int64_t)p->sources * p->units; i++)
            put_real(w, i, gt_weight_of(w->predictor, p, i % p->sources, i / p->sources));
        end_array(w);
    }
    return *array;
}

static void write_gemm(writer *w, const gt_task *task) {
    const gt_gemm *p = &task->gemm;
    phrase weights = array_at(w, write_matrix(w, p), "m * sources");
    phrase bias = parameter_at(w, (gt_index){p->bias, p->bias >= 0, -1}, p->units, "m", 0);
    begin_step(w);
    fprintf(w->out,
            "    const int32_t units = %d, sources = %d, positions = %d;\n"
            "    for (int32_t m = 0; m < units; m++)\n"
            "        for (int32_t p = 0; p < positions; p++) {\n"
            "            const %s *weights = &%s, *in = &v[%d + p];\n"
            "            double sum = %s;\n"
            "            for (int32_t k = 0; k < sources; k++)\n"
            "                sum += %s(double)weights[k] * in[k * positions];\n"
            "            v[%d + m * positions + p] %s (%s)sum;\n"
            "        }\n",
            p->units, p->sources, p->positions, w->real, weights.text, p->in, bias.text,
            gt_has_absent_weights(w->predictor, task) ? "weights[k] == 0 ? 0 : " : "", p->out,
            p->accumulate ? "+=" : "=", w->real);
}

static bool lacks_entries(const writer *w, gt_index index, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        if (gt_at(w->program, index, i) < 0)
            return true;
    return false;
}

/* The activation that an entry points to, or `otherwise` for none. */
static void print_activation(const writer *w, const char *name, phrase entry, bool may_lack,
                             const char *otherwise) {
    if (may_lack)
        fprintf(w->out,
                "            const int32_t %s_at = %s;\n            const %s %s = %s_at < 0 ? %s : "
                "v[%s_at];\n",
                name, entry.text, w->real, name, name, otherwise, name);
    else
        fprintf(w->out, "            const %s %s = v[%s];\n", w->real, name, entry.text);
}

static void write_spmm(writer *w, const gt_task *task) {
    const gt_spmm *sum = &task->spmm;
    int32_t entries = gt_at(w->program, sum->start, sum->count);
    bool fixed_factors = gt_has_fixed_factors(sum);
    phrase out = index_at(w, sum->out, sum->count, "r"),
           bias = parameter_at(w, sum->bias, sum->count, "r", 0);
    phrase end = index_at(w, sum->start, sum->count + 1, "r + 1"),
           source = index_at(w, sum->source, entries, "e");
    phrase factor = fixed_factors ? parameter_at(w, sum->factor, entries, "e", 1)
                                  : index_at(w, sum->factor, entries, "e");
    begin_step(w);
    fprintf(w->out, "    for (int32_t r = 0%s; r < %d; r++) {\n        double sum = %s;\n",
            entries ? ", e = 0" : "", sum->count, bias.text);
    if (entries > 0) {
        fprintf(w->out, "        for (; e < %s; e++) {\n", end.text);
        print_activation(w, "source", source, lacks_entries(w, sum->source, entries), "0");
        if (!fixed_factors)
            print_activation(w, "factor", factor, lacks_entries(w, sum->factor, entries), "1");
        fprintf(w->out, "            sum += (double)source * %s;\n        }\n",
                fixed_factors ? factor.text : "factor");
    }
    fprintf(w->out, "        v[%s] %s (%s)sum;\n    }\n", out.text, sum->accumulate ? "+=" : "=", w->real);
}

static void write_gather(writer *w, const gt_task *task) {
    const gt_lookup *p = &task->lookup;
    const char *cell = "((int32_t)index - 1) * width + d";
    phrase index = index_at(w, p->index, p->count, "l"), item;
    if (p->invariant_table)
        item = array_at(w,
                        write_matrix(w, &(gt_gemm){.units = p->items,
                                                   .sources = p->width,
                                                   .weights = p->table,
                                                   .source_stride = 1,
                                                   .unit_stride = p->width}),
                        cell);
    else
        snprintf(item.text, sizeof item.text, "v[%d + %s]", p->table, cell);
    begin_step(w);
    fprintf(w->out,
            "    for (int32_t l = 0, width = %d; l < %d; l++) {\n"
            "        const %s index = v[%s];\n"
            "        const int is_good = index >= 1 && index <= %d && index == floor(index);\n"
            "        for (int32_t d = 0; d < width; d++)\n"
            "            v[%d + l * width + d] = is_good ? %s : NAN;\n"
            "    }\n",
            p->width, p->count, w->real, index.text, p->items, p->values, item.text);
}

static void write_min_max(writer *w, const gt_task *task) {
    const gt_min_max *min_max = &task->min_max;
    phrase end = index_at(w, min_max->start, min_max->count + 1, "r + 1");
    phrase source = index_at(w, min_max->source, gt_at(w->program, min_max->start, min_max->count), "e");
    begin_step(w);
    fprintf(w->out,
            "    for (int32_t r = 0, e = 0; r < %d; r++) {\n"
            "        %s best = %s;\n"
            "        for (; e < %s; e++)\n"
            "            best = %s_op_%s(best, v[%s]);\n"
            "        v[%d + r] = best;\n"
            "    }\n",
            min_max->count, w->real, min_max->op == GT_OP_MAX ? "-INFINITY" : "INFINITY", end.text, w->stem,
            gt_op_names[min_max->op], source.text, min_max->out);
}

static void write_map(writer *w, const gt_task *task) {
    const gt_map_task *map = &task->map;
    int32_t length;
    const int32_t *code = gt_interned(&w->program->expressions, map->expression, &length);
    const gt_map_operand *operand = w->program->operands.at + map->operands;
    phrase *leaves = GT_TAKE(w->arena, phrase, length);
    for (int32_t i = 0; i < length; i++) {
        gt_op op = gt_instruction_op(code[i]);
        if (op == GT_OP_INPUT)
            leaves[i] = index_at(w, operand->at, map->lanes, "lane");
        else if (op == GT_OP_CONST)
            leaves[i] = parameter_at(w, operand->at, map->lanes, "lane", 0);
        operand += gt_op_arity[op] == 0;
    }
    begin_step(w);
    fprintf(w->out, "    for (int32_t lane = 0; lane < %d; lane++) {\n", map->lanes);
    for (int32_t i = 0; i < length; i++) {
        gt_op op = gt_instruction_op(code[i]);
        fprintf(w->out, "        const %s t%d = ", w->real, i);
        if (op == GT_OP_INPUT || op == GT_OP_CONST) {
            fprintf(w->out, op == GT_OP_INPUT ? "v[%s];\n" : "%s;\n", leaves[i].text);
            continue;
        }
        fprintf(w->out, "%s_op_%s(", w->stem, gt_op_names[op]);
        for (int which = 0; which < gt_op_arity[op]; which++)
            fprintf(w->out, "%st%d", which ? ", " : "", gt_instruction_operand(code[i], which));
        fputs(");\n", w->out);
    }
    fprintf(w->out, "        v[%d + lane] = t%d;\n    }\n", map->out, length - 1);
    gt_arena_drop(w->arena, leaves);
}

static void mark_ops(const gt_program *program, const gt_task *task, bool used[GT_OP_COUNT]) {
    int32_t length = 0;
    const int32_t *code =
        task->kind == GT_TASK_MAP ? gt_interned(&program->expressions, task->map.expression, &length) : NULL;
    for (int32_t i = 0; i < length; i++)
        used[gt_instruction_op(code[i])] = true;
    for (int32_t i = 0; task->kind == GT_TASK_NODES && i < gt_instruction_count(program, &task->nodes); i++)
        used[gt_instruction_at(program, &task->nodes, i)[GT_CODE_OP]] = true;
    if (task->kind == GT_TASK_MIN_MAX)
        used[task->min_max.op] = true;
}

/* A table and a loop, since a compiler takes minutes over a chain of a million statements. */
static void write_nodes(writer *w, const gt_task *task) {
    const gt_nodes_task *nodes = &task->nodes;
    int32_t count = gt_instruction_count(w->program, nodes), constant_count = 0;
    bool used[GT_OP_COUNT] = {0};
    mark_ops(w->program, task, used);
    phrase constant = {{0}};
    if (used[GT_OP_CONST]) {
        constant = array_at(w, begin_array(w, w->real), "constants++");
        for (int32_t i = 0; i < count; i++) {
            const int32_t *code = gt_instruction_at(w->program, nodes, i);
            if (code[GT_CODE_OP] == GT_OP_CONST)
                put_real(w, constant_count++, gt_parameter_or(w->predictor, code[GT_CODE_A], 0));
        }
        end_array(w);
    }
    phrase first =
        table_at(w, gt_instruction_at(w->program, nodes, 0), (int64_t)count * GT_CODE_SIZE, "i * size");
    begin_step(w);
    fprintf(w->out,
            "    for (int32_t i = 0, size = %d%s; i < %d; i++) {\n"
            "        const int32_t *code = &%s;\n"
            "        switch (code[%d]) {\n",
            GT_CODE_SIZE, used[GT_OP_CONST] ? ", constants = 0" : "", count, first.text, GT_CODE_OP);
    for (int op = 0; op < GT_OP_COUNT; op++) {
        if (!used[op])
            continue;
        fprintf(w->out, "        case %d: v[code[%d]] = ", op, GT_CODE_OUT);
        if (op == GT_OP_CONST) {
            fprintf(w->out, "%s; break;\n", constant.text);
            continue;
        }
        fprintf(w->out, "%s_op_%s(", w->stem, gt_op_names[op]);
        for (int which = 0; which < gt_op_arity[op]; which++)
            fprintf(w->out, "%sv[code[%d]]", which ? ", " : "", GT_CODE_A + which);
        fputs("); break;\n", w->out);
    }
    fputs("        }\n    }\n", w->out);
}

/* K(1) becomes (1), and the | that keeps the engines' loops free of branches becomes ||, which Clang prefers.
 */
static void print_formula(const writer *w, const char *formula) {
    for (const char *c = formula; *c; c++)
        if (c[0] == '|' && c[-1] == ' ' && c[1] == ' ')
            fputs("||", w->out);
        else if (*c != 'K')
            fputc(*c, w->out);
}

static void write_ops(const writer *w) {
#define VALUE_TEXT(code, name, arity, value, ...) #value,
    static const char *const values[GT_OP_COUNT] = {GT_OPS(VALUE_TEXT)};
    bool used[GT_OP_COUNT] = {0};
    for (int32_t k = 0; k < w->outline->parts.count; k++) {
        const gt_outline_part *part = &w->outline->parts.at[k];
        for (int32_t i = 0; !part->is_loop && i < part->piece.predictor.task_count; i++)
            mark_ops(part->piece.predictor.program, &part->piece.predictor.tasks[i], used);
    }
    if (used[GT_OP_RANDOM])
        fprintf(w->out,
                "#include <stdlib.h>\n"
                "static %s %s_op_random(void) { return (float)floor(rand() / (RAND_MAX + 1.0) * 0x1p24) / "
                "0x1p24f; }\n",
                w->real, w->stem);
    for (int op = 0; op < GT_OP_COUNT; op++) {
        if (!used[op] || gt_op_arity[op] == 0)
            continue;
        fprintf(w->out, "static %s %s_op_%s(", w->real, w->stem, gt_op_names[op]);
        for (int which = 0; which < gt_op_arity[op]; which++)
            fprintf(w->out, "%s%s %c", which ? ", " : "", w->real, 'a' + which);
        fprintf(w->out, ") { return (%s)(", w->real);
        print_formula(w, values[op]);
        fputs("); }\n", w->out);
    }
}

/* Anything that could end the string or form a trigraph is escaped. */
static void write_names(const writer *w, const char *list, gt_names names) {
    if (names.count == 0)
        return;
    fprintf(w->out, "const char *const %s_%s[%d] = {\n", w->stem, list, names.count);
    for (int32_t i = 0; i < names.count; i++) {
        fputs("    \"", w->out);
        for (const unsigned char *c = (const unsigned char *)names.at[i]; *c; c++)
            fprintf(w->out, *c < ' ' || *c > '~' || strchr("\"\\?", *c) ? "\\%03o" : "%c", *c);
        fputs("\",\n", w->out);
    }
    fputs("};\n", w->out);
}

static bool fits_on_stack(const writer *w) {
    return gt_bytes_of(w->outline->dtype, w->outline->value_count) <= MOST_BYTES_ON_STACK;
}

static void write_heading(const writer *w) {
    const char *stem = w->stem, *real = w->real;
    int32_t work = w->outline->value_count;
    fprintf(w->out,
            "/* A model exported by gtrain " GT_VERSION ". C99; link with -lm.\n"
            " * Both functions read one row of %d values from x, and write %d to y.\n"
            " * %s_predict works %s; %s_predict_in works in the caller's %d %ss. */\n"
            "#include <math.h>\n#include <stdint.h>\n\n"
            "enum { %s_inputs = %d, %s_outputs = %d, %s_work_floats = %d };\n"
            "void %s_predict(const %s *x, %s *y);\n"
            "void %s_predict_in(const %s *x, %s *y, %s *v);\n\n",
            w->outline->inputs, w->outline->outputs.count, stem,
            fits_on_stack(w) ? "on the stack" : "in static memory, so for one thread at a time", stem, work,
            real, stem, w->outline->inputs, stem, w->outline->outputs.count, stem, work, stem, real, real,
            stem, real, real, real);
    write_names(w, "features", w->columns.features);
    write_names(w, "classes", w->columns.classes);
    write_names(w, "targets", w->columns.targets);
}

/* What the function that runs a part refers to. */
typedef struct {
    int32_t first_step, end_step;
    phrase inputs; /* of a piece, or a loop's first state */
    phrase items, next_state, outputs;
} definitions;

static definitions define_piece(writer *w, const gt_outline_piece *piece) {
    static void (*const step_writers[])(writer *, const gt_task *) = {
        [GT_TASK_GEMM] = write_gemm,       [GT_TASK_SPMM] = write_spmm, [GT_TASK_GATHER] = write_gather,
        [GT_TASK_MIN_MAX] = write_min_max, [GT_TASK_MAP] = write_map,   [GT_TASK_NODES] = write_nodes};
    definitions d = {w->step_count + 1, .inputs = list_at(w, piece->inputs.at, piece->inputs.count, "i")};
    w->predictor = &piece->predictor;
    w->program = piece->predictor.program;
    for (const gt_task *task = w->predictor->tasks; task->kind != GT_TASK_STORE; task++)
        if (task->kind != GT_TASK_LOAD) {
            step_writers[task->kind](w, task);
            fputs("}\n\n", w->out);
        }
    d.end_step = w->step_count + 1;
    return d;
}

/* A loop's counter is named after its part. */
static definitions define_loop(writer *w, const gt_outline_loop *loop, int32_t part) {
    char item[40];
    snprintf(item, sizeof item, "k%d * %d + i", part, loop->item_size);
    definitions d = {.inputs = list_at(w, loop->first_state.at, loop->first_state.count, "i")};
    d.items = list_at(w, loop->items.at, loop->items.count, item);
    d.next_state = list_at(w, loop->next_state.at, loop->next_state.count, "i");
    d.outputs = list_at(w, loop->outputs.at, loop->outputs.count, "i");
    return d;
}

static void print_copy(const writer *w, int indent, int32_t count, phrase to, phrase from) {
    if (count > 0)
        fprintf(w->out, "%*sfor (int32_t i = 0; i < %d; i++)\n%*s    v[%s] = v[%s];\n", indent, "", count,
                indent, "", to.text, from.text);
}

static void print_parts(const writer *w, const definitions *all, int32_t first, int32_t end, int indent);

/* The next state waits apart from the present one, of which it may have any entry. */
static void print_loop(const writer *w, const definitions *all, int32_t part, int indent) {
    const gt_outline_loop *loop = &w->outline->parts.at[part].loop;
    const int32_t state_size = loop->first_state.count;
    const phrase state = run_at(loop->last_state, 1, "i");
    char output[40];
    snprintf(output, sizeof output, "k%d * %d + i", part, loop->outputs.count);
    print_copy(w, indent, state_size, state, all[part].inputs);
    fprintf(w->out, "%*sfor (int32_t k%d = 0; k%d < %d; k%d++) {\n", indent, "", part, part, loop->count,
            part);
    print_copy(w, indent + 4, state_size, run_at(loop->arguments, 1, "i"), state);
    print_copy(w, indent + 4, loop->item_size, run_at(loop->arguments + state_size, 1, "i"), all[part].items);
    print_parts(w, all, part + 1, w->outline->parts.at[part].end, indent + 4);
    print_copy(w, indent + 4, state_size, state, all[part].next_state);
    print_copy(w, indent + 4, loop->outputs.count, run_at(loop->stack, 1, output), all[part].outputs);
    fprintf(w->out, "%*s}\n", indent, "");
}

static void print_parts(const writer *w, const definitions *all, int32_t first, int32_t end, int indent) {
    for (int32_t part = first; part < end; part = w->outline->parts.at[part].end) {
        if (w->outline->parts.at[part].is_loop) {
            print_loop(w, all, part, indent);
            continue;
        }
        const gt_outline_piece *piece = &w->outline->parts.at[part].piece;
        print_copy(w, indent, piece->has_inputs_in_place ? 0 : piece->inputs.count,
                   run_at(gt_piece_input_offset(piece), 1, "i"), all[part].inputs);
        for (int32_t step = all[part].first_step; step < all[part].end_step; step++)
            fprintf(w->out, "%*s%s_step%d(v + %d);\n", indent, "", w->stem, step, piece->base);
    }
}

static void write_entry_points(writer *w, const definitions *all) {
    const gt_outline *outline = w->outline;
    phrase result = list_at(w, outline->outputs.at, outline->outputs.count, "i");
    fprintf(w->out, "void %s_predict_in(const %s *x, %s *y, %s *v) {\n", w->stem, w->real, w->real, w->real);
    if (outline->inputs > 0)
        fprintf(w->out, "    for (int32_t i = 0; i < %d; i++)\n        v[i] = x[i];\n", outline->inputs);
    else
        fputs("    (void)x;\n", w->out);
    print_parts(w, all, 0, outline->parts.count, 4);
    fprintf(w->out,
            "    for (int32_t i = 0; i < %d; i++)\n        y[i] = v[%s];\n}\n\n"
            "void %s_predict(const %s *x, %s *y) {\n"
            "    %s%s v[%s_work_floats] = {0};\n"
            "    %s_predict_in(x, y, v);\n}\n",
            outline->outputs.count, result.text, w->stem, w->real, w->real, fits_on_stack(w) ? "" : "static ",
            w->real, w->stem, w->stem);
}

static gt_status write_source(gt_arena *arena, void *context, gt_error *err) {
    (void)err;
    writer *w = context;
    w->arena = arena;
    write_heading(w);
    write_ops(w);
    fputc('\n', w->out);
    definitions *all = GT_TAKE(arena, definitions, w->outline->parts.count);
    for (int32_t i = 0; i < w->outline->parts.count; i++) {
        const gt_outline_part *part = &w->outline->parts.at[i];
        all[i] = part->is_loop ? define_loop(w, &part->loop, i) : define_piece(w, &part->piece);
    }
    write_entry_points(w, all);
    return GT_OK;
}

static gt_status write_file(FILE *stream, const void *context, gt_error *err) {
    writer w = *(const writer *)context;
    w.out = stream;
    return gt_with_arena(write_source, &w, err);
}

gt_status gt_export_c(const char *path, const gt_outline *outline, const char *stem, gt_column_names columns,
                      gt_error *err) {
    if (strlen(stem) > GT_LONGEST_STEM)
        return GT_FAIL(err, GT_EINVAL, "the file's name starts C names, so it may have at most %d characters",
                       GT_LONGEST_STEM);
    writer w = {outline, stem, columns, .real = outline->dtype == GT_FLOAT64 ? "double" : "float"};
    return gt_write_output(path, write_file, &w, err);
}
