#include "io/columns.h"

#include <math.h>
#include <string.h>

/* A value means the same whatever its padding inside quotes, its line ends and its kind of space. */
static void tidy(gt_cell *cell) {
    char *to = cell->text = gt_trim(cell->text);
    for (const char *from = to; *from; from++) {
        bool no_break = memcmp(from, GT_NO_BREAK_SPACE, 2) == 0;
        from += no_break || memcmp(from, "\r\n", 2) == 0;
        *to++ = no_break ? ' ' : *from == '\r' ? '\n' : *from;
    }
    *to = '\0';
}

static gt_cell_kind classify(const gt_table_pass *pass, int32_t index, gt_readings *readings) {
    gt_cell_kind kind = gt_classify_cell(pass->vocabulary, pass->csv->cells.at[index].text, readings);
    return pass->columns[index].as_text && kind != GT_CELL_MISSING ? GT_CELL_WORD : kind;
}

static bool is_missing(gt_cell_kind kind) {
    return kind == GT_CELL_MISSING || kind == GT_CELL_PLACEHOLDER;
}

static void note(gt_sighting *sighting, int64_t line, const char *text) {
    if (sighting->count++ > 0)
        return;
    size_t length = strnlen(text, sizeof sighting->text - 1);
    while (length > 0 && (text[length] & 0xc0) == 0x80) /* never cut inside a character */
        length--;
    memcpy(sighting->text, text, length);
    sighting->line = line;
}

static bool is_complete(gt_table_pass *pass) {
    bool complete = true;
    bool plain_spaces = !memchr(pass->csv->bytes, GT_NO_BREAK_SPACE[0], (size_t)pass->csv->length);
    for (int32_t i = 0; i < pass->csv->cells.count; i++) {
        gt_readings readings;
        if (pass->csv->cells.at[i].quoted || !plain_spaces)
            tidy(&pass->csv->cells.at[i]);
        if (complete && pass->columns[i].required)
            complete = !is_missing(classify(pass, i, &readings));
    }
    return complete;
}

static gt_status next_kept_row(gt_table_pass *pass, gt_error *err) {
    for (;;) {
        GT_TRY(gt_csv_next_row(pass->csv, err));
        if (pass->csv->cells.count == 0 || is_complete(pass))
            return GT_OK;
        note(&pass->left_out, pass->csv->line, pass->csv->cells.at[0].text);
    }
}

static gt_status count_word(gt_column *column, const char *text, size_t *bytes_kept, gt_error *err) {
    gt_word *word = gt_words_find(&column->words, text);
    if (word) {
        word->value++;
        return GT_OK;
    }
    column->too_many_words |=
        column->words.count == GT_MOST_CATEGORIES || *bytes_kept > GT_MOST_CATEGORY_BYTES;
    if (column->too_many_words)
        return GT_OK;
    *bytes_kept += strlen(text) + 4 * sizeof(gt_word);
    return gt_words_add(&column->words, text, 1, err);
}

static void add_number(gt_column *column, int64_t row, gt_readings readings) {
    column->sums.point += readings.point;
    column->sums.comma += readings.comma;
    double value = isnan(readings.point) ? readings.comma : readings.point;
    if (row == 0)
        column->first_value = value == 1;
    column->counting += column->counting == row && value == column->first_value + (double)row;
}

gt_status gt_survey_columns(gt_table_pass *pass, gt_error *err) {
    const gt_csv *csv = pass->csv;
    size_t bytes_kept = 0;
    GT_TRY(gt_csv_start(pass->csv, pass->layout, err));
    for (;; pass->rows++) {
        GT_TRY(next_kept_row(pass, err));
        if (csv->cells.count == 0)
            return GT_OK;
        if (csv->after_blank && pass->rows > 0)
            note(&pass->after_gap, csv->line, csv->cells.at[0].text);
        for (int32_t i = 0; i < csv->cells.count; i++) {
            gt_column *column = &pass->columns[i];
            if (!column->used)
                continue;
            gt_readings readings;
            gt_cell_kind kind = classify(pass, i, &readings);
            note(&column->seen[kind], csv->line, csv->cells.at[i].text);
            if (kind == GT_CELL_WORD)
                GT_TRY(count_word(column, csv->cells.at[i].text, &bytes_kept, err));
            else if (!is_missing(kind))
                add_number(column, pass->rows, readings);
        }
    }
}

/* False when the cell is not what the survey found. */
static bool fill_cell(gt_table_pass *pass, int32_t index, const gt_tensor *tensor) {
    gt_column *column = &pass->columns[index];
    const char *text = pass->csv->cells.at[index].text;
    int64_t at = pass->rows * gt_shape_count_from(&tensor->shape, 1) + column->offset;
    const gt_word *word = column->as_text ? gt_words_find(&column->words, text) : NULL;
    if (word) {
        if (column->is_target)
            ((int32_t *)gt_tensor_data(tensor))[at] = (int32_t)word->value + 1;
        else
            ((float *)gt_tensor_data(tensor))[at + word->value] = 1;
        return true;
    }
    gt_readings readings;
    gt_cell_kind kind = classify(pass, index, &readings);
    if (column->as_text) {
        if (kind == GT_CELL_WORD)
            note(&column->seen[kind], pass->csv->line, text);
        return !column->is_target;
    }
    float value = (float)(column->decimal_comma ? readings.comma : readings.point);
    ((float *)gt_tensor_data(tensor))[at] = is_missing(kind) ? column->stand_in : value;
    return is_missing(kind) || isfinite(value);
}

gt_status gt_fill_columns(gt_table_pass *pass, const gt_tensor *x, const gt_tensor *y, gt_error *err) {
    const gt_csv *csv = pass->csv;
    bool as_surveyed = true;
    GT_TRY(gt_csv_start(pass->csv, pass->layout, err));
    for (; as_surveyed; pass->rows++) {
        GT_TRY(next_kept_row(pass, err));
        if (csv->cells.count == 0 && pass->rows == x->shape.size[0])
            return GT_OK;
        as_surveyed = csv->cells.count > 0 && pass->rows < x->shape.size[0];
        for (int32_t i = 0; i < csv->cells.count && as_surveyed; i++)
            as_surveyed = !pass->columns[i].used || fill_cell(pass, i, pass->columns[i].is_target ? y : x);
    }
    return GT_FAIL(err, GT_EIO, "the file changed while it was being read");
}
