#include "runtime/late_names.h"

#include "binary/debug/debug_file.h"
#include "binary/debug/debuginfod.h"
#include "binary/debug/lines.h"
#include "binary/elf/symbols.h"
#include "profile/survey.h"
#include "profile/unused.h"
#include "runtime/late_holders.h"
#include "runtime/native_frames.h"

#define KEEP_TABLES_US (10L * G_USEC_PER_SEC)
#define KEEP_FILE_US (300L * G_USEC_PER_SEC)
#define MAX_AWAITED 256
#define QUIET_WAIT_US 500000

struct build {
    struct binary *debug; /* or NULL */
    bool is_awaited;
    gint64 last_used; /* or when its download failed: once it is dropped, that is tried again */
};

struct late_names {
    struct profile *profile;
    struct downloads *downloads; /* or NULL */
    bool looks_here;             /* a run has done so already, when it opened the file */
    GHashTable *builds;          /* build ID -> struct build */
    GHashTable *renamed;         /* struct frame -> GPtrArray of those in its place */
    guint awaited;
};

static void free_build(void *build)
{
    binary_free(((struct build *)build)->debug);
    g_free(build);
}

static struct late_names *create(struct profile *profile, bool looks_here)
{
    struct downloads *downloads = debuginfod_is_wanted() ? downloads_new(&profile->quality) : NULL;

    if (!downloads && !looks_here)
        return NULL;
    return NEW(struct late_names, profile, downloads, looks_here,
               g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_build),
               g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref), 0);
}

struct late_names *late_names_new(struct profile *profile)
{
    return create(profile, false);
}

void late_names_free(struct late_names *late)
{
    if (!late)
        return;
    downloads_free(late->downloads);
    g_hash_table_unref(late->builds);
    g_hash_table_unref(late->renamed);
    g_free(late);
}

/* A saved one may be any text, and becomes part of a path. */
static bool is_build_id(const char *text)
{
    size_t digits = strspn(text, "0123456789abcdef");

    return !text[digits] && digits >= 4 && digits <= 128 && digits % 2 == 0;
}

/* NULL if it has to wait for a place among the downloads. */
static struct build *build_of(struct late_names *late, const char *build_id, const char *path)
{
    struct build *build = g_hash_table_lookup(late->builds, build_id);

    if (build || (!late->looks_here && late->awaited >= MAX_AWAITED))
        return build;
    build = g_new0(struct build, 1);
    g_hash_table_insert(late->builds, g_strdup(build_id), build);
    if (!is_build_id(build_id))
        return build;
    if (late->looks_here)
        build->debug = debug_file_find(build_id, path ? path : "");
    if (late->downloads && !(build->debug && binary_has_dwarf(build->debug))) {
        build->is_awaited = true;
        late->awaited++;
        downloads_begin(late->downloads, build_id);
    }
    return build;
}

/* NULL if there is none, at least for now. */
static struct binary *debug_file_of(void *late, const char *build_id, const char *path)
{
    struct build *build = build_of(late, build_id, path);

    if (!build || !build->debug || build->is_awaited)
        return NULL;
    build->last_used = g_get_monotonic_time();
    return build->debug;
}

/* NULL if it stays as it is, at least for now. */
static const GPtrArray *replacement_of(struct late_names *late, const struct frame *frame)
{
    if (!frame->function->build_id || !(frame->address || frame->function->unnamed))
        return NULL;
    struct binary *debug = debug_file_of(late, frame->function->build_id, frame->function->path);
    GPtrArray *frames = g_hash_table_lookup(late->renamed, frame);

    if (!debug)
        return NULL;
    if (!frames)
        g_hash_table_insert(late->renamed, (void *)frame,
                            frames = rename_native_frame(late->profile, debug, frame));
    return frames->len ? frames : NULL;
}

/* Returns whether anything changed. */
static bool rename_frames(struct late_names *late, GPtrArray *frames)
{
    bool changed = false;

    for (guint i = frames->len; i-- > 0;) {
        const GPtrArray *better = replacement_of(late, frames->pdata[i]);

        for (guint j = 1; better && j < better->len; j++)
            g_ptr_array_insert(frames, (gint)(i + j), better->pdata[j]);
        if (better)
            frames->pdata[i] = better->pdata[0];
        changed |= better != NULL;
    }
    return changed;
}

