/* The overhead budget, on a simulated clock in ns. */
#include "budget/budget.h"
#include "unit.h"

#define BURST 1e6

/* Each process has its share of a core, and only the first one hits probes. Returns its loss. */
static double loss_of_first(double percent, const double *loads, int count, bool ever_new)
{
    struct budget *budget = budget_new((struct budget_terms){.percent = percent}, 0);
    double now = 0, cost = 0, work = 0, pause = 20e6;

    for (uint32_t cycle = 0; now < 100e9; cycle++) {
        now += pause + BURST;
        for (int i = 0; i < count; i++)
            budget_charge(budget, ever_new ? cycle : (uint32_t)i, loads[i] * pause, i ? 0 : BURST);
        cost += BURST;
        work += loads[0] * pause;
        budget_close_round(budget, now);
        pause = budget_pause(budget, now, 2 * BURST);
        budget_begin_cycle(budget, now);
    }
    budget_free(budget);
    return 100 * cost / work;
}

static void a_busy_process_loses_just_under_its_budget(void **state G_GNUC_UNUSED)
{
    for (int percent = 1; percent < 10; percent *= 3) {
        assert_close(loss_of_first(percent, (double[]){1}, 1, false), 0.85 * percent, 0.05);
        assert_close(loss_of_first(percent, (double[]){8}, 1, false), 0.85 * percent, 0.05);
    }
}

static void others_work_earns_it_nothing(void **state G_GNUC_UNUSED)
{
    assert_close(loss_of_first(5, (double[]){0.5, 16}, 2, false), 4.25, 0.05);
}

static void a_stream_of_new_processes_shares_one_budget(void **state G_GNUC_UNUSED)
{
    assert_close(loss_of_first(5, (double[]){1}, 1, true), 4.25, 0.05);
}

static void idle_time_saves_up_only_so_much(void **state G_GNUC_UNUSED)
{
    struct budget *budget = budget_new((struct budget_terms){.percent = 5}, 0);

    budget_close_round(budget, 3600e9);
    assert_true(budget_credit(budget) > 0);
    budget_charge(budget, 1, 0, 50e6);
    budget_close_round(budget, 3600.05e9);
    assert_true(budget_credit(budget) < 0);
    budget_free(budget);
}

RUN_TESTS(TEST(a_busy_process_loses_just_under_its_budget), TEST(others_work_earns_it_nothing),
          TEST(a_stream_of_new_processes_shares_one_budget), TEST(idle_time_saves_up_only_so_much))
