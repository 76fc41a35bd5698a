/* How the allocators of a process are hooked and unhooked. An error is a cause, to follow "as". */
#pragma once

#include "probe/kernel.h"
#include "target/entry.h"

/*
 * Takes over `other_functions`, the names of all sources' allocating functions. With
 * `enters_at_start`, a program's own start counts as one.
 */
struct hooking *hooking_new(struct kernel *kernel, GPtrArray *other_functions,
                            bool enters_at_start);
void hooking_free(struct hooking *hooking);
void hooking_keep_plans_of(struct hooking *hooking, const struct cache *cache);

/* The injected sampler's code, or NULL. */
const struct mapping *injected_sampler_of(const struct image *image);

/* What a look at the process's memory shows. */
struct hooked_state {
    bool has_allocator;
    bool has_hooks, lacks_hooks; /* at some site */
    bool lacks_bells;     /* where a hook is missing; another allocprof may have lifted the trap */
    uint64_t files;       /* changes with the files that have sites or other functions */
    uint64_t other_files; /* likewise, for only the latter */
};

struct hooked_state hooking_look(struct hooking *hooking, const struct image *image);
/* A new array of new strings, each about blocks that the hooks will miss. */
GPtrArray *hooking_gaps(struct hooking *hooking, const struct image *image);

/* Whether the children of this process, as far as they inherit from it, could be hooked. */
bool hooking_suits_children(struct kernel *kernel, pid_t pid);
/* These change nothing. The second is the quick part, to be repeated just before an entry. */
bool hooking_check(struct hooking *hooking, const struct image *image, GError **error);
bool hooking_check_filters(struct kernel *kernel, pid_t pid, GError **error);

/* Puts bells wherever a hook is missing, and on the other functions. Appends to `links`. */
bool hooking_attach_bells(struct hooking *hooking, const struct image *image, GArray *links,
                          GError **error);
/* Where a thread that rang at the address `bell` is to go on. */
uint64_t hooking_way_back(struct hooking *hooking, const struct image *image, uint64_t bell);
/* Puts bells on the sites that have none, for the moment of hooking_apply(). */
bool hooking_attach_guards(struct hooking *hooking, const struct image *image, GArray *links,
                           GError **error);
/* Maps the sampler. Returns a new descriptor of the process's copy, or -1. */
int hooking_load(struct hooking *hooking, struct entry *entry, GError **error);
/* Needs the bells and guards, and the sampler with its probes attached. */
bool hooking_apply(struct hooking *hooking, const struct image *image, struct entry *entry,
                   GError **error);
/* While we sample: keeps others from removing the hooks, and readies the hooks for our death. */
void hooking_keep(const struct hooking *hooking, const struct image *image);
/* Unless another allocprof keeps them. Hooks that stay remove themselves once nobody samples. */
void hooking_remove(struct hooking *hooking, const struct image *image);
