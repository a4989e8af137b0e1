/* qr.h: keeps the triangle R of a QR factorization up to date as rows join its matrix. */
#ifndef GT_CPU_QR_H
#define GT_CPU_QR_H
#include "backend/device.h"

typedef struct {
    double *triangle;   /* width x width, by columns; only the upper part is read and written */
    const double *rows; /* count x width, by rows that are `pitch` apart */
    int32_t count, width, pitch;
    double *room; /* gt_qr_room(width) doubles */
} gt_qr_update;

size_t gt_qr_room(int32_t width);
/* LAPACK must be loaded. */
void gt_join_rows(const gt_device *host, gt_qr_update update);
#endif
