/* The burst policy, steering a simulated target with one site, on a simulated clock in ns. */
#include "budget/policy.h"

#include <time.h>

#include "budget/hot_sites.h"
#include "probe/meters.h"
#include "unit.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

#define SITE 7
#define HANDLER 300
#define HIT (HANDLER + 905) /* with the trap, and the slowed code after it */
#define STEP 50e3
#define POLL 250e6
#define DENSE 3000 /* work between two events */
#define SPARSE 1e6

static struct {
    double now, closed_at;
    bool is_attached[SITE_GROUPS], is_hot, counting;
    guint slow_links;
    uint32_t pauses;
    double allowance, site_cost[SITE_GROUPS];
    double cpu[2], hits[2];   /* since the meters were drained; [1] while counting */
    double work, cost, truth; /* of the whole run */
    double seen;
    bool is_asleep;
    double burst_cpu;
    __u32 found[LOOKS + 1];
} world;

static struct profile *profile;
static struct processes *table;
static struct policy *policy;
static struct counters shown;

int FAKE(clock_gettime)(clockid_t clock, struct timespec *now)
{
    int64_t ns = clock == CLOCK_MONOTONIC ? (int64_t)world.now : 0;

    *now = (struct timespec){ns / 1000000000, ns % 1000000000};
    return 0;
}

guint FAKE(attachments_switch)(struct attachments *all, enum site_group group, bool attach,
                               const struct hot_sites *sites)
{
    world.is_attached[group] = attach;
    world.is_hot = sites->is_hot[SITE];
    if (!attach)
        world.closed_at = world.now + world.slow_links * 100e6;
    return world.slow_links;
}

bool FAKE(links_are_closed)(void)
{
    return world.now >= world.closed_at;
}

void FAKE(ledger_reset_touched)(struct ledger *ledger)
{
}

uint32_t FAKE(kernel_pauses)(const struct kernel *kernel)
{
    return world.pauses;
}

bool FAKE(meters_start)(struct kernel *kernel, const double trap_ns[2], GError **error)
{
    return true;
}

void FAKE(meters_switch)(struct kernel *kernel, bool counting)
{
    world.counting = counting;
}

void FAKE(meters_drain)(struct kernel *kernel, entry_visitor *visit, void *data)
{
    struct meter meter;

    for (int i = 0; i < 2; i++) {
        meter.while_enabled[i] = (struct cpu_usage){
            .cpu_ns = llround(world.cpu[i]), .cost = {llround(world.hits[i]), 1, HANDLER, 0}};
        world.cpu[i] = world.hits[i] = 0;
    }
    memcpy(meter.while_enabled[1].found_running, world.found, LOOKS * sizeof(*world.found));
    memset(world.found, 0, sizeof(world.found));
    visit(data, &(uint32_t){1}, &meter);
}

int FAKE(meters_find_running)(struct kernel *kernel, enum look look)
{
    world.found[look] += !world.is_asleep;
    return !world.is_asleep;
}

void FAKE(meters_begin_burst)(struct kernel *kernel, double whole_period_ns)
{
    world.burst_cpu = 0;
    world.counting = true;
}

double FAKE(meters_burst_cpu)(const struct kernel *kernel)
{
    return world.burst_cpu;
}

void FAKE(meters_note_pause)(struct kernel *kernel)
{
    world.pauses++;
}

void FAKE(meters_set_allowance)(struct kernel *kernel, double ns)
{
    world.allowance = ns;
}

double FAKE(meters_allowance)(const struct kernel *kernel)
{
    return world.allowance;
}

double FAKE(meters_take_switching_cost)(struct kernel *kernel)
{
    return 0;
}

void FAKE(meters_take_site_costs)(struct kernel *kernel, enum site_group group,
                                  __u64 ns[SITE_SLOTS])
{
    memset(ns, 0, SITE_SLOTS * sizeof(*ns));
    ns[SITE] = llround(world.site_cost[group]);
    world.site_cost[group] = 0;
}

static void work(double gap)
{
    bool probed = world.is_attached[world.is_hot ? HOT_SITES : COLD_SITES];
    double events = STEP / (gap + probed * HIT), hits = probed * events;

    world.now += STEP;
    world.truth += events;
    world.work += events * gap;
    world.cost += hits * HIT;
    world.allowance -= hits * HIT;
    world.site_cost[world.is_hot ? HOT_SITES : COLD_SITES] += hits * HIT;
    world.burst_cpu += STEP;
    world.seen += world.counting * hits;
    world.cpu[world.counting] += STEP;
    world.hits[world.counting] += hits;
}

static void read_row(void)
{
    shown = (struct counters){HAS(ALLOCS), {[ALLOCS] = llround(world.seen)}};
    policy_scale_row(policy, 1, 0, &shown);
}

