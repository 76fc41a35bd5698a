/* An error is one line that names the object, the cause and, where there is one, the fix. */
#pragma once

#include "containers.h"

enum status {
    STATUS_OK = 0,
    STATUS_FAILURE = 1,
    STATUS_USAGE = 2,
    STATUS_LIMIT = 3,
};

/* These set `*error`, whose code is the exit status, and return false. */
bool fail(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
bool fail_usage(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* A new string: what the errno means and, for a lack of resources, which limit to raise. */
char *explain_errno(int cause);

/* Prints one line on stderr, after the program's name. */
void say(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* A copy of untrusted text that is valid UTF-8 and holds nothing that a terminal would act on. */
char *printable(const char *text);
