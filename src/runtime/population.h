/* population.h: how work on many models shares their device: over the CPU's threads, and on a GPU one after
 * another. The folder of this name has training and prediction, which CUDA can also run in one launch. */
#ifndef GT_POPULATION_H
#define GT_POPULATION_H
#include "backend/device.h"

/* How many members to offer at a time. Each takes memory for its data while it is under way. */
int32_t gt_members_at_once(const gt_device *device);

/* In seconds, from any start. */
double gt_now(void);

typedef void gt_member_work(void *members, int32_t number);
/* Does the work of the first member, and of as many more as can be started within `seconds`. `size` is the
 * sum of their nodes times their rows. */
void gt_share_device(const gt_device *device, gt_member_work *work, void *members, int32_t count, double size,
                     double seconds);
#endif
