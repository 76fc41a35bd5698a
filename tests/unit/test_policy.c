/* The burst policy, steering a simulated target with one site, on a simulated clock in ns. */
#include "budget/policy.h"

#include "budget/hot_sites.h"
#include "budget/throttle.h"
#include "budget/warnings.h"
#include "unit.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

#define IMAGE 1
#define SITE 7
#define HANDLER 300
#define TRAP 600
#define HIT (HANDLER + 905) /* with the trap, and the slowed code after it */
#define STEP 50e3
#define POLL 250e6
#define DENSE 3000 /* work between two events */
#define SPARSE 1e6

/* ---- The target, and the kernel's meters ---- */

struct target {
    double gap;            /* work between two events */
    double request, sleep; /* it sleeps after so much work; with 0, never */
    double first_gap;      /* in the first half of a request, if not 0 */
    bool has_periods;      /* whether the meters report its requests as busy periods */
    bool is_held_up;       /* it waits for a CPU */
    double wakes_at, done; /* of this request */
};

struct usage {
    double cpu, hits, period_ns, periods;
};

static struct {
    double now;
    struct target target;
    double work, cost, truth; /* of the whole run */
    double seen;

    bool is_attached[SITE_GROUPS], is_hot, counting;
    double patching; /* how long it takes to attach */
    guint slow_links;
    double closed_at;

    double allowance, site_cost[SITE_GROUPS];
    struct usage usage[2]; /* since the meters were drained; [1] while counting */
    __u32 found[LOOKS + 1];
    double burst_cpu, whole_period;
    double period; /* the CPU time since the last sleep; negative if a burst has touched it */
    guint pauses, bursts, whole_bursts, late_whole_bursts, warnings;
} world;

static bool is_asleep(void)
{
    return world.now < world.target.wakes_at;
}

static bool is_running(void)
{
    return !is_asleep() && !world.target.is_held_up;
}

/* As bpf/budget/slices.h does. */
static void fall_asleep(void)
{
    world.target.done = 0;
    world.target.wakes_at = world.now + world.target.sleep;
    if (world.target.has_periods && world.period > 0) {
        world.usage[false].period_ns += world.period;
        world.usage[false].periods++;
    }
    world.period = 0;
    if (world.counting && world.whole_period && world.burst_cpu >= world.whole_period) {
        world.counting = false;
        world.allowance = world.whole_period = 0;
    }
}

static void work(void)
{
    struct target *target = &world.target;
    bool is_early = target->first_gap && target->done < target->request / 2;
    enum site_group group = world.is_hot ? HOT_SITES : COLD_SITES;
    double gap = is_early ? target->first_gap : target->gap;
    double events = STEP / (gap + world.is_attached[group] * HIT);
    double hits = world.is_attached[group] * events;

    target->done += events * gap;
    world.truth += events;
    world.work += events * gap;
    world.cost += hits * HIT;
    world.allowance -= hits * HIT;
    world.site_cost[group] += hits * HIT;
    world.burst_cpu += world.counting * STEP;
    world.period = world.counting ? -INFINITY : world.period + STEP;
    world.seen += world.counting * hits;
    world.usage[world.counting].cpu += STEP;
    world.usage[world.counting].hits += hits;
}

static void pass(double time)
{
    for (int64_t steps = llround(time / STEP); steps > 0; steps--) {
        if (is_running())
            work();
        world.now += STEP;
        if (world.target.request && world.target.done >= world.target.request)
            fall_asleep();
    }
}

static void switch_sites(enum site_group group, bool attach, const struct hot_sites *sites)
{
    if (attach)
        pass(world.patching);
    else
        world.closed_at = world.now + world.slow_links * 100e6;
    world.is_attached[group] = attach;
    world.is_hot = sites->is_hot[SITE];
}

