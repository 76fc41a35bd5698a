#include "why/prober.h"

#include "profile/survey.h"
#include "target/procfs.h"

#define SHARE 0.015 /* of each core that the targets use, and at least of one */
/* Looks cost busy targets throughput too, by the caches that they share. */
#define BUSY_SHARE 0.0125
#define BUSY_LOAD 0.75
#define MOST_SAVED_NS 120e6 /* of credit, while we look or wait */
/* What one window may cost at a stretch, and so add to a request. */
#define LEAST_ALLOWANCE_NS 15e6
#define MOST_ALLOWANCE_NS 30e6
#define MOST_COST_NS 100e6 /* of a long window, whose blocks must fit on the ledger */
#define TURN_US 1500000    /* how long a cheap window lasts if others are waiting */
#define GAP_US 150000      /* after a dear window, so that one request meets only one */
#define TICK_US 2000
#define LONGEST_TICK_US 20000
#define LONGEST_PERIOD_NS 1.5e9 /* of work that comes in bursts */
#define SURGE_BYTES (256 << 10)
#define IDLE_LOAD 0.0005
#define READ_IF_DEAR 512 /* blocks, while the probes are still in */
#define READ_IF_CHEAP 8192
/* A link of the slow kind takes so long to close, while probes may slow the work so many times. */
#define SLOW_CLOSE_NS 60e6
#define WORST_SLOWDOWN 10

enum reach_of_window {
    NATIVE_BLOCKS,
    ALL_BLOCKS,
    WINDOW_KINDS
};

static const unsigned origins_of[WINDOW_KINDS] = {
    [NATIVE_BLOCKS] = 1U << ORIGIN_NATIVE, [ALL_BLOCKS] = ~(1U << ORIGIN_PAGES)};

struct target {
    pid_t pid;
    gint64 met_at;
    int64_t cpu_then, memory_then;
    bool is_dear[WINDOW_KINDS]; /* the last such window ran out of its allowance */
    bool is_refused;
    /* As of the last choice. */
    double load, weight;
};

struct prober {
    struct run *run;
    struct witnesses *witnesses;
    struct pause *pause;
    GHashTable *targets; /* by PID */
    double object_share;
    double load; /* of all targets, in cores */
    double credit, cost;
    gint64 earned_at;
    int64_t count;
    bool were_too_slow;
    GError *refusal; /* the first */
};

struct choice {
    struct target *target;
    enum reach_of_window kind;
    bool has_rivals;
};

struct prober *prober_new(struct run *run, struct witnesses *witnesses, struct pause *pause)
{
    return NEW(struct prober, run, witnesses, pause,
               g_hash_table_new_full(NULL, NULL, NULL, g_free), .object_share = 0.5,
               .credit = MOST_ALLOWANCE_NS, .earned_at = pause->began);
}

void prober_free(struct prober *prober)
{
    g_hash_table_unref(prober->targets);
    g_clear_error(&prober->refusal);
    g_free(prober);
}

void prober_set_object_share(struct prober *prober, double share)
{
    prober->object_share = CLAMP(share, 0.15, 0.85);
}

bool prober_sees_busy_targets(const struct prober *prober)
{
    return prober->load > BUSY_LOAD;
}

/* Returns what was added. */
static double earn(struct prober *prober)
{
    gint64 now = g_get_monotonic_time();
    double share = prober_sees_busy_targets(prober) ? BUSY_SHARE : SHARE;
    double earned = share * MAX(prober->load, 1) * 1000 * (double)(now - prober->earned_at);

    prober->credit = MIN(prober->credit + earned, MOST_SAVED_NS);
    prober->earned_at = now;
    return earned;
}

static void spend(struct prober *prober, double ns)
{
    prober->credit -= ns;
    prober->cost += ns;
}

/* ---- Choosing a process ---- */

static int64_t memory_of(pid_t pid)
{
    struct resident resident = {0};

    proc_resident(proc_live_thread(pid, 0), &resident);
    return resident.anonymous;
}

static struct target *update_target(struct prober *prober, pid_t pid)
{
    struct target *target = g_hash_table_lookup(prober->targets, GINT_TO_POINTER(pid));
    gint64 now = g_get_monotonic_time();

