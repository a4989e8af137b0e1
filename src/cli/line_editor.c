#include "cli/line_editor.h"

#ifdef GT_HAVE_LIBEDIT
#include <errno.h>
#include <histedit.h>
#include <limits.h>
#include <locale.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include "base/memory.h"

enum { HISTORY_LINES = 2000 };

struct gt_line_editor {
    EditLine *edit;
    History *history;
    char history_path[PATH_MAX]; /* empty when there is none */
    const char *prompt;
    bool cancelled, typed_ahead;
    gt_completer *completer;
    void *context;
};

static gt_line_editor *editor_of(EditLine *edit) {
    void *editor = NULL;
    el_get(edit, EL_CLIENTDATA, &editor);
    return editor;
}

static const char *current_prompt(EditLine *edit) {
    return editor_of(edit)->prompt;
}

static unsigned char on_tab(EditLine *edit, int key) {
    (void)key;
    gt_line_editor *editor = editor_of(edit);
    const LineInfo *line = el_line(edit);
    gt_completion found =
        editor->completer(editor->context, line->buffer, (size_t)(line->cursor - line->buffer));
    if (found.insertion && el_insertstr(edit, found.insertion) == 0)
        return CC_REFRESH;
    if (!found.listing)
        return CC_REFRESH_BEEP;
    printf("\n%s\n", found.listing);
    return CC_REDISPLAY;
}

static unsigned char on_cancel(EditLine *edit, int key) {
    (void)key;
    editor_of(edit)->cancelled = true;
    return CC_NEWLINE;
}

/* A Ctrl-D typed while a command ran reaches the editor as a zero byte. */
static unsigned char on_zero(EditLine *edit, int key) {
    (void)key;
    const LineInfo *line = el_line(edit);
    return editor_of(edit)->typed_ahead && line->lastchar == line->buffer ? CC_EOF : CC_NORM;
}

static void bind_keys(EditLine *edit) {
    static const char *const bindings[][2] = {
        {"^I", "gtrain-complete"},    {"^C", "gtrain-cancel"},       {"^@", "gtrain-zero"},
        {"^R", "em-inc-search-prev"}, {"^W", "ed-delete-prev-word"}, {"\\e[3~", "ed-delete-next-char"},
        {"\\e[1~", "ed-move-to-beg"}, {"\\e[4~", "ed-move-to-end"},  {"\\e[1;5C", "em-next-word"},
        {"\\e[1;5D", "ed-prev-word"}};
    el_set(edit, EL_EDITOR, "emacs");
    el_set(edit, EL_ADDFN, "gtrain-complete", "Complete a name", on_tab);
    el_set(edit, EL_ADDFN, "gtrain-cancel", "Drop the entry", on_cancel);
    el_set(edit, EL_ADDFN, "gtrain-zero", "Leave after an early Ctrl-D", on_zero);
    for (size_t i = 0; i < GT_LENGTH(bindings); i++)
        el_set(edit, EL_BIND, bindings[i][0], bindings[i][1], NULL);
    el_source(edit, NULL); /* ~/.editrc */
}

static void find_history_path(gt_line_editor *editor) {
    const char *chosen = getenv("GTRAIN_HISTORY"), *home = getenv("HOME");
    if (chosen)
        snprintf(editor->history_path, sizeof editor->history_path, "%s", chosen);
    else if (home)
        snprintf(editor->history_path, sizeof editor->history_path, "%s/.gtrain_history", home);
}

/* NULL when memory runs out. *writable is false for a file that saving would destroy. */
static History *load_history(const char *path, bool *writable) {
    History *lines = history_init();
    if (!lines)
        return NULL;
    HistEvent event;
    history(lines, &event, H_SETSIZE, HISTORY_LINES);
    history(lines, &event, H_SETUNIQUE, 1);
    struct stat file;
    *writable = stat(path, &file) != 0 ||
                (S_ISREG(file.st_mode) && (file.st_size == 0 || history(lines, &event, H_LOAD, path) >= 0));
    return lines;
}