static void begin_burst(double whole_period)
{
    world.bursts++;
    world.whole_bursts += whole_period != 0;
    world.late_whole_bursts += whole_period && world.target.done > 0;
    world.burst_cpu = 0;
    world.whole_period = whole_period;
    world.counting = true;
}

static struct meter drain_meter(void)
{
    struct meter meter;

    for (int i = 0; i < 2; i++) {
        const struct usage *usage = &world.usage[i];

        meter.while_enabled[i] = (struct cpu_usage){.cpu_ns = llround(usage->cpu),
                                                    .period_ns = llround(usage->period_ns),
                                                    .regular_ns = llround(usage->period_ns),
                                                    .regular_count = llround(usage->periods),
                                                    .cost = {llround(usage->hits), 1, HANDLER, 0}};
    }
    memcpy(meter.while_enabled[true].found_running, world.found, LOOKS * sizeof(*world.found));
    memset(world.found, 0, sizeof(world.found));
    memset(world.usage, 0, sizeof(world.usage));
    return meter;
}

/* ---- In place of the throttle and the loop ---- */

static struct profile *profile;
static struct extrapolation *estimator;
static struct policy *policy;
static struct meter_reading reading;
static struct counters shown;

static void carry_out(struct action action, const struct hot_sites *sites)
{
    enum site_group group =
        action.kind == ATTACH_HOT || action.kind == DETACH_HOT ? HOT_SITES : COLD_SITES;

    switch (action.kind) {
    case ATTACH_ALL:
        switch_sites(COLD_SITES, true, sites);
        switch_sites(HOT_SITES, true, sites);
        break;
    case ATTACH_COLD:
    case ATTACH_HOT:
        switch_sites(group, true, sites);
        reading.patching[group] += world.patching;
        break;
    case DETACH_COLD:
    case DETACH_HOT:
        switch_sites(group, false, sites);
        reading.slow_links = world.slow_links;
        break;
    case NOTE_PAUSE:
        world.pauses++;
        break;
    case YIELD:
        pass(action.value);
        break;
    case SET_ALLOWANCE:
        world.allowance = action.value;
        break;
    case COUNT:
    case STOP_COUNTING:
        world.counting = action.kind == COUNT;
        break;
    case BEGIN_BURST:
        begin_burst(action.value);
        break;
    case RESET_TOUCHED_ROWS:
        break;
    case WARN_OF_SLOW_DETACH:
        warn_of_slow_detach(&profile->quality, world.slow_links, action.value, 5);
        world.warnings++;
        break;
    case LOOK:
        reading.is_busy = is_running();
        world.found[(int)action.value] += is_running();
        break;
    case LOOK_FOR_SLEEP:
        reading.is_busy = action.value == IMAGE ? !is_asleep() : is_running();
        break;
    case TAKE_WHOLE_PERIOD:
        reading.period_has_ended = !world.whole_period;
        world.whole_period = 0;
        break;
    case TAKE_SITE_COSTS:
        reading.site_cost[SITE] = llround(world.site_cost[(int)action.value]);
        world.site_cost[(int)action.value] = 0;
        break;
    case DRAIN_METERS:
        g_array_index(reading.meters, struct image_meter, 0) =
            (struct image_meter){IMAGE, false, drain_meter()};
        break;
    }
}

static enum rows_to_read drive(enum occasion occasion)
{
    for (;; occasion = ON_RESULTS) {
        reading.now = world.now;
        reading.allowance = world.allowance;
        reading.burst_cpu = world.burst_cpu;
        reading.links_are_closed = world.now >= world.closed_at;

        struct decision decision = policy_step(policy, occasion, &reading);

        memset(reading.patching, 0, sizeof(reading.patching));
        for (int i = 0; i < decision.count; i++)
            carry_out(decision.actions[i], decision.sites);
        if (!decision.wants_results)
            return decision.rows;
    }
}

static void read_row(void)
{
    shown = (struct counters){HAS(ALLOCS), {[ALLOCS] = llround(world.seen)}};
    extrapolate_row(estimator, IMAGE, 0, &shown);
}

