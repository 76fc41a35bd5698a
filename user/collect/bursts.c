/* --max-overhead: takes the probes out when they have cost too much, and puts them back later. */
#include <math.h>
#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "collect/budget.h"
#include "collect/session.h"
#include "probe/meters.h"

/* Between bursts, if the budget allows. Many short ones give good shares soon; later, fewer do. */
#define FIRST_PERIOD_NS 20e6
#define LAST_PERIOD_NS 100e6
#define ENOUGH_HEADS 2000
#define LEAST_COST_NS 0.7e6 /* in a shorter head, warming up outweighs the work */
#define MOST_COST_NS 50e6
#define LEAST_PAUSE_NS 4e6
#define MOST_HEAD_NS 50e6
#define FUSE_FACTOR 4
#define SLOW_CLOSE_NS 100e6 /* a link, without multi-links */
#define CLOSE_CHECK_NS 20e6
#define SLICE_NS 200000
#define SMOOTHING 8
#define STRATA 8
/* After so many cheap heads in a row, the probes stay in. Fewer would spend the budget on lulls. */
#define QUIET_HEADS 32
#define COLD_SHARE 0.1 /* of the budget, for the sites that stay in */

enum stage {
    STAGE_IN,      /* for as long as the credit lasts */
    STAGE_HEAD,    /* the part of a burst that stands for the pause before it */
    STAGE_CLOSING, /* the target still pays for links that are slow to close */
    STAGE_PAUSE,
    STAGE_OVER,
};

struct bursts {
    struct budget *budget;
    struct switchboard board;
    enum stage stage;
    double first_began;
    double promoted_at;
    double began; /* the stage */
    double deadline;
    double mean_pause;
    double fixed_cost; /* of recent bursts: what they cost outside their heads */
    double patching;   /* how long the last burst took to put in */
    double fuse;
    double cost_rate;                  /* of recent heads: their cost over their length */
    double counted_cost, counted_work; /* at the last reading, with probes in */
    double trap_share;                 /* of the CPU time then */
    bool has_warned;
    int quiet_heads;
    int strata[STRATA];
    int strata_left;
};

static double clock_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return 1e9 * (double)now.tv_sec + (double)now.tv_nsec;
}

static double now_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

static void enter(struct bursts *bursts, enum stage stage, double length)
{
    bursts->stage = stage;
    bursts->began = now_ns();
    bursts->deadline = bursts->began + length;
}

/* What a head may cost: no less than the rest of its burst. */
static double head_cost(const struct bursts *bursts)
{
    double period = CLAMP((bursts->began - bursts->first_began) / ENOUGH_HEADS, FIRST_PERIOD_NS,
                          LAST_PERIOD_NS);
    double cost =
        MAX(budget_burst(bursts->budget, period) - bursts->fixed_cost, bursts->fixed_cost);

    return CLAMP(cost, LEAST_COST_NS, MOST_COST_NS);
}

static void stay_in(struct session *session)
{
    struct bursts *bursts = session->bursts;

    session->kernel->control->fuse_ns = (int64_t)MAX(budget_credit(bursts->budget), LEAST_COST_NS);
    /* When this fuse burns, only what did it is to be made hot. */
    switchboard_promote(&bursts->board, INFINITY);
    bursts->promoted_at = now_ns();
    enter(bursts, STAGE_IN, INFINITY);
}

bool bursts_start(struct session *session, GError **error)
{
    struct control *control = session->kernel->control;

    if (!session->request->max_overhead)
        return true;
    struct bursts *bursts = session->bursts = g_new0(struct bursts, 1);

    bursts->board.kernel = session->kernel;
    bursts->first_began = bursts->promoted_at = now_ns();
    bursts->budget = budget_new(session->request->max_overhead, now_ns());
    bursts->mean_pause = MAX(FIRST_PERIOD_NS, LEAST_COST_NS * 100 / session->request->max_overhead);
    bursts->cost_rate = 1;
    session->board = &bursts->board;
    session->extrapolation = extrapolation_new();
    for (int stepped = 0; stepped < 2; stepped++)
        control->trap_ns[stepped] = (uint32_t)probe_cost_ns(
            &(struct cost){.hits = 1, .stepped_hits = stepped}, &session->trial);
    stay_in(session);
    /* Getting ready may take seconds, in which nobody would watch the cost. */
    bursts->board.is_in[COLD] = bursts->board.is_in[HOT] = session->request->command;
    return meters_start(session->kernel, error);
}

/* On a busy machine a short slice gets us a CPU sooner, and no more of it (Linux 6.12). */
static void ask_for_short_slices(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes;

    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) == 0 &&
        attributes.policy == SCHED_OTHER) {
        attributes.runtime = SLICE_NS;
        syscall(SYS_sched_setattr, 0, &attributes, 0);
    }
}

void bursts_put_first_in(struct session *session)
{
    if (!session->bursts)
        return;
    ask_for_short_slices();
    if (session->request->command)
        return;
    planting_switch(session, COLD, true);
    planting_switch(session, HOT, true);
    meters_switch(session->kernel, true);
}

