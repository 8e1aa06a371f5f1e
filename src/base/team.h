/* A team of threads that run one function together and sleep when idle. */
#pragma once

#include <sched.h>

#include "base/status.h"

enum { LM_MAX_THREADS = 256 };

typedef struct lm_team lm_team;
typedef void lm_team_job(void *argument, int member);

/* The caller counts as member 0, so a team of one starts no thread. A size of 0 is a member for each CPU that the
 * process may use, or, where some are little, for each big one and confined to those. */
lamina_status lm_team_create(int size, lm_team **team);
/* Before the first run: keeps the members on `cpus`, the caller only while it runs a job. Failing to is harmless. */
void lm_team_confine(lm_team *team, const cpu_set_t *cpus);
void lm_team_free(lm_team *team);
int lm_team_size(const lm_team *team);

/* Runs `job` on every member, with denormals flushed, and returns when all have. A forked child gets new threads. */
lamina_status lm_team_run(lm_team *team, lm_team_job *job, void *argument);

/* Inside a job: waits until every member has arrived. */
void lm_team_barrier(lm_team *team);
