#include "snapshot/stripped.h"

#include "binary/debug/debug_file.h"
#include "binary/debug/debuginfod.h"
#include "binary/elf/names.h"
#include "snapshot/root_places.h"

#define LEAST_PERCENT 1
#define QUIET_WAIT_US 500000
#define MAX_WAIT_US (30L * G_USEC_PER_SEC)

/* What follows "module:" in the name of a root of that file's; or NULL. */
static const char *place_in(const struct loaded_file *file, const struct label *root)
{
    size_t length = strlen(file->name);

    return root->style == STYLE_NATIVE_ROOT && g_str_has_prefix(root->text, file->name) &&
                   root->text[length] == ':'
               ? root->text + length + 1
               : NULL;
}

static bool has_unnamed_root(const struct scan *scan, const struct loaded_file *file)
{
    FOR_EACH (const struct label, label, scan->graph->labels) {
        const char *place = place_in(file, label);

        if (place &&
            (g_str_has_prefix(place, "0x") || g_str_has_prefix(place, THREAD_LOCAL_PREFIX)))
            return true;
    }
    return false;
}

void stripped_files_record(const struct scan *scan, struct profile *profile,
                           struct profile_process *process)
{
    FOR_EACH (const struct loaded_file, file, scan->files) {
        g_autofree char *id =
            file->binary && has_unnamed_root(scan, file) ? binary_build_id(file->binary) : NULL;

        if (!id)
            continue;
        GArray *merged = process_add_stripped_file(process, profile_string(profile, file->name),
                                                   profile_string(profile, file->path),
                                                   profile_string(profile, id));

        FOR_EACH (const struct range, array, file->arrays)
            g_array_append_vals(merged, &(struct merged_pointers){array->start, array->end}, 1);
    }
}

/* ---- Downloads ---- */

static bool is_worth_downloading(const struct scan *scan, const struct loaded_file *file)
{
    const struct paths *paths = scan->trace.paths;
    int64_t bytes = 0;

    if (!file->binary || scan->runtime.reader || file_is_runtime(file) ||
        binary_has_dwarf(file->binary->debug ? file->binary->debug : file->binary))
        return false;
    FOR_EACH (const struct path, path, paths->all)
        if (place_in(file, graph_label_at(scan->graph, path->root_label)))
            bytes += path->bytes;
    return file->is_program || bytes > scan->live_bytes / 100 * LEAST_PERCENT;
}

/* A new table of each struct binary by its build ID. None is asked for twice. */
static GHashTable *list_wanted(const struct scan *scan)
{
    GHashTable *wanted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    FOR_EACH (const struct loaded_file, file, scan->files) {
        g_autofree char *id =
            is_worth_downloading(scan, file) ? binary_build_id(file->binary) : NULL;

        if (id && !file->binary->is_asked_for) {
            file->binary->is_asked_for = true;
            g_hash_table_insert(wanted, g_steal_pointer(&id), file->binary);
        }
    }
    return wanted;
}

/* Returns a new array of the struct download that ended in time. */
static GPtrArray *download_all(GHashTable *wanted, struct quality *quality)
{
    GPtrArray *done = g_ptr_array_new_with_free_func((GDestroyNotify)download_free);
    guint awaited = g_hash_table_size(wanted);
    struct downloads *downloads = awaited ? downloads_new(quality) : NULL;
    g_autoptr(GList) ids = g_hash_table_get_keys(wanted);
    gint64 waited = 0;

    for (GList *id = ids; id && downloads; id = id->next)
        downloads_begin(downloads, id->data);
    while (downloads && awaited && waited < MAX_WAIT_US) {
        struct download *download = downloads_take(downloads, QUIET_WAIT_US);

        if (download) {
            awaited--;
            download_report(download, quality);
            g_ptr_array_add(done, download);
        } else if ((waited += QUIET_WAIT_US) == QUIET_WAIT_US) {
            say("waiting for %u debug file(s) from DEBUGINFOD_URLS", awaited);
        }
    }
    if (downloads)
        downloads_report_awaited(awaited, quality);
    downloads_free(downloads);
    return done;
}

struct scan *scan_with_downloads(const struct scan_request *request, struct quality *quality,
                                 GError **error)
{
    struct scan *scan = scan_process(request, error);

    if (!scan || !debuginfod_is_wanted())
        return scan;
    g_autoptr(GHashTable) wanted = list_wanted(scan);
    g_autoptr(GPtrArray) done = download_all(wanted, quality);

    FOR_EACH_POINTER (struct download, download, done) {
        if (!download->debug)
            continue;
        g_clear_pointer(&scan, scan_free);
        binary_replace_debug(g_hash_table_lookup(wanted, download->build_id),
                             g_steal_pointer(&download->debug));
    }
    return scan ? scan : scan_process(request, error);
}
