#include "runtime/runtime.h"

EMBED_BPF(julia);

static void *create(const struct runtime_host *host)
{
    return (void *)host;
}

const struct runtime julia_runtime = {
    .name = "julia",
    .origin = ORIGIN_JULIA,
    .code = &julia_code,
    .create = create,
};
