#include "source/source.h"

#include "allocator/functions.h"
#include "probe/unwinder.h"

const struct source *const all_sources[] = {&pages_source, &heap_source, &regions_source,
                                            &sampler_source, NULL};

void add_probe(GArray *probes, const struct module *module, struct probe probe, struct site site)
{
    probe.cookie = site.cookie;
    probe.on_call = is_call(module->binary, site.address);
    if (binary_offset_of(module->binary, site.address, &probe.offset))
        g_array_append_val(probes, probe);
}

void keep_to_phase(const struct context *context, GArray *probes, guint first, enum phase phase)
{
    for (guint i = first; context->is_exact_at_first && i < probes->len; i++)
        g_array_index(probes, struct probe, i).phase = phase;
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

struct listing {
    uint32_t image;
    GArray *blocks;
};

static void list_block(void *data, const void *raw_key, const void *value)
{
    const struct listing *listing = data;
    const struct block_key *key = raw_key;
    const struct block *block = value;
    struct live_block live = {
        {key->address, key->address + block->size}, block->row, 1, block->size};

    if (key->image == listing->image)
        g_array_append_val(listing->blocks, live);
}

void list_plain_blocks(const struct ledger *ledger, const struct image *image, GArray *blocks)
{
    ledger_read_blocks(ledger, list_block, &(struct listing){image->id, blocks});
}

void warn_if_allocator_is_inlined(const struct context *context, const struct module *module)
{
    const char *caller = find_inlined_free(module->binary);

    if (caller)
        diagnose_with(&context->profile->quality, DIAG_LINKED_ALLOCATOR, 0,
                      "use --pages, or a build without link-time optimisation",
                      "%s has its allocator inlined into functions such as %s, so many blocks and "
                      "frees are missing",
                      module->name, caller);
}
