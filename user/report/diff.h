/* What grew and shrank. Rows are matched by name, since PIDs and lines change between runs. */
#pragma once

#include <stdio.h>

#include "profile/group.h"

enum side {
    OLD,
    NEW,
    SIDES
};

struct change {
    GStrv labels;
    struct counters counters[SIDES];
};

struct comparison {
    const struct selection *sides[SIDES];
    const struct view *view;
    bool estimated;
    GHashTable *namesakes; /* regions that more than one file of a profile defines */
    GPtrArray *changes;
};

/* Its changes come the largest first. */
struct comparison compare_profiles(const struct selection *old, const struct selection *new,
                                   const struct view *view);
void comparison_release(struct comparison *comparison);
int64_t growth(const struct counters counters[SIDES], enum counter counter);

void write_diff_table(FILE *out, const struct selection *old, const struct selection *new,
                      const struct view *view);
void write_diff_json(FILE *out, const struct selection *old, const struct selection *new,
                     const struct view *view);
