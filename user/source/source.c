#include "source/source.h"

#include "probe/unwinder.h"

void add_probe(GArray *probes, const struct module *module, struct probe probe, struct site site)
{
    probe.cookie = site.cookie;
    if (binary_offset_of(module->binary, site.address, &probe.offset))
        g_array_append_val(probes, probe);
}

void mark_inner_call(const struct context *context, const struct module *module,
                     const struct edge *edge)
{
    if (!unwinder_mark_inner_call(context->kernel, module, edge->next))
        warn(context, DIAG_TOO_MANY_FILES,
             "too many allocators: some allocations in %s may count twice", module->name);
}
