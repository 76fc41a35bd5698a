#include "collect/resident.h"

#include <unistd.h>

#include "target/image_table.h"
#include "target/procfs.h"

/* Under -a, reading every process at every poll would cost more than the rest of the poll. */
#define IDLE_READ_US (10L * G_USEC_PER_SEC)

struct readings {
    int64_t lifetime_peak; /* the image's resident peak when we first looked */
    int64_t shared_start, data_start;
    gint64 read_at;
    bool has_changed_rows; /* since `read_at` */
    bool is_shutting_down;
    bool is_final; /* what the image gives back from now on does not count */
};

struct resident_watch {
    const struct parts *parts;
    GHashTable *images; /* image table of struct readings */
};

struct resident_watch *resident_new(const struct parts *parts)
{
    return NEW(struct resident_watch, parts, image_table_new(g_free));
}

void resident_free(struct resident_watch *watch)
{
    g_hash_table_unref(watch->images);
    g_free(watch);
}

void resident_release_image(struct resident_watch *watch, const struct image *image)
{
    image_table_remove(watch->images, image);
}

static struct readings *readings_of(struct resident_watch *watch, const struct image *image)
{
    return image_table_get(watch->images, image, sizeof(struct readings));
}

static void note(struct readings *readings, struct memory *memory, int64_t rss, int64_t anonymous,
                 int64_t peak)
{
    if (!memory->is_known) {
        *memory = (struct memory){.is_known = true, .rss_start = rss, .anon_start = anonymous};
        readings->lifetime_peak = peak;
    }
    memory->rss_end = rss;
    memory->anon_end = anonymous;
    memory->anon_least = MIN(memory->anon_least ? memory->anon_least : anonymous, anonymous);
    /* The kernel's peak may be from before the profile. */
    memory->rss_peak = MAX(MAX(memory->rss_peak, rss), peak > readings->lifetime_peak ? peak : 0);
}

/* The sampler's tables are mapped after the start, and are none of the program's growth. */
static int64_t sampler_data(const struct image *image)
{
    int64_t bytes = 0;

    FOR_EACH (const struct mapping, mapping, image->mappings)
        FOR_EACH (const GElf_Phdr, segment, mapping->module->binary->segments)
            if (mapping->module->is_injected && segment->p_type == PT_LOAD &&
                segment->p_flags & PF_W)
                bytes += (int64_t)segment->p_memsz;
    return bytes;
}

/* The kernel keeps its count after a run has stopped following frees. */
static void note_older_frees(const struct resident_watch *watch, struct memory *memory,
                             int64_t count)
{
    if (watch->parts->plan->follows_frees)
        memory->older_frees = MAX(memory->older_frees, count);
}

void resident_read(struct resident_watch *watch, const struct image *image)
{
    struct readings *readings = readings_of(watch, image);
    struct resident now;

    readings->read_at = g_get_monotonic_time();
    readings->has_changed_rows = false;
    if (image->is_ignored || readings->is_final || image->start == START_VFORK ||
        !proc_resident(image->thread, &now))
        return;
    int64_t older_frees = ledger_older_frees(watch->parts->ledger, image->pid, image->id);

    struct memory *memory = &image->record->memory;

    if (!memory->is_known) {
        readings->shared_start = now.shared;
        readings->data_start = 0;
    }
    /* After an exec that we have yet to hear of, these are another image's, and soon dropped. */
    note(readings, memory, now.rss, now.anonymous, now.peak);
    memory->shared_growth = now.shared - readings->shared_start;
    now.data -= sampler_data(image);
    readings->data_start = readings->data_start ? readings->data_start : now.data;
    memory->data_growth = now.data - readings->data_start;
    note_older_frees(watch, memory, older_frees);
    image->record->is_notable |= image->is_requested;
}

void resident_meet(struct resident_watch *watch, const struct image *image)
{
    if (!readings_of(watch, image)->read_at)
        resident_read(watch, image);
}

void resident_restart(struct resident_watch *watch)
{
    g_autoptr(GPtrArray) images = processes_list(watch->parts->processes);

    FOR_EACH_POINTER (const struct image, image, images) {
        image->record->memory.is_known = false;
        resident_read(watch, image);
    }
}

void resident_note_change(struct resident_watch *watch, const struct image *image)
{
    readings_of(watch, image)->has_changed_rows = true;
}

void resident_poll(struct resident_watch *watch, const struct image *image, bool last)
{
    const struct readings *readings = readings_of(watch, image);
    bool may_have_changed = watch->parts->plan->rows_track_residency ? readings->has_changed_rows
                                                                     : image->record->samples > 0;

    if (image->state == IMAGE_RUNNING &&
        (last || !watch->parts->request->all || may_have_changed ||
         g_get_monotonic_time() - readings->read_at > IDLE_READ_US))
        resident_read(watch, image);
}

/* Takes the image's last reading, or keeps the one before if the image has gone on meanwhile. */
static void finish(struct resident_watch *watch, const struct image *image, bool is_held)
{
    struct readings *readings = readings_of(watch, image);

    if (readings->is_final)
        return;
    if (is_held)
        resident_read(watch, image);
    image->record->memory.is_stale = !is_held;
    readings->is_final = true;
}

void resident_on_shutdown(struct resident_watch *watch, const struct image *image, bool is_held)
{
    readings_of(watch, image)->is_shutting_down = true;
    finish(watch, image, is_held);
}

void resident_finish_all(struct resident_watch *watch)
{
    g_autoptr(GPtrArray) images = processes_list(watch->parts->processes);

    FOR_EACH_POINTER (const struct image, image, images)
        if (image->state == IMAGE_RUNNING)
            finish(watch, image, true);
}

void resident_on_ending(struct resident_watch *watch, const struct image *image,
                        const struct ending_event *ending)
{
    struct readings *readings = readings_of(watch, image);
    struct memory *memory = &image->record->memory;
    const __s64 *pages = ending->rss;
    int64_t size = getpagesize();
    /* The kernel's figure outlasts an exec. */
    int64_t peak = image->start == START_EXEC ? 0 : size * (int64_t)ending->peak_rss;
    /* Nothing held the process at its shutdown, so the kernel kept its figures of that moment. */
    bool is_from_shutdown = readings->is_shutting_down && !watch->parts->plan->places_probes;

    note_older_frees(watch, memory, ending->older_frees);
    /* A process that was held at its exit has been read exactly. */
    if (memory->is_known &&
        ((image->state != IMAGE_EXITING && !readings->is_final) || is_from_shutdown)) {
        memory->is_stale = pages[RSS_ANONYMOUS] <= 0;
        if (memory->is_stale)
            note(readings, memory, memory->rss_end, memory->anon_end, peak);
        else
            note(readings, memory,
                 size * (pages[RSS_FILE] + pages[RSS_ANONYMOUS] + pages[RSS_SHARED]),
                 size * (pages[RSS_ANONYMOUS] + pages[RSS_SWAPPED]), peak);
    }
}