static void step(enum occasion occasion)
{
    if (occasion == ON_WAKE && world.now < policy_deadline(policy, world.allowance))
        return;
    if (drive(occasion) != READ_NO_ROWS) {
        read_row();
        drive(ON_ROWS_READ);
    }
    if (occasion != ON_WAKE)
        read_row();
}

static void tick(void)
{
    pass(STEP);
    step(ON_WAKE);
}

static void run_with_polls(double length)
{
    for (int64_t i = 1; i <= (int64_t)(length / STEP); i++) {
        pass(STEP);
        step(i % (int64_t)(POLL / STEP) ? ON_WAKE : ON_POLL);
    }
}

static void run(double gap, double length)
{
    world.target.gap = gap;
    run_with_polls(length);
}

static void run_into_a_burst(void)
{
    guint bursts = world.bursts;

    for (double end = world.now + 10e9; world.bursts == bursts && world.now < end;)
        tick();
    assert_true(policy_is_in_burst(policy));
}

static void begin_with(double max_overhead, double exact_overhead, double trap_ns)
{
    memset(&world, 0, sizeof(world));
    reading = (struct meter_reading){.meters = ZEROS_OF(struct image_meter, 1)};
    profile = profile_new();
    estimator = extrapolation_new();
    policy = policy_new(max_overhead, exact_overhead, &(struct trial){.emulated_ns = trap_ns},
                        estimator, 1, 0);
    step(ON_START);
}

static void begin(double max_overhead)
{
    begin_with(max_overhead, 0, TRAP);
}

static void stop(void)
{
    step(ON_STOP);
    extrapolation_conclude(estimator, IMAGE);
    read_row();
    extrapolation_intervals(estimator, shown, &profile->quality);
    assert_true(isinf(policy_deadline(policy, world.allowance)));
}

static int end(void **state)
{
    policy_free(policy);
    extrapolation_free(estimator);
    profile_free(profile);
    g_array_unref(reading.meters);
    return 0;
}

#define assert_estimate(truth, share) assert_close((double)shown.value[ALLOCS], truth, share)

/* ---- The budget ---- */

/* It has no kernel, so any use of one would crash. */
static void without_a_budget_the_throttle_does_nothing(void **state)
{
    struct profile *exact = profile_new();
    struct throttle *throttle =
        throttle_new(&(struct throttle_setup){.quality = &exact->quality}, NULL);
    struct counters counters = {HAS(ALLOCS), {[ALLOCS] = 1234}};

    throttle_start(throttle);
    for (enum occasion occasion = ON_START; occasion <= ON_STOP; occasion++)
        assert_int_equal(throttle_step(throttle, occasion), READ_NO_ROWS);
    throttle_watch(throttle);
    throttle_conclude_image(throttle, IMAGE);
    throttle_scale_row(throttle, IMAGE, 0, &counters);
    throttle_assess(throttle, exact);
    assert_false(throttle_has_paused(throttle));
    assert_false(exact->quality.estimated);
    assert_int_equal(counters.value[ALLOCS], 1234);
    assert_int_equal(throttle_deadline(throttle), G_MAXINT64);
    throttle_free(throttle);
    profile_free(exact);
}

static void a_quiet_target_is_counted_exactly(void **state)
{
    begin(5);
    run(SPARSE, 5e9);
    stop();
    assert_int_equal(shown.value[ALLOCS], llround(world.truth));
    assert_false(policy_has_paused(policy));
    assert_false(profile->quality.estimated);
}

static void a_busy_target_stays_within_its_budget(void **state)
{
    begin(5);
    run(DENSE, 20e9);
    stop();
    assert_true(world.is_hot);
    assert_in_range(1e4 * world.cost / world.work, 300, 500);
    assert_true(policy_has_paused(policy));
    assert_true(world.seen < world.truth / 5);
    assert_estimate(world.truth, 0.05);
    assert_in_range(world.truth, profile->quality.interval[ALLOCS].low,
                    profile->quality.interval[ALLOCS].high);
}

