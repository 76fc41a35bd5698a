/*
 * A snapshot counts an object's table, such as a list's items, as a block of its own. On the page
 * `live` and `leaked` count objects, and the tables have a column of their own after the counters.
 */
#pragma once

#include "profile/group.h"

#define TABLES_NAME "tables"
#define TABLES_MEANING "Tables and buffers of objects, such as a list's items; live leaves them out"

struct figures {
    struct counters counters; /* without the tables */
    int64_t tables;
};

bool has_tables(const struct selection *shown);
/* `tables` is their part of `all`, or NULL. */
struct figures figures_of(const struct counters *all, const struct counters *tables);
struct figures sample_figures(const struct sample *sample);
struct figures total_figures(const struct selection *shown);
/* As selection_group(), of the tables alone. */
GPtrArray *group_tables(const struct selection *shown, const struct view *view);
