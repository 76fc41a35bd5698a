/* From samples to the rows that a user asked for. */
#pragma once

#include "profile/profile.h"

enum key {
    KEY_REGION,
    KEY_TYPE,
    KEY_LINE,
    KEY_MODULE,
    KEY_THREAD,
    KEY_PROCESS,
    KEY_CONTAINER,
    KEY_SIZE,
    KEY_COUNT
};

/* The type of a block that is no runtime's object. */
#define NATIVE_TYPE "[native]"

struct view {
    enum key keys[KEY_COUNT];
    int key_count;
    enum counter metric;
    bool cumulative;
    GPtrArray *skip; /* globs; may be NULL */
    guint top;       /* rows in a table; 0 for all */
};

/* Fields that the view has no key for are 0. It has no padding, so that it compares as bytes. */
struct group_key {
    const struct function *function;
    const char *file;
    int64_t line;
    const char *module;
    const char *type;
    const char *thread;
    int64_t tid;
    const struct profile_process *process;
    const char *container;
    uint64_t size;
    const char *special; /* "[lost]" or "[other]", which stands for every key */
};

struct group {
    struct group_key key;
    struct counters counters;
    const struct sample *last_added;
};

const char *key_name(enum key key);
bool view_has(const struct view *view, enum key key);

/* struct group, the largest by the view's metric first. */
GPtrArray *profile_group(const struct profile *profile, const struct view *view);
