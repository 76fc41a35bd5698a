/* allocprof snapshot: what running processes hold now. */
#include "snapshot/snapshot.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "profile/first_look.h"

static int snapshot(struct options *options, GError **error)
{
    struct snapshot_request request = {.pids = options->request.pids,
                                       .children = options->request.children};
    struct profile *profile = outputs_check(options, error) ? snapshot_take(&request, error) : NULL;

    if (!profile)
        return STATUS_FAILURE;
    first_look_keys(&options->view, profile);

    int status = outputs_write(options, profile, false) ? check_limits(options, NULL, profile)
                                                        : STATUS_FAILURE;

    profile_free(profile);
    return status;
}

int run_snapshot(int argc, char **argv, GError **error)
{
    return options_run(options_parse_snapshot, snapshot, argc, argv, error);
}
