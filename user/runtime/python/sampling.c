#include "runtime/python/sampling.h"

#include <fcntl.h>
#include <unistd.h>

#include "binary/elf/symbols.h"
#include "lib/sampler/python_link.h"
#include "lib/sampler/sites.h"
#include "profile/advice.h"
#include "runtime/python/windows.h"
#include "target/image_table.h"
#include "target/procfs.h"

#define LOOK_US G_USEC_PER_SEC

struct sampling {
    const struct context *context;
    struct windows *windows; /* NULL until a process needs it */
    GHashTable *processes;   /* an image table */
    bool has_stopped;
};

struct sampled_process {
    gint64 look_due; /* 0 before the first poll */
    bool is_entered;
    uint64_t thunk; /* malloc's; 0 if its Python gets no hooks */
};

struct sampling *sampling_new(const struct context *context)
{
    return NEW(struct sampling, .context = context, .processes = image_table_new(g_free));
}

void sampling_stop(struct sampling *sampling)
{
    sampling->has_stopped = true;
    g_clear_pointer(&sampling->windows, windows_free);
}

void sampling_free(struct sampling *sampling)
{
    sampling_stop(sampling);
    g_hash_table_unref(sampling->processes);
    g_free(sampling);
}

void sampling_forget(struct sampling *sampling, const struct image *image)
{
    if (sampling->windows)
        windows_remove(sampling->windows, image->id);
    image_table_remove(sampling->processes, image);
}

static struct sampled_process *process_of(struct sampling *sampling, const struct image *image)
{
    return image_table_get(sampling->processes, image, sizeof(struct sampled_process));
}

void sampling_study(struct binary *binary, struct build *build)
{
    if (build->version < OLDEST_SAMPLED_PYTHON || binary_function(binary, FREE_THREADED_MARK) ||
        !find_tables(binary, build))
        build->tables = (struct tables){0};
}

/* 0 if the file has no such symbol. */
static uint64_t address_in(const struct mapping *mapping, const char *name)
{
    const struct symbol *symbol = binary_symbol(mapping->module->binary, name);

    return symbol ? mapping->bias + symbol->address : 0;
}

/* A program may have its own copy of a library's variable, which the library then uses too. */
static void *resolve(const struct image *image, const struct mapping *python, const char *name)
{
    uint64_t address = 0;

    FOR_EACH (const struct mapping, mapping, image->mappings)
        if (!address && mapping->module->traits & TRAIT_DYNAMIC &&
            !(mapping->module->traits & TRAIT_PYTHON))
            address = address_in(mapping, name);
    return GSIZE_TO_POINTER(address ? address : address_in(python, name));
}

static uint64_t slot_of(const struct mapping *python, uint64_t table)
{
    return python->bias + table - offsetof(struct python_allocator, malloc);
}

static struct python_setup setup_for(const struct image *image, const struct mapping *python,
                                     const struct build *build)
{
    struct python_setup setup = {
        .slots = {[DOMAIN_MEMORY] = GSIZE_TO_POINTER(slot_of(python, build->tables.memory)),
                  [DOMAIN_OBJECTS] = GSIZE_TO_POINTER(slot_of(python, build->tables.objects))},
        .pymalloc = {.malloc = GSIZE_TO_POINTER(python->bias + build->allocator[PYTHON_MALLOC]),
                     .calloc = GSIZE_TO_POINTER(python->bias + build->allocator[PYTHON_CALLOC]),
                     .realloc = GSIZE_TO_POINTER(python->bias + build->allocator[PYTHON_REALLOC]),
                     .free = GSIZE_TO_POINTER(python->bias + build->allocator[PYTHON_FREE])}};

#define RESOLVE(name) setup.symbols.name = resolve(image, python, #name);
    PYTHON_SYMBOLS(RESOLVE)
    return setup;
}

static void *thunk_for(struct entry *entry, void *function, const struct mapping *sampler,
                       const char *stand_in)
{
    return GSIZE_TO_POINTER(map_thunk(entry, (uintptr_t)function, address_in(sampler, stand_in)));
}

/* Fills in the thunks. The image serves one interpreter's file, for good. */
static bool set_up(const struct image *image, struct python_setup *setup,
                   const struct mapping *sampler, struct entry *entry)
{
    uint64_t link = address_in(sampler, G_STRINGIFY(SAMPLER_PYTHON_LINK));
    struct python_allocator *thunks = &setup->thunks;
    struct python_setup old;

    if (!link || !image_read(image, link, &old, sizeof(old)))
        return false;
    if (old.thunks.free || !entry) {
        *thunks = old.thunks;
        return old.thunks.free == setup->pymalloc.free;
    }
    *thunks = setup->pymalloc;
    thunks->malloc = thunk_for(entry, thunks->malloc, sampler, G_STRINGIFY(SAMPLER_PYTHON_MALLOC));
    thunks->calloc = thunk_for(entry, thunks->calloc, sampler, G_STRINGIFY(SAMPLER_PYTHON_CALLOC));
    thunks->realloc =
        thunk_for(entry, thunks->realloc, sampler, G_STRINGIFY(SAMPLER_PYTHON_REALLOC));
    return thunks->malloc && thunks->calloc && thunks->realloc &&
           proc_write_memory(image->thread, link, setup, sizeof(*setup));
}