    if (!target) {
        target = NEW(struct target, pid, now, proc_cpu_ns(pid), .memory_then = memory_of(pid));
        g_hash_table_insert(prober->targets, GINT_TO_POINTER(pid), target);
    }
    target->load =
        (double)(proc_cpu_ns(pid) - target->cpu_then) / 1000 / (double)MAX(now - target->met_at, 1);
    /* A process may also grow into memory that it had freed. */
    target->weight = (target->load > IDLE_LOAD ? SURGE_BYTES : 1) +
                     (double)MAX(memory_of(pid) - target->memory_then, 0);
    return target;
}

static bool can_afford(struct prober *prober, const struct target *target, struct window_size size)
{
    double worst = WORST_SLOWDOWN * target->load * SLOW_CLOSE_NS * size.probes;
    double whole = SHARE * 1000 * (double)prober->pause->request->duration_us;
    /* Each such link also waits for the one before it, and the next look for them all. */
    bool is_brief =
        SLOW_CLOSE_NS * size.probes < 500.0 * (double)prober->pause->request->duration_us;
    bool is_known = g_get_monotonic_time() - target->met_at > TURN_US / 2;

    if (!size.closes_slowly || (is_known && is_brief && prober->cost + worst < whole))
        return true;
    prober->were_too_slow |= is_known;
    return false;
}

/* WINDOW_KINDS if the target can have none. */
static enum reach_of_window choose_kind(struct prober *prober, const struct target *target,
                                        bool *has_both)
{
    struct window_size native =
        steer_size_window(prober->run, target->pid, origins_of[NATIVE_BLOCKS]);
    struct window_size all = steer_size_window(prober->run, target->pid, origins_of[ALL_BLOCKS]);
    bool has_objects = all.probes > native.probes && can_afford(prober, target, all);

    *has_both = has_objects && target->is_dear[ALL_BLOCKS];
    if (has_objects && (!*has_both || !native.probes || g_random_double() < prober->object_share))
        return ALL_BLOCKS;
    return native.probes && can_afford(prober, target, native) ? NATIVE_BLOCKS : WINDOW_KINDS;
}

static bool choose(struct prober *prober, struct choice *choice)
{
    g_autoptr(GArray) pids = pause_list_targets(prober->pause, prober->pause->request->follows);
    double weights = 0;
    bool has_both = false;

    *choice = (struct choice){0};
    prober->load = 0;
    FOR_EACH (const pid_t, pid, pids) {
        struct target *target = update_target(prober, *pid);

        prober->load += target->load;
        if (!target->is_refused && g_random_double() * (weights += target->weight) < target->weight)
            choice->target = target;
    }
    /* Until then, nothing tells the busy processes from the idle. */
    if (!choice->target || g_get_monotonic_time() - choice->target->met_at < GAP_US)
        return false;
    choice->kind = choose_kind(prober, choice->target, &has_both);
    choice->has_rivals = has_both || pids->len > 1;
    return choice->kind != WINDOW_KINDS;
}

/* ---- One window ---- */

/*
 * A short window that opened in a sleep would see only how each request begins. So it waits for a
 * random amount of work, or half of the time for a surge of new pages if that comes first.
 */
static bool await_work(struct prober *prober, const struct target *target, gint64 until)
{
    double work = g_random_double() * MIN(target->load, 1) * LONGEST_PERIOD_NS;
    int64_t due = proc_cpu_ns(target->pid) + (int64_t)work, memory = memory_of(target->pid);
    gint64 patience = g_get_monotonic_time() + (gint64)(2 * LONGEST_PERIOD_NS / 1000);
    bool heeds_surges = g_random_boolean();

    while (pause_sleep(prober->pause, TICK_US) && g_get_monotonic_time() < until) {
        int64_t before = memory;

        memory = heeds_surges ? memory_of(target->pid) : memory;
        if (memory - before >= SURGE_BYTES || g_get_monotonic_time() > patience ||
            (proc_cpu_ns(target->pid) >= due && proc_any_thread_runs(target->pid)))
            return true;
    }
    return false;
}

/* While hundreds of probes go in, and again as they go out, a request waits for those too. */
static double choose_allowance(gint64 opening_us)
{
    double most = MAX(MOST_ALLOWANCE_NS - 1000 * (double)opening_us, LEAST_ALLOWANCE_NS);

    return g_random_double_range(LEAST_ALLOWANCE_NS, most);
}

