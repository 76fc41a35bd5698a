/* The hooks on one file's allocator: where they go, and the code that they lead to. */
#pragma once

#include "target/image.h"

#define MAX_PATCH_BYTES 15

/* One instruction, and the jump that replaces it. Both begin with the same byte. */
struct patch {
    uint64_t address;
    uint8_t length;
    uint8_t original[MAX_PATCH_BYTES], patched[MAX_PATCH_BYTES];
};

/* NULL if the file has no allocator of its own. */
struct hooks *hooks_plan(const struct module *module);
void hooks_free(struct hooks *hooks);

/* Why the allocator cannot be hooked, to follow "as"; else NULL. It then has no sites. */
const char *hooks_refusal(const struct hooks *hooks);
/* The names of the allocating functions whose blocks will be missed, joined by commas; or NULL. */
const char *hooks_gaps(const struct hooks *hooks);
/* The instructions to replace, as uint64_t addresses in the file. Those of frees come first. */
const GArray *hooks_sites(const struct hooks *hooks);
/* An upper bound on what hooks_assemble() returns. */
size_t hooks_stub_bytes(const struct hooks *hooks);

/* Where things are in one process. */
struct placement {
    uint64_t bias;  /* of the allocator's file */
    uint64_t stubs; /* within JUMP_REACH of all of that file */
    const struct mapping *sampler;
};

/*
 * Returns what goes at `stubs`, which is never written again, and depends on nothing but the
 * arguments. Appends a struct patch for each site, in order, with the process's addresses.
 * NULL if the sampler is no injected image.
 */
GByteArray *hooks_assemble(const struct hooks *hooks, const struct placement *placement,
                           GArray *patches);
