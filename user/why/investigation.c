/* The order of an investigation: a look, windows of probes, another look, and so on. */
#include "clock.h"
#include "probe/capabilities.h"
#include "profile/amounts.h"
#include "profile/holdings.h"
#include "target/family.h"
#include "target/memory/headroom.h"
#include "target/procfs.h"
#include "why/join.h"
#include "why/prober.h"
#include "why/yielding.h"

#define GAPS 6 /* between looks, if those are quick */
#define GAPS_OF_LONG_WATCH 12
#define LONG_WATCH_US (120L * G_USEC_PER_SEC)
#define LEAST_GAPS 3
#define LOOKING_SHARE 0.2 /* of the watch, beyond which there are fewer looks */
#define GAPS_IF_BUSY 4
#define LOOKING_SHARE_IF_BUSY 0.05
#define JITTER 0.3 /* of a gap, so that looks do not fall in step with the target */
#define QUICK_LOOK_US (3L * G_USEC_PER_SEC)
#define LAST_PATIENCE_US (3L * G_USEC_PER_SEC)
#define TRIFLE_BYTES (64 << 10) /* half of the least leak that gets a verdict */
#define RETAKES 5
#define RETAKING_NS 1000000000 /* of our CPU time */
#define RETAKE_GAP_US 100000
#define LEAST_DOUBT (2 << 20)
#define DOUBT_SHARE 10 /* one in so many of the memory */
#define LEAST_PAGE_GROWTH (256 << 10)
#define PAGE_GROWTH_SHARE 10      /* one in so many of all growth */
#define PROBING_BYTES (160 << 20) /* of our own, for programs, maps and symbols */

static const struct capacity capacity = {.blocks = 1 << 17, .stacks = 1 << 15, .processes = 4096};

struct investigation {
    const struct why_request *request;
    struct pause pause;
    struct snapshot_tools tools;
    GPtrArray *looks;
    struct request probing;
    struct observations seen;
    struct prober *prober; /* NULL without BPF */
    GError *why_no_makers, *why_cut_short;
};

static struct look *look_at(const struct investigation *it, guint from_last)
{
    return it->looks->pdata[it->looks->len - 1 - from_last];
}

/* ---- Instruments ---- */

static void begin_probing(struct investigation *it)
{
    GError **error = &it->why_no_makers;

    it->probing = (struct request){.pids = pause_list_targets(&it->pause, false),
                                   .plan = plan_of_windows(),
                                   .follow = it->request->follows,
                                   .children = it->request->follows,
                                   .capacity = capacity,
                                   .max_rows = capacity.stacks};
    if (!check_privilege(error))
        return;
    FOR_EACH (const pid_t, pid, it->probing.pids)
        if (!headroom_check_for(*pid, PROBING_BYTES, error))
            return;
    it->seen.run = steer_begin(&it->probing, error);
    if (it->seen.run)
        it->prober = prober_new(it->seen.run, it->seen.witnesses, &it->pause);
}

/* In rows that have no blocks, and in blocks that fill up: no window would see who does that. */
static bool grows_by_pages(const struct look *first, const struct look *last)
{
    static const char *const blameless[] = {
        ROW_FILES,       ROW_STACKS,    ROW_HEADERS,      ROW_MALLOC_FREE,
        ROW_PYTHON_FREE, ROW_LAZY_FREE, HOLDER_UNSETTLED, NULL};

    int64_t least = LEAST_PAGE_GROWTH;

    FOR_EACH_VALUE (const struct held, held, last->holders)
        least += held->resident / PAGE_GROWTH_SHARE;
    FOR_EACH_VALUE (const struct held, held, first->holders)
        least -= held->resident / PAGE_GROWTH_SHARE;
    least = MAX(least, LEAST_PAGE_GROWTH);
    FOR_EACH_POINTER (const struct profile_process, process, last->profile->data.processes)
        if (process->heap)
            return false;
    FOR_EACH (const struct held_by_process, part, last->by_process) {
        const struct held *then = look_held(first, part->holder),
                          *now = look_held(last, part->holder);
        int64_t growth = now->resident - then->resident;

        if (growth > least && now->live - then->live < growth / 2 &&
            !g_strv_contains(blameless, part->holder))
            return true;
    }
    return false;
}

static int64_t live_bytes_in(const struct look *look)
{
    int64_t bytes = 0;

    FOR_EACH_VALUE (const struct held, held, look->holders)
        bytes += held->live;
    return bytes;
}

static void choose_instruments(struct investigation *it)
{
    const struct look *first = it->looks->pdata[0], *last = look_at(it, 0);
    int64_t growth = live_bytes_in(last) - live_bytes_in(first);

    if (growth > 0)
        prober_set_object_share(it->prober,
                                (double)(last->pool_bytes - first->pool_bytes) / (double)growth);
    if (!it->seen.follows_pages && !it->why_no_makers && grows_by_pages(first, last))
        it->seen.follows_pages =
            collect_start(it->seen.run, 1U << ORIGIN_PAGES, &it->why_no_makers);
}

