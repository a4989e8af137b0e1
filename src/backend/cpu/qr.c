#include "backend/cpu/qr.h"

#include "backend/cpu/lapack.h"
#include "backend/cpu/processor.h"

enum {
    ROWS_AT_A_TIME = 256, /* a whole number of any kernel's vectors */
    CACHE_LINE = 64,
    WIDEST_UNBLOCKED = 128,
    BLOCK = 32 /* columns */
};

size_t gt_qr_room(int32_t width) {
    return (size_t)width * (ROWS_AT_A_TIME + (width > WIDEST_UNBLOCKED ? 2 * BLOCK : 0)) +
           CACHE_LINE / sizeof(double);
}

static void join_in_blocks(const gt_qr_update *qr) {
    double *reflectors = qr->room + (size_t)qr->width * ROWS_AT_A_TIME,
           *work = reflectors + (size_t)qr->width * BLOCK;
    for (int32_t j = 0; j < qr->width; j++)
        for (int32_t i = 0; i < qr->count; i++)
            qr->room[j * qr->count + i] = qr->rows[i * qr->pitch + j];
    gt_lapack.dtpqrt_(&qr->count, &qr->width, &(int){0}, &(int){BLOCK}, qr->triangle, &qr->width, qr->room,
                      &qr->count, reflectors, &(int){BLOCK}, work, &(int){0});
}

/* On a narrow matrix, LAPACK's calls of BLAS take several times as long as their arithmetic. */
void gt_join_rows(const gt_device *host, gt_qr_update update) {
    update.room += -(uintptr_t)update.room % CACHE_LINE / sizeof(double);
    for (int32_t left = update.count; left > 0; left -= update.count) {
        update.count = GT_MIN(left, ROWS_AT_A_TIME);
        if (update.width <= WIDEST_UNBLOCKED)
            ((const gt_processor *)host)->double_kernels->join_rows(&update);
        else
            join_in_blocks(&update);
        update.rows += (size_t)update.count * (size_t)update.pitch;
    }
}
