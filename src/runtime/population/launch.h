/* launch.h: how the members of a population get a block each of one launch, on a device that has a member
 * device. One that does not get its seat runs alone. */
#ifndef GT_POPULATION_LAUNCH_H
#define GT_POPULATION_LAUNCH_H
#include "backend/members.h"
#include "runtime/model.h"

typedef struct {
    gt_model *model;
    const gt_data *data;
    gt_error *error;

    bool is_taken;
    gt_compiled *compiled;
    gt_member_run run;
    gt_status status; /* of its launch */
} gt_seat;

typedef gt_status gt_seating(gt_seat *seat, void *context, gt_error *err);

/* Calls `seating`, on several threads, for each that may suit a block. The seat is taken if that succeeds. */
void gt_seat_members(gt_arena *arena, gt_seat *const *seats, int32_t count, gt_seating *seating,
                     void *context);
/* Plans for the member device, and fills in the run's program, parameters and data. Fails if a block cannot
 * take `rows` rows in at most so many tiles. */
gt_status gt_take_seat(gt_seat *seat, gt_goal goal, int32_t rows, int64_t most_tiles, gt_error *err);
/* Runs those that are taken. Gives the seconds, without those for compiling. */
double gt_launch_members(gt_arena *arena, gt_seat *const *seats, int32_t count);
#endif
