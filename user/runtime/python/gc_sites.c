/* Where a collection begins and ends. It runs finalizers, so it gets no return probe. */
#include <string.h>

#include "binary/elf/static_probes.h"
#include "binary/elf/symbols.h"
#include "runtime/python/build.h"

/* The collector's entry in most versions, then that of the incremental collector. */
static const char *const collectors[] = {"gc_collect_main", "_PyGC_Collect"};

static void add(GArray *sites, struct site site, uint64_t semaphore, bool is_end)
{
    struct gc_site added = {site, semaphore, is_end};

    g_array_append_val(sites, added);
}

static void add_static_probes(struct binary *binary, GArray *sites)
{
    g_autoptr(GArray) probes = binary_static_probes(binary, "python");

    FOR_EACH (const struct static_probe, probe, probes) {
        bool is_end = g_str_equal(probe->name, "gc__done");

        if (is_end || g_str_equal(probe->name, "gc__start"))
            add(sites, (struct site){probe->address, {0}}, probe->semaphore, is_end);
    }
}

/* The optimiser adds endings such as ".lto_priv.0" to names. */
static bool is_entry_of(const struct symbol *symbol, const char *name)
{
    return symbol->type == STT_FUNC && g_str_has_prefix(symbol->name, name) &&
           strchr(".", symbol->name[strlen(name)]) && !strstr(symbol->name, ".cold") &&
           !strstr(symbol->name, ".part");
}

/* Probes the return, not a cheaper earlier site: the collector may update its counts last. */
static void add_returns(const struct body *body, GArray *sites)
{
    FOR_EACH (const struct edge, edge, body->edges)
        if (edge->flow == FLOW_RETURN)
            add(sites, (struct site){edge->address, {.flags = SITE_STEPPED}}, 0, true);
}

static void add_function(struct binary *binary, const char *name, GArray *sites)
{
    const GArray *symbols = binary_symbols(binary);

    FOR_EACH (const struct symbol, symbol, symbols) {
        if (!is_entry_of(symbol, name))
            continue;
        g_autoptr(Body) body = body_explore(binary, symbol->address, NULL);
        struct site entry = entry_site(binary, body, (struct arguments){{0}});

        entry.cookie.flags |= GC_MAY_DECLINE;
        add(sites, entry, 0, false);
        add_returns(body, sites);
    }
}

static bool keep_if_complete(GArray *sites)
{
    guint ends = 0;

    FOR_EACH (const struct gc_site, site, sites)
        ends += site->is_end;
    if (ends == 0 || ends == sites->len)
        g_array_set_size(sites, 0);
    return sites->len > 0;
}

void find_gc_sites(struct binary *binary, GArray *sites)
{
    for (size_t i = 0; i < G_N_ELEMENTS(collectors); i++) {
        add_function(binary, collectors[i], sites);
        if (keep_if_complete(sites))
            return;
    }
    add_static_probes(binary, sites);
    keep_if_complete(sites);
}
