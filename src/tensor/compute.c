#include "tensor/compute.h"

#include <limits.h>
#include <math.h>

#include "base/memory.h"
#include "device/cpu/cpu.h"

enum { TILE = 32 };

gt_status gt_tensor_convert(const gt_tensor *to, const gt_tensor *from, gt_error *err) {
    int64_t count = gt_shape_count(&from->shape);
    const gt_tensor *real = to->dtype == GT_FLOAT32 ? to : from, *whole = real == to ? from : to;
    float *reals = gt_tensor_data(real);
    int32_t *wholes = gt_tensor_data(whole);
    if (to->dtype == GT_FLOAT32) {
        for (int64_t i = 0; i < count; i++)
            reals[i] = (float)wholes[i];
        return GT_OK;
    }
    for (int64_t i = 0; i < count; i++) {
        if (!gt_fits_int32(reals[i]))
            return GT_FAIL(err, GT_EINVAL, "element %lld is %.9g; expected a whole number that fits int32",
                           (long long)i + 1, reals[i]);
        wholes[i] = (int32_t)reals[i];
    }
    return GT_OK;
}

void gt_tensor_transpose(const gt_tensor *to, const gt_tensor *from) {
    int64_t rows = from->shape.size[0], columns = from->shape.size[1];
    const uint32_t *source = gt_tensor_data(from);
    uint32_t *target = gt_tensor_data(to);
    for (int64_t top = 0; top < rows && columns > 0; top += TILE)
        for (int64_t j = 0; j < columns; j++)
            for (int64_t i = top; i < GT_MIN(top + TILE, rows); i++)
                target[j * rows + i] = source[i * columns + j];
}

gt_status gt_tensor_matmul(const gt_tensor *to, const gt_tensor *a, const gt_tensor *b, int64_t rows,
                           int64_t inner, int64_t columns, gt_error *err) {
    if (rows == 0 || inner == 0 || columns == 0)
        return GT_OK;
    if (rows > INT_MAX || inner > INT_MAX || columns > INT_MAX)
        return GT_FAIL(err, GT_EINVAL, "no side of a product may be longer than %d", INT_MAX);
    gt_cpu_matmul(to->buffer.device, gt_tensor_data(to), gt_tensor_data(a), gt_tensor_data(b), (int32_t)rows,
                  (int32_t)inner, (int32_t)columns);
    return GT_OK;
}

double gt_tensor_sum(const gt_tensor *tensor) {
    double sum = 0;
    for (int64_t i = 0, count = gt_shape_count(&tensor->shape); i < count; i++)
        sum += gt_tensor_at(tensor, i);
    return sum;
}

double gt_tensor_dot(const gt_tensor *a, const gt_tensor *b) {
    double sum = 0;
    for (int64_t i = 0, count = gt_shape_count(&a->shape); i < count; i++)
        sum += gt_tensor_at(a, i) * gt_tensor_at(b, i);
    return sum;
}

int64_t gt_tensor_extreme(const gt_tensor *tensor, int64_t first, int64_t count, int sign) {
    int64_t winner = 0;
    double best = -INFINITY;
    for (int64_t i = 0; i < count; i++) {
        double value = sign * gt_tensor_at(tensor, first + i);
        if (isnan(value))
            return i;
        if (value > best) {
            best = value;
            winner = i;
        }
    }
    return winner;
}

void gt_tensor_softmax(const gt_tensor *to, const gt_tensor *from) {
    int64_t width = from->shape.size[from->shape.rank - 1], count = gt_shape_count(&from->shape);
    float *result = gt_tensor_data(to);
    for (int64_t row = 0; row < count; row += width) {
        double largest = gt_tensor_at(from, row + gt_tensor_extreme(from, row, width, 1)), sum = 0;
        for (int64_t i = row; i < row + width; i++) {
            result[i] = (float)exp(gt_tensor_at(from, i) - largest);
            sum += result[i];
        }
        for (int64_t i = row; i < row + width; i++)
            result[i] = (float)(result[i] / sum);
    }
}

bool gt_tensor_allclose(const gt_tensor *a, const gt_tensor *b, double rtol, double atol) {
    for (int64_t i = 0, count = gt_shape_count(&a->shape); i < count; i++) {
        double x = gt_tensor_at(a, i), y = gt_tensor_at(b, i);
        bool close = x == y || (isfinite(x) && isfinite(y) && fabs(x - y) <= atol + rtol * fabs(y));
        if (!close)
            return false;
    }
    return true;
}
