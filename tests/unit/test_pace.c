/* When the counters are polled. The clock is the test's own. */
#include "collect/pace.h"

#include "unit.h"

#define SECOND ((gint64)G_USEC_PER_SEC)
#define DEAR_POLL_US 50000
#define PAGES ((struct wishes){.pages = true})
#define BURSTS ((struct wishes){.max_overhead = 1})

static struct ledger_totals totals;
static struct process_counts counts;
static double budget_share;

struct ledger_totals FAKE(ledger_totals)(const struct ledger *ledger G_GNUC_UNUSED)
{
    return totals;
}

struct process_counts FAKE(processes_counts)(const struct processes *table G_GNUC_UNUSED)
{
    return counts;
}

double FAKE(throttle_poll_share)(const struct throttle *throttle G_GNUC_UNUSED)
{
    return budget_share;
}

bool FAKE(throttle_is_in_burst)(const struct throttle *throttle G_GNUC_UNUSED)
{
    return false;
}

/* How often the rows are read in a minute, in which each second brings so much. */
static int polls(struct wishes wishes, double share, int64_t leaked, guint ended)
{
    struct request request = {
        .all = true, .plan = plan_resolve(&wishes), .capacity.stacks = 1 << 17};
    struct parts parts = {.request = &request, .plan = &request.plan};
    struct pace pace = {0};
    int count = 0;

    budget_share = share;
    counts = (struct process_counts){0};
    for (gint64 now = 0; now < 60 * SECOND; now += SECOND / 10) {
        enum poll_work work = pace_choose(&pace, &parts, now);

        if (work != POLL_NOTHING)
            pace_plan(&pace, &parts, work, now, work == POLL_ALL ? DEAR_POLL_US : 100);
        if (work == POLL_ALL) {
            pace.live_bytes = totals.live_bytes;
            counts.ended = 0;
            count++;
        }
        totals.live_bytes += leaked / 10;
        counts.ended += ended / 10;
    }
    return count;
}

static void test_an_idle_target_costs_a_hundredth_of_a_core(void **state G_GNUC_UNUSED)
{
    assert_in_range(polls(DEFAULT_WISHES, 1, 0, 0), 1, 60 * SECOND / 100 / DEAR_POLL_US);
}

static void test_a_slow_leak_keeps_its_history(void **state G_GNUC_UNUSED)
{
    assert_in_range(polls(DEFAULT_WISHES, 1, 100, 0), 2 * 60, 4 * 60);
    assert_in_range(polls(PAGES, 1, 100, 0), 1, 5);
}

static void test_ended_processes_do_not_wait_for_a_small_budget(void **state G_GNUC_UNUSED)
{
    assert_in_range(polls(BURSTS, 0.002, 0, 0), 1, 3);
    assert_in_range(polls(BURSTS, 0.002, 0, 100), 30, 60);
    assert_in_range(polls(PAGES, 1, 0, 100), 30, 60);
}

RUN_TESTS(TEST(test_an_idle_target_costs_a_hundredth_of_a_core),
          TEST(test_a_slow_leak_keeps_its_history),
          TEST(test_ended_processes_do_not_wait_for_a_small_budget))
