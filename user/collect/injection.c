/*
 * A process is entered twice, by threads that wait at its bells. The first maps the sampler. The
 * second, usually the same, waits untraced while the sampler gets its probes, and is then taken
 * back to an allocator that has been hooked.
 */
#include "collect/injection.h"

#include <unistd.h>

#include "collect/files.h"
#include "probe/bell.h"
#include "profile/advice.h"
#include "source/sampler/hooking.h"
#include "source/sampler/sampler.h"
#include "target/image_table.h"
#include "target/memory/mappings.h"
#include "target/procfs.h"

/* A new program that is not held is left alone for this long: most have ended by then. */
#define GRACE_US G_USEC_PER_SEC
#define RETRY_US (2 * (gint64)G_USEC_PER_SEC)
#define LOOK_US_PER_IMAGE 10000 /* so that polls stay short, and rings are answered */
#define MAX_FAILED_ENTRIES 3

struct visit {
    GArray *bells;        /* their links; NULL if there are none */
    uint64_t belled_for;  /* the files, and the thread that the links follow */
    uint64_t other_files; /* as the sources last saw them */
    bool is_hooked;       /* or has been */
    bool was_refused;
    bool has_allocated;
    bool has_sought_sampler;
    int failed_entries;
    gint64 due;       /* no bell before then */
    gint64 next_look; /* at a poll */
};

struct injection {
    const struct parts *parts;
    struct hooking *hooking; /* NULL unless the plan samples */
    bool enters_any;         /* and not only the processes that were entered before */
    bool has_started, arms_bells;
    bool has_hooked;
    GError *refusal;    /* the first after the start */
    GHashTable *visits; /* image table */
    GArray *rings;      /* struct event */
};

static void free_visit(void *visit)
{
    g_clear_pointer(&((struct visit *)visit)->bells, links_close);
    g_free(visit);
}

struct injection *injection_new(const struct parts *parts)
{
    return NEW(struct injection, parts,
               parts->plan->method == METHOD_SAMPLING
                   ? hooking_new(parts->kernel, sources_allocating_functions(parts->sources),
                                 parts->request->command)
                   : NULL,
               parts->plan->injects_sampler, .visits = image_table_new(free_visit),
               .rings = ARRAY_OF(struct event));
}

void injection_free(struct injection *injection)
{
    g_hash_table_unref(injection->visits);
    g_array_unref(injection->rings);
    g_clear_pointer(&injection->hooking, hooking_free);
    g_clear_error(&injection->refusal);
    g_free(injection);
}

static void remove_bells(const struct injection *injection, struct image *image)
{
    struct visit *visit = image_table_find(injection->visits, image);

    if (!visit || !visit->bells)
        return;
    if (bell_was_passed(injection->parts->kernel, image)) {
        visit->has_allocated = true;
        processes_mark_late(injection->parts->processes, image);
    }
    bell_arm(injection->parts->kernel, image, false);
    g_clear_pointer(&visit->bells, links_close);
}

void injection_release_image(struct injection *injection, struct image *image)
{
    remove_bells(injection, image);
    image_table_remove(injection->visits, image);
}

void injection_release_idle(struct injection *injection)
{
    if (injection->hooking)
        hooking_keep_plans_of(injection->hooking, injection->parts->cache);
}

bool injection_takes_command(struct injection *injection)
{
    injection->has_started = injection->arms_bells = true;
    injection->enters_any = hooking_suits_children(injection->parts->kernel, getpid());
    return injection->enters_any;
}

static bool is_wanted(const struct injection *injection, const struct image *image)
{
    return injection->hooking && !image->is_ignored && image->start != START_VFORK &&
           !has_preloaded_sampler(image) && (injection->enters_any || injected_sampler_of(image));
}

bool injection_covers(struct injection *injection, const struct image *image)
{
    if (!is_wanted(injection, image))
        return false;
    struct hooked_state state = hooking_look(injection->hooking, image);

    /* Under -a nothing is written to any process, but another allocprof's hooks will do. */
    return injection->parts->request->all ? state.has_hooks : state.has_allocator;
}

