/* line_editor.h: reads lines from standard input. On a terminal, and when built with libedit, it offers
 * editing, completion and a history that lasts across runs. */
#ifndef GT_CLI_LINE_EDITOR_H
#define GT_CLI_LINE_EDITOR_H
#include <stddef.h>

typedef struct gt_line_editor gt_line_editor;

/* Both are borrowed until the next call of the completer; either may be NULL. */
typedef struct {
    const char *insertion, *listing;
} gt_completion;

/* `text` is the line up to the cursor. */
typedef gt_completion gt_completer(void *context, const char *text, size_t length);

typedef enum { GT_LINE_READ, GT_LINE_CANCELLED, GT_LINE_END } gt_line_status;

/* NULL when editing is not possible. The caller owns the result. */
gt_line_editor *gt_line_editor_open(gt_completer *completer, void *context);
/* Accepts NULL. */
void gt_line_editor_close(gt_line_editor *editor);
/* *line is borrowed until the next call, and may end with a newline. */
gt_line_status gt_line_editor_read(gt_line_editor *editor, const char *prompt, const char **line);
/* Adds to the history, and at once to its file: $GTRAIN_HISTORY, or else ~/.gtrain_history. */
void gt_line_editor_remember(gt_line_editor *editor, const char *line);
#endif
