#include "base/team.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/machine.h"
#include "base/size.h"

/* Waking a sleeper takes tens of microseconds, so a short wait spins. */
enum { SPIN_US = 500, SPINS_BEFORE_YIELDING = 256 };

typedef struct worker {
    lm_team *team;
    pthread_t thread;
    int index;
} worker;

struct lm_team {
    _Alignas(LM_CACHE_LINE) atomic_uint arrived;
    _Alignas(LM_CACHE_LINE) atomic_uint generation; /* counts the barriers passed */
    atomic_uint sleepers;
    _Alignas(LM_CACHE_LINE) lm_team_job *job; /* NULL tells the workers to leave */
    void *argument;
    int size, started;
    pid_t process; /* the one that the workers live in */
    bool is_confined;
    cpu_set_t cpus;
    worker workers[LM_MAX_THREADS];
};

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void await_generation(lm_team *team, unsigned old) {
    const double deadline = lm_now_us() + SPIN_US;
    do {
        for (int spin = 0; spin < SPINS_BEFORE_YIELDING; spin++) {
            if (team->generation != old)
                return;
            relax();
        }
        sched_yield(); /* the member that is late may be waiting for this very CPU */
    } while (lm_now_us() < deadline);
    team->sleepers++;
    while (team->generation == old)
        syscall(SYS_futex, &team->generation, FUTEX_WAIT_PRIVATE, old, NULL, NULL, 0);
    team->sleepers--;
}

/* Counts `members` as arrived, the caller among them, and waits for the rest. */
static void arrive(lm_team *team, int members) {
    const unsigned generation = team->generation;
    if (atomic_fetch_add(&team->arrived, (unsigned)members) + (unsigned)members < (unsigned)team->size) {
        await_generation(team, generation);
        return;
    }
    team->arrived = 0;
    team->generation++;
    if (team->sleepers)
        syscall(SYS_futex, &team->generation, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

void lm_team_barrier(lm_team *team) {
    if (team->size > 1)
        arrive(team, 1);
}

static void *work(void *argument) {
    const worker *self = argument;
    lm_team *team = self->team;
    lm_flush_denormals();
    if (team->is_confined)
        sched_setaffinity(0, sizeof team->cpus, &team->cpus);
    for (lm_team_barrier(team); team->job; lm_team_barrier(team)) {
        team->job(team->argument, self->index);
        lm_team_barrier(team);
    }
    return NULL;
}

static void stop_workers(lm_team *team) {
    if (team->process != getpid())
        return;
    team->job = NULL;
    arrive(team, team->size - team->started); /* also for those that failed to start */
    for (int i = 0; i < team->started; i++)
        pthread_join(team->workers[i].thread, NULL);
    team->process = 0;
}

static lamina_status start_workers(lm_team *team) {
    team->arrived = team->sleepers = 0;
    team->process = getpid();
    sigset_t all, old; /* signals belong to the application's threads */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    for (team->started = 0; team->started < team->size - 1; team->started++) {
        worker *next = &team->workers[team->started];
        *next = (worker){.team = team, .index = team->started + 1};
        if (pthread_create(&next->thread, NULL, work, next) != 0)
            break;
    }
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    if (team->started == team->size - 1)
        return LAMINA_OK;
    stop_workers(team);
    return lm_fail(LAMINA_ERROR_MEMORY, "could not start %d threads", team->size);
}

lamina_status lm_team_create(int size, lm_team **team) {
    LM_ALLOCATED(*team = aligned_alloc(LM_CACHE_LINE, sizeof **team));
    **team = (lm_team){.size = size ? size : (int)lm_min(lm_cpu_count(), LM_MAX_THREADS)};
    cpu_set_t cpus;
    if (size || sched_getaffinity(0, sizeof cpus, &cpus) != 0)
        return LAMINA_OK;
    if (lm_keep_big_cores(LM_CPU_FOLDER, &cpus))
        lm_team_confine(*team, &cpus);
    /* One thread keeps a core's multipliers busy, and a second would only halve its caches. */
    (*team)->size = (int)lm_clamp(lm_count_cores(LM_CPU_FOLDER, &cpus), 1, (*team)->size);
    return LAMINA_OK;
}

void lm_team_confine(lm_team *team, const cpu_set_t *cpus) {
    team->is_confined = true;
    team->cpus = *cpus;
}

/* Moves the caller if it is on a CPU that is not the team's, and then says so and gives its own mask. */
static bool borrow_caller(const lm_team *team, cpu_set_t *own) {
    return team->is_confined && !CPU_ISSET(sched_getcpu(), &team->cpus) &&
           sched_getaffinity(0, sizeof *own, own) == 0 && sched_setaffinity(0, sizeof team->cpus, &team->cpus) == 0;
}

void lm_team_free(lm_team *team) {
    if (team)
        stop_workers(team);
    free(team);
}

int lm_team_size(const lm_team *team) {
    return team->size;
}

lamina_status lm_team_run(lm_team *team, lm_team_job *job, void *argument) {
    if (team->size > 1 && team->process != getpid())
        LM_TRY(start_workers(team));
    team->job = job;
    team->argument = argument;
    cpu_set_t own;
    const bool borrowed = borrow_caller(team, &own);
    const unsigned long mode = lm_flush_denormals();
    lm_team_barrier(team);
    job(argument, 0);
    lm_team_barrier(team);
    lm_restore_denormals(mode);
    if (borrowed)
        sched_setaffinity(0, sizeof own, &own);
    return LAMINA_OK;
}
