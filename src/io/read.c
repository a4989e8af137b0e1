#include "io/read.h"

#include <string.h>

#include "io/idx.h"
#include "io/matrix_market.h"
#include "io/npy.h"

typedef enum { UNKNOWN, NPY, IDX, MATRIX_MARKET, SAFETENSORS, ZIP } format;

typedef struct {
    const char *path;
    gt_device *host;
    gt_tensor *one;
    gt_safetensors *many;
} read_job;

static format format_of(const unsigned char *start, size_t count, const char *path) {
    if (memcmp(start, GT_NPY_MAGIC, strlen(GT_NPY_MAGIC)) == 0)
        return NPY;
    if (memcmp(start + 4, "\0\0\0\0{", 5) == 0)
        return SAFETENSORS;
    if (gt_is_idx(start))
        return IDX;
    if (memcmp(start, "PK\3\4", 4) == 0)
        return ZIP;
    if (memmem(start, count, "%MatrixMarket", strlen("%MatrixMarket")) || gt_has_extension(path, ".mtx"))
        return MATRIX_MARKET;
    if (gt_has_extension(path, ".npy"))
        return NPY;
    if (gt_has_extension(path, ".safetensors"))
        return SAFETENSORS;
    return gt_has_extension(path, ".idx") || gt_has_extension(path, "-ubyte") ? IDX : UNKNOWN;
}

static gt_status read_any(gt_input *input, void *context, gt_error *err) {
    const read_job *job = context;
    unsigned char start[32] = {0};
    size_t count = 0;
    GT_TRY(gt_input_read(input, start, sizeof start, &count, err));
    GT_TRY(gt_input_rewind(input, err));
    if (count == 0)
        return GT_FAIL(err, GT_EIO, "the file is empty");
    switch (format_of(start, count, job->path)) {
    case NPY: return gt_npy_read(input, job->host, job->one, err);
    case IDX: return gt_idx_read(input, job->host, job->one, err);
    case MATRIX_MARKET: return gt_matrix_market_read(input, job->host, job->one, err);
    case SAFETENSORS: return gt_safetensors_read(input, job->many, err);
    case ZIP:
        return GT_FAIL(err, GT_EIO,
                       "it is a zip archive; unzip an .npz, and save PyTorch weights as .safetensors");
    default:
        return GT_FAIL(err, GT_EIO,
                       "unknown format; expected .npy, IDX, Matrix Market, .safetensors or .csv");
    }
}

gt_status gt_read_tensors(const char *path, gt_device *host, gt_tensor *one, gt_safetensors *many,
                          gt_error *err) {
    return gt_with_input(path, read_any, &(read_job){path, host, one, many}, err);
}
