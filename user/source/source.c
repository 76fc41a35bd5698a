#include "source/source.h"

#include "probe/unwinder.h"

void add_probe(GArray *probes, const struct module *module, struct probe probe, struct site site)
{
    probe.cookie = site.cookie;
    probe.on_call = is_call(module->binary, site.address);
    if (binary_offset_of(module->binary, site.address, &probe.offset))
        g_array_append_val(probes, probe);
}

void mark_inner_call(const struct context *context, const struct module *module,
                     const struct edge *edge, enum inner_call kind)
{
    if (!unwinder_mark_inner_call(context->kernel, module, edge->next, kind))
        warn(context, DIAG_TOO_MANY_FILES,
             "too many allocators: some allocations in %s may count twice", module->name);
}

bool may_plan_return_probe(const struct context *context, const struct module *module,
                           const char *function)
{
    if (context->why_no_returns)
        warn(context, DIAG_UNSAFE_RETURN_PROBES,
             "some calls of %s:%s may be missing: they need a return probe, and %s; "
             "--force-frees uses one all the same",
             module->name, function, context->why_no_returns);
    return !context->why_no_returns;
}
