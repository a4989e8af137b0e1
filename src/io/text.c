#include "io/text.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static gt_status decode(gt_text *text, gt_error *err) {
    if (!text->converter)
        return gt_input_read(text->input, text->decoded, sizeof text->decoded, &text->end, err);
    size_t got = 0, room = sizeof text->decoded;
    GT_TRY(gt_input_read(text->input, text->stored + text->undecoded, sizeof text->stored - text->undecoded,
                         &got, err));
    char *from = text->stored, *to = (char *)text->decoded;
    text->undecoded += got;
    iconv(text->converter, &from, &text->undecoded, &to, &room);
    memmove(text->stored, from, text->undecoded);
    text->end = sizeof text->decoded - room;
    /* What came before a bad sequence is delivered first, so the line is right when it is met again. */
    if (text->end == 0 && text->undecoded > 0)
        return GT_FAIL(err, GT_EIO,
                       "line %lld is not valid %s; name the file's encoding with the option encoding",
                       (long long)text->line, text->encoding);
    return GT_OK;
}

int gt_text_refill(gt_text *text) {
    text->at = text->end = 0;
    if (text->status == GT_OK)
        text->status = decode(text, &text->error);
    if (text->status != GT_OK)
        text->end = 0;
    return text->end > 0 ? text->decoded[0] : GT_TEXT_END;
}

gt_status gt_text_check(const gt_text *text, gt_error *err) {
    if (text->status != GT_OK)
        *err = text->error;
    return text->status;
}

void gt_text_skip_line(gt_text *text) {
    for (int64_t line = text->line; text->line == line && gt_text_next(text) != GT_TEXT_END;)
        ;
}

gt_status gt_text_seek(gt_text *text, int64_t line, gt_error *err) {
    GT_TRY(gt_input_rewind(text->input, err));
    if (text->converter)
        iconv(text->converter, NULL, NULL, NULL, NULL);
    text->status = GT_OK;
    text->undecoded = 0;
    text->line = 1;
    gt_text_refill(text);
    while (text->end - text->at >= 3 && memcmp(text->decoded + text->at, BYTE_ORDER_MARK, 3) == 0)
        text->at += 3;
    while (text->line < line && gt_text_peek(text) != GT_TEXT_END)
        gt_text_skip_line(text);
    return gt_text_check(text, err);
}

static gt_status use_encoding(gt_text *text, const char *encoding, gt_error *err) {
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1 || !*encoding) {
        if ((intptr_t)converter != -1)
            iconv_close(converter);
        return GT_FAIL(err, GT_EINVAL, "unknown encoding '%.40s'; `iconv -l` lists the names", encoding);
    }
    text->converter = converter;
    snprintf(text->encoding, sizeof text->encoding, "%s", encoding);
    return GT_OK;
}

/* UTF-16 and UTF-32 show by their byte order mark, or by the zero bytes beside ASCII letters. */
static const char *wide_encoding(const unsigned char *start, size_t count) {
    if (count >= 4 && memcmp(start, "\xff\xfe\0\0", 4) == 0)
        return "UTF-32LE";
    if (count >= 4 && memcmp(start, "\0\0\xfe\xff", 4) == 0)
        return "UTF-32BE";
    if (count >= 2 && (memcmp(start, "\xff\xfe", 2) == 0 || memcmp(start, "\xfe\xff", 2) == 0))
        return start[0] == 0xff ? "UTF-16LE" : "UTF-16BE";
    size_t zeros[2] = {0, 0};
    for (size_t i = 0; i < count; i++)
        zeros[i % 2] += start[i] == 0;
    if (GT_MAX(zeros[0], zeros[1]) <= count / 8 || GT_MIN(zeros[0], zeros[1]) > count / 32)
        return NULL;
    return zeros[1] > zeros[0] ? "UTF-16LE" : "UTF-16BE";
}

/* Takes the rest of the character that `lead` starts, if it is valid UTF-8. */
static bool take_character(gt_text *text, int lead) {
    if (lead < 0xc2 || lead > 0xf4)
        return false;
    int least = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    int most = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    for (int left = 1 + (lead >= 0xe0) + (lead >= 0xf0); left > 0; left--, least = 0x80, most = 0xbf) {
        if (gt_text_peek(text) < least || gt_text_peek(text) > most)
            return false;
        gt_text_next(text);
    }
    return true;
}

typedef struct {
    int64_t valid, invalid, first_invalid_line; /* of the characters beyond ASCII */
} survey;

static gt_status survey_text(gt_text *text, survey *found, gt_error *err) {
    GT_TRY(gt_text_seek(text, 1, err));
    while (gt_text_peek(text) != GT_TEXT_END) {
        size_t at = text->at;
        while (at + 1 < text->end && text->decoded[at] > '\r' && text->decoded[at] < 0x80)
            at++;
        text->at = at;
        int c = gt_text_next(text);
        if (c == 0)
            return GT_FAIL(err, GT_EIO, "line %lld holds a zero byte, so this is not a text file",
                           (long long)text->line);
        if (c < 0x80)
            continue;
        if (take_character(text, c))
            found->valid++;
        else if (found->invalid++ == 0)
            found->first_invalid_line = text->line;
    }
    return gt_text_check(text, err);
}

gt_status gt_text_open(gt_text *text, gt_input *input, const char *encoding, gt_error *err) {
    text->input = input;
    snprintf(text->encoding, sizeof text->encoding, "UTF-8");
    GT_TRY(gt_text_seek(text, 1, err));
    if (text->end >= 4 && memcmp(text->decoded, "PK\3\4", 4) == 0)
        return GT_FAIL(err, GT_EIO, "it is a zip archive or a workbook; unpack it, or save the sheet as CSV");
    encoding = encoding ? encoding : wide_encoding(text->decoded, text->end);
    if (encoding)
        GT_TRY(use_encoding(text, encoding, err));
    survey found = {0};
    GT_TRY(survey_text(text, &found, err));
    if (found.invalid > 0 && found.valid >= found.invalid)
        return GT_FAIL(err, GT_EIO,
                       "line %lld is not valid UTF-8, though other text in the file is; mend the line, "
                       "or name the file's encoding with the option encoding",
                       (long long)found.first_invalid_line);
    text->guessed = found.invalid > 0;
    if (text->guessed)
        GT_TRY(use_encoding(text, "Windows-1252", err));
    return gt_text_seek(text, 1, err);
}

void gt_text_close(gt_text *text) {
    if (text->converter)
        iconv_close(text->converter);
    text->converter = NULL;
}