/* In the "C" locale libedit drops every character beyond ASCII. */
static void accept_all_characters(void) {
    const char *name = setlocale(LC_CTYPE, "");
    if (!name || strcmp(name, "C") == 0)
        setlocale(LC_CTYPE, "C.UTF-8");
}

gt_line_editor *gt_line_editor_open(gt_completer *completer, void *context) {
    gt_error err;
    bool on_terminal = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO), writable;
    gt_line_editor *editor = on_terminal ? gt_allocate(1, sizeof *editor, &err) : NULL;
    if (!editor)
        return NULL;
    editor->completer = completer;
    editor->context = context;
    accept_all_characters();
    find_history_path(editor);
    editor->history = load_history(editor->history_path, &writable);
    editor->edit = el_init("gtrain", stdin, stdout, stderr);
    if (!editor->history || !editor->edit) {
        gt_line_editor_close(editor);
        return NULL;
    }
    el_set(editor->edit, EL_CLIENTDATA, editor);
    el_set(editor->edit, EL_PROMPT, current_prompt);
    el_set(editor->edit, EL_HIST, history, editor->history);
    el_set(editor->edit, EL_SIGNAL, 1); /* follows resizing, and restores the terminal for Ctrl-Z */
    bind_keys(editor->edit);
    return editor;
}

void gt_line_editor_close(gt_line_editor *editor) {
    if (!editor)
        return;
    if (editor->edit)
        el_end(editor->edit);
    if (editor->history)
        history_end(editor->history);
    free(editor);
}

/* As a signal, Ctrl-C could arrive just before the read and go unnoticed. libedit undoes this when it
 * leaves its raw mode. */
static void make_ctrl_c_a_key(void) {
    struct termios mode;
    if (tcgetattr(STDIN_FILENO, &mode) != 0 || (mode.c_lflag & ICANON))
        return;
    mode.c_cc[VINTR] = _POSIX_VDISABLE;
    tcsetattr(STDIN_FILENO, TCSANOW, &mode);
}

gt_line_status gt_line_editor_read(gt_line_editor *editor, const char *prompt, const char **line) {
    editor->prompt = prompt;
    editor->cancelled = false;
    /* Before the prompt shows, so that no key is taken in the terminal's line mode. */
    el_set(editor->edit, EL_PREP_TERM, 1);
    make_ctrl_c_a_key();
    int count;
    editor->typed_ahead = ioctl(STDIN_FILENO, FIONREAD, &count) == 0 && count > 0;
    *line = el_gets(editor->edit, &count);
    if (editor->cancelled || (count < 0 && errno == EINTR))
        return GT_LINE_CANCELLED;
    return *line ? GT_LINE_READ : GT_LINE_END;
}

void gt_line_editor_remember(gt_line_editor *editor, const char *line) {
    HistEvent event;
    history(editor->history, &event, H_ENTER, line);
    /* Read afresh, to keep what other prompts have saved meanwhile. */
    bool writable;
    History *saved = load_history(editor->history_path, &writable);
    if (!saved)
        return;
    if (writable && history(saved, &event, H_ENTER, line) >= 0)
        history(saved, &event, H_SAVE, editor->history_path);
    history_end(saved);
}
#else
gt_line_editor *gt_line_editor_open(gt_completer *completer, void *context) {
    (void)completer, (void)context;
    return NULL;
}

void gt_line_editor_close(gt_line_editor *editor) {
    (void)editor;
}

gt_line_status gt_line_editor_read(gt_line_editor *editor, const char *prompt, const char **line) {
    (void)editor, (void)prompt, (void)line;
    return GT_LINE_END;
}

void gt_line_editor_remember(gt_line_editor *editor, const char *line) {
    (void)editor, (void)line;
}
#endif
