/*
 * allocprof, with instruments that start and stop on command. Each line of stdin is "start ORIGIN"
 * or "stop ORIGIN", and is echoed on stdout once that is done. The end of stdin ends the run.
 */
#include <unistd.h>

#include "cli/output.h"
#include "probe/links.h"

static int on_start(void *data G_GNUC_UNUSED)
{
    return STDIN_FILENO;
}

static bool on_wake(void *data G_GNUC_UNUSED, struct run *run)
{
    char line[32];

    if (!fgets(line, sizeof(line), stdin))
        return true;
    unsigned origins = 1U << (strstr(line, "pages") ? ORIGIN_PAGES : ORIGIN_NATIVE);

    if (g_str_has_prefix(line, "stop"))
        collect_stop(run, origins);
    else if (!collect_start(run, origins, NULL))
        return true;
    links_wait_until_closed();
    fputs(line, stdout);
    return fflush(stdout) != 0;
}

static int profile(struct options *options, GError **error)
{
    struct outcome outcome = {0};

    options->request.observer = (struct observer){.on_start = on_start, .on_wake = on_wake};
    return !collect(&options->request, &outcome, error) ||
           !outputs_write(options, outcome.profile, false);
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    int status = options_run(options_parse, profile, argc, argv, &error);

    if (error)
        say("%s", error->message);
    links_finish();
    return status;
}