/* ---- Looks ---- */

/* While a worker is replaced, a look may see both the old one and the new, and the next look one.
 */
static bool has_replacements(const struct investigation *it, const struct look *look)
{
    const struct look *first = it->looks->pdata[0];
    guint count = g_hash_table_size(look->processes), fewest = G_MAXUINT;
    bool has_newcomers = false;

    FOR_EACH_POINTER (const struct look, earlier, it->looks)
        fewest = MIN(fewest, g_hash_table_size(earlier->processes));
    FOR_EACH (const struct held_by_process, part, look->by_process)
        has_newcomers |= !g_hash_table_contains(first->processes, GINT_TO_POINTER(part->pid));
    return count >= (has_newcomers ? fewest : g_hash_table_size(look_at(it, 0)->processes));
}

/* Unless others took their place, what is left would not tell why the processes were so big. */
static bool lacks_most(const struct investigation *it, const struct look *look, GError **error)
{
    const struct look *before = look_at(it, 0);
    int64_t gone = 0;

    FOR_EACH (const struct held_by_process, part, before->by_process)
        gone +=
            g_hash_table_contains(look->processes, GINT_TO_POINTER(part->pid)) ? 0 : part->resident;
    return gone > look_resident(before) / 2 && gone > NOTABLE_BYTES &&
           !has_replacements(it, look) && look_resident(look) < look_resident(before) / 2 &&
           !fail(error, "the processes that had most of the memory ended");
}

/* A large block that is replaced all the time, as by `text += more`, may slip through a look. */
static struct look *take_best_look(struct investigation *it, struct snapshot_request request,
                                   GError **error)
{
    const struct look *before = it->looks->len ? look_at(it, 0) : NULL;
    int64_t give_up = clock_ns(CLOCK_PROCESS_CPUTIME_ID) + RETAKING_NS;
    struct yielding *yielding = yielding_begin();
    struct look *best = look_take(request, &it->seen, error), *other;

    /* The others have to be quick. */
    yielding_end(yielding);
    for (int i = 0; best && i < RETAKES && clock_ns(CLOCK_PROCESS_CPUTIME_ID) < give_up; i++) {
        int64_t doubt = look_doubt(best, before);

        if (doubt < MAX(LEAST_DOUBT, look_resident(best) / DOUBT_SHARE))
            break;
        g_usleep(g_random_int_range(0, RETAKE_GAP_US));
        if (!(other = look_take(request, &it->seen, NULL)))
            break;
        bool is_better = look_doubt(other, before) < doubt / 2 &&
                         g_hash_table_size(other->processes) >= g_hash_table_size(best->processes);

        look_free(is_better ? best : other);
        best = is_better ? other : best;
    }
    return best;
}

static bool take_look(struct investigation *it, bool is_last, GError **error)
{
    g_autoptr(GArray) pids = it->looks->len ? pause_list_targets(&it->pause, false)
                                            : g_array_copy((GArray *)it->request->pids);
    struct snapshot_request request = {pids, it->request->follows, .tools = &it->tools};

    /* Any look may turn out to be the last, and a limit must not rest on a rough one. */
    if (it->request->duration_us && !it->request->must_be_sure) {
        request.is_rough = !is_last;
        request.trifle_bytes = TRIFLE_BYTES;
        request.patience_us = is_last ? LAST_PATIENCE_US : 1;
    }
    if (pids->len == 0)
        return fail(error, "%s",
                    it->request->pids->len > 1 ? "the processes ended" : "the process ended");
    pause_show(&it->pause, "reading memory");
    if (it->seen.run)
        collect_refresh(it->seen.run);

    struct look *look = take_best_look(it, request, error);

    if (look && it->looks->len && lacks_most(it, look, error))
        g_clear_pointer(&look, look_free);
    if (!look)
        return false;
    if (it->looks->len)
        look_drop_profile(look_at(it, 0));
    g_ptr_array_add(it->looks, look);
    return true;
}

/* When the next look is due. The slower looks are, the fewer there are. */
static gint64 plan_look(const struct investigation *it, bool *is_last)
{
    const struct look *last = look_at(it, 0);
    gint64 length = it->request->duration_us, end = it->pause.began + length;
    double took = (double)(last->ended - last->began), left = (double)(end - last->began);
    int most = length < LONG_WATCH_US ? GAPS : GAPS_OF_LONG_WATCH;
    double usual =
        MAX((double)length / most, MIN(took / LOOKING_SHARE, (double)length / LEAST_GAPS));

    if (it->prober && prober_sees_busy_targets(it->prober))
        usual = MAX(usual, MIN(took / LOOKING_SHARE_IF_BUSY, (double)length / GAPS_IF_BUSY));
    int gaps = (int)(left / MAX(usual, 1.5 * took) + 0.5);

    *is_last = gaps <= 1;

    gint64 due =
        *is_last
            ? end
            : last->began + (gint64)(left / gaps * g_random_double_range(1 - JITTER, 1 + JITTER));

    /* Windows need time too. */
    return MAX(due, g_get_monotonic_time() + length / (2L * most));
}

