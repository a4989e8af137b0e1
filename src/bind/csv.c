/* An open delimited file, for lua/gtrain/data, which makes every decision about it. */
#include "bind/csv.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "bind/fields.h"
#include "bind/tensor.h"
#include "io/columns.h"

#define CSV "gtrain.csv"

/* A sample has this many records, or fewer if they are large, but never fewer than the least. */
enum { SAMPLE_RECORDS = 400, SAMPLE_BYTES = 256 << 10, LEAST_SAMPLE_RECORDS = 8 };

/* Its user value is how its messages begin. */
typedef struct {
    gt_csv csv;
    gt_vocabulary vocabulary;
    gt_csv_layout layout;
    gt_column *columns;
    const char *what;
} reader;

static void free_columns(reader *self) {
    for (int32_t i = 0; self->columns && i < self->layout.width; i++)
        gt_words_free(&self->columns[i].words);
    free(self->columns);
    self->columns = NULL;
}

static int l_close(lua_State *L) {
    reader *self = luaL_checkudata(L, 1, CSV);
    free_columns(self);
    gt_csv_close(&self->csv);
    gt_vocabulary_free(&self->vocabulary);
    return 0;
}

static reader *check_reader(lua_State *L) {
    reader *self = luaL_checkudata(L, 1, CSV);
    luaL_argcheck(L, self->csv.input.stream, 1, "the file is closed");
    return self;
}

/* For the calls that cannot be repeated, as GT_CHECK would. */
static void check_once(lua_State *L, const reader *self, gt_status status, const gt_error *err) {
    if (status != GT_OK)
        gt_raise(L, "%s: %s", self->what, err->text);
}

static void add_each(lua_State *L, reader *self, int list,
                     gt_status (*add)(gt_vocabulary *, const char *, gt_error *)) {
    for (lua_Integer i = 1; lua_geti(L, list, i) != LUA_TNIL; i++, lua_pop(L, 1))
        GT_CHECK(L, self->what, add(&self->vocabulary, luaL_checkstring(L, -1), &err));
    lua_pop(L, 1);
}

/* Takes how messages begin, the path, the encoding or nil, and the lists of missing values and of units. */
static int l_open(lua_State *L) {
    const char *path = gt_check_string(L, 2, "the path"), *encoding = luaL_optstring(L, 3, NULL);
    reader *self = memset(lua_newuserdatauv(L, sizeof *self, 1), 0, sizeof *self);
    luaL_setmetatable(L, CSV);
    self->what = luaL_checkstring(L, 1);
    lua_pushvalue(L, 1);
    lua_setiuservalue(L, -2, 1);
    add_each(L, self, 4, gt_vocabulary_add_missing);
    add_each(L, self, 5, gt_vocabulary_add_unit);
    gt_error err;
    check_once(L, self, gt_vocabulary_add_defaults(&self->vocabulary, &err), &err);
    gt_status status = gt_csv_open(&self->csv, path, encoding, &err);
    if (status != GT_OK)
        gt_csv_close(&self->csv); /* now, so that many failures cannot use up the descriptors */
    check_once(L, self, status, &err);
    lua_pushboolean(L, self->csv.text.guessed);
    return 2;
}

/* Every function that reads takes the file, then a layout. */
static reader *take_layout(lua_State *L) {
    reader *self = check_reader(L);
    free_columns(self);
    lua_getfield(L, 2, "separator");
    const char *separator = luaL_checkstring(L, -1);
    self->layout = (gt_csv_layout){
        .separator = separator[0],
        .wide_gaps = strlen(separator) > 1,
        .first_line = (int64_t)fmin(gt_number_field(L, 2, "first_line", 1), 0x1p62),
        .header_rows = (int64_t)fmin(gt_number_field(L, 2, "header_rows", 0), 0x1p62),
        .width = (int32_t)gt_number_field(L, 2, "width", 0),
        .least = (int32_t)gt_number_field(L, 2, "least", 0),
        .most_rows = (int64_t)fmin(gt_number_field(L, 2, "max_rows", INFINITY), 0x1p62),
    };
    lua_pop(L, 1);
    return self;
}

