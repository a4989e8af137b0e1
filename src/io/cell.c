#include "io/cell.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "io/csv.h"
#include "io/number.h"

enum { LONGEST_WITH_UNIT = 127 };

const char *const gt_cell_kind_names[GT_CELL_KIND_COUNT] = {
    "missing",         "placeholder",     "whole", "point", "comma",
    "ambiguous_point", "ambiguous_comma", "huge",  "word"};

static gt_status add_marker(gt_vocabulary *vocabulary, const char *text, gt_cell_kind kind, gt_error *err) {
    return gt_words_find(&vocabulary->markers, text) ? GT_OK
                                                     : gt_words_add(&vocabulary->markers, text, kind, err);
}

gt_status gt_vocabulary_add_defaults(gt_vocabulary *vocabulary, gt_error *err) {
    static const char *const missing[] = {"",    "?",   "NA",   "N/A", "n/a",  "#N/A", "<NA>",
                                          "NaN", "nan", "-nan", "NAN", "NULL", "null", "\\N"};
    static const char *const placeholders[] = {"-",    "--",   "\u2013", "\u2014", ".",    "na",   "Na",
                                               "n.a.", "N.A.", "Nan",    "Null",   "None", "none", "nil"};
    for (size_t i = 0; i < GT_LENGTH(missing); i++)
        GT_TRY(add_marker(vocabulary, missing[i], GT_CELL_MISSING, err));
    for (size_t i = 0; i < GT_LENGTH(placeholders); i++)
        GT_TRY(add_marker(vocabulary, placeholders[i], GT_CELL_PLACEHOLDER, err));
    return GT_OK;
}

gt_status gt_vocabulary_add_missing(gt_vocabulary *vocabulary, const char *text, gt_error *err) {
    double value;
    if (!gt_parse_number(text, '.', &value) && !gt_parse_number(text, ',', &value))
        return add_marker(vocabulary, text, GT_CELL_MISSING, err);
    if (vocabulary->missing_number_count == GT_MOST_EXTRAS)
        return GT_FAIL(err, GT_EINVAL, "na may list at most %d numbers", GT_MOST_EXTRAS);
    vocabulary->missing_numbers[vocabulary->missing_number_count++] = value;
    return GT_OK;
}

gt_status gt_vocabulary_add_unit(gt_vocabulary *vocabulary, const char *text, gt_error *err) {
    if (vocabulary->unit_count == GT_MOST_EXTRAS || !*text || strlen(text) > GT_MOST_UNIT_BYTES)
        return GT_FAIL(err, GT_EINVAL, "units may list at most %d texts, each of 1 to %d bytes",
                       GT_MOST_EXTRAS, GT_MOST_UNIT_BYTES);
    snprintf(vocabulary->units[vocabulary->unit_count++], sizeof *vocabulary->units, "%s", text);
    return GT_OK;
}

void gt_vocabulary_free(gt_vocabulary *vocabulary) {
    gt_words_free(&vocabulary->markers);
}

static gt_cell_kind classify_number(const char *text, gt_readings *out) {
    *out = (gt_readings){NAN, NAN};
    const char *mark = text;
    while (*mark && *mark != '.' && *mark != ',')
        mark++;
    bool point = gt_parse_number(text, '.', &out->point);
    if (!*mark) {
        out->comma = out->point;
        return point ? GT_CELL_WHOLE : GT_CELL_WORD;
    }
    bool comma = gt_parse_number(text, ',', &out->comma);
    if (point && comma)
        return *mark == '.' ? GT_CELL_AMBIGUOUS_POINT : GT_CELL_AMBIGUOUS_COMMA;
    return point ? GT_CELL_POINT : comma ? GT_CELL_COMMA : GT_CELL_WORD;
}

/* The unit may end the text, start it, or follow its sign, as in -$5. */
static gt_cell_kind classify_without(const char *unit, const char *text, gt_readings *out) {
    size_t length = strlen(text), unit_length = strlen(unit), sign = *text == '-' || *text == '+';
    char bare[LONGEST_WITH_UNIT + 1];
    if (length > LONGEST_WITH_UNIT || length <= unit_length)
        return GT_CELL_WORD;
    if (strcmp(text + length - unit_length, unit) == 0) {
        snprintf(bare, sizeof bare, "%.*s", (int)(length - unit_length), text);
    } else if (strncmp(text + sign, unit, unit_length) == 0) {
        const char *rest = text + sign + unit_length;
        snprintf(bare, sizeof bare, "%.*s%s", (int)sign, text, rest + strspn(rest, " "));
    } else {
        return GT_CELL_WORD;
    }
    return classify_number(gt_trim(bare), out);
}

gt_cell_kind gt_classify_cell(const gt_vocabulary *vocabulary, const char *text, gt_readings *out) {
    gt_cell_kind kind = classify_number(text, out);
    if (kind == GT_CELL_WORD) {
        const gt_word *marker = gt_words_find(&vocabulary->markers, text);
        if (marker)
            return (gt_cell_kind)marker->value;
    }
    for (int i = 0; i < vocabulary->unit_count && kind == GT_CELL_WORD; i++)
        kind = classify_without(vocabulary->units[i], text, out);
    double value = isnan(out->point) ? out->comma : out->point;
    for (int i = 0; i < vocabulary->missing_number_count; i++) {
        if (value == vocabulary->missing_numbers[i] ||
            (kind == GT_CELL_AMBIGUOUS_COMMA && out->comma == vocabulary->missing_numbers[i])) {
            *out = (gt_readings){NAN, NAN};
            return GT_CELL_MISSING;
        }
    }
    return isinf((float)value) ? GT_CELL_HUGE : kind;
}
