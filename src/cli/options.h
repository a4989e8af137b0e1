/* options.h: the command line, parsed. Everything points into argv. */
#ifndef GT_CLI_OPTIONS_H
#define GT_CLI_OPTIONS_H
#include <stdbool.h>

#include "base/error.h"

/* An -e, -l or -W. These take effect in the order given. */
typedef struct {
    char letter;
    const char *value;
} gt_action;

typedef struct {
    gt_action *actions;
    int action_count;
    int script;           /* its place in argv, or 0 */
    bool script_is_stdin; /* "-" */
    bool interactive, show_version, ignore_environment, has_statement, uses_mpi;
    enum { GT_QUERY_NONE, GT_QUERY_HELP, GT_QUERY_VERSION, GT_QUERY_DEVICES, GT_QUERY_CHECK } query;
    const char *device; /* or NULL */
    long long seed;
} gt_options;

extern const char gt_usage[];

/* `actions` has room for argc entries. */
gt_status gt_parse_options(int argc, char **argv, gt_action *actions, gt_options *out, gt_error *err);
#endif
