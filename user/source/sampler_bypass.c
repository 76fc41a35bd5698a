#include "source/sampler_bypass.h"

#include "binary/elf/symbols.h"
#include "lib/sampler/injected/errand.h"
#include "lib/sampler/sites.h"
#include "profile/advice.h"
#include "source/sampler/sampler.h"
#include "target/procfs.h"

#define LOOK_US G_USEC_PER_SEC

static const char *const names[] = {"malloc", "calloc", "realloc", "posix_memalign"};

/* Addresses in one file; 0 for what it lacks. */
struct facts {
    uint64_t slots[G_N_ELEMENTS(names)];
    uint64_t definitions[G_N_ELEMENTS(names)];
    uint64_t python_hook;
    bool is_sampler; /* the current one */
    bool is_injected;
    bool is_python;
};

void bypass_study(struct module *module)
{
    struct binary *binary = module->binary;
    const struct symbol *hook = binary_symbol(binary, G_STRINGIFY(SAMPLER_PYTHON_HOOK));
    struct facts facts = {.python_hook = hook ? hook->address : 0,
                          .is_sampler = is_current_sampler(binary),
                          .is_injected = binary_function(binary, G_STRINGIFY(SAMPLER_HOOK)),
                          .is_python = binary_function(binary, "PyMem_SetAllocator")};

    /* An allocator that is linked in has a warning of its own. */
    for (size_t i = 0;
         !is_sampler(binary) && !has_linked_allocator(module) && i < G_N_ELEMENTS(names); i++) {
        facts.definitions[i] = binary_function(binary, names[i]);
        facts.slots[i] = facts.definitions[0] ? 0 : binary_import_slot(binary, names[i]);
    }
    module->source_data[ORIGIN_NATIVE] = g_memdup2(&facts, sizeof(facts));
}

static const struct facts *facts_of(const struct mapping *mapping)
{
    return mapping->module->source_data[ORIGIN_NATIVE];
}

static bool calls_allocator_directly(const struct image *image, const struct mapping *mapping)
{
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        uint64_t slot = facts_of(mapping)->slots[i], called;

        if (!slot || !image_read(image, mapping->bias + slot, &called, sizeof(called)))
            continue;
        const struct mapping *callee = last_starting_by(image->mappings, called);

        if (callee && called == callee->bias + facts_of(callee)->definitions[i])
            return true;
    }
    return false;
}

static bool has_unhooked_python(const struct image *image)
{
    bool has_python = false, is_unhooked = false;

    FOR_EACH (const struct mapping, mapping, image->mappings) {
        const struct facts *facts = facts_of(mapping);
        uint64_t hook = 0;

        has_python |= facts->is_python;
        if (facts->is_sampler &&
            (!image_read(image, mapping->bias + facts->python_hook, &hook, sizeof(hook)) || hook))
            return false;
        is_unhooked |= facts->is_sampler;
    }
    g_autofree char *allocator =
        has_python && is_unhooked ? proc_variable(image->thread, "PYTHONMALLOC") : NULL;

    return has_python && is_unhooked && !(allocator && g_str_has_prefix(allocator, "malloc"));
}

static char *advice_for(const struct context *context, const struct image *image)
{
    g_autofree char *exact =
        advice_exact(image->record, context->frees ? "-m live-bytes" : "--no-frees");

    FOR_EACH (const struct mapping, mapping, image->mappings)
        if (facts_of(mapping)->is_injected && !context->injects && !context->system_wide)
            return g_strconcat("add --inject, which hooks it, or see every block with ", exact,
                               NULL);
    return g_strconcat("see every block with ", exact, NULL);
}

void bypass_find_linked(const struct context *context, const struct image *image)
{
    bool has_sampler = false;

    FOR_EACH (const struct mapping, mapping, image->mappings)
        has_sampler |= facts_of(mapping)->is_sampler;
    /* Without the sampler, the process is not covered at all. */
    FOR_EACH (const struct mapping, mapping, image->mappings) {
        if (!has_sampler || image->is_ignored || !has_linked_allocator(mapping->module))
            continue;
        g_autofree char *advice = advice_for(context, image);

        diagnose_with(&context->profile->quality, DIAG_LINKED_ALLOCATOR, image->pid, advice,
                      "%s has an allocator linked in, which the sampler cannot see",
                      mapping->module->name);
    }
}

struct looks {
    gint64 due; /* 0 before the first poll */
    bool awaits_hooks;
};

static struct looks *looks_at(struct image *image)
{
    if (!image->source_data[ORIGIN_NATIVE])
        image->source_data[ORIGIN_NATIVE] = g_new0(struct looks, 1);
    return image->source_data[ORIGIN_NATIVE];
}

void bypass_await_hooks(struct image *image, bool awaits)
{
    looks_at(image)->awaits_hooks = awaits;
}

void bypass_look(const struct context *context, struct image *image, bool last)
{
    gint64 now = g_get_monotonic_time();

    if (image->coverage != COVERAGE_SOME || image->needs_scan)
        return;
    struct looks *looks = looks_at(image);

    if (!looks->due)
        looks->due = now + LOOK_US;
    if (looks->awaits_hooks || (now < looks->due && !last))
        return;
    looks->due = now + LOOK_US;

    g_autofree char *advice = advice_for(context, image);

    FOR_EACH (const struct mapping, mapping, image->mappings)
        if (calls_allocator_directly(image, mapping))
            diagnose_with(
                &context->profile->quality, DIAG_SAMPLER_BYPASSED, image->pid, advice,
                "%s calls an allocator past the sampler, so its blocks are missing: it was "
                "loaded late, or with dlmopen or RTLD_DEEPBIND",
                mapping->module->name);
    if (has_unhooked_python(image))
        diagnose_with(
            &context->profile->quality, DIAG_SAMPLER_BYPASSED, image->pid, advice,
            "the sampler has no hook in %s, so Python's small objects are missing: its "
            "interpreter was loaded late, is free-threaded, or has other hooks (tracemalloc, "
            "PYTHONMALLOC, -X dev)",
            image->comm);
}

void bypass_forget(struct image *image)
{
    g_free(image->source_data[ORIGIN_NATIVE]);
}
