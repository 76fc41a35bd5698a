#include "source/sampler/hooks.h"

#include <unistd.h>

#include "binary/elf/symbols.h"
#include "source/sampler/hook_plan.h"
#include "source/sampler/sampler.h"

struct hooks {
    GArray *stubs; /* struct stub */
    GArray *sites;
    GArray *pages; /* struct patched_page, with the file's addresses */
    char *refusal, *gaps;
};

static char *join_names(GPtrArray *names)
{
    g_ptr_array_add(names, NULL);
    return names->len > 1 ? g_strjoinv(", ", (char **)names->pdata) : NULL;
}

/* A page that cannot be read is never dropped. */
static void add_page(struct hooks *hooks, const struct binary *binary, uint64_t site)
{
    struct patched_page page = {.address = site - site % PAGE_BYTES};
    uint64_t words[PAGE_WORDS] = {0}, offset;

    FOR_EACH (const struct patched_page, known, hooks->pages)
        if (known->address == page.address)
            return;
    if (!binary_offset_of(binary, site, &offset) ||
        pread(binary->fd, words, sizeof(words), (off_t)(offset - site % PAGE_BYTES)) <= 0)
        return;
    FOR_EACH (const struct stub, stub, hooks->stubs) {
        uint64_t start = stub->site.address - page.address;

        for (uint64_t at = start + TRAP_BYTES; start < PAGE_BYTES && at < start + stub->site.length;
             at++)
            page.patched[at / CHAR_BIT] |= 1U << at % CHAR_BIT;
    }
    page.hash = hash_page(words, page.patched);
    g_array_append_val(hooks->pages, page);
}

/* Functions overlap in no file that a compiler made. */
static bool has_overlaps(const GArray *stubs)
{
    g_autoptr(GArray) sorted = g_array_copy((GArray *)stubs);
    uint64_t end = 0;

    g_array_sort(sorted, compare_starts);
    FOR_EACH (const struct stub, stub, sorted) {
        if (stub->site.address < end)
            return true;
        end = stub->site.address + stub->site.length;
    }
    return false;
}

static char *find_refusal(const struct hook_plan *plan, const char *gaps)
{
    g_autofree char *unhooked = join_names(plan->unhooked);
    bool allocates = false;

    FOR_EACH (const struct stub, stub, plan->stubs)
        allocates |= stub->hook.kind != HOOK_FREE;
    if (unhooked || (gaps && !allocates))
        return g_strdup_printf("no instruction can take a hook in %s", unhooked ? unhooked : gaps);
    return has_overlaps(plan->stubs) ? g_strdup("its functions overlap") : NULL;
}

struct hooks *hooks_plan(const struct module *module)
{
    struct hook_plan plan;

    if (!module->binary || is_sampler(module->binary) || !plan_hooks(module->binary, &plan))
        return NULL;
    struct hooks *hooks = NEW(struct hooks, plan.stubs, ARRAY_OF(uint64_t),
                              ARRAY_OF(struct patched_page), .gaps = join_names(plan.missed));

    hooks->refusal = find_refusal(&plan, hooks->gaps);
    g_ptr_array_unref(plan.unhooked);
    g_ptr_array_unref(plan.missed);
    if (hooks->refusal)
        g_array_set_size(hooks->stubs, 0);
    FOR_EACH (const struct stub, stub, hooks->stubs) {
        g_array_append_val(hooks->sites, stub->site.address);
        add_page(hooks, module->binary, stub->site.address);
    }
    /* All of its functions pass their calls on. */
    if (!hooks->refusal && !hooks->sites->len)
        g_clear_pointer(&hooks, hooks_free);
    return hooks;
}

void hooks_free(struct hooks *hooks)
{
    if (!hooks)
        return;
    g_array_unref(hooks->stubs);
    g_array_unref(hooks->sites);
    g_array_unref(hooks->pages);
    g_free(hooks->refusal);
    g_free(hooks->gaps);
    g_free(hooks);
}

const char *hooks_refusal(const struct hooks *hooks)
{
    return hooks->refusal;
}

const char *hooks_gaps(const struct hooks *hooks)
{
    return hooks->gaps;
}

const GArray *hooks_sites(const struct hooks *hooks)
{
    return hooks->sites;
}

static GByteArray *assemble(const struct hooks *hooks, const struct placement *placement,
                            const struct stub_links *links, GArray *patches)
{
    GByteArray *code = g_byte_array_append(g_byte_array_new(), (const void *)links, sizeof(*links));

    FOR_EACH (const struct patched_page, in_file, hooks->pages) {
        struct patched_page page = *in_file;

        page.address += placement->bias;
        g_byte_array_append(code, (const void *)&page, sizeof(page));
    }
    g_byte_array_append(code, (const void *)&(uint64_t){0}, sizeof(uint64_t));
    FOR_EACH (const struct stub, stub, hooks->stubs) {
        struct patch patch = assemble_stub(stub, placement, code);

        g_array_append_val(patches, patch);
    }
    return code;
}

size_t hooks_stub_bytes(const struct hooks *hooks)
{
    g_autoptr(GArray) patches = ARRAY_OF(struct patch);
    g_autoptr(GByteArray) code =
        assemble(hooks, &(struct placement){0}, &(struct stub_links){0}, patches);

    return code->len;
}

static bool find_link(const struct mapping *sampler, const char *name, uint64_t *address)
{
    struct binary *binary = sampler->module->binary;
    const struct symbol *symbol = binary ? binary_symbol(binary, name) : NULL;

    *address = symbol ? sampler->bias + symbol->address : 0;
    return symbol;
}

GByteArray *hooks_assemble(const struct hooks *hooks, const struct placement *placement,
                           GArray *patches)
{
    const struct mapping *sampler = placement->sampler;
    struct stub_links links;

    if (!find_link(sampler, G_STRINGIFY(SAMPLER_THREADS), &links.threads) ||
        !find_link(sampler, G_STRINGIFY(SAMPLER_BUCKET_LOADS), &links.bucket_loads) ||
        !find_link(sampler, G_STRINGIFY(SAMPLER_ON_FREE), &links.on_free) ||
        !find_link(sampler, G_STRINGIFY(SAMPLER_ON_CALL), &links.on_call) ||
        !find_link(sampler, G_STRINGIFY(SAMPLER_ON_NEW), &links.on_new))
        return NULL;
    return assemble(hooks, placement, &links, patches);
}
