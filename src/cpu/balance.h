/* Shares work by each thread's recent speed. Cores differ, and one may share its units with another program. Results
 * do not depend on the shares. */
#pragma once

#include "base/size.h"
#include "cpu/step.h"

/* What a member shows the others. Rounds use the two times in turn, so that none is written while it is read. */
typedef struct lm_pace {
    _Alignas(LM_CACHE_LINE) double busy_us[2];
    float share; /* as the last run left it; 0 before the first */
} lm_pace;

/* A member's own copy, which all members keep alike. */
typedef struct lm_balance {
    lm_pace *paces;
    int member, members, round;
    float share[LM_MAX_THREADS];
    bool is_even;     /* the shares are too alike to be used */
    int64_t from, to; /* as in lm_step_run */
} lm_balance;

void lm_balance_begin(lm_balance *balance, lm_pace *paces, int member, int members);
/* A round: each member shows how long it worked, all pass a barrier, and each adjusts. */
void lm_balance_show(const lm_balance *balance, double busy_us);
void lm_balance_adjust(lm_balance *balance);
