/* Every option, once: for parsing, --help, the manual page and completion. */
#pragma once

#include "cli/values.h"

enum subcommand {
    FOR_PROFILE = 1,
    FOR_REPORT = 2,
    FOR_DIFF = 4,
    FOR_SNAPSHOT = 8,
    FOR_ALL = 15, /* of those four */
    FOR_WHY = 16
};

struct option_spec {
    const char *name; /* NULL in a heading, which has only `help` */
    char letter;
    const char *value; /* what the help calls it; NULL for a flag */
    value_parser *parse;
    size_t field; /* in struct options */
    unsigned subcommands;
    const char *help;
    const char *details;  /* what the manual page adds; or NULL */
    word_list *words;     /* the values that it takes, which the help lists; or NULL */
    const char *complete; /* else a bash command that completes its value; or NULL */
};

/* Ends with an entry that has no help. */
extern const struct option_spec option_table[];

/* A new string: its help, and the words that it takes. */
char *option_help(const struct option_spec *option);
