#include "device/cpu/team.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/memory.h"

enum {
    APART = 128, /* bytes between what different threads write */
    STACK_BYTES = 1 << 20,
    SPINS_A_LOOK = 64, /* at the clock */
    /* In nanoseconds. Waking a thread costs tens of microseconds, so a short wait is spent spinning. */
    IDLE_SPIN = 300000,
    CALLER_SPIN = 200000
};

/* Lets one thread sleep until another has made a condition true. */
typedef struct {
    atomic_bool asleep;
    sem_t alarm;
} sleeper;

typedef struct {
    /* Its share of the job: the next piece in the low half, and the end in the high half. It works
     * through these first, so that it meets the same data at every step, and then takes from others. */
    _Atomic uint64_t share;
    sleeper sleeper;
    gt_team *team;
    pthread_t thread;
    char padding[APART];
} member;

struct gt_team {
    gt_team_work *work;
    void *context;
    _Atomic int32_t threads;
    int32_t size, started;
    pid_t process;
    atomic_bool closing;
    char padding[APART];
    _Atomic int32_t unfinished;
    char more_padding[APART];
    member members[];
};

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void wake(sleeper *s) {
    if (s->asleep && atomic_exchange(&s->asleep, false))
        sem_post(&s->alarm);
}

typedef bool condition(member *m);

static bool has_pieces(uint64_t share) {
    return (uint32_t)share < share >> 32;
}

static bool is_wanted(member *m) {
    return has_pieces(m->share) || m->team->closing;
}

static bool is_finished(member *m) {
    return m->team->unfinished == 0;
}

/* Gives whether the condition came true in time. A helper lets any other thread have its core. */
static bool spin(member *m, condition *holds, int64_t patience) {
    for (int64_t deadline = 0;;) {
        for (int i = 0; i < SPINS_A_LOOK; i++) {
            if (holds(m))
                return true;
            relax();
        }
        int64_t now = nanoseconds();
        if (deadline == 0)
            deadline = now + patience;
        else if (now > deadline)
            return false;
        if (m != m->team->members)
            sched_yield();
    }
}

/* May return early. */
static void doze(member *m, condition *holds) {
    m->sleeper.asleep = true;
    if (holds(m) && atomic_exchange(&m->sleeper.asleep, false))
        return;
    while (sem_wait(&m->sleeper.alarm) != 0 && errno == EINTR)
        continue;
}

/* A piece can be claimed only while its job lasts, so the job is read after the claim. */
static void work_through(member *self) {
    gt_team *team = self->team;
    int32_t number = (int32_t)(self - team->members), threads = team->threads;
    for (int32_t i = 0; i < threads; i++) {
        member *owner = &team->members[(number + i) % threads];
        for (uint64_t share = owner->share; has_pieces(share);) {
            bool own = owner == self;
            uint64_t rest = own ? share + 1 : share - ((uint64_t)1 << 32);
            if (!atomic_compare_exchange_weak(&owner->share, &share, rest))
                continue;
            team->work(team->context, (int32_t)(own ? (uint32_t)share : rest >> 32), number);
            if (--team->unfinished == 0)
                wake(&team->members[0].sleeper);
            share = owner->share;
        }
    }
}

static void *help(void *argument) {
    member *self = argument;
    while (!self->team->closing)
        if (spin(self, is_wanted, IDLE_SPIN))
            work_through(self);
        else
            doze(self, is_wanted);
    return NULL;
}

/* If the system refuses a thread, the team stays smaller. Signals remain the caller's. */
static void start_threads(gt_team *team, int32_t threads) {
    pthread_attr_t attributes;
    sigset_t all, before;
    if (pthread_attr_init(&attributes) != 0)
        return;
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (member *m = team->members + team->started; team->started < threads; m++, team->started++)
        if (pthread_create(&m->thread, &attributes, help, m) != 0) {
            team->size = team->started;
            break;
        }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
}

gt_status gt_team_new(int32_t size, gt_team **out, gt_error *err) {
    gt_team *team = gt_allocate(1, sizeof *team + (size_t)size * sizeof(member), err);
    if (!team)
        return GT_ENOMEM;
    team->size = size;
    team->started = 1;
    team->process = getpid();
    for (member *m = team->members; m < team->members + size; m++) {
        m->team = team;
        sem_init(&m->sleeper.alarm, 0, 0);
    }
    *out = team;
    return GT_OK;
}

void gt_team_free(gt_team *team) {
    if (!team)
        return;
    team->closing = true;
    for (int32_t i = 1; i < team->started; i++)
        wake(&team->members[i].sleeper);
    for (int32_t i = 1; i < team->started && team->process == getpid(); i++) /* a fork has no helpers */
        pthread_join(team->members[i].thread, NULL);
    free(team);
}

void gt_team_run(gt_team *team, int32_t threads, int32_t pieces, gt_team_work *work, void *context) {
    threads = GT_MIN(GT_MIN(threads, pieces), team->size);
    if (threads > team->started)
        start_threads(team, threads);
    threads = GT_MIN(threads, team->started);
    if (threads <= 1) {
        for (int32_t piece = 0; piece < pieces; piece++)
            work(context, piece, 0);
        return;
    }
    team->work = work;
    team->context = context;
    team->threads = threads;
    team->unfinished = pieces;
    for (int64_t i = 0; i < threads; i++)
        atomic_store_explicit(&team->members[i].share,
                              (uint64_t)(pieces * (i + 1) / threads) << 32 | (uint64_t)(pieces * i / threads),
                              memory_order_release);
    atomic_thread_fence(memory_order_seq_cst);
    for (int32_t i = 1; i < threads; i++)
        wake(&team->members[i].sleeper);
    member *self = team->members;
    work_through(self);
    while (!spin(self, is_finished, CALLER_SPIN))
        doze(self, is_finished);
}
