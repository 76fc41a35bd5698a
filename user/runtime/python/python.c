#include "runtime/runtime.h"

EMBED_BPF(python);

static void *create(const struct runtime_host *host)
{
    return (void *)host;
}

const struct runtime python_runtime = {
    .name = "python",
    .origin = ORIGIN_PYTHON,
    .code = &python_code,
    .create = create,
};