/* Returns whether the allowance ran out. */
static bool keep_open(struct prober *prober, double allowance, int64_t *charged, gint64 until)
{
    double left = allowance, whole = 0;

    for (;;) {
        int64_t so_far = steer_cost_ns(prober->run);
        double cost = (double)(so_far - *charged);
        gint64 now = g_get_monotonic_time();

        *charged = so_far;
        whole += cost;
        left = MIN(left + earn(prober), allowance) - cost;
        spend(prober, cost);
        if (left <= 0)
            return true;
        gint64 step = (gint64)(left / 1000) / g_get_num_processors();

        if (now >= until || whole > MOST_COST_NS ||
            !pause_sleep_probed(prober->pause, CLAMP(step, TICK_US / 2, LONGEST_TICK_US)))
            return false;
    }
}

static void take_window(struct prober *prober, const struct choice *choice, gint64 until,
                        GError **error)
{
    struct target *target = choice->target;
    struct run *run = prober->run;
    int64_t charged = steer_cost_ns(run);
    gint64 began = g_get_monotonic_time();

    if (steer_open_window(run, target->pid, origins_of[choice->kind], error)) {
        gint64 opening_us = g_get_monotonic_time() - began;
        bool is_dear = target->is_dear[choice->kind] =
            keep_open(prober, choose_allowance(opening_us), &charged, until);
        g_autoptr(GArray) blocks = steer_list_blocks(run, target->pid);

        witnesses_read(prober->witnesses, target->pid, blocks,
                       is_dear ? READ_IF_DEAR : READ_IF_CHEAP);
        prober->count++;
        /* No meter sees the traps while probes go in, and as long again while they go out. */
        spend(prober, 2000 * (double)opening_us * MIN(target->load, 1));
    }
    g_autoptr(GHashTable) rows = steer_close_window(run);

    witnesses_confirm(prober->witnesses, rows);
    spend(prober, (double)(steer_cost_ns(run) - charged));
}

/* Returns `until`, or later if loading the programs took most of the time. */
static gint64 try_window(struct prober *prober, const struct choice *choice, gint64 until)
{
    struct target *target = choice->target;
    gint64 left = until - g_get_monotonic_time();
    GError *error = NULL;
    bool is_loaded = steer_load_window(prober->run, target->pid, origins_of[choice->kind], &error);

    until = MAX(until, g_get_monotonic_time() + left / 2);
    if (is_loaded && (!target->is_dear[choice->kind] || await_work(prober, target, until)))
        take_window(prober, choice,
                    choice->has_rivals ? MIN(until, g_get_monotonic_time() + TURN_US) : until,
                    &error);
    target->is_refused = error != NULL;
    if (error)
        g_propagate_error(prober->refusal ? NULL : &prober->refusal, error);
    return until;
}

void prober_run(struct prober *prober, gint64 until)
{
    gint64 next = 0;

    while (pause_sleep(prober->pause, MIN(next, until) - g_get_monotonic_time()) &&
           g_get_monotonic_time() < until) {
        struct choice choice;

        steer_keep_up(prober->run);
        earn(prober);
        if (g_get_monotonic_time() < next)
            continue;
        bool is_tried = prober->credit >= LEAST_ALLOWANCE_NS && choose(prober, &choice);

        if (is_tried)
            until = try_window(prober, &choice, until);
        if (!is_tried || choice.target->is_dear[choice.kind])
            next = g_get_monotonic_time() + GAP_US;
    }
}

void prober_report(const struct prober *prober, struct profile *profile)
{
    profile->survey->windows = prober->count;
    profile->run.probe_cost_ns = (int64_t)prober->cost;
    if (prober->refusal)
        diagnose(&profile->quality, DIAG_PROBES_REFUSED, 0, "makers may be missing: %s",
                 prober->refusal->message);
    if (prober->were_too_slow)
        diagnose_with(&profile->quality, DIAG_SLOW_DETACH, 0,
                      "they are quick from Linux 6.10 on, while the main thread lives",
                      "%s, as probes are slow to remove here and would have cost too much",
                      prober->count ? "some windows of probes were left out, and with them makers"
                                    : "no maker was looked for");
}
