#include "runtime/population.h"

#include <stdatomic.h>
#include <time.h>

#include "base/threads.h"

/* Nodes times rows: about the least work of a step that the CPU gives a thread of its own. */
enum { WORK_A_THREAD = 1 << 21 };
/* Several times what a large card runs at once. */
enum { MEMBERS_A_LAUNCH = 2560 };

typedef struct {
    gt_member_work *work;
    void *members;
    int32_t count;
    double deadline;
    _Atomic int32_t next;
} queue;

double gt_now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

int32_t gt_members_at_once(const gt_device *device) {
    return device->is_host ? GT_MOST_THREADS : device->member_device ? MEMBERS_A_LAUNCH : 1;
}

/* Members differ in cost, so a thread takes the next one in the queue and not a range of its own. */
static void work_off(void *context, int64_t first, int64_t end) {
    (void)first, (void)end;
    queue *q = context;
    for (int32_t i; (i = q->next++) < q->count && (i == 0 || gt_now() <= q->deadline);)
        q->work(q->members, i);
}

/* A few large members use more threads by taking turns on all of them. */
static bool suits_a_thread_each(const gt_device *device, int32_t count, double size) {
    int32_t threads;
    gt_error ignored; /* opening the CPU has reported a bad GTRAIN_THREADS */
    return device->is_host && count > 1 &&
           (size / count / WORK_A_THREAD <= count ||
            (gt_count_threads(&threads, &ignored) == GT_OK && count >= threads));
}

void gt_share_device(const gt_device *device, gt_member_work *work, void *members, int32_t count, double size,
                     double seconds) {
    queue q = {work, members, count, gt_now() + seconds, 0};
    if (suits_a_thread_each(device, count, size))
        gt_parallel_for(count, INT64_MAX, work_off, &q);
    else
        work_off(&q, 0, count);
}
