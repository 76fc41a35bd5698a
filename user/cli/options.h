/* The command line of a profiling run. */
#pragma once

#include "collect/collect.h"
#include "profile/limit.h"
#include "report/report.h"

struct output {
    const char *path; /* NULL for stdout */
    const struct format *format;
};

struct options {
    struct request request;
    struct view view;
    GArray *outputs;             /* struct output; at least one */
    GArray *limits;              /* struct limit */
    const struct format *format; /* as -f gave it */
    bool help;
    bool version;
};

/* Call options_release() whatever this returns. */
bool options_parse(struct options *options, int argc, char **argv, GError **error);
void options_release(struct options *options);

/* "10", "500ms", "2m". */
bool parse_time(const char *option, const char *text, gint64 *microseconds, GError **error);
bool parse_pids(const char *text, GArray *pids, GError **error);

extern const char usage[];
