/* From samples to the rows that a user asked for. */
#pragma once

#include "profile/selection.h"

enum key {
    KEY_REGION,
    KEY_TYPE,
    KEY_LINE,
    KEY_MODULE,
    KEY_THREAD,
    KEY_PROCESS,
    KEY_CONTAINER,
    KEY_SIZE,
    KEY_HOLDER,
    KEY_COUNT
};

/* The type of a block that is no runtime's object. */
#define NATIVE_TYPE "[native]"
/* Under --pages: no part of anonymous memory, and after a fork no growth of it. */
#define SHARED_PAGE_TYPE "[shared]"
#define COPIED_PAGE_TYPE "[copied]"
/* Under --pages: given back with MADV_FREE, but still resident. Also its row's name. */
#define LAZY_PAGE_TYPE "[lazy-free]"
/* In a snapshot: blocks whose bytes count for the objects that own them. */
#define TABLE_TYPE "[table]"

struct view {
    enum key keys[KEY_COUNT];
    int key_count;
    enum counter metric;
    bool asks_for_peak; /* the metric was named peak_bytes, and stands in for that */
    bool has_default_metric, has_default_keys; /* of a snapshot; see first_look.h */
    bool shows_survey; /* the rows and verdicts of `why`, in place of groups */
    bool cumulative;
    bool own_code;
    bool running;
    int64_t last_us;    /* or 0 */
    bool whole_names;   /* in a table */
    GPtrArray *skip;    /* globs; may be NULL */
    GPtrArray *excuses; /* likewise, for known leaks */
    guint top;          /* rows in a table; 0 for all */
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
    const char *pod_uid;
    uint64_t size;
    const char *holder;
    const char *special; /* "[lost]" or "[other]", which stands for every key */
};

struct group {
    struct group_key key;
    struct counters counters;
    const struct sample *last_added;
    int samples;
    int64_t own_weight; /* of the metric: the part that is not its callees' */
    guint depth;        /* the most frames that it has above it */
};

const char *key_word(enum key key);
bool key_parse(const char *name, enum key *key);
bool view_has(const struct view *view, enum key key);
/* Unless it is there already. */
void view_add(struct view *view, enum key key);

/* Rows do not share out a peak, so peak_bytes gives way to at_peak_bytes. */
void view_set_metric(struct view *view, enum counter metric);
/* As the user named it. */
enum counter view_named_metric(const struct view *view);
bool view_shows(const struct view *view, const struct sample *sample);

/* Whether the glob matches, or is that very name: names have brackets and stars of their own. */
bool name_matches(const char *glob, const char *name);
/* By its name or its region. */
bool function_matches(const char *glob, const struct function *function);

/* For hash tables of struct group_key, or of what begins with one. */
guint group_key_hash(const void *key);
gboolean group_key_equal(const void *a, const void *b);

/* The position of the frame that a sample is charged to, without --skip. */
guint sample_region(const struct sample *sample);

/* Gets each row that a sample counts in, with the position of the frame that puts it there. */
typedef void charge_visitor(void *data, const struct group_key *key, const struct sample *sample,
                            guint frame);
void selection_visit(const struct selection *shown, const struct view *view, charge_visitor *visit,
                     void *data);

/* struct group, the largest by the view's metric first. */
GPtrArray *selection_group(const struct selection *shown, const struct view *view);
