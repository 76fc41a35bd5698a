#include "cli/progress.h"

#include <unistd.h>

#include "error.h"
#include "report/grid.h"

bool is_foreground(int fd)
{
    return tcgetpgrp(fd) == getpgrp() && g_strcmp0(getenv("TERM"), "dumb") != 0;
}

/* The cursor goes back to the start, so that a message takes the line's place. */
void progress_show(const char *step)
{
    g_autofree char *text = step ? g_strconcat("allocprof: ", step, NULL) : NULL;
    g_autofree char *line = printable(text ? text : "");

    fprintf(stderr, "%.*s\033[K\r", (int)(text_prefix(line, terminal_of(stderr).width - 1) - line),
            line);
}
