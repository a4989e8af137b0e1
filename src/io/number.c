#include "io/number.h"

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

enum { KEPT_DIGITS = 19, LARGEST_EXPONENT = 99999 };

/* digits * 10^exponent */
typedef struct {
    uint64_t digits;
    int kept, seen, exponent;
} decimal_number;

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static const char *take_digits(const char *at, decimal_number *number, bool fractional) {
    for (; is_digit(*at); at++, number->seen++) {
        if (number->kept == KEPT_DIGITS) {
            number->exponent += !fractional;
            continue;
        }
        number->digits = number->digits * 10 + (uint64_t)(*at - '0');
        number->kept += number->digits > 0;
        number->exponent -= fractional;
    }
    return at;
}

static size_t prefix_length(const char *at, const char *prefix) {
    return *at == *prefix && strncmp(at, prefix, strlen(prefix)) == 0 ? strlen(prefix) : 0;
}

static size_t group_mark_length(const char *at, char decimal) {
    static const char *const wide[] = {"\u00a0", "\u202f", "\u2009", "\u2019"};
    if (*at == (decimal == '.' ? ',' : '.') || *at == ' ' || *at == '\'')
        return 1;
    for (size_t i = 0; i < GT_LENGTH(wide) && (unsigned char)*at > 127; i++)
        if (prefix_length(at, wide[i]))
            return strlen(wide[i]);
    return 0;
}

/* Groups have three digits; with commas, those before the last may have two, as in India.
 * Gives NULL for any other grouping. */
static const char *take_whole_part(const char *start, char decimal, decimal_number *number) {
    const char *at = take_digits(start, number, false), *first_mark = at;
    size_t mark = group_mark_length(at, decimal);
    if (mark == 0)
        return at;
    if (at == start || at - start > 3 || *start == '0')
        return NULL;
    for (;;) {
        const char *group = at + mark;
        at = take_digits(group, number, false);
        bool last = strncmp(at, first_mark, mark) != 0;
        if (at - group != 3 && (last || at - group != 2 || *first_mark != ','))
            return NULL;
        if (last)
            return at;
    }
}

static const char *take_sign(const char *at, bool *negative) {
    size_t minus = *at == '-' ? 1 : prefix_length(at, "\u2212");
    *negative = minus > 0;
    return at + minus + (*at == '+');
}

static const char *take_exponent(const char *at, decimal_number *number) {
    bool negative;
    int exponent = 0;
    at = take_sign(at, &negative);
    if (!is_digit(*at))
        return NULL;
    for (; is_digit(*at); at++)
        exponent = GT_MIN(exponent * 10 + (*at - '0'), LARGEST_EXPONENT);
    number->exponent += negative ? -exponent : exponent;
    return at;
}

static char *prepend_digits(char *at, uint64_t value) {
    do
        *--at = (char)('0' + value % 10);
    while (value /= 10);
    return at;
}

static double value_of(const decimal_number *number) {
    static const double powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                    1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    /* With two exact operands, one operation rounds correctly. */
    if (number->digits <= (uint64_t)1 << DBL_MANT_DIG && abs(number->exponent) < (int)GT_LENGTH(powers))
        return number->exponent < 0 ? (double)number->digits / powers[-number->exponent]
                                    : (double)number->digits * powers[number->exponent];
    /* Written without a decimal mark, it means the same in every locale. snprintf would double the time. */
    char text[40] = "", *at = prepend_digits(text + sizeof text - 1, (uint64_t)abs(number->exponent));
    *--at = number->exponent < 0 ? '-' : '+';
    *--at = 'e';
    return strtod(prepend_digits(at, number->digits), NULL);
}

bool gt_parse_number(const char *text, char decimal, double *value) {
    decimal_number number = {0};
    bool negative;
    const char *at = take_whole_part(take_sign(text, &negative), decimal, &number);
    if (at && *at == decimal)
        at = take_digits(at + 1, &number, true);
    if (at && (*at == 'e' || *at == 'E'))
        at = take_exponent(at + 1, &number);
    if (!at || *at || number.seen == 0)
        return false;
    *value = negative ? -value_of(&number) : value_of(&number);
    return true;
}

static void replace_decimal_mark(char *text) {
    char *mark = text + strspn(text, "+-0123456789e");
    if (!*mark)
        return;
    const char *fraction = mark + strcspn(mark, "0123456789");
    *mark = '.';
    memmove(mark + 1, fraction, strlen(fraction) + 1);
}

gt_number_text gt_format_number(double value, bool single) {
    if (!isfinite(value))
        return isnan(value) ? (gt_number_text){"nan"}
               : value > 0  ? (gt_number_text){"inf"}
                            : (gt_number_text){"-inf"};
    gt_number_text number;
    /* Millions are written out, not with an exponent. */
    int fewest = !single ? DBL_DIG : fabs(value) >= 1e6 && fabs(value) < 1e9 ? FLT_DECIMAL_DIG : FLT_DIG;
    for (int digits = fewest;; digits++) {
        double back = 0;
        snprintf(number.text, sizeof number.text, "%.*g", digits, value);
        replace_decimal_mark(number.text);
        gt_parse_number(number.text, '.', &back);
        if (digits == DBL_DECIMAL_DIG || (single ? (float)back == (float)value : back == value))
            return number;
    }
}