static void attaching_is_paid_for_from_the_budget(void **state)
{
    begin(5);
    world.patching = 2e6;
    run(DENSE, 20e9);
    assert_in_range(1e4 * (world.cost + world.bursts * world.patching) / world.work, 300, 500);
}

static void the_probes_come_back_when_a_rush_is_over(void **state)
{
    begin(5);
    run(DENSE, 2e9);
    run(SPARSE, 10e9);

    double missed = world.truth - world.seen;

    run(SPARSE, 2e9);
    assert_close(world.truth - world.seen, missed, 1e-9);
}

static void a_first_budget_lets_a_spike_pass_but_no_rush(void **state)
{
    const double rush = HIT / 4.0;

    begin_with(5, 10, TRAP);
    run(rush, 250e6);
    run(SPARSE, 5e9);
    run(rush, 250e6);
    assert_false(policy_has_paused(policy));
    run(rush, 250e6);
    assert_true(policy_has_paused(policy));
    assert_int_equal(policy_payer(policy).image, IMAGE);
    assert_close(policy_payer(policy).share, HIT / (HIT + rush), 0.15);

    double cost = world.cost, work = world.work;

    run(DENSE, 20e9);
    assert_in_range(1e4 * (world.cost - cost) / (world.work - work), 300, 500);
}

static void a_first_budget_holds_until_it_is_passed(void **state)
{
    begin_with(5, 10, TRAP);
    run(13 * HIT, 30e9);
    assert_false(policy_has_paused(policy));
    run(7 * HIT, 10e9);
    assert_true(policy_has_paused(policy));
}

/* ---- Bursts ---- */

static void only_a_burst_has_the_hot_sites_attached(void **state)
{
    begin(5);
    run(DENSE, 1e9);
    for (guint bursts = world.bursts; world.now < 3e9 || world.bursts == bursts; tick()) {
        assert_int_equal(world.is_attached[HOT_SITES], policy_is_in_burst(policy));
        assert_int_equal(world.counting, policy_is_in_burst(policy));
        assert_int_equal(policy_needs_steps(policy), policy_is_in_burst(policy));
        assert_true(world.is_attached[COLD_SITES]);
    }
    /* One in about 20 ms. */
    assert_in_range(world.bursts, 100, 200);
}

static void a_poll_or_a_suspension_ends_a_burst(void **state)
{
    begin(5);
    run(DENSE, 1e9);
    for (enum occasion occasion = ON_POLL; occasion <= ON_SUSPEND; occasion++) {
        run_into_a_burst();
        step(occasion);
        assert_false(policy_is_in_burst(policy) || world.is_attached[HOT_SITES] || world.counting);
    }
}

static void a_suspension_pauses_even_a_quiet_target(void **state)
{
    begin(5);
    run(SPARSE, 1e9);
    step(ON_SUSPEND);
    assert_true(policy_has_paused(policy));
    assert_int_equal(policy_payer(policy).image, 0);
    assert_false(world.is_attached[HOT_SITES] || world.counting);
}

static void a_spent_allowance_cuts_a_burst_short(void **state)
{
    begin(2);
    run(10 * DENSE, 5e9);
    run_into_a_burst();

    double planned_end = policy_deadline(policy, world.allowance);
    double allowance = world.allowance, cost = world.cost;

    for (world.target.gap = DENSE / 30.0; policy_is_in_burst(policy);)
        tick();
    assert_true(world.now < planned_end);
    assert_in_range(world.cost - cost, allowance, allowance + STEP);
}

