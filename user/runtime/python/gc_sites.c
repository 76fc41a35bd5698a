/* Where a collection begins and ends. It runs finalizers, so it gets no return probe. */
#include <string.h>

#include "binary/symbols.h"
#include "runtime/python/build.h"

#define NOTE_STATIC_PROBE 3

/* The first is the collector of most versions; the second that of the incremental one. */
static const char *const collectors[] = {"gc_collect_main", "_PyGC_Collect"};

static void add(GArray *sites, struct site site, uint64_t semaphore, bool is_end)
{
    struct gc_site added = {site, semaphore, is_end};

    g_array_append_val(sites, added);
}

static void add_static_probe(GArray *sites, const char *note, size_t size)
{
    static const char start[] = "python\0gc__start", done[] = "python\0gc__done";
    struct {
        uint64_t address, base, semaphore;
    } head;

    if (size < sizeof(head) + sizeof(start))
        return;
    memcpy(&head, note, sizeof(head));

    bool is_end = memcmp(note + sizeof(head), done, sizeof(done)) == 0;

    if (is_end || memcmp(note + sizeof(head), start, sizeof(start)) == 0)
        add(sites, (struct site){head.address, {0}}, head.semaphore, is_end);
}

static void add_static_probes(struct binary *binary, GArray *sites)
{
    Elf_Scn *section = binary_section(binary, ".note.stapsdt", NULL);
    Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
    size_t next = 0, name, content;
    GElf_Nhdr note;

    while (data && (next = gelf_getnote(data, next, &note, &name, &content)))
        if (note.n_type == NOTE_STATIC_PROBE)
            add_static_probe(sites, (const char *)data->d_buf + content, note.n_descsz);
}

/* The optimiser adds endings such as ".lto_priv.0" to names. */
static bool is_entry_of(const struct symbol *symbol, const char *name)
{
    return symbol->type == STT_FUNC && g_str_has_prefix(symbol->name, name) &&
           strchr(".", symbol->name[strlen(name)]) && !strstr(symbol->name, ".cold") &&
           !strstr(symbol->name, ".part");
}

/* No cheaper site before a return will do, as the collector's last act may be to count itself. */
static void add_returns(const struct body *body, GArray *sites)
{
    for (guint i = 0; i < body->edges->len; i++) {
        const struct edge *edge = &g_array_index(body->edges, struct edge, i);

        if (edge->flow == FLOW_RETURN)
            add(sites, (struct site){edge->address, {.flags = SITE_STEPPED}}, 0, true);
    }
}

static void add_function(struct binary *binary, const char *name, GArray *sites)
{
    const GArray *symbols = binary_symbols(binary);

    for (guint i = 0; i < symbols->len; i++) {
        const struct symbol *symbol = &g_array_index(symbols, struct symbol, i);

        if (!is_entry_of(symbol, name))
            continue;
        g_autoptr(Body) body = body_explore(binary, symbol->address, NULL);
        struct site entry = entry_site(binary, body, (struct arguments){{0}}, false);

        entry.cookie.flags |= GC_MAY_DECLINE;
        add(sites, entry, 0, false);
        add_returns(body, sites);
    }
}

static bool keep_if_complete(GArray *sites)
{
    guint ends = 0;

    for (guint i = 0; i < sites->len; i++)
        ends += g_array_index(sites, struct gc_site, i).is_end;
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
