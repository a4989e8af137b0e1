/* embedded.h: the files of lua/ and kernels/, compiled into the program. */
#ifndef GT_EMBEDDED_H
#define GT_EMBEDDED_H

typedef struct {
    const char *path; /* from the project's root: "lua/gtrain/init.lua" */
    const char *text;
} gt_embedded_file;

/* Ends with a NULL path. */
extern const gt_embedded_file gt_embedded_files[];

/* NULL when there is no such file. */
const char *gt_embedded_text(const char *path);
#endif