/* The loop is busy with long work, such as naming stacks, and takes no other step. */
static void watching_detaches_a_site_that_turns_hot_in_a_pause(void **state)
{
    begin(5);
    run(SPARSE, 1e9);
    step(ON_SUSPEND);
    step(ON_WATCH);
    assert_false(world.is_hot);

    double allowance = world.allowance, cost = world.cost;

    for (world.target.gap = DENSE; world.now < 2e9; step(ON_WATCH))
        pass(STEP);
    assert_true(world.is_hot);
    assert_in_range(world.cost - cost, allowance, allowance + STEP);
}

/* A burst that began in a sleep would see the sparse start of each request, and no more. */
static void requests_are_seen_to_their_end(void **state)
{
    begin(5);
    world.target = (struct target){DENSE, 10e6, 30e6, .first_gap = 20 * DENSE};
    while (world.now < 100e9)
        tick();
    stop();
    assert_int_equal(world.whole_bursts, 0);
    assert_estimate(world.truth, 0.1);
}

/* ---- Stalls ---- */

static void a_burst_waits_a_while_for_a_stalled_target(void **state)
{
    begin(5);
    run(DENSE, 1e9);
    run_into_a_burst();

    double length = policy_deadline(policy, world.allowance) - world.now;

    world.target.is_held_up = true;
    run_with_polls(20e6);
    assert_true(policy_is_in_burst(policy));
    for (world.target.is_held_up = false; policy_is_in_burst(policy);)
        tick();
    assert_in_range(world.burst_cpu, 0.75 * length, length + STEP);

    run_into_a_burst();
    world.target.is_held_up = true;
    run_with_polls(60e6);
    assert_false(policy_is_in_burst(policy));
}

static void the_debt_of_a_stalled_profiler_is_repaid(void **state)
{
    begin(5);
    run(DENSE, 1e9);
    run_into_a_burst();
    pass(1e9);
    assert_true(world.cost > 0.15 * world.work);
    run(DENSE, 20e9);
    stop();
    assert_in_range(1e4 * world.cost / world.work, 300, 500);
    assert_estimate(world.truth, 0.05);
}

/* ---- Whole periods ---- */

static const struct target periodic = {DENSE / 3.0, 5e6, 45e6, 20 * DENSE, .has_periods = true};

static void a_periodic_target_is_seen_in_whole_periods(void **state)
{
    begin(2);
    world.target = periodic;
    run_with_polls(2e9);

    guint ordinary = world.bursts - world.whole_bursts;

    run_with_polls(30e9);
    stop();
    assert_true(world.whole_bursts > 20);
    assert_int_equal(world.bursts - world.whole_bursts, ordinary);
    assert_estimate(world.truth, 0.03);
    /* A process that mostly sleeps has the budget of a quarter of a core. */
    assert_true(world.cost < 0.02 * world.now / 4);
}

/* The work of a whole period is known from the periods without probes. */
static void whole_periods_need_no_true_cost_of_a_trap(void **state)
{
    begin_with(2, 0, TRAP / 4.0);
    world.target = periodic;
    run_with_polls(30e9);
    stop();
    assert_estimate(world.truth, 0.03);
}

static void a_period_that_begins_while_attaching_is_passed_over(void **state)
{
    begin(5);
    world.target = periodic;
    world.patching = 4e6;
    run_with_polls(100e9);
    stop();
    assert_true(world.whole_bursts > 20);
    assert_true(world.pauses > world.bursts + 1);
    assert_int_equal(world.late_whole_bursts, 0);
    assert_estimate(world.truth, 0.03);
}

static void waiting_for_a_cpu_does_not_pass_for_a_sleep(void **state)
{
    begin(2);
    world.target = periodic;
    run_with_polls(5e9);
    while (policy_is_in_burst(policy) || !world.target.done)
        tick();

    guint bursts = world.bursts;

    world.target.is_held_up = true;
    run_with_polls(2e9);
    assert_true(world.whole_bursts > 0);
    assert_int_equal(world.bursts, bursts);
}