/* Notes the refusal, so that no later advice of this run leads back to the sampler. */
static char *advice_after_refusal(const struct parts *parts, const struct image *image)
{
    image->record->traits |= TRAIT_REFUSES_SAMPLER;
    return advice_on_view(image->record, parts->request->view);
}

static bool refuse(const struct parts *parts, const struct image *image, const GError *cause,
                   GError **error)
{
    g_autofree char *advice = advice_after_refusal(parts, image);

    return fail(error, "cannot load the sampler into %s (%d), as %s; %s", image->comm, image->pid,
                cause->message, advice);
}

/* The cause may pass, as a debugger does, so there will be another try. */
static void put_off(struct injection *injection, struct image *image, struct visit *visit,
                    const GError *cause)
{
    const struct parts *parts = injection->parts;

    remove_bells(injection, image);
    visit->due = g_get_monotonic_time() + RETRY_US;
    if (!proc_live_thread(image->pid, 0))
        return;
    g_autofree char *advice = advice_after_refusal(parts, image);

    visit->was_refused = true;
    if (!injection->refusal)
        refuse(parts, image, cause, &injection->refusal);
    diagnose_with(&parts->profile->quality, DIAG_NOT_INJECTED, image->pid, advice,
                  "cannot hook %s of some %s processes, as %s",
                  visit->is_hooked ? "a later allocator" : "the allocator", image->comm,
                  cause->message);
}

static void warn_of_gaps(const struct injection *injection, const struct image *image)
{
    const struct parts *parts = injection->parts;
    g_autoptr(GPtrArray) gaps = hooking_gaps(injection->hooking, image);
    g_autofree char *exact =
        advice_exact(image->record, parts->plan->follows_frees ? "-m live-bytes" : "--no-frees");
    g_autofree char *advice = g_strconcat("see every block with ", exact, NULL);

    FOR_EACH_POINTER (const char, gap, gaps)
        diagnose_with(&parts->profile->quality, DIAG_SAMPLER_BYPASSED, image->pid, advice,
                      "blocks may be missing: there is no safe place for a hook on %s", gap);
}

/* `entry` is NULL if the hooks were in as we met the process. */
static void begin_sampling(struct injection *injection, struct image *image, struct visit *visit,
                           struct entry *entry)
{
    sources_hook(injection->parts->sources, image, injected_sampler_of(image), entry);
    injection->has_hooked = visit->is_hooked = true;
}

static void set_bells(struct injection *injection, struct image *image, struct visit *visit,
                      struct hooked_state state)
{
    const struct parts *parts = injection->parts;
    g_autoptr(GError) cause = NULL;
    GArray *old = g_steal_pointer(&visit->bells);

    visit->bells = links_new();
    visit->belled_for = state.files + image->thread;
    visit->other_files = state.other_files;
    if (hooking_check(injection->hooking, image, &cause) &&
        hooking_attach_bells(injection->hooking, image, visit->bells, &cause))
        bell_arm(parts->kernel, image, injection->arms_bells);
    else
        put_off(injection, image, visit, cause);
    g_clear_pointer(&old, links_close);
    if (visit->is_hooked && !tracer_is_holding(parts->tracer))
        processes_mark_late(parts->processes, image);
    if (!cause)
        warn_of_gaps(injection, image);
}

static struct visit *visit_of(struct injection *injection, const struct image *image)
{
    struct visit *visit = image_table_find(injection->visits, image);
    bool has_grace = image->start == START_EXEC && !injection->parts->request->command;

    return visit ? visit
                 : image_table_put(
                       injection->visits, image,
                       NEW(struct visit, .due = has_grace ? g_get_monotonic_time() + GRACE_US : 0));
}

