/* number.h: numbers as text, whatever the locale. */
#ifndef GT_NUMBER_H
#define GT_NUMBER_H
#include <stdbool.h>

/* Whether all of the text is a decimal number with this mark ('.' or ','). Its whole part may be grouped
 * by the other mark, a space or an apostrophe. Past a double's range, *value is infinite. */
bool gt_parse_number(const char *text, char decimal, double *value);

typedef struct {
    char text[40];
} gt_number_text;

/* Few digits, but enough to read back as the same float (when `single`) or double; or "nan", "inf", "-inf".
 */
gt_number_text gt_format_number(double value, bool single);
#endif
