/* date.h: dates and times in a table's cells, whatever the locale, and the numbers that they become.
 *
 * Dates are written as 2025-04-10, 2025/04/10, 10/04/2025, 4/10/25, 10-04-25, 10.04.2025, 10 Apr 2025,
 * 10-Apr-25 or April 10, 2025, and months as 4/2025, 2025-04, 2025/04 or Apr-25, in English. A two-digit year
 * comes last, and means 1969 to 2068. A time may follow: 17:05, 17:05:00.25, 5:05 PM or T17:05:00+02:00. */
#ifndef GT_DATE_H
#define GT_DATE_H
#include <stdbool.h>

typedef enum {
    GT_DATE_DAYS, /* since 1970 in UTC, with a fraction. The others follow the clock as it is written. */
    GT_DATE_DAY_OF_YEAR, /* from 1 */
    GT_DATE_WEEKDAY,     /* 1 is Monday */
    GT_DATE_HOUR,        /* from 0, with a fraction */
    GT_DATE_PART_COUNT
} gt_date_part;

/* Whether all of the text is a day of the calendar, perhaps with a time. If not, `out` stays as it is. */
bool gt_parse_date(const char *text, bool month_first, double out[GT_DATE_PART_COUNT]);
/* The same for a time of day, whose other parts are 0. */
bool gt_parse_time(const char *text, double out[GT_DATE_PART_COUNT]);
#endif
