#include "cpu/balance.h"

#include <math.h>

#include "graph/rounding.h"

#define LEAST_IMBALANCE 0.07f /* whole rows cannot be shared more finely, and even shares keep data where it is */
#define LARGEST_CHANGE 1.2f   /* in a round, since one interruption says nothing of a core's speed */

static void place_bounds(lm_balance *balance) {
    float total = 0, before = 0, imbalance = 0;
    for (int i = 0; i < balance->members; i++)
        total += balance->share[i];
    for (int i = 0; i < balance->members; i++) {
        balance->share[i] *= (float)balance->members / total;
        imbalance = fmaxf(imbalance, fabsf(balance->share[i] - 1));
    }
    for (int i = 0; i <= balance->member; i++) {
        balance->from = (int64_t)(before / (float)balance->members * LM_WHOLE_SHARE);
        before += imbalance < LEAST_IMBALANCE ? 1 : balance->share[i];
    }
    const bool is_last = balance->member == balance->members - 1;
    balance->to = is_last ? LM_WHOLE_SHARE : (int64_t)(before / (float)balance->members * LM_WHOLE_SHARE);
    balance->is_even = imbalance < LEAST_IMBALANCE;
}

void lm_balance_begin(lm_balance *balance, lm_pace *paces, int member, int members) {
    balance->paces = paces;
    balance->member = member;
    balance->members = members;
    balance->round = 0;
    for (int i = 0; i < members; i++)
        balance->share[i] = paces[i].share > 0 ? paces[i].share : 1;
    place_bounds(balance);
}

void lm_balance_show(const lm_balance *balance, double busy_us) {
    balance->paces[balance->member].busy_us[balance->round % 2] = busy_us;
}

static float speed_of(const lm_balance *balance, int member) {
    const float share = balance->is_even ? 1 : balance->share[member];
    return share / (float)fmax(balance->paces[member].busy_us[balance->round % 2], 1);
}

void lm_balance_adjust(lm_balance *balance) {
    float mean = 0;
    for (int i = 0; i < balance->members; i++)
        mean += speed_of(balance, i) / (float)balance->members;
    for (int i = 0; i < balance->members; i++) {
        const float change =
            lm_clampf(speed_of(balance, i) / mean / balance->share[i], 1 / LARGEST_CHANGE, LARGEST_CHANGE);
        balance->share[i] = lm_clampf(balance->share[i] * (1 + (change - 1) / 3), 0.3f, 3);
    }
    balance->round++;
    place_bounds(balance);
    balance->paces[balance->member].share = balance->share[balance->member];
}