/* As the loop does. */
static void step(enum occasion occasion)
{
    if (policy_step(policy, occasion) != READ_NO_ROWS) {
        read_row();
        policy_rows_were_read(policy);
    }
    if (occasion == ON_STOP)
        policy_conclude_image(policy, 1);
    if (occasion != ON_WAKE)
        read_row();
}

static void run(double gap, double length)
{
    for (int64_t i = 1; i <= (int64_t)(length / STEP); i++) {
        work(gap);
        step(i % (int64_t)(POLL / STEP) ? ON_WAKE : ON_POLL);
    }
}

static void begin(double max_overhead)
{
    memset(&world, 0, sizeof(world));
    g_random_set_seed(1);
    profile = profile_new();
    table = processes_new(profile, NULL, NULL);
    policy = policy_new(&(struct policy_setup){.max_overhead = max_overhead,
                                               .trial.emulated_ns = 600,
                                               .processes = table,
                                               .quality = &profile->quality},
                        NULL);
    policy_start(policy);
}

static void stop(void)
{
    step(ON_STOP);
    profile_special_sample(profile, &profile->data.lost, "row")->counters = shown;
    policy_assess(policy, profile);
    assert_int_equal(policy_deadline(policy), G_MAXINT64);
}

static int end(void **state)
{
    policy_free(policy);
    processes_free(table);
    profile_free(profile);
    return 0;
}

static void without_a_budget_it_does_nothing(void **state)
{
    begin(0);
    world.is_attached[COLD_SITES] = world.counting = true;
    run(DENSE, 1e9);
    stop();
    assert_int_equal(world.pauses, 0);
    assert_int_equal(shown.value[ALLOCS], llround(world.truth));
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
    assert_close((double)shown.value[ALLOCS], world.truth, 0.05);
    assert_in_range(world.truth, profile->quality.interval[ALLOCS].low,
                    profile->quality.interval[ALLOCS].high);
}

/* A burst that began in a sleep would see the sparse start of each request, and no more. */
static void requests_are_seen_to_their_end(void **state)
{
    begin(5);
    while (world.now < 100e9) {
        double start = world.work;

        for (world.is_asleep = false; world.work - start < 10e6; step(ON_WAKE))
            work(world.work - start < 5e6 ? 20 * DENSE : DENSE);
        world.is_asleep = true;
        for (double end = world.now + 30e6; world.now < end; step(ON_WAKE))
            world.now += STEP;
    }
    stop();
    assert_close((double)shown.value[ALLOCS], world.truth, 0.1);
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

static void no_burst_begins_while_links_are_closing(void **state)
{
    begin(5);
    world.slow_links = 20;
    run(DENSE, 1e9);
    assert_int_equal(world.pauses, 1);
    assert_string_equal(((struct diagnostic *)profile->quality.diagnostics->pdata[0])->kind,
                        "slow-detach");
    run(DENSE, 60e9);
    assert_true(world.pauses > 1);
    assert_int_equal(profile->quality.diagnostics->len, 1);
}

/* The target sleeps through a burst, and works while that burst's links close. */
static void an_idle_burst_costs_nothing_while_its_links_close(void **state)
{
    begin(5);
    world.slow_links = 20;
    while (world.pauses < 2) {
        if (world.pauses && world.counting)
            world.now += STEP;
        else
            work(DENSE);
        step(ON_WAKE);
    }
    run(DENSE, 250e6);

    double truth = world.truth, estimate = (double)shown.value[ALLOCS];

    run(DENSE, 1e9);
    assert_close((double)shown.value[ALLOCS] - estimate, world.truth - truth, 0.05);
}

static void the_dearest_sites_become_hot(void **state)
{
    static const __u64 costs[SITE_SLOTS] = {[1] = 30, [2] = 900, [3] = 500, [4] = 400, [5] = 60};
    struct hot_sites sites = {0};

    assert_true(hot_sites_promote(&sites, costs, 100));
    assert_memory_equal(sites.is_hot, ((bool[]){0, 0, 1, 1, 1, 0}), 6);
    assert_memory_equal(sites.is_timed, ((bool[]){0, 0, 1, 1, 0, 0}), 6);
    assert_false(hot_sites_promote(&sites, costs, 100));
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

RUN_TESTS(CASE(without_a_budget_it_does_nothing), CASE(a_quiet_target_is_counted_exactly),
          CASE(a_busy_target_stays_within_its_budget), CASE(requests_are_seen_to_their_end),
          CASE(the_probes_come_back_when_a_rush_is_over),
          CASE(no_burst_begins_while_links_are_closing),
          CASE(an_idle_burst_costs_nothing_while_its_links_close),
          TEST(the_dearest_sites_become_hot), TEST(the_cheapest_sites_become_cold_again))
