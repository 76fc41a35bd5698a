/* The command line. */
#pragma once

#include "collect/collect.h"
#include "profile/limit.h"
#include "report/http/address.h"
#include "report/report.h"

#define DEFAULT_BLOCKS 3145728
#define DEFAULT_STACKS 131072
#define DEFAULT_PROCESSES 32768
#define DEFAULT_ROWS 100000
#define DEFAULT_OOM_FILES 20

struct output {
    const char *path; /* NULL for stdout */
    const struct format *format;
    bool is_begun; /* a log's file has a line of this run */
    FILE *stream;  /* to a log's reader, who must see no end before the last line; or NULL */
};

struct options {
    struct request request;
    struct wishes wishes; /* resolved into request.plan */
    struct view view;
    GArray *outputs;             /* struct output; at least one */
    GArray *limits;              /* struct limit */
    const struct format *format; /* as -f gave it */
    GPtrArray *files;            /* saved profiles to read */
    GPtrArray *debug_dirs;
    struct address listen;
    const char *oom_dir;
    guint max_oom_files;
    bool wants_live; /* if there is a terminal */
    bool has_metric;
    bool help;
    bool version;
};

typedef bool options_parser(struct options *options, int argc, char **argv, GError **error);

/* Parses, and then answers --help or --version, or runs the command. Returns the exit status. */
int options_run(options_parser *parse, int (*command)(struct options *, GError **), int argc,
                char **argv, GError **error);

/* Call options_release() whatever these four return. */
bool options_parse(struct options *options, int argc, char **argv, GError **error);
bool options_parse_why(struct options *options, int argc, char **argv, GError **error);
/* Leaves the view without keys if none are named. */
bool options_parse_snapshot(struct options *options, int argc, char **argv, GError **error);
/* For report and diff, which call options_settle_outputs() once the view is complete. */
bool options_parse_saved(struct options *options, int argc, char **argv, GError **error);
bool options_settle_outputs(struct options *options, bool is_snapshot, GError **error);
void options_release(struct options *options);

/* Prints what --help or --version asks for. Returns whether one of them was given. */
bool answer_inquiry(const struct options *options);
