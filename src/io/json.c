#include "io/json.h"

#include <errno.h>
#include <stdlib.h>

#include "base/memory.h"

gt_status gt_json_parse(const char *text, size_t length, size_t flags, json_t **out, gt_error *err) {
    json_error_t problem;
    errno = 0; /* after a failed allocation, Jansson reports an error of syntax or drops a character */
    *out = json_loadb(text, length, flags, &problem);
    if (errno != ENOMEM)
        return *out ? GT_OK : GT_FAIL(err, GT_EIO, "%s", problem.text);
    json_decref(*out);
    *out = NULL;
    return GT_FAIL(err, GT_ENOMEM, "out of memory");
}

/* Not json_dumps, which leaves out a key for which it could not grow its buffer. */
gt_status gt_json_print(const json_t *value, size_t flags, char **out, gt_error *err) {
    size_t length = json_dumpb(value, NULL, 0, flags);
    *out = gt_allocate(length + 1, 1, err);
    if (!*out)
        return GT_ENOMEM;
    if (length > 0 && json_dumpb(value, *out, length, flags) == length)
        return GT_OK;
    free(*out);
    *out = NULL;
    return GT_FAIL(err, GT_ENOMEM, "out of memory");
}
