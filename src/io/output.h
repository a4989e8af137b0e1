/* output.h: atomic writes of data files. Only on a file system without O_TMPFILE, such as NFS, can a crash
 * leave a .gtrain-PID-0.tmp behind. */
#ifndef GT_OUTPUT_H
#define GT_OUTPUT_H
#include "base/file.h"

/* As gt_write_file_with, and compressed when the path ends in ".gz". */
gt_status gt_write_output(const char *path, gt_file_writer *writer, const void *context, gt_error *err);
#endif
