#include "base/embedded.h"

#include <string.h>

const char *gt_embedded_text(const char *path) {
    for (const gt_embedded_file *file = gt_embedded_files; file->path; file++)
        if (strcmp(file->path, path) == 0)
            return file->text;
    return NULL;
}
