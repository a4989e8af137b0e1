/* text.h: a file as UTF-8, a byte at a time, whatever it was saved in. */
#ifndef GT_TEXT_H
#define GT_TEXT_H
#include <iconv.h>

#include "io/input.h"

enum { GT_TEXT_CHUNK = 32 << 10, GT_TEXT_END = -1 };

/* Starts zeroed. A failure looks like the end of the text, and leaves its cause in `status` and `error`. */
typedef struct {
    gt_input *input;
    iconv_t converter; /* NULL for UTF-8 */
    char encoding[40];
    bool guessed; /* it is not Unicode, so it is read as Windows-1252 */
    int64_t line; /* of the next byte, from 1 */
    gt_status status;
    gt_error error;
    size_t at, end, undecoded;
    unsigned char decoded[GT_TEXT_CHUNK];
    char stored[GT_TEXT_CHUNK];
} gt_text;

/* `encoding` is a name that iconv knows, or NULL to tell from the bytes. Reads the whole file once, so
 * that damage, a gzip bomb or a binary file is refused before anything is built from it. The input must
 * outlive the text, which needs gt_text_close even after a failure. */
gt_status gt_text_open(gt_text *text, gt_input *input, const char *encoding, gt_error *err);
void gt_text_close(gt_text *text);
/* Goes to the start of a line, or to the end if there are fewer. */
gt_status gt_text_seek(gt_text *text, int64_t line, gt_error *err);
/* Reports the failure, if any, behind an end. */
gt_status gt_text_check(const gt_text *text, gt_error *err);

int gt_text_refill(gt_text *text);

static inline int gt_text_peek(gt_text *text) {
    return text->at < text->end ? text->decoded[text->at] : gt_text_refill(text);
}

static inline bool gt_is_line_end(int c) {
    return c == '\n' || c == '\r' || c == GT_TEXT_END;
}

/* Takes a byte and counts lines, which may end in LF, CRLF or CR. */
static inline int gt_text_next(gt_text *text) {
    int c = gt_text_peek(text);
    text->at += c != GT_TEXT_END;
    if (c == '\n' || (c == '\r' && gt_text_peek(text) != '\n'))
        text->line++;
    return c;
}

/* Goes to the start of the next line. */
void gt_text_skip_line(gt_text *text);
#endif
