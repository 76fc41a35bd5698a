/* The burst estimator, on simulated programs whose true totals are known. Times are in ns. */
#include <math.h>

#include "budget/extrapolation.h"
#include "unit.h"

#define RUNS 200
#define BURST 1e6
#define MEAN_PAUSE 20e6
#define HANDLER 300
#define USUAL_TRAP 905 /* with the slowed code after it */

static const struct trial trial = {.emulated_ns = 600};

/* Two phases in turn, each one row. */
struct workload {
    double length[2]; /* unprobed */
    double gap[2];    /* between events */
    double work;      /* in all */
    double trap;      /* what one really costs */
    double events_per_tick;
    double of_other_threads; /* the share of ticks in bursts */
};

struct run {
    const struct workload *program;
    struct extrapolation *extrapolation;
    double done;
    double seen[2];
    double truth[2];
    struct counters shown[2];
};

static void read_rows(struct run *run)
{
    for (int row = 0; row < 2; row++) {
        run->shown[row] = (struct counters){HAS(ALLOCS), {[ALLOCS] = llround(run->seen[row])}};
        extrapolate_row(run->extrapolation, 1, row, &run->shown[row]);
    }
}

static struct split advance(struct run *run, double time, bool probed)
{
    const struct workload *program = run->program;
    double left = time, hits = 0, events_before = run->truth[0] + run->truth[1];

    while (left > 1 && run->done < program->work) {
        double at = fmod(run->done, program->length[0] + program->length[1]);
        int phase = at >= program->length[0];
        double slowdown = probed ? 1 + (program->trap + HANDLER) / program->gap[phase] : 1;
        double work =
            MIN(program->length[0] + phase * program->length[1] - at + 1, left / slowdown);

        run->done += work;
        left -= work * slowdown;
        run->truth[phase] += work / program->gap[phase];
        run->seen[phase] += probed * work / program->gap[phase];
        hits += probed * work / program->gap[phase];
    }
    struct cpu_usage usage = {.cpu_ns = (__u64)(time - left),
                              .cost = {llround(hits), 1, HANDLER, 0}};
    struct split split = split_usage(&usage, &trial);

    if (program->events_per_tick)
        split.ticks = (run->truth[0] + run->truth[1] - events_before) / program->events_per_tick;
    split.other_ticks = split.ticks * program->of_other_threads;
    extrapolation_add_usage(run->extrapolation, 1, probed, &split);
    return split;
}

/* Returns whether the interval holds the total, and adds each row's estimate / truth to `ratios`.
 */
static bool simulate(const struct workload *program, GRand *random, double ratios[2])
{
    struct run run = {.program = program, .extrapolation = extrapolation_new()};
    struct quality quality = {0};

    while (run.done < program->work) {
        advance(&run, -MEAN_PAUSE * log1p(-g_rand_double(random)), false);

        struct split burst = advance(&run, BURST, true);

        extrapolation_add_burst(run.extrapolation, 1, &burst, MEAN_PAUSE);
        extrapolation_weigh_burst(run.extrapolation);
        read_rows(&run);
        extrapolation_end_burst(run.extrapolation);
    }
    extrapolation_conclude(run.extrapolation, 1);
    read_rows(&run);
    for (int row = 0; row < 2; row++)
        ratios[row] += (double)run.shown[row].value[ALLOCS] / run.truth[row];
    counters_add(&run.shown[0], &run.shown[1]);
    extrapolation_intervals(run.extrapolation, run.shown[0], &quality);
    extrapolation_free(run.extrapolation);
    assert_int_equal(quality.has_interval, HAS(ALLOCS));
    return (double)quality.interval[ALLOCS].low <= run.truth[0] + run.truth[1] &&
           run.truth[0] + run.truth[1] <= (double)quality.interval[ALLOCS].high;
}

static void check(struct workload program, double tolerance)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    double ratios[2] = {0};
    int held = 0;

    for (int i = 0; i < RUNS; i++)
        held += simulate(&program, random, ratios);
    assert_in_range(held, RUNS * 9 / 10, RUNS);
    for (int row = 0; row < 2; row++)
        assert_close(ratios[row] / RUNS, 1, tolerance);
}