void sampling_hook(struct sampling *sampling, const struct image *image,
                   const struct mapping *python, const struct build *build,
                   const struct mapping *sampler, struct entry *entry)
{
    struct sampled_process *process = process_of(sampling, image);

    process->is_entered = true;
    if (process->thunk || !build->tables.objects || build->tables.has_only_malloc ||
        image->start == START_VFORK || sampling->has_stopped)
        return;
    /* Opened first: if the image is still the same at the next read, so is this memory. */
    int memory = proc_open(image->thread, "mem", O_RDWR);
    struct python_setup setup = setup_for(image, python, build);

    if (memory < 0)
        return;
    if (!set_up(image, &setup, sampler, entry)) {
        close(memory);
        return;
    }
    process->thunk = (uintptr_t)setup.thunks.malloc;
    if (!sampling->windows)
        sampling->windows = windows_new(sampling->context->sample_bytes);
    windows_add(sampling->windows, image->id,
                &(struct window_target){
                    memory, address_in(sampler, G_STRINGIFY(SAMPLER_PYTHON_LINK)),
                    (uintptr_t)setup.slots[DOMAIN_OBJECTS], setup.pymalloc, setup.thunks});
}

static const struct mapping *sampler_of(const struct image *image)
{
    FOR_EACH (const struct mapping, mapping, image->mappings)
        if (mapping->module->is_hidden)
            return mapping;
    return NULL;
}

/* A word of the sampler that is not 0 while it has hooks. True if it cannot be read. */
static bool is_set(const struct image *image, uint64_t address)
{
    uint64_t word;

    return !image_read(image, address, &word, sizeof(word)) || word;
}

static bool is_in_reach(const struct image *image, const struct sampled_process *process,
                        const struct mapping *python, const struct build *build,
                        const struct mapping *sampler)
{
    struct python_allocator slot;

    if (!process->thunk)
        return false;
    if (!image_read(image, slot_of(python, build->tables.objects), &slot, sizeof(slot)))
        return true;
    uint64_t function = (uintptr_t)slot.malloc;

    /* A wrapper that came while the hooks were in calls them. */
    return (!slot.context &&
            (function == process->thunk ||
             function == python->bias + build->allocator[PYTHON_MALLOC] ||
             (function >= sampler->range.start && function < sampler->range.end))) ||
           is_set(image, address_in(sampler, G_STRINGIFY(SAMPLER_PYTHON_LINK)) +
                             offsetof(struct python_link, is_hooked));
}

static bool uses_only_malloc(const struct image *image, const struct build *build)
{
    g_autofree char *allocator = proc_variable(image->thread, "PYTHONMALLOC");

    return build->tables.has_only_malloc || (allocator && g_str_has_prefix(allocator, "malloc"));
}

static void warn_of_bypass(const struct context *context, const struct image *image)
{
    g_autofree char *exact =
        advice_exact(image->record, context->frees ? "-m live-bytes" : "--no-frees");
    g_autofree char *advice = g_strconcat("see every block with ", exact, NULL);

    diagnose_with(&context->profile->quality, DIAG_SAMPLER_BYPASSED, image->pid, advice,
                  "the sampler has no hook in %s, so Python's small objects are missing: its "
                  "interpreter is free-threaded or older than 3.11, has other hooks (tracemalloc, "
                  "PYTHONMALLOC, -X dev), or came after a preloaded sampler",
                  image->comm);
}

void sampling_poll(struct sampling *sampling, struct image *image, const struct mapping *python,
                   const struct build *build, bool last)
{
    const struct mapping *sampler = sampler_of(image);
    gint64 now = g_get_monotonic_time();

    if (!sampler || image->coverage != COVERAGE_SOME || image->needs_scan)
        return;
    struct sampled_process *process = process_of(sampling, image);

    if (!process->look_due) {
        process->look_due = now + LOOK_US;
        if (build->cpython && build->version >= FREE_LISTS_CLOSE_FROM &&
            address_in(sampler, G_STRINGIFY(SAMPLER_PYTHON_LINK)))
            image->record->traits |= TRAIT_CLOSED_FREE_LISTS;
    }
    if ((now < process->look_due && !last) ||
        (sampler->module->is_injected && !process->is_entered))
        return;
    process->look_due = now + LOOK_US;

    bool is_hooked = sampler->module->is_injected
                         ? is_in_reach(image, process, python, build, sampler)
                         : is_set(image, address_in(sampler, G_STRINGIFY(SAMPLER_PYTHON_HOOK)));

    if (!is_hooked && !uses_only_malloc(image, build))
        warn_of_bypass(sampling->context, image);
}