void late_names_apply(struct late_names *late, GPtrArray *frames)
{
    if (late)
        rename_frames(late, frames);
}

void late_names_apply_to_holders(struct late_names *late)
{
    if (late)
        rename_holders(late->profile, debug_file_of, late);
}

/* `frames` is scratch. */
static void rename_stack(struct late_names *late, struct stack **stack, GPtrArray *frames)
{
    g_ptr_array_set_size(frames, (gint)(*stack)->depth);
    memcpy(frames->pdata, (*stack)->frames, frames->len * sizeof(void *));
    if (rename_frames(late, frames))
        profile_replace_stack(late->profile, stack, frames, (*stack)->truncated);
}

static void rename_samples(struct late_names *late)
{
    const struct survey *survey = late->profile->survey;
    g_autoptr(GPtrArray) frames = g_ptr_array_new();
    g_autoptr(GPtrArray) rows = survey ? survey_all_rows(survey) : g_ptr_array_new();

    FOR_EACH_POINTER (struct sample, sample, late->profile->data.samples)
        rename_stack(late, &sample->stack, frames);
    FOR_EACH_POINTER (const struct survey_row, row, rows)
        FOR_EACH (struct making, making, row->makings)
            rename_stack(late, &making->stack, frames);
    late_names_apply_to_holders(late);
}

/* Returns whether its build has a debug file now. */
static bool accept_download(struct late_names *late, struct download *download)
{
    struct build *build = g_hash_table_lookup(late->builds, download->build_id);

    download_report(download, &late->profile->quality);
    if (download->debug) {
        binary_free(build->debug);
        build->debug = g_steal_pointer(&download->debug);
    }
    build->is_awaited = false;
    build->last_used = g_get_monotonic_time();
    late->awaited--;
    download_free(download);
    return build->debug != NULL;
}

guint late_names_take(struct late_names *late, gint64 wait_us)
{
    bool has_more_names = false;

    if (!late)
        return 0;
    for (struct download *download;
         late->awaited && (download = downloads_take(late->downloads, wait_us)); wait_us = 0)
        has_more_names |= accept_download(late, download);
    if (has_more_names)
        rename_samples(late);
    return late->awaited;
}

void late_names_give_up(struct late_names *late)
{
    if (late)
        downloads_report_awaited(late->awaited, &late->profile->quality);
}

static gboolean release_if_idle(void *id G_GNUC_UNUSED, void *value, void *now)
{
    struct build *build = value;
    gint64 idle_us = *(gint64 *)now - build->last_used;

    if (build->debug && idle_us > KEEP_TABLES_US) {
        g_clear_pointer(&build->debug->source, source_index_free);
        g_clear_pointer(&build->debug->symbols, symbols_free);
    }
    return !build->is_awaited && idle_us > KEEP_FILE_US;
}

void late_names_release_idle(struct late_names *late, bool forget_frames)
{
    if (!late)
        return;
    g_hash_table_foreach_remove(late->builds, release_if_idle, &(gint64){g_get_monotonic_time()});
    if (forget_frames)
        g_hash_table_remove_all(late->renamed);
}

void name_saved_frames(struct profile *profile)
{
    if (debuginfod_is_wanted())
        quality_drop(&profile->quality, DIAG_NOT_DOWNLOADED, ANY_PID);

    struct late_names *late = create(profile, true);
    gint64 quiet_until = g_get_monotonic_time() + QUIET_WAIT_US;

    rename_samples(late);
    while (late_names_take(late, QUIET_WAIT_US)) {
        if (g_get_monotonic_time() > quiet_until) {
            say("waiting for %u debug file(s) from DEBUGINFOD_URLS", late->awaited);
            quiet_until = G_MAXINT64;
        }
    }
    late_names_free(late);
    /* What is left of the old names would count in a comparison of files. */
    g_autoptr(GHashTable) in_use = g_hash_table_new(NULL, NULL);

    profile_free_unused(profile, in_use);
}
