/* export.h: a graph's predictions as a program for other runtimes. */
#ifndef GT_EXPORT_H
#define GT_EXPORT_H
#include "io/export/outline.h"
#include "io/tensor/safetensors.h"

typedef struct {
    const char *const *at;
    int32_t count;
} gt_names;

/* A model's outputs are either classes or targets. */
typedef struct {
    gt_names features, classes, targets;
} gt_column_names;

enum { GT_LONGEST_STEM = 128 };

/* Both are atomic. `stem` is a C identifier, which starts the file's names. */
gt_status gt_export_c(const char *path, const gt_outline *outline, const char *stem, gt_column_names columns,
                      gt_error *err);
gt_status gt_export_onnx(const char *path, const gt_outline *outline, const char *stem,
                         const gt_metadata *metadata, size_t metadata_count, gt_error *err);
#endif