static void periods_that_cost_too_much_are_given_up(void **state)
{
    begin(0.5);
    world.target = (struct target){100, 5e6, 45e6, .has_periods = true};
    /* No poll cuts the first whole period short before it has spent its allowance. */
    while (world.now < 60e9)
        tick();
    assert_int_equal(world.whole_bursts, 1);
    assert_true(world.bursts > 10);
}

/* ---- Links that close slowly ---- */

static void no_burst_begins_while_links_are_closing(void **state)
{
    begin(5);
    world.slow_links = 20;
    run(DENSE, 1e9);
    assert_int_equal(world.pauses, 1);
    assert_int_equal(world.bursts, 0);
    assert_string_equal(((struct diagnostic *)profile->quality.diagnostics->pdata[0])->kind,
                        "slow-detach");
    run(DENSE, 60e9);
    assert_true(world.pauses > 1);
    assert_int_equal(profile->quality.diagnostics->len, 1);
    assert_int_equal(world.warnings, 1);
}

/* The target is idle through a burst, and works while that burst's links close. */
static void an_idle_burst_costs_nothing_while_its_links_close(void **state)
{
    begin(5);
    world.slow_links = 20;
    for (world.target.gap = DENSE; world.pauses < 2; tick())
        world.target.is_held_up = world.pauses && world.counting;
    world.target.is_held_up = false;
    run(DENSE, 250e6);

    double truth = world.truth, estimate = (double)shown.value[ALLOCS];

    run(DENSE, 1e9);
    assert_close((double)shown.value[ALLOCS] - estimate, world.truth - truth, 0.05);
}

static void work_counts_in_full_once_the_dearest_links_have_closed(void **state)
{
    begin(5);
    world.slow_links = 300;
    run(DENSE, 2e9);

    double truth = world.truth, estimate = (double)shown.value[ALLOCS];

    run(DENSE, 5e9);
    assert_close((double)shown.value[ALLOCS] - estimate, world.truth - truth, 0.1);
}

/* ---- Stopping and starting again ---- */

/* Returns the events meanwhile. */
static double stop_for(double time)
{
    step(ON_STOP);

    double truth = world.truth, cost = world.cost;

    run_with_polls(time);
    assert_false(world.is_attached[COLD_SITES] || world.is_attached[HOT_SITES] || world.counting);
    assert_true(world.cost == cost);
    truth = world.truth - truth;
    step(ON_START);
    return truth;
}

static void a_quiet_target_stays_exact_across_a_stop(void **state)
{
    begin(5);
    run(SPARSE, 1e9);

    double left_out = stop_for(3e9);

    assert_int_equal(world.pauses, 1);
    run(SPARSE, 1e9);
    stop();
    assert_false(policy_has_paused(policy));
    assert_int_equal(shown.value[ALLOCS], llround(world.truth - left_out));
}

static void the_time_of_a_stop_is_in_no_estimate(void **state)
{
    double left_out = 0;

    begin(5);
    for (int i = 0; i < 6; i++) {
        run(DENSE, 2e9);
        if (i % 2) {
            run_into_a_burst();
            pass(10 * STEP);
        }
        left_out += stop_for(2e9);
    }
    run(DENSE, 2e9);
    stop();
    assert_estimate(world.truth - left_out, 0.05);
    assert_in_range(1e4 * world.cost / (world.work - left_out * DENSE), 300, 500);
}

static void restarts_earn_no_credit(void **state)
{
    begin(5);
    for (int i = 0; i < 200; i++) {
        run(DENSE, 100e6);
        stop_for(0);
    }
    assert_in_range(1e4 * world.cost / world.work, 300, 500);
}

static void a_second_start_changes_nothing(void **state)
{
    begin(5);
    run(DENSE, 1e9);
    assert_int_equal(policy_step(policy, ON_START, &reading).count, 0);
}

/* ---- Hot sites ---- */

