#include "io/output.h"

#define ZLIB_CONST
#include <zlib.h>

#include "base/memory.h"
#include "io/input.h"

enum { GZIP_WINDOW = 16 + MAX_WBITS, MEMORY_LEVEL = 8, CHUNK = 64 << 10 };

typedef struct {
    gt_file_writer *writer;
    const void *context;
} contents;

typedef struct {
    z_stream state;
    FILE *to;
} packer;

static void pack(packer *self, const char *bytes, size_t count, int flush) {
    unsigned char packed[CHUNK];
    self->state.next_in = (const Bytef *)bytes;
    self->state.avail_in = (uInt)count;
    do {
        self->state.next_out = packed;
        self->state.avail_out = sizeof packed;
        deflate(&self->state, flush);
        fwrite(packed, 1, sizeof packed - self->state.avail_out, self->to);
    } while (self->state.avail_out == 0);
}

static ssize_t pack_written(void *self, const char *bytes, size_t count) {
    for (size_t done = 0; done < count; done += CHUNK)
        pack(self, bytes + done, GT_MIN(count - done, CHUNK), Z_NO_FLUSH);
    return (ssize_t)count;
}

static gt_status write_packed(FILE *stream, const void *context, gt_error *err) {
    const contents *inner = context;
    packer self = {.to = stream};
    if (deflateInit2(&self.state, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        return GT_FAIL(err, GT_ENOMEM, "out of memory");
    FILE *plain = fopencookie(&self, "w", (cookie_io_functions_t){.write = pack_written});
    gt_status status =
        plain ? inner->writer(plain, inner->context, err) : GT_FAIL(err, GT_ENOMEM, "out of memory");
    if (plain)
        fclose(plain);
    pack(&self, NULL, 0, Z_FINISH);
    deflateEnd(&self.state);
    return status;
}

gt_status gt_write_output(const char *path, gt_file_writer *writer, const void *context, gt_error *err) {
    if (gt_is_gzip_path(path))
        return gt_write_file_with(path, write_packed, &(contents){writer, context}, err);
    return gt_write_file_with(path, writer, context, err);
}
