#include "cli/options.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

const char gt_usage[] =
    "usage: gtrain [options] [script [args]]\n"
    "\n"
    "Runs a Lua 5.4 script that can require \"gtrain\". With no script, opens a prompt.\n"
    "\n"
    "  -e CODE        run CODE\n"
    "  -i             open the prompt after the script\n"
    "  -l MODULE      require MODULE into the global of that name\n"
    "  -l NAME=MODULE require MODULE into the global NAME\n"
    "  -v             print the version, then go on\n"
    "  -E             ignore LUA_INIT, LUA_PATH and LUA_CPATH\n"
    "  -W             show Lua's warnings\n"
    "  --             end the options\n"
    "  -              end the options and read the script from standard input\n"
    "  --device NAME  the default device: cpu, cuda[:N] or opencl[:N] (also GTRAIN_DEVICE)\n"
    "  --seed N       the seed of all randomness (0 by default)\n"
    "  --mpi          share each batch among the processes that mpirun starts\n"
    "  --devices      list the devices, and say why any back end is unavailable\n"
    "  --check        test each device, or the one that --device names\n"
    "  --version      print the version\n"
    "  --help         print this text\n";

typedef struct {
    char **words; /* ends with NULL */
    int at;
} cursor;

static gt_status parse_seed(const char *text, long long *seed, gt_error *err) {
    char *end;
    errno = 0;
    *seed = strtoll(text, &end, 10);
    if (end == text || *end || errno)
        return GT_FAIL(err, GT_EINVAL, "--seed needs a whole number of at most 64 bits, got '%s'", text);
    return GT_OK;
}

/* Matches "--name" and "--name=value". */
static bool is_named(const char *word, const char *name) {
    size_t length = strcspn(word, "=");
    return length == strlen(name) && strncmp(word, name, length) == 0;
}

static gt_status take_long_value(cursor *line, const char **value, gt_error *err) {
    const char *word = line->words[line->at], *equals = strchr(word, '=');
    *value = equals ? equals + 1 : line->words[++line->at];
    return *value ? GT_OK : GT_FAIL(err, GT_EINVAL, "%s needs a value", word);
}

static gt_status take_action(cursor *line, gt_options *options, gt_error *err) {
    const char *word = line->words[line->at], *value = word + 2;
    if (!*value) {
        value = line->words[++line->at];
        /* No statement or module name starts with one dash, but a Lua comment starts with two. */
        if (!value || (value[0] == '-' && value[1] != '-'))
            return GT_FAIL(err, GT_EINVAL, "%s needs a value", word);
    }
    options->has_statement |= word[1] == 'e';
    options->actions[options->action_count++] = (gt_action){word[1], value};
    return GT_OK;
}

static gt_status take_option(cursor *line, gt_options *options, gt_error *err) {
    const char *word = line->words[line->at];
    if (word[1] == 'e' || word[1] == 'l')
        return take_action(line, options, err);
    if (is_named(word, "--device"))
        return take_long_value(line, &options->device, err);
    if (is_named(word, "--seed")) {
        GT_TRY(take_long_value(line, &word, err));
        return parse_seed(word, &options->seed, err);
    }
    if (strcmp(word, "-i") == 0)
        options->interactive = true;
    else if (strcmp(word, "-v") == 0)
        options->show_version = true;
    else if (strcmp(word, "-E") == 0)
        options->ignore_environment = true;
    else if (strcmp(word, "-W") == 0)
        options->actions[options->action_count++] = (gt_action){'W', NULL};
    else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0)
        options->query = GT_QUERY_HELP;
    else if (strcmp(word, "--mpi") == 0)
        options->uses_mpi = true;
    else if (strcmp(word, "--version") == 0)
        options->query = GT_QUERY_VERSION;
    else if (strcmp(word, "--devices") == 0)
        options->query = GT_QUERY_DEVICES;
    else if (strcmp(word, "--check") == 0)
        options->query = GT_QUERY_CHECK;
    else
        return GT_FAIL(err, GT_EINVAL, "unrecognized option '%s'", word);
    return GT_OK;
}

gt_status gt_parse_options(int argc, char **argv, gt_action *actions, gt_options *out, gt_error *err) {
    *out = (gt_options){.actions = actions};
    for (cursor line = {argv, 1}; line.at < argc; line.at++) {
        const char *word = argv[line.at];
        if (strcmp(word, "--") == 0) {
            out->script = line.at + 1 < argc ? line.at + 1 : 0;
            break;
        }
        if (word[0] != '-' || !word[1]) {
            out->script = line.at;
            out->script_is_stdin = word[0] == '-';
            break;
        }
        GT_TRY(take_option(&line, out, err));
    }
    return GT_OK;
}
