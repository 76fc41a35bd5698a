/* The jumps in a process's allocators, and the stubs that they lead to. */
#pragma once

#include "source/sampler/hooks.h"
#include "target/entry.h"

/* One copy of an allocator's file, in a process. */
struct hooked_file {
    const struct image *image;
    const struct mapping *mapping;
    const struct hooks *hooks;
    const struct mapping *sampler; /* the injected one, or NULL */
};

/* The hooks' sites, as uint64_t, by whether the process has them as the file does. */
typedef struct {
    GArray *unchanged, *changed;
} Sites;

Sites patches_look(const struct hooked_file *file);
void sites_clear(Sites *sites);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Sites, sites_clear)

/*
 * Each of these needs a bell on the sites that it changes, and takes the bell's trap out. An error
 * is a cause.
 */
bool patches_apply(const struct hooked_file *file, struct entry *entry, GError **error);
void patches_remove(const struct hooked_file *file, const GArray *changed, int memory);
/* A debugger's breakpoint guards a site as well, and closing a bell there would erase it. */
void patches_remove_behind_breakpoints(const struct hooked_file *file, int memory);

/*
 * Tells the sampler whether the filters let it take the jumps out by itself, and gives it
 * randomness, for which it has no system call.
 */
void patches_brief_sampler(const struct image *image, const struct mapping *sampler,
                           const GPtrArray *filters);