static void update(struct injection *injection, struct image *image)
{
    struct visit *visit = visit_of(injection, image);
    struct hooked_state state = hooking_look(injection->hooking, image);
    bool has_sampler = injected_sampler_of(image);

    visit->next_look =
        g_get_monotonic_time() + (gint64)LOOK_US_PER_IMAGE * g_hash_table_size(injection->visits);
    if (has_sampler)
        hooking_keep(injection->hooking, image);
    if (has_sampler && !state.lacks_hooks && !visit->is_hooked) {
        remove_bells(injection, image);
        visit->other_files = state.other_files;
        begin_sampling(injection, image, visit, NULL);
        warn_of_gaps(injection, image);
    } else if (!has_sampler && state.has_hooks && !visit->has_sought_sampler) {
        /* Another allocprof has entered since the scan. */
        visit->has_sought_sampler = true;
        processes_queue_whole_scan(injection->parts->processes, image);
    } else if (visit->bells ? visit->belled_for != state.files + image->thread || state.lacks_bells
                            : state.has_allocator && (!visit->is_hooked || state.lacks_hooks ||
                                                      visit->other_files != state.other_files)) {
        if (g_get_monotonic_time() >= visit->due && visit->failed_entries < MAX_FAILED_ENTRIES)
            set_bells(injection, image, visit, state);
    }
}

static void say_if_idle(const struct injection *injection, const struct image *image)
{
    const struct visit *visit = image_table_find(injection->visits, image);
    struct quality *quality = &injection->parts->profile->quality;
    const char *advice = "profile while it works, or see what it holds with 'allocprof snapshot'";

    if (!visit || image->start != START_ADOPTED || visit->is_hooked || visit->was_refused ||
        visit->has_allocated)
        return;
    if (image->is_requested)
        diagnose_with(quality, DIAG_NOT_INJECTED, image->pid, advice,
                      "%s (%d) never allocated, so the sampler was not loaded", image->comm,
                      image->pid);
    else
        diagnose_with(quality, DIAG_NOT_INJECTED, 0, NULL,
                      "some %s processes never allocated, so they did not get the sampler",
                      image->comm);
}

void injection_update(struct injection *injection, struct image *image)
{
    if (image->state != IMAGE_RUNNING || !is_wanted(injection, image))
        remove_bells(injection, image);
    else if (injection->has_started && !injection->parts->request->all)
        update(injection, image);
}

void injection_poll(struct injection *injection, struct image *image, bool last)
{
    const struct visit *visit = image_table_find(injection->visits, image);

    if (last || image->state == IMAGE_FINAL) {
        remove_bells(injection, image);
        say_if_idle(injection, image);
    } else if (visit && g_get_monotonic_time() >= visit->next_look) {
        injection_update(injection, image);
    }
}

bool injection_start(struct injection *injection, GError **error)
{
    const struct parts *parts = injection->parts;
    g_autoptr(GPtrArray) images = processes_list(parts->processes);
    g_autoptr(GError) cause = NULL;

    if (injection->enters_any && !sampler_injected_library(error))
        return false;
    FOR_EACH_POINTER (const struct image, image, images)
        if (image->is_requested && injection_covers(injection, image) &&
            !hooking_check(injection->hooking, image, &cause))
            return refuse(parts, image, cause, error);
    injection->has_started = true;
    FOR_EACH_POINTER (struct image, image, images)
        injection_update(injection, image);
    /* Only now, or the first would wait while the others get their bells. */
    injection->arms_bells = true;
    FOR_EACH_POINTER (const struct image, image, images) {
        const struct visit *visit = image_table_find(injection->visits, image);

        if (visit && visit->bells)
            bell_arm(parts->kernel, image, true);
    }
    return true;
}

static void queue_ring(struct injection *injection, const struct event *ring)
{
    g_array_append_vals(injection->rings, ring, 1);
}

void injection_note_ring(struct injection *injection, const struct ring_event *ring)
{
    struct processes *processes = injection->parts->processes;
    struct image *image = processes_find(processes, ring->event.image);

    if (image && ring->bell.was_passed)
        processes_mark_late(processes, image);
    queue_ring(injection, &ring->event);
}

static bool maps_sampler(const struct entry *entry)
{
    FOR_EACH (const struct vma, mapping, entry_mappings(entry))
        if (mapping->is_executable && strstr(mapping->path, "memfd:" INJECTED_LIBRARY))
            return true;
    return false;
}

