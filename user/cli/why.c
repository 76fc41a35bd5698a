/* allocprof why: what to change first in running processes that are too big. */
#include "why/why.h"

#include <unistd.h>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/progress.h"

static int why(struct options *options, GError **error)
{
    struct why_request request = {options->request.pids, options->request.follow,
                                  options->request.duration_us, options->limits->len > 0,
                                  is_foreground(STDERR_FILENO) ? progress_show : NULL};
    struct why_outcome outcome;

    if (!outputs_check(options, error) || !why_investigate(&request, &outcome, error))
        return STATUS_FAILURE;
    why_conclude(outcome.profile, &options->view);

    int status = outputs_write(options, outcome.profile, outcome.was_terminated)
                     ? check_limits(options, NULL, outcome.profile)
                     : STATUS_FAILURE;

    profile_free(outcome.profile);
    return status;
}

int run_why(int argc, char **argv, GError **error)
{
    return options_run(options_parse_why, why, argc, argv, error);
}
