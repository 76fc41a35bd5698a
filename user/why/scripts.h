/* Interpreters whose scripts allocprof cannot see into, though it reads their heaps of malloc. */
#pragma once

#include "profile/profile.h"
#include "profile/survey.h"

struct interpreter {
    const char *files; /* a pattern of its program's and its library's names */
    const char *language;
    const char *lister; /* the tool that knows the script's variables */
};

/* The one whose heap the row is; or NULL. */
const struct interpreter *interpreter_of(const struct profile *profile,
                                         const struct survey_row *row);