/* Probes make the dense phase twice as slow, and the sparse one 2% slower. */
static void long_phases(void **state G_GNUC_UNUSED)
{
    check((struct workload){{300e6, 700e6}, {1000, 50000}, 10e9, USUAL_TRAP, 0, 0}, 0.04);
}

static void phases_as_long_as_a_pause(void **state G_GNUC_UNUSED)
{
    check((struct workload){{10e6, 10e6}, {1000, 50000}, 10e9, USUAL_TRAP, 0, 0}, 0.04);
}

static void phases_much_shorter_than_a_burst(void **state G_GNUC_UNUSED)
{
    check((struct workload){{20e3, 40e3}, {1000, 10000}, 2e9, USUAL_TRAP, 0, 0}, 0.04);
}

static void rare_rushes(void **state G_GNUC_UNUSED)
{
    check((struct workload){{10e6, 190e6}, {1000, 1e6}, 10e9, USUAL_TRAP, 0, 0}, 0.08);
}

static void traps_dearer_or_cheaper_than_in_the_trial(void **state G_GNUC_UNUSED)
{
    check((struct workload){{300e6, 700e6}, {1000, 5000}, 10e9, 1200, 0, 0}, 0.3);
    check((struct workload){{300e6, 700e6}, {1000, 5000}, 10e9, 780, 0, 0}, 0.3);
}

/* Here the guess alone finds under half of the events. */
static void ticks_correct_a_wrong_guess(void **state G_GNUC_UNUSED)
{
    struct workload program = {{300e6, 700e6}, {100, 100}, 2e9, 1300, 500, 0};
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    double ratios[2] = {0};

    check(program, 0.15);
    program.of_other_threads = 0.5;
    simulate(&program, random, ratios);
    assert_true(ratios[0] < 0.6);
}

static void no_interval_from_a_few_bursts(void **state G_GNUC_UNUSED)
{
    struct workload program = {{1e9, 1e9}, {1000, 1000}, 1e9, USUAL_TRAP, 0, 0};
    struct run run = {.program = &program, .extrapolation = extrapolation_new()};
    struct quality quality = {0};

    advance(&run, BURST, true);
    advance(&run, 100e6, false);
    read_rows(&run);
    extrapolation_intervals(run.extrapolation, run.shown[0], &quality);
    assert_close((double)run.shown[0].value[ALLOCS], run.truth[0], 0.02);
    assert_int_equal(quality.has_interval, 0);
    extrapolation_free(run.extrapolation);
}

/* A burst meets one process in ten. All have ended many bursts before a poll concludes them. */
static void short_processes_that_are_concluded_late(void **state G_GNUC_UNUSED)
{
    const uint32_t processes = 500, events_each = 100;
    const struct split life = {.cpu_ns = BURST, .work_ns = {BURST, BURST, BURST}};
    struct extrapolation *extrapolation = extrapolation_new();
    double total = 0;

    for (int is_poll = 0; is_poll < 2; is_poll++) {
        for (uint32_t image = 0; image < processes; image++) {
            bool is_met = image % 10 == 0;
            struct counters row = {HAS(ALLOCS), {[ALLOCS] = is_met ? events_each : 0}};

            if (is_poll) {
                extrapolation_conclude(extrapolation, image);
                extrapolate_row(extrapolation, image, 0, &row);
                total += (double)row.value[ALLOCS];
                continue;
            }
            extrapolation_add_usage(extrapolation, image, is_met, &life);
            if (!is_met)
                continue;
            extrapolation_add_burst(extrapolation, image, &life, 9 * BURST);
            extrapolation_weigh_burst(extrapolation);
            extrapolate_row(extrapolation, image, 0, &row);
            extrapolation_end_burst(extrapolation);
        }
    }
    assert_close(total, processes * events_each, 0.03);
    extrapolation_free(extrapolation);
}

RUN_TESTS(TEST(long_phases), TEST(phases_as_long_as_a_pause),
          TEST(phases_much_shorter_than_a_burst), TEST(rare_rushes),
          TEST(traps_dearer_or_cheaper_than_in_the_trial), TEST(ticks_correct_a_wrong_guess),
          TEST(no_interval_from_a_few_bursts), TEST(short_processes_that_are_concluded_late))
