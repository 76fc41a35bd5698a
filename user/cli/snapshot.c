/* allocprof snapshot: what running processes hold now. */
#include "snapshot/snapshot.h"
#include "cli/commands.h"
#include "cli/output.h"

static bool has_objects(const struct profile *profile)
{
    FOR_EACH_POINTER (const struct sample, sample, profile->data.samples)
        if (sample->type)
            return true;
    return false;
}

static int snapshot(struct options *options, GError **error)
{
    struct snapshot_request request = {options->request.pids, options->request.children};
    struct view *view = &options->view;
    struct profile *profile = outputs_check(options, error) ? snapshot_take(&request, error) : NULL;

    if (!profile)
        return STATUS_FAILURE;
    if (view->key_count == 0) {
        if (profile->data.processes->len > 1)
            view_add(view, KEY_PROCESS);
        view_add(view, KEY_TYPE);
        /* Without types there would be one row. */
        if (!has_objects(profile))
            view_add(view, KEY_SIZE);
    }
    int status = outputs_write(options, profile, false) ? check_limits(options, NULL, profile)
                                                        : STATUS_FAILURE;

    profile_free(profile);
    return status;
}

int run_snapshot(int argc, char **argv, GError **error)
{
    return options_run(options_parse_snapshot, snapshot, argc, argv, error);
}