static void the_dearest_sites_become_hot(void **state)
{
    static const __u64 costs[SITE_SLOTS] = {[1] = 30, [2] = 900, [3] = 500, [4] = 400, [5] = 60};
    struct hot_sites sites = {0};

    assert_true(hot_sites_promote(&sites, costs, 100));
    assert_memory_equal(sites.is_hot, ((bool[]){0, 0, 1, 1, 1, 0}), 6);
    assert_memory_equal(sites.is_timed, ((bool[]){0, 0, 1, 1, 0, 0}), 6);
    assert_false(hot_sites_promote(&sites, costs, 100));
}

static void a_mild_excess_is_borne_until_it_outweighs_a_renewal(void **state)
{
    static const struct hot_sites sites = {.is_hot = {true}};
    static const __u64 mild[SITE_SLOTS] = {9000, 200, 100}, dear[SITE_SLOTS] = {0, 500};
    struct renewal renewal = {.cost_ns = 500};

    assert_false(renewal_is_due(&renewal, &sites, mild, 100));
    assert_false(renewal_is_due(&renewal, &sites, mild, 100));
    assert_true(renewal_is_due(&renewal, &sites, mild, 100));
    assert_true(renewal_is_due(&(struct renewal){.cost_ns = 1e9}, &sites, dear, 100));
}

static void the_cheapest_sites_become_cold_again(void **state)
{
    static const __u64 costs[SITE_SLOTS] = {[1] = 30, [2] = 900, [3] = 50};
    static struct site_review review = {.cold_ns = 100};
    struct hot_sites sites = {.is_hot = {0, 1, 1, 1}};

    for (int burst = 1; burst <= 4; burst++) {
        review_add_burst(&review, costs, 1);
        assert_int_equal(review_demote(&review, &sites, 4000, 0.1), burst == 4);
    }
    assert_memory_equal(sites.is_hot, ((bool[]){0, 0, 1, 1}), 4);
}

#define CASE(name) cmocka_unit_test_teardown(name, end)

RUN_TESTS(TEST(without_a_budget_the_throttle_does_nothing), CASE(a_quiet_target_is_counted_exactly),
          CASE(a_busy_target_stays_within_its_budget), CASE(attaching_is_paid_for_from_the_budget),
          CASE(the_probes_come_back_when_a_rush_is_over),
          CASE(only_a_burst_has_the_hot_sites_attached), CASE(a_poll_or_a_suspension_ends_a_burst),
          CASE(a_suspension_pauses_even_a_quiet_target), CASE(a_spent_allowance_cuts_a_burst_short),
          CASE(watching_detaches_a_site_that_turns_hot_in_a_pause),
          CASE(requests_are_seen_to_their_end), CASE(a_burst_waits_a_while_for_a_stalled_target),
          CASE(the_debt_of_a_stalled_profiler_is_repaid),
          CASE(a_periodic_target_is_seen_in_whole_periods),
          CASE(whole_periods_need_no_true_cost_of_a_trap),
          CASE(a_period_that_begins_while_attaching_is_passed_over),
          CASE(waiting_for_a_cpu_does_not_pass_for_a_sleep),
          CASE(periods_that_cost_too_much_are_given_up),
          CASE(a_first_budget_lets_a_spike_pass_but_no_rush),
          CASE(a_first_budget_holds_until_it_is_passed),
          CASE(work_counts_in_full_once_the_dearest_links_have_closed),
          CASE(no_burst_begins_while_links_are_closing),
          CASE(an_idle_burst_costs_nothing_while_its_links_close),
          CASE(a_quiet_target_stays_exact_across_a_stop),
          CASE(the_time_of_a_stop_is_in_no_estimate), CASE(restarts_earn_no_credit),
          CASE(a_second_start_changes_nothing), TEST(the_dearest_sites_become_hot),
          TEST(a_mild_excess_is_borne_until_it_outweighs_a_renewal),
          TEST(the_cheapest_sites_become_cold_again))