void bursts_free(struct bursts *bursts)
{
    if (bursts)
        budget_free(bursts->budget);
    g_free(bursts);
}

static void read_meter(void *data, const void *key, const void *value)
{
    struct session *session = data;
    struct bursts *bursts = session->bursts;
    const struct meter *meter = value;
    uint32_t image = *(const uint32_t *)key;

    for (int counted = 0; counted < 2; counted++) {
        struct split split = split_spending(&meter->while_enabled[counted], &session->trial);

        /* Such links trap without running our programs. The hottest may go first or last. */
        if (bursts->stage == STAGE_CLOSING && !counted) {
            split.cost_ns = split.cpu_ns * bursts->trap_share;
            split.work_ns[LIKELY_TRAPS] = split.cpu_ns - split.cost_ns / 2;
        }
        double work = split.work_ns[LIKELY_TRAPS], cost = split.cost_ns;

        budget_charge(bursts->budget, image, work, cost);
        bursts->counted_cost += counted ? cost : 0;
        bursts->counted_work += counted ? work : 0;
        /* Before the first pause, uncounted time is that before profiling began. */
        if ((counted || session->kernel->control->burst) &&
            g_hash_table_contains(session->images, GUINT_TO_POINTER(image)))
            extrapolation_spend(session->extrapolation, image, counted, &split);
    }
}

static void read_meters(struct session *session)
{
    struct bursts *bursts = session->bursts;

    bursts->counted_cost = bursts->counted_work = 0;
    images_read_events(session);
    meters_drain(session->kernel, read_meter, session);
    budget_close_round(bursts->budget, now_ns());
}

/* Exponential with mean 1; each run of STRATA has one from every part of the range. */
static double draw_pause(struct bursts *bursts)
{
    if (bursts->strata_left == 0)
        for (; bursts->strata_left < STRATA; bursts->strata_left++)
            bursts->strata[bursts->strata_left] = bursts->strata_left;
    int *drawn = &bursts->strata[g_random_int_range(0, bursts->strata_left)], stratum = *drawn;

    *drawn = bursts->strata[--bursts->strata_left];
    return -log1p(-(stratum + g_random_double()) / STRATA);
}

/* Returns the CPU time that it took. */
static double put_probes_in(struct session *session, enum heat heat)
{
    double before = clock_ns(CLOCK_THREAD_CPUTIME_ID);

    planting_switch(session, heat, true);

    double patching = clock_ns(CLOCK_THREAD_CPUTIME_ID) - before;

    /* The target pays for it too, in flushed mappings and page faults, in and out. */
    budget_charge_all(session->bursts->budget, patching);
    return patching;
}

static void check_cold_sites(struct session *session)
{
    struct bursts *bursts = session->bursts;
    struct control *control = session->kernel->control;
    double now = now_ns();
    double allowed = COLD_SHARE * budget_burst(bursts->budget, now - bursts->promoted_at);

    if (switchboard_promote(&bursts->board, allowed) && bursts->board.is_in[COLD])
        put_probes_in(session, COLD);
    bursts->promoted_at = now;
    control->fuse_ns = (int64_t)head_cost(bursts);
}

static void begin_pause(struct session *session)
{
    struct bursts *bursts = session->bursts;
    struct control *control = session->kernel->control;
    double now = now_ns(), fixed_cost = bursts->patching + (double)control->switching_ns;
    double wanted = budget_pause(bursts->budget, now, 3 * (head_cost(bursts) + fixed_cost));
    double smoothing = bursts->stage == STAGE_CLOSING ? 1 : MIN(control->burst + 1, SMOOTHING);

    /* Uneven means would leave the estimate to a few heavy heads. */
    bursts->mean_pause += (MAX(wanted, LEAST_PAUSE_NS) - bursts->mean_pause) / smoothing;
    bursts->fixed_cost += (fixed_cost - bursts->fixed_cost) / smoothing;
    control->switching_ns = 0;
    control->fuse_ns = (int64_t)head_cost(bursts);
    budget_begin_cycle(bursts->budget, now);
    enter(bursts, STAGE_PAUSE, bursts->mean_pause * draw_pause(bursts));
}

/* Returns how many links close slowly. */
static guint take_probes_out(struct session *session)
{
    guint slow_links = planting_switch(session, HOT, false);

    session->kernel->control->burst++;
    session->kernel->control->fuse_ns = (int64_t)head_cost(session->bursts);
    /* Other threads close them, and may need our CPU for it. */
    g_usleep((gulong)(MIN(session->bursts->patching, LEAST_PAUSE_NS) / 1000));
    return slow_links;
}

