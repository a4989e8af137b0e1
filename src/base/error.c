#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

void gt_explain(gt_error *err, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->text, sizeof err->text, format, arguments);
    va_end(arguments);
}
