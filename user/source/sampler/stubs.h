/* The code that a patched instruction leads to. The processor's folder has it. */
#pragma once

#include "binary/code/hook_sites.h"
#include "lib/sampler/injected/interface.h"
#include "source/sampler/hooks.h"

#define NO_ARGUMENT (-1)

struct stub {
    struct hook_site site;
    int arguments[HOOK_OPERANDS]; /* for each operand, an index into the site's; or NO_ARGUMENT */
    struct hook hook;             /* `stand_in` is an address in the file */
    bool counts_down;             /* by itself, and so does not see the function return */
    bool is_usual;                /* a plain malloc, which nearly every program calls */
};

/* The image's addresses, with which the stubs' memory begins. The patched pages follow. */
struct stub_links {
    uint64_t threads, bucket_loads, on_free, on_call, on_new;
};

/* Appends to `code`, which goes at placement->stubs. Its length depends on `stub` alone. */
struct patch assemble_stub(const struct stub *stub, const struct placement *placement,
                           GByteArray *code);
