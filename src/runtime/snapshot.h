/* snapshot.h: keeps a model's parameters and one optimizer's state, and brings them back. The model owns
 * its snapshots, and frees them. */
#ifndef GT_SNAPSHOT_H
#define GT_SNAPSHOT_H
#include "runtime/optimizer.h"

/* The moments must be laid out as the program's parameters are. */
gt_status gt_snapshot_take(gt_snapshot *snapshot, gt_model *model, const gt_compiled *compiled,
                           const gt_optimizer *optimizer, const gt_moments *moments, gt_error *err);
/* Does nothing with an empty one. */
gt_status gt_snapshot_restore(const gt_snapshot *snapshot, gt_model *model, gt_error *err);
#endif
