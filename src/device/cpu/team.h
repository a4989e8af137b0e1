/* team.h: threads that share out the pieces of a job.
 *
 * The caller works too, and waits only for pieces that were begun, never for a thread. So a job does
 * not slow down for threads that the system is not running, as it would at an OpenMP barrier. */
#ifndef GT_CPU_TEAM_H
#define GT_CPU_TEAM_H
#include <stdint.h>

#include "base/error.h"

typedef struct gt_team gt_team;

/* `member` is below the size of the team, and no two pieces have the same one at once. */
typedef void gt_team_work(void *context, int32_t piece, int32_t member);

/* The size includes the caller. Threads start when first needed. The caller owns *out. */
gt_status gt_team_new(int32_t size, gt_team **out, gt_error *err);
/* Accepts NULL. */
void gt_team_free(gt_team *team);
/* Does each piece once, and asks for `threads` threads to do so. */
void gt_team_run(gt_team *team, int32_t threads, int32_t pieces, gt_team_work *work, void *context);
#endif
