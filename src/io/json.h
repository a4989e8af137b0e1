/* json.h: Jansson's reader and writer, with a lack of memory told apart from bad text. */
#ifndef GT_JSON_H
#define GT_JSON_H
#include <jansson.h>

#include "base/error.h"

/* The caller owns *out, which is NULL on failure. Text that is not JSON fails with GT_EIO. */
gt_status gt_json_parse(const char *text, size_t length, size_t flags, json_t **out, gt_error *err);
/* The caller frees *out. */
gt_status gt_json_print(const json_t *value, size_t flags, char **out, gt_error *err);
#endif