static bool load(struct injection *injection, struct image *image, struct entry **entry,
                 GError **error)
{
    const struct parts *parts = injection->parts;
    int copy = hooking_load(injection->hooking, *entry, error);

    if (copy < 0)
        return false;
    bell_arm(parts->kernel, image, true);
    g_clear_pointer(entry, entry_end);
    files_add(parts, copy, "/memfd:" INJECTED_LIBRARY);
    processes_queue_whole_scan(parts->processes, image);
    return true;
}

static bool hook(struct injection *injection, struct image *image, struct visit *visit,
                 struct entry **entry, GError **error)
{
    if (!hooking_apply(injection->hooking, image, *entry, error))
        return false;
    begin_sampling(injection, image, visit, *entry);
    g_clear_pointer(entry, entry_end);
    remove_bells(injection, image);
    return true;
}

/* A thread that cannot be held is no failure: the next may be. */
static bool enter(struct injection *injection, struct image *image, struct visit *visit,
                  const struct event *ring, GError **error)
{
    struct kernel *kernel = injection->parts->kernel;
    g_autoptr(Entry) entry = hooking_check_filters(kernel, image->pid, error)
                                 ? entry_prepare(image, (pid_t)ring->tid, error)
                                 : NULL;
    bool has_sampler = injected_sampler_of(image);
    struct ring held;

    if (!entry)
        return false;
    if (!has_sampler && maps_sampler(entry)) {
        if (visit->has_sought_sampler)
            return fail(error, "the sampler in it cannot be read");
        visit->has_sought_sampler = true;
        processes_queue_whole_scan(injection->parts->processes, image);
        queue_ring(injection, ring);
        return true;
    }
    if (has_sampler && !hooking_attach_guards(injection->hooking, image, visit->bells, error))
        return false;
    if (!bell_claim(kernel, ring->value) || !entry_stop(entry, error) ||
        !bell_read_ring(kernel, ring->value, &held)) {
        if (*error)
            return false;
        processes_mark_late(injection->parts->processes, image);
        bell_dismiss(kernel, ring->value);
        bell_arm(kernel, image, true);
        return true;
    }
    held.registers[TRAP_FRAME_PC] =
        hooking_way_back(injection->hooking, image, held.registers[TRAP_FRAME_PC]);
    return entry_take(entry, (const uint64_t *)held.registers, error) &&
           (has_sampler ? hook(injection, image, visit, &entry, error)
                        : load(injection, image, &entry, error));
}

static void answer(struct injection *injection, const struct event *ring)
{
    struct image *image = processes_find(injection->parts->processes, ring->image);
    struct visit *visit = image ? image_table_find(injection->visits, image) : NULL;
    g_autoptr(GError) cause = NULL;

    if (visit)
        visit->has_allocated = true;
    if (!visit || !visit->bells || image->state != IMAGE_RUNNING) {
        if (visit && !visit->is_hooked)
            processes_mark_late(injection->parts->processes, image);
        bell_dismiss(injection->parts->kernel, ring->value);
    } else if (image->needs_scan) {
        queue_ring(injection, ring);
    } else if (!enter(injection, image, visit, ring, &cause)) {
        bell_dismiss(injection->parts->kernel, ring->value);
        visit->failed_entries++;
        put_off(injection, image, visit, cause);
    }
}

bool injection_has_rings(const struct injection *injection)
{
    return injection->rings->len;
}

void injection_answer_rings(struct injection *injection)
{
    g_autoptr(GArray) rings = injection->rings;

    injection->rings = ARRAY_OF(struct event);
    FOR_EACH (const struct event, ring, rings)
        answer(injection, ring);
}

void injection_leave(struct injection *injection)
{
    g_autoptr(GPtrArray) images = processes_list(injection->parts->processes);

    if (!injection->has_started)
        return;
    injection->has_started = false;
    FOR_EACH_POINTER (struct image, image, images) {
        remove_bells(injection, image);
        if (image->state == IMAGE_RUNNING && image_table_find(injection->visits, image) &&
            injected_sampler_of(image))
            hooking_remove(injection->hooking, image);
    }
}

bool injection_check_outcome(const struct injection *injection, GError **error)
{
    return injection->has_hooked || !injection->refusal ||
           fail(error, "%s", injection->refusal->message);
}