static void after_burst(struct session *session, guint slow_links)
{
    struct bursts *bursts = session->bursts;
    double seconds = slow_links * SLOW_CLOSE_NS / 1e9, budget = session->request->max_overhead;

    if (!slow_links) {
        begin_pause(session);
        return;
    }
    bursts->trap_share = bursts->counted_cost / MAX(bursts->counted_cost + bursts->counted_work, 1);
    if (!bursts->has_warned)
        host_warn(&session->host,
                  "without multi-links (Linux 6.10), taking %u probes out takes about %.1f s, in "
                  "which the target loses up to %.0f%%; so --max-overhead %g holds only on "
                  "average, with one burst in about %.0f s",
                  slow_links, seconds, 100 * bursts->trap_share, budget,
                  ceil(seconds * bursts->trap_share * 100 / budget));
    bursts->has_warned = true;
    enter(bursts, STAGE_CLOSING, CLOSE_CHECK_NS);
}

static void begin_head(struct session *session)
{
    struct bursts *bursts = session->bursts;
    struct control *control = session->kernel->control;

    control->touched_count = 0;
    bursts->fuse = FUSE_FACTOR * head_cost(bursts);
    bursts->patching = put_probes_in(session, HOT);
    control->fuse_ns = (int64_t)bursts->fuse;
    /* The length is set beforehand: heads that ended on their cost would all end in a rush. */
    enter(bursts, STAGE_HEAD, MIN(head_cost(bursts) / bursts->cost_rate, MOST_HEAD_NS));
    meters_switch(session->kernel, true);
}

static void end_head(struct session *session, bool last)
{
    struct bursts *bursts = session->bursts;

    meters_switch(session->kernel, false);

    double length = now_ns() - bursts->began;
    double cost = bursts->fuse - (double)session->kernel->control->fuse_ns;

    bursts->cost_rate += (cost / length - bursts->cost_rate) / SMOOTHING;
    bursts->quiet_heads =
        cost <= budget_burst(bursts->budget, length) ? bursts->quiet_heads + 1 : 0;

    bool stays = bursts->quiet_heads >= QUIET_HEADS && budget_credit(bursts->budget) > 0;
    guint slow_links = stays || last ? 0 : take_probes_out(session);

    extrapolation_begin_head(session->extrapolation, length, bursts->mean_pause);
    read_meters(session);
    rows_read(session, true);
    extrapolation_end_head(session->extrapolation);
    if (last)
        return;
    if (!stays) {
        after_burst(session, slow_links);
        return;
    }
    session->kernel->control->burst++;
    stay_in(session);
    meters_switch(session->kernel, true);
}

static void check_credit(struct session *session)
{
    meters_switch(session->kernel, true);
    read_meters(session);
    if (budget_credit(session->bursts->budget) > 0) {
        stay_in(session);
        return;
    }
    meters_switch(session->kernel, false);
    session->bursts->quiet_heads = 0;
    /* Naming the first stacks may take long, and a cold site may turn hot meanwhile. */
    planting_switch(session, COLD, false);

    guint slow_links = take_probes_out(session);

    check_cold_sites(session);
    after_burst(session, slow_links);
    /* What has been counted so far stands for nothing else. */
    read_meters(session);
    rows_read(session, false);
    put_probes_in(session, COLD);
}

static bool fuse_has_burnt(const struct session *session)
{
    enum stage stage = session->bursts->stage;

    return stage != STAGE_CLOSING && stage != STAGE_OVER && session->kernel->control->fuse_ns <= 0;
}

void bursts_watch(struct session *session)
{
    if (session->bursts && !session->board->is_in[HOT] && fuse_has_burnt(session))
        check_cold_sites(session);
}

gint64 bursts_deadline(const struct session *session)
{
    if (!session->bursts)
        return G_MAXINT64;
    /* Its event may have been read in passing. */
    if (fuse_has_burnt(session))
        return 0;
    return isinf(session->bursts->deadline) ? G_MAXINT64
                                            : (gint64)ceil(session->bursts->deadline / 1000);
}

void bursts_step(struct session *session)
{
    struct bursts *bursts = session->bursts;

    if (!bursts || g_get_monotonic_time() < bursts_deadline(session))
        return;
    if (bursts->stage == STAGE_IN) {
        check_credit(session);
    } else if (bursts->stage == STAGE_HEAD) {
        end_head(session, false);
    } else if (bursts->stage == STAGE_PAUSE) {
        bursts_watch(session);
        if (now_ns() >= bursts->deadline)
            begin_head(session);
    } else if (links_are_closed()) {
        meters_switch(session->kernel, false);
        read_meters(session);
        begin_pause(session);
    } else {
        bursts->deadline = now_ns() + CLOSE_CHECK_NS;
    }
}

void bursts_settle(struct session *session, bool last)
{
    struct bursts *bursts = session->bursts;

    if (!bursts || bursts->stage == STAGE_OVER)
        return;
    if (bursts->stage == STAGE_HEAD) {
        end_head(session, last);
    } else if (bursts->stage == STAGE_IN && !last) {
        check_credit(session);
    } else {
        meters_switch(session->kernel, false);
        read_meters(session);
    }
    if (bursts->stage == STAGE_PAUSE && !last)
        check_cold_sites(session);
    if (last)
        enter(bursts, STAGE_OVER, INFINITY);
}
