/* output.h: atomic writes of data files. */
#ifndef GT_OUTPUT_H
#define GT_OUTPUT_H
#include "base/file.h"

/* As gt_write_file_with, and compressed when the path ends in ".gz". */
gt_status gt_write_output(const char *path, gt_file_writer *writer, const void *context, gt_error *err);
#endif
