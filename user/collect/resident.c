#include "collect/resident.h"

#include <signal.h>
#include <unistd.h>

#include "profile/advice.h"
#include "profile/excerpt.h"
#include "target/procfs.h"

/* Under -a, reading every process at every poll would cost more than the rest of it. */
#define IDLE_READ_US (10L * G_USEC_PER_SEC)
#define MAX_KILLED 10

static void note(struct image *image, int64_t rss, int64_t anonymous, int64_t peak)
{
    struct memory *memory = &image->record->memory;

    if (!memory->is_known) {
        *memory = (struct memory){.is_known = true, .rss_start = rss, .anon_start = anonymous};
        image->lifetime_peak = peak;
    }
    memory->rss_end = rss;
    memory->anon_end = anonymous;
    memory->anon_least = MIN(memory->anon_least ? memory->anon_least : anonymous, anonymous);
    /* The kernel's peak may be from before the profile. */
    memory->rss_peak = MAX(MAX(memory->rss_peak, rss), peak > image->lifetime_peak ? peak : 0);
}

void resident_read(const struct parts *parts, struct image *image)
{
    struct resident now;

    image->memory_read_at = g_get_monotonic_time();
    image->has_changed_rows = false;
    if (image->is_ignored || image->memory_is_final || image->start == START_VFORK ||
        !proc_resident(image->thread, &now))
        return;
    int64_t older_frees = ledger_older_frees(parts->ledger, image->pid, image->id);

    struct memory *memory = &image->record->memory;
    int64_t shared_start = memory->is_known ? memory->shared_start : now.shared;

    /* After an exec that we have yet to hear of, these are another image's, and soon dropped. */
    note(image, now.rss, now.anonymous, now.peak);
    memory->shared_start = shared_start;
    memory->shared_growth = now.shared - shared_start;
    memory->data_start = memory->data_start ? memory->data_start : now.data;
    memory->data_growth = now.data - memory->data_start;
    memory->older_frees = MAX(memory->older_frees, older_frees);
    image->record->is_notable |= image->is_requested;
}

void resident_poll(const struct parts *parts, struct image *image, bool last)
{
    bool may_have_changed =
        parts->request->mode->uses_uprobes ? image->record->samples > 0 : image->has_changed_rows;

    if (image->state == IMAGE_RUNNING &&
        (last || !parts->request->all || may_have_changed ||
         g_get_monotonic_time() - image->memory_read_at > IDLE_READ_US))
        resident_read(parts, image);
}

void resident_finish(const struct parts *parts, struct image *image, bool is_held)
{
    if (is_held)
        resident_read(parts, image);
    image->record->memory.is_stale = !is_held;
    image->memory_is_final = true;
}

void resident_finish_all(const struct parts *parts)
{
    g_autoptr(GPtrArray) images = processes_list(parts->processes);

    FOR_EACH_POINTER (struct image, image, images)
        if (image->state == IMAGE_RUNNING && !image->memory_is_final)
            resident_finish(parts, image, true);
}

/* Programs stop their children and pipelines with the other signals all the time. */
static bool is_worth_saying(const struct parts *parts, const struct image *image,
                            const struct ending_event *ending)
{
    int signal = (int)ending->signal;

    if (ending->was_out_of_memory || image->is_requested)
        return true;
    return !parts->request->all && image->record->samples &&
           (signal == SIGKILL || signal == SIGSEGV || signal == SIGBUS || signal == SIGABRT);
}

static const char *advice_on_ending(const struct parts *parts)
{
    const struct request *request = parts->request;

    if (request->view && (request->view->last_us || view_has(request->view, KEY_HOLDER)))
        return "";
    if (request->pages)
        return "; " ADVICE_LAST_PAGES;
    return sources_follow_frees(parts->sources)
               ? "; " ADVICE_LAST_BLOCKS
               : "; see what grows at the end with 'allocprof --pages --last 1s -- COMMAND'";
}

static void report_signal(const struct parts *parts, const struct image *image,
                          const struct ending_event *ending)
{
    struct quality *quality = &parts->profile->quality;
    const char *name = sigabbrev_np((int)ending->signal);
    g_autofree char *signal =
        name ? g_strconcat("SIG", name, NULL) : g_strdup_printf("signal %u", ending->signal);

    if (quality_count(quality, DIAG_KILLED) < MAX_KILLED || image->is_requested ||
        ending->was_out_of_memory)
        diagnose(quality, DIAG_KILLED, image->pid,
                 "%s (%d) was ended by %s, %s the kernel's "
                 "out-of-memory killer%s",
                 image->comm, image->pid, signal, ending->was_out_of_memory ? "from" : "not from",
                 advice_on_ending(parts));
}

/* Older victims are trimmed like any ended process, and their warnings go. */
static void spare_victim(struct profile *profile, struct profile_process *victim)
{
    int spared = 0;

    for (guint i = profile->data.processes->len; i-- > 0;) {
        struct profile_process *process = profile->data.processes->pdata[i];

        if (process->is_spared && ++spared >= MAX_KILLED && !process->awaits_saving) {
            process->is_spared = false;
            quality_drop(&profile->quality, DIAG_KILLED, process->pid);
        }
    }
    victim->is_spared = victim->awaits_saving = true;
}

void resident_save_victims(const struct parts *parts)
{
    const struct request *request = parts->request;

    FOR_EACH_POINTER (struct profile_process, process, parts->profile->data.processes) {
        /* Its rows are final once its image has been removed. */
        if (!process->awaits_saving || processes_find(parts->processes, process->image))
            continue;
        process->awaits_saving = false;
        if (!request->on_out_of_memory)
            continue;
        struct profile *victim = profile_excerpt(parts->profile, process);

        request->on_out_of_memory(victim, request->data);
        profile_free(victim);
    }
}

void resident_on_ending(const struct parts *parts, struct image *image,
                        const struct ending_event *ending)
{
    struct memory *memory = &image->record->memory;
    const __s64 *pages = ending->rss;
    int64_t size = getpagesize();
    /* The kernel's figure outlasts an exec. */
    int64_t peak = image->start == START_EXEC ? 0 : size * (int64_t)ending->peak_rss;
    bool is_from_shutdown = image->is_shutting_down && !parts->request->mode->uses_uprobes;

    image->peak_at_end = (int64_t)ending->event.value;
    if (image->is_ignored)
        return;
    memory->older_frees = ending->older_frees;
    /* A process that was held at its exit has been read exactly. */
    if (memory->is_known &&
        ((image->state != IMAGE_EXITING && !image->memory_is_final) || is_from_shutdown)) {
        memory->is_stale = pages[RSS_ANONYMOUS] <= 0;
        if (memory->is_stale)
            note(image, memory->rss_end, memory->anon_end, peak);
        else
            note(image, size * (pages[RSS_FILE] + pages[RSS_ANONYMOUS] + pages[RSS_SHARED]),
                 size * (pages[RSS_ANONYMOUS] + pages[RSS_SWAPPED]), peak);
    }
    image->record->was_killed = ending->signal != 0;
    if (ending->was_out_of_memory)
        spare_victim(parts->profile, image->record);
    if (ending->signal && is_worth_saying(parts, image, ending))
        report_signal(parts, image, ending);
}
