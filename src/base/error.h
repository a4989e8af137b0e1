/* error.h: how the host reports failure. Fallible calls return a status and explain it in *err;
 * on failure nothing else changes. No call prints, exits or raises in Lua. */
#ifndef GT_ERROR_H
#define GT_ERROR_H

typedef enum {
    GT_OK = 0,
    GT_EINVAL,   /* the caller's arguments or data are wrong */
    GT_ENOMEM,   /* host or device memory ran out, or a size limit was passed */
    GT_EIO,      /* a file could not be read or written, or is damaged */
    GT_EDEVICE,  /* a device is missing or failed */
    GT_EDIVERGED /* training reached a value that is not finite, or else stopped between two steps */
} gt_status;

/* Holds its text inline: nothing to free. */
typedef struct {
    char text[1024];
} gt_error;

void gt_explain(gt_error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* `return GT_FAIL(err, GT_EINVAL, "...", ...)` */
#define GT_FAIL(err, status, ...) (gt_explain(err, __VA_ARGS__), (status))

/* Returns a failed status to the caller. */
#define GT_TRY(call)                                                                                         \
    do {                                                                                                     \
        gt_status gt_tried = (call);                                                                         \
        if (gt_tried != GT_OK)                                                                               \
            return gt_tried;                                                                                 \
    } while (0)
#endif
