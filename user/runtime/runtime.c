#include "runtime/runtime.h"

#include "runtime/sampler.h"

extern const struct runtime heap_runtime, python_runtime, swift_runtime, julia_runtime,
    regions_runtime;

/* Regions come last, as they are planned around the others' probes. */
const struct runtime *const runtimes[] = {
    &sampler_runtime, &heap_runtime, &python_runtime, &swift_runtime, &julia_runtime,
    &regions_runtime, NULL,
};

void host_warn(const struct runtime_host *host, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    if (profile_warn(host->profile, "%s", text))
        say("warning: %s", text);
}

void add_probe(GArray *probes, const struct module *module, struct probe probe, struct site site)
{
    probe.cookie = site.cookie;
    if (binary_offset_of(module->binary, site.address, &probe.offset))
        g_array_append_val(probes, probe);
}

void mark_inner_call(const struct runtime_host *host, const struct module *module,
                     const struct edge *edge)
{
    uint64_t offset, frame;
    uint8_t present = 1;

    if (!binary_offset_of(module->binary, edge->next - 1, &offset))
        return;
    frame = NATIVE_FRAME(module->id, offset);
    if (bpf_map_update_elem(kernel_map(host->kernel, "inner_calls"), &frame, &present, BPF_ANY))
        host_warn(host, "too many allocators: some allocations in %s may count twice",
                  module->name);
}