static void push_cells(lua_State *L, const gt_cells *cells) {
    lua_createtable(L, cells->count, 0);
    for (int32_t i = 0; i < cells->count; i++) {
        lua_pushstring(L, cells->at[i].text);
        lua_rawseti(L, -2, i + 1);
    }
}

static void push_record(lua_State *L, const gt_csv *csv) {
    push_cells(L, &csv->cells);
    gt_set_integer(L, "line", csv->line);
    gt_set_flag(L, "after_blank", csv->after_blank);
    lua_newtable(L);
    for (int32_t i = 0; i < csv->cells.count; i++) {
        if (!csv->cells.at[i].quoted)
            continue;
        lua_pushboolean(L, true);
        lua_rawseti(L, -2, i + 1);
    }
    lua_setfield(L, -2, "quoted");
}

/* The separator may be the wrong one, so a failure ends the sample and is returned beside it. */
static int l_sample(lua_State *L) {
    reader *self = take_layout(L);
    gt_csv *csv = &self->csv;
    GT_CHECK(L, self->what, gt_csv_start(csv, &self->layout, &err));
    lua_newtable(L);
    for (int64_t count = 0, bytes = 0;
         count < SAMPLE_RECORDS && (bytes < SAMPLE_BYTES || count < LEAST_SAMPLE_RECORDS);
         bytes += csv->length) {
        gt_error err;
        if (gt_csv_next_record(csv, &err) != GT_OK) {
            lua_pushstring(L, err.text);
            return 2;
        }
        if (csv->cells.count == 0)
            break;
        push_record(L, csv);
        lua_rawseti(L, -2, ++count);
    }
    return 1;
}

static int l_rows(lua_State *L) {
    reader *self = take_layout(L);
    GT_CHECK(L, self->what, gt_csv_start(&self->csv, &self->layout, &err));
    lua_newtable(L);
    for (lua_Integer row = 1;; row++) {
        gt_error err;
        check_once(L, self, gt_csv_next_row(&self->csv, &err), &err);
        if (self->csv.cells.count == 0)
            return 1;
        push_cells(L, &self->csv.cells);
        lua_rawseti(L, -2, row);
    }
}

static int l_kind(lua_State *L) {
    gt_readings readings;
    lua_pushstring(L, gt_cell_kind_names[gt_classify_cell(&check_reader(L)->vocabulary,
                                                          luaL_checkstring(L, 2), &readings)]);
    lua_pushnumber(L, readings.point);
    lua_pushnumber(L, readings.comma);
    return 3;
}

/* Places come from the script's own encoding, which may have changed since the tensor was sized. */
static void check_place(lua_State *L, const reader *self, const gt_tensor *tensor, int64_t offset,
                        lua_Integer position) {
    if (tensor && (position < 1 || position > gt_shape_count_from(&tensor->shape, 1) - offset))
        gt_raise(L, "%s: the column encoding changed while it was being read", self->what);
}

/* From the table on top of the stack. */
static void read_column(lua_State *L, const reader *self, gt_column *column, const gt_tensor *x,
                        const gt_tensor *y) {
    column->used = true;
    column->as_text = gt_flag_field(L, -1, "as_text");
    column->required = gt_flag_field(L, -1, "required");
    column->is_target = gt_flag_field(L, -1, "is_target");
    column->decimal_comma = gt_flag_field(L, -1, "decimal_comma");
    column->offset = (int64_t)gt_number_field(L, -1, "offset", 0);
    column->stand_in = (float)gt_number_field(L, -1, "stand_in", NAN);
    check_place(L, self, column->is_target ? y : x, column->offset, 1);
    if (lua_getfield(L, -1, "positions") == LUA_TTABLE)
        for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1))
            if (lua_type(L, -2) == LUA_TSTRING && !gt_words_find(&column->words, lua_tostring(L, -2))) {
                lua_Integer position = lua_tointeger(L, -1);
                check_place(L, self, column->is_target ? NULL : x, column->offset, position);
                GT_CHECK(L, self->what,
                         gt_words_add(&column->words, lua_tostring(L, -2), position - 1, &err));
            }
    lua_pop(L, 1);
}