static void wait_until(struct investigation *it, gint64 due)
{
    if (it->prober)
        prober_run(it->prober, due);
    while (pause_sleep(&it->pause, due - g_get_monotonic_time()) && g_get_monotonic_time() < due)
        continue;
}

static bool is_worth_a_last_look(const struct investigation *it)
{
    const struct look *last = look_at(it, 0);
    gint64 took = last->ended - last->began;

    return g_get_monotonic_time() - last->ended > MIN(took, G_USEC_PER_SEC) / 4 &&
           (took < QUICK_LOOK_US || it->looks->len == 1);
}

/* Looks may be so slow that two fill the watch, and two show no trend. */
static bool needs_third_look(const struct investigation *it)
{
    return it->looks->len == 2 && !it->pause.was_interrupted &&
           live_bytes_in(look_at(it, 0)) - live_bytes_in(look_at(it, 1)) > LEAST_PAGE_GROWTH;
}

static void watch(struct investigation *it)
{
    for (bool is_last = false; !is_last || needs_third_look(it);) {
        wait_until(it, plan_look(it, &is_last));
        is_last |= it->pause.was_interrupted;
        if ((it->pause.was_interrupted && !is_worth_a_last_look(it)) ||
            !take_look(it, is_last, &it->why_cut_short))
            return;
        if (it->prober && (!is_last || needs_third_look(it)))
            choose_instruments(it);
    }
}

/* ---- The whole ---- */

static void announce(const struct why_request *request)
{
    pid_t pid = g_array_index(request->pids, pid_t, 0);
    g_autofree char *comm = proc_comm(pid), *length = format_seconds(1000 * request->duration_us);

    say("watching %s (%d)%s for %s; Ctrl-C ends early", comm ? comm : "?", pid,
        request->pids->len > 1 ? " and others" : "", length);
}

/* Of the processes that were asked for. Workers come and go. */
static void report_ended(const struct investigation *it, struct profile *profile)
{
    FOR_EACH (const pid_t, pid, it->request->pids) {
        void *key = GINT_TO_POINTER(*pid);

        if (g_hash_table_contains(look_at(it, it->looks->len - 1)->processes, key) &&
            !g_hash_table_contains(look_at(it, 0)->processes, key))
            diagnose(&profile->quality, DIAG_CUT_SHORT, *pid,
                     "process %d ended during the watch, so its memory counts as given back", *pid);
    }
}

static struct profile *sum_up(struct investigation *it)
{
    struct profile *profile = join_looks(it->looks, it->prober != NULL);
    gint64 start_time = g_array_index(it->pause.start_times, gint64, 0);
    g_autofree char *length = format_seconds(survey_length_ns(profile->survey));

    if (start_time)
        profile->survey->age_ns = MAX(profile->run.start_ms - 1000 * start_time, 0) * 1000000 +
                                  survey_length_ns(profile->survey);
    profile->survey->requested = it->request->pids->len;
    if (!it->why_cut_short)
        report_ended(it, profile);
    if (it->prober)
        prober_report(it->prober, profile);
    if (it->why_no_makers && !it->pause.have_ended)
        diagnose(&profile->quality, DIAG_NO_MAKERS, 0, "makers are missing: %s",
                 it->why_no_makers->message);
    if (it->why_cut_short)
        diagnose(&profile->quality, DIAG_CUT_SHORT, 0,
                 "this is the answer as of %s into the watch: %s", length,
                 it->why_cut_short->message);
    return profile;
}

static void release(struct investigation *it)
{
    g_clear_pointer(&it->prober, prober_free);
    g_clear_pointer(&it->seen.run, steer_end);
    g_clear_pointer(&it->probing.pids, g_array_unref);
    witnesses_free(it->seen.witnesses);
    g_ptr_array_unref(it->looks);
    snapshot_tools_release(&it->tools);
    pause_release(&it->pause);
    g_clear_error(&it->why_no_makers);
    g_clear_error(&it->why_cut_short);
}

bool why_investigate(const struct why_request *request, struct why_outcome *outcome, GError **error)
{
    if (!check_pids(request->pids, error))
        return false;
    struct investigation it = {request, pause_new(request),
                               .looks = g_ptr_array_new_with_free_func(look_free),
                               .seen.witnesses = witnesses_new()};
    bool has_looked = take_look(&it, !request->duration_us, error);

    if (has_looked && request->duration_us && pause_sleep(&it.pause, 0)) {
        if (request->on_progress)
            request->on_progress(NULL);
        announce(request);
        begin_probing(&it);
        watch(&it);
    }
    if (request->on_progress)
        request->on_progress(NULL);
    if (has_looked)
        *outcome = (struct why_outcome){sum_up(&it), it.pause.was_terminated};
    release(&it);
    return has_looked;
}
