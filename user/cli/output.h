/* Report files, which appear whole or not at all and belong to the user who called sudo. */
#pragma once

#include "cli/options.h"

struct subject {
    const struct profile *profile;
    const struct profile *old; /* to compare it with, or NULL */
    const struct view *view;
    bool is_hurried; /* we were told to end, so no reader is waited for long */
};

/* Before any work: whether each can be written, and destroys nothing. */
bool outputs_check(const struct options *options, GError **error);
/* A log's file gets one more line, once it is begun. */
bool output_write(struct output *output, const struct subject *subject, GError **error);
/* Writes each, and says what went wrong and the warnings. Returns whether all were written. */
bool outputs_write(const struct options *options, const struct profile *profile, bool is_hurried);
/* A device or a pipe, which cannot be written twice. */
bool output_is_stream(const struct output *output);
/* A descriptor for the lines of a log that is such a stream, or -1 while nothing reads from it. */
int output_open_log(struct output *output);
/* By a further .gz. */
bool output_is_compressed(const struct output *output);
/* As JSON, in the current directory. Returns a new line that says where, or what went wrong. */
char *save_to_new_file(const struct profile *profile, const struct view *view);
/* Returns the exit status. `old` may be NULL. */
int check_limits(const struct options *options, const struct profile *old,
                 const struct profile *profile);

/* NULL if every report goes to a file. */
const struct format *format_on_stdout(const struct options *options);
/* How it was estimated, and the warnings not said yet, unless a table on stdout shows them. */
void say_warnings(const struct options *options, const struct profile *profile);
