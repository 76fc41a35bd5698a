#include "collect/endings.h"

#include <signal.h>

#include "profile/advice.h"
#include "profile/excerpt.h"

#define MAX_KILLED 10

/* Both sets are of struct profile_process. */
struct endings {
    const struct parts *parts;
    GHashTable *spared;  /* the latest victims, which trimming leaves whole */
    GHashTable *unsaved; /* the victims whose rows are not final yet */
};

struct endings *endings_new(const struct parts *parts)
{
    return NEW(struct endings, parts, g_hash_table_new(NULL, NULL), g_hash_table_new(NULL, NULL));
}

void endings_free(struct endings *endings)
{
    g_hash_table_unref(endings->spared);
    g_hash_table_unref(endings->unsaved);
    g_free(endings);
}

GHashTable *endings_spared(const struct endings *endings)
{
    return endings->spared;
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
    if (parts->plan->page_counters)
        return "; " ADVICE_LAST_PAGES;
    return parts->plan->follows_frees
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
static void spare_victim(struct endings *endings, struct profile_process *victim)
{
    struct profile *profile = endings->parts->profile;
    int spared = 0;

    for (guint i = profile->data.processes->len; i-- > 0;) {
        struct profile_process *process = profile->data.processes->pdata[i];

        if (g_hash_table_contains(endings->spared, process) && ++spared >= MAX_KILLED &&
            !g_hash_table_contains(endings->unsaved, process)) {
            g_hash_table_remove(endings->spared, process);
            quality_drop(&profile->quality, DIAG_KILLED, process->pid);
        }
    }
    g_hash_table_add(endings->spared, victim);
    g_hash_table_add(endings->unsaved, victim);
}

void endings_save_victims(struct endings *endings)
{
    const struct parts *parts = endings->parts;
    const struct request *request = parts->request;

    FOR_EACH_POINTER (struct profile_process, process, parts->profile->data.processes) {
        /* A victim's rows are final once its image has been removed. */
        if (!g_hash_table_contains(endings->unsaved, process) ||
            processes_find(parts->processes, process->image))
            continue;
        g_hash_table_remove(endings->unsaved, process);
        if (!request->on_out_of_memory)
            continue;
        struct profile *victim = profile_excerpt(parts->profile, process);

        request->on_out_of_memory(victim, request->data);
        profile_free(victim);
    }
}

void endings_note(struct endings *endings, const struct image *image,
                  const struct ending_event *ending)
{
    const struct parts *parts = endings->parts;

    image->record->was_killed = ending->signal != 0;
    if (ending->was_out_of_memory)
        spare_victim(endings, image->record);
    if (ending->signal && is_worth_saying(parts, image, ending))
        report_signal(parts, image, ending);
}
