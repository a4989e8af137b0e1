/* prelude.h: the headers that the kernels need, to be read before an instruction set is switched on. */
#ifndef GT_CPU_PRELUDE_H
#define GT_CPU_PRELUDE_H
#include <float.h>
#include <stddef.h>
#include <string.h>
#include <tgmath.h>

#ifdef __SSE__
#include <xmmintrin.h>
#endif

#include "backend/cpu/job.h"
#include "base/poison.h"
#include "graph/lookup.h"
#endif
