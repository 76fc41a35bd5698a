#include "cli/oom_files.h"

#include <errno.h>
#include <glib/gstdio.h>
#include <unistd.h>

#include "cli/output.h"

/* Only such files are ever deleted. Their names sort by time. */
#define OUR_NAMES "^allocprof-oom-\\d{8}T\\d{6}\\.\\d{6}Z-\\d+\\.json$"

bool oom_files_check(const struct options *options, GError **error)
{
    const char *folder = options->oom_dir;

    const char *caller = g_getenv("SUDO_UID");
    struct stat status;

    if (!folder)
        return true;
    if (g_mkdir_with_parents(folder, 0755) || g_access(folder, W_OK | X_OK) ||
        stat(folder, &status))
        return fail(error, "cannot keep profiles in %s: %s; give --oom-dir another folder", folder,
                    g_strerror(errno));
    /* Another could lay a link or a pipe where we will write as root. */
    return ((status.st_uid == geteuid() ||
             (caller && status.st_uid == strtoul(caller, NULL, 10))) &&
            !(status.st_mode & S_IWOTH)) ||
           fail(error, "others can write to %s; give --oom-dir a folder of your own", folder);
}

static void delete_oldest(const char *folder, const char *newest, guint others_kept)
{
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    GList *paths = NULL;

    for (const char *name; listing && (name = g_dir_read_name(listing));)
        if (g_regex_match_simple(OUR_NAMES, name, G_REGEX_RAW, 0) && !g_str_equal(name, newest))
            paths = g_list_prepend(paths, g_build_filename(folder, name, NULL));
    paths = g_list_reverse(g_list_sort(paths, (GCompareFunc)strcmp));
    for (const GList *path = g_list_nth(paths, others_kept); path; path = path->next)
        if (g_unlink(path->data))
            say("cannot delete %s: %s", (char *)path->data, g_strerror(errno));
    g_list_free_full(paths, g_free);
}

void oom_files_save(const struct options *options, const struct profile *victim)
{
    const struct profile_process *process = victim->data.processes->pdata[0];
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *time = g_date_time_format(now, "%Y%m%dT%H%M%S.%fZ");
    g_autofree char *name = g_strdup_printf("allocprof-oom-%s-%d.json", time, process->pid);
    g_autofree char *path = g_build_filename(options->oom_dir, name, NULL);
    g_autoptr(GError) error = NULL;
    struct view view = options->view;

    view.running = false;
    if (view.asks_for_peak || view.metric == AT_PEAK_BYTES)
        view_set_metric(&view, level_of(victim->data.measured));
    if (!output_write(&(struct output){.path = path, .format = &json_format},
                      &(struct subject){.profile = victim, .view = &view}, &error)) {
        say("%s", error->message);
        return;
    }
    if (options->max_oom_files)
        delete_oldest(options->oom_dir, name, options->max_oom_files - 1);
    say("saved %s (%d), which ran out of memory, as %s", process->comm, process->pid, path);
}
