#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

void gt_append(gt_string *text, const char *format, ...) {
    va_list arguments, again;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    GT_RESERVE(text->arena, text->chars, length + 1);
    va_start(again, format);
    text->chars.count += vsnprintf(text->chars.at + text->chars.count, (size_t)length + 1, format, again);
    va_end(again);
}