/* Takes the layout, then what to do with each column, by its position in the file. A survey has no x or y. */
static gt_table_pass begin_pass(lua_State *L, reader *self, const gt_tensor *x, const gt_tensor *y) {
    gt_error no_room;
    self->columns = gt_allocate((size_t)self->layout.width, sizeof *self->columns, &no_room);
    check_once(L, self, self->columns ? GT_OK : GT_ENOMEM, &no_room);
    for (int32_t i = 0; i < self->layout.width; i++, lua_pop(L, 1))
        if (lua_geti(L, 3, i + 1) == LUA_TTABLE)
            read_column(L, self, &self->columns[i], x, y);
    return (gt_table_pass){.csv = &self->csv,
                           .layout = &self->layout,
                           .vocabulary = &self->vocabulary,
                           .columns = self->columns};
}

static void set_sighting(lua_State *L, const char *name, const gt_sighting *sighting) {
    if (sighting->count == 0)
        return;
    lua_createtable(L, 0, 3);
    gt_set_integer(L, "count", sighting->count);
    gt_set_integer(L, "line", sighting->line);
    gt_set_string(L, "text", sighting->text);
    lua_setfield(L, -2, name);
}

static void push_findings(lua_State *L, gt_column *column, int64_t rows) {
    lua_newtable(L);
    for (int kind = 0; kind < GT_CELL_KIND_COUNT; kind++)
        set_sighting(L, gt_cell_kind_names[kind], &column->seen[kind]);
    gt_set_number(L, "point_sum", column->sums.point);
    gt_set_number(L, "comma_sum", column->sums.comma);
    gt_set_flag(L, "counts_rows", column->counting == rows);
    gt_set_flag(L, "too_many_words", column->too_many_words);
    gt_words_sort(&column->words);
    lua_createtable(L, (int)column->words.count, 0);
    for (size_t i = 0; i < column->words.count; i++) {
        lua_pushstring(L, column->words.slots[i].text);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    lua_setfield(L, -2, "words");
}

static int push_outcome(lua_State *L, const gt_table_pass *pass) {
    lua_createtable(L, pass->layout->width, 2);
    gt_set_integer(L, "rows", pass->rows);
    set_sighting(L, "left_out", &pass->left_out);
    set_sighting(L, "after_gap", &pass->after_gap);
    for (int32_t i = 0; i < pass->layout->width; i++) {
        if (!pass->columns[i].used)
            continue;
        push_findings(L, &pass->columns[i], pass->rows);
        lua_rawseti(L, -2, i + 1);
    }
    return 1;
}

static int l_survey(lua_State *L) {
    reader *self = take_layout(L);
    gt_table_pass pass = begin_pass(L, self, NULL, NULL);
    gt_error err;
    check_once(L, self, gt_survey_columns(&pass, &err), &err);
    return push_outcome(L, &pass);
}

static int l_fill(lua_State *L) {
    reader *self = take_layout(L);
    const gt_tensor *x = gt_check_host_tensor(L, 4, self->what);
    const gt_tensor *y = lua_isnoneornil(L, 5) ? NULL : gt_check_host_tensor(L, 5, self->what);
    gt_table_pass pass = begin_pass(L, self, x, y);
    gt_error err;
    check_once(L, self, gt_fill_columns(&pass, x, y, &err), &err);
    return push_outcome(L, &pass);
}

void gt_open_csv(lua_State *L) {
    static const luaL_Reg functions[] = {{"csv_open", l_open}, {"csv_sample", l_sample}, {"csv_rows", l_rows},
                                         {"csv_kind", l_kind}, {"csv_survey", l_survey}, {"csv_fill", l_fill},
                                         {NULL, NULL}};
    static const luaL_Reg releasers[] = {{"__gc", l_close}, {"__close", l_close}, {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
    luaL_newmetatable(L, CSV);
    luaL_setfuncs(L, releasers, 0);
    lua_pop(L, 1);
}
