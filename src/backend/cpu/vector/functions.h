/* functions.h: the ops as functions of `real`, without branches or calls, so that loops over them vectorise.
 * Each is within 3 units in the last place, and agrees with the C library on infinities and NaN. tan, %,
 * powers other than squares, and erf and atan of doubles have no such form, and call the C library. */
#ifndef GT_CPU_FUNCTIONS_H
#define GT_CPU_FUNCTIONS_H
#include "backend/cpu/vector/vector.h"

static const real LARGEST_ANGLE = 1e6F; /* that turned_sine takes */

#ifdef GT_IN_DOUBLES
#include "backend/cpu/vector/double_functions.h"

INLINE gt_update update_of(const gt_job *job) {
    return job->step->update;
}
#else
#include "backend/cpu/vector/single_functions.h"

INLINE gt_single_update update_of(const gt_job *job) {
    return gt_round_update(&job->step->update);
}
#endif

#undef exp
#undef tanh
#undef log
#undef log1p
#undef expm1
#undef sin
#undef cos
#define exp(x) fast_exp(x)
#define tanh(x) fast_tanh(x)
#define log(x) fast_log(x)
#define log1p(x) fast_log1p(x)
#define expm1(x) fast_expm1(x)
#define sin(x) turned_sine(x, 0)
#define cos(x) turned_sine(x, 0.5)

#include "base/host_kernels.h"
#endif
