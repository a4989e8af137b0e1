/* read.h: reads a file of tensors in whichever format its contents, or else its extension, show. */
#ifndef GT_READ_H
#define GT_READ_H
#include "io/safetensors.h"

/* Fills one of the two, which start zeroed and belong to the caller. The tensor is on `host`. */
gt_status gt_read_tensors(const char *path, gt_device *host, gt_tensor *one, gt_safetensors *many,
                          gt_error *err);
#endif
