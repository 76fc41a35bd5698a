#include "budget/budget.h"

/* Cost is only estimated, so aim a little lower. */
#define MARGIN 0.85
/* A mostly idle process earns credit as if it used this share of a core. */
#define LEAST_LOAD 0.25
/* Credit accumulates for this long, so that a short spike in a quiet target is counted in full. */
#define SAVING_NS 250e6
/* Debt is repaid over this many pauses, as pauses of similar length give better estimates. */
#define REPAYMENTS 12

struct account {
    double credit;
    double updated;
    double work, cost;             /* in this round */
    double cycle_work, cycle_cost; /* in this cycle */
};

struct budget {
    double share;
    double spike;
    double cycle_began;
    double round_began;
    double load; /* of all processes together, in the last cycle */
    struct account all;
    GHashTable *accounts; /* image -> struct account */
};

static double most_credit(const struct budget *budget, double load)
{
    return MAX(budget->share * SAVING_NS * MAX(1, load), budget->spike);
}

static struct account new_account(const struct budget *budget)
{
    return (struct account){.credit = most_credit(budget, 1), .updated = budget->round_began};
}

void budget_set_terms(struct budget *budget, struct budget_terms terms)
{
    budget->share = MARGIN * terms.percent / 100;
    budget->spike = terms.spike;
}

struct budget *budget_new(struct budget_terms terms, double now)
{
    struct budget *budget = NEW(struct budget, .cycle_began = now, .round_began = now, .load = 1,
                                .accounts = g_hash_table_new_full(NULL, NULL, NULL, g_free));

    budget_set_terms(budget, terms);
    budget->all = new_account(budget);
    return budget;
}

void budget_free(struct budget *budget)
{
    g_hash_table_unref(budget->accounts);
    g_free(budget);
}

void budget_charge(struct budget *budget, uint32_t image, double work, double cost)
{
    struct account *account = g_hash_table_lookup(budget->accounts, GUINT_TO_POINTER(image));

    if (!account) {
        account = g_new(struct account, 1);
        *account = new_account(budget);
        g_hash_table_insert(budget->accounts, GUINT_TO_POINTER(image), account);
    }
    account->work += work;
    account->cost += cost;
    budget->all.work += work;
    budget->all.cost += cost;
}

void budget_charge_all(struct budget *budget, double cost)
{
    budget->all.cost += cost;
}

/* Returns whether the account is idle with full credit, and so can be dropped. */
static bool settle(const struct budget *budget, struct account *account, double now)
{
    double elapsed = now - account->updated, earning = MAX(account->work, LEAST_LOAD * elapsed);
    double most = most_credit(budget, elapsed > 0 ? account->work / elapsed : 1);
    bool idle = account->work == 0 && account->cost == 0;

    account->credit = MIN(account->credit + budget->share * earning - account->cost, most);
    account->cycle_work += account->work;
    account->cycle_cost += account->cost;
    account->work = account->cost = 0;
    account->updated = now;
    return idle && account->credit >= most;
}

void budget_close_round(struct budget *budget, double now)
{
    GHashTableIter each;
    void *account;

    for (g_hash_table_iter_init(&each, budget->accounts);
         g_hash_table_iter_next(&each, NULL, &account);)
        if (settle(budget, account, now))
            g_hash_table_iter_remove(&each);
    settle(budget, &budget->all, now);
    budget->round_began = now;
}

double budget_credit(const struct budget *budget)
{
    double least = budget->all.credit;

    FOR_EACH_VALUE (const struct account, account, budget->accounts)
        least = MIN(least, account->credit);
    return least;
}

double budget_excess(const struct budget *budget, double work, double cost)
{
    return cost - budget->share * work;
}

static double load_of(const struct budget *budget, const struct account *account, double now)
{
    /* Without probes, the process would have spent their time on its own work. */
    double load = (account->cycle_work + account->cycle_cost) / MAX(now - budget->cycle_began, 1);

    return MAX(load, LEAST_LOAD);
}

void budget_begin_cycle(struct budget *budget, double now)
{
    budget->load = load_of(budget, &budget->all, now);
    budget->all.cycle_work = budget->all.cycle_cost = 0;
    FOR_EACH_VALUE (struct account, account, budget->accounts)
        account->cycle_work = account->cycle_cost = 0;
    budget->cycle_began = now;
}

static double pause_for(const struct budget *budget, const struct account *account, double now,
                        double usual_cost)
{
    double cost = MIN(account->cycle_cost, usual_cost);

    return MAX(cost - account->credit / REPAYMENTS, cost / 2) /
           (budget->share * load_of(budget, account, now));
}

double budget_pause(const struct budget *budget, double now, double usual_cost)
{
    double longest = pause_for(budget, &budget->all, now, usual_cost);

    FOR_EACH_VALUE (const struct account, account, budget->accounts)
        longest = MAX(longest, pause_for(budget, account, now, usual_cost));
    return longest;
}

double budget_burst(const struct budget *budget, double period)
{
    return budget->share * budget->load * period;
}
