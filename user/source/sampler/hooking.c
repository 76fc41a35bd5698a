#include "source/sampler/hooking.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "allocator/allocator.h"
#include "binary/code/hook_sites.h"
#include "binary/elf/symbols.h"
#include "lib/sampler/injected/interface.h"
#include "probe/bell.h"
#include "probe/filter_list.h"
#include "source/sampler/patches.h"
#include "source/sampler/sampler.h"
#include "target/free_places.h"
#include "target/memory/mappings.h"
#include "target/procfs.h"
#include "target/thread_state.h"

struct file_plan {
    struct hooks *hooks;     /* or NULL */
    GHashTable *moved_bells; /* a hook's site -> its waiting_site(), where the two differ */
    GArray *other_sites;     /* uint64_t: in the other functions */
};

struct hooking {
    struct kernel *kernel;
    GPtrArray *other_functions;
    bool enters_at_start;
    GHashTable *plans;      /* module id -> struct file_plan */
    struct binary *library; /* NULL until it is needed */
};

static void free_plan(void *data)
{
    struct file_plan *plan = data;

    g_clear_pointer(&plan->hooks, hooks_free);
    g_hash_table_unref(plan->moved_bells);
    g_array_unref(plan->other_sites);
    g_free(plan);
}

struct hooking *hooking_new(struct kernel *kernel, GPtrArray *other_functions, bool enters_at_start)
{
    return NEW(struct hooking, kernel, other_functions, enters_at_start,
               g_hash_table_new_full(NULL, NULL, NULL, free_plan), NULL);
}

void hooking_free(struct hooking *hooking)
{
    g_ptr_array_unref(hooking->other_functions);
    g_hash_table_unref(hooking->plans);
    g_clear_pointer(&hooking->library, binary_free);
    g_free(hooking);
}

static gboolean has_left(void *id, void *plan G_GNUC_UNUSED, void *cache)
{
    return !cache_find(cache, GPOINTER_TO_UINT(id));
}

void hooking_keep_plans_of(struct hooking *hooking, const struct cache *cache)
{
    g_hash_table_foreach_remove(hooking->plans, has_left, (void *)cache);
}

const struct mapping *injected_sampler_of(const struct image *image)
{
    FOR_EACH (const struct mapping, mapping, image->mappings)
        if (mapping->module->is_injected)
            return mapping;
    return NULL;
}

/* A thread runs the instruction at a bell again, which is harmless for all that are emulated. */
static void add_other_site(struct binary *binary, const char *name, GArray *sites)
{
    uint64_t address = binary_function(binary, name);

    if (!address)
        return;
    g_autoptr(Body) body = body_explore(binary, address, NULL);
    struct site site = entry_site(binary, body, (struct arguments){{0}});

    if (!(site.cookie.flags & SITE_STEPPED))
        g_array_append_val(sites, site.address);
}

static void find_moved_bells(struct binary *binary, struct file_plan *plan)
{
    FOR_EACH (const uint64_t, site, hooks_sites(plan->hooks)) {
        uint64_t bell = waiting_site(binary, *site);

        if (bell != *site)
            g_hash_table_insert(plan->moved_bells, GSIZE_TO_POINTER(*site), GSIZE_TO_POINTER(bell));
    }
}

static uint64_t bell_of(const struct file_plan *plan, uint64_t site)
{
    void *moved = g_hash_table_lookup(plan->moved_bells, GSIZE_TO_POINTER(site));

    return moved ? GPOINTER_TO_SIZE(moved) : site;
}

static const struct file_plan *plan_of(struct hooking *hooking, const struct module *module)
{
    struct file_plan *plan = g_hash_table_lookup(hooking->plans, GUINT_TO_POINTER(module->id));

    if (plan)
        return plan;
    plan =
        NEW(struct file_plan, hooks_plan(module), g_hash_table_new(NULL, NULL), ARRAY_OF(uint64_t));
    if (plan->hooks)
        find_moved_bells(module->binary, plan);
    /* A program may later forbid itself an entry. A static one has no thread pointer before main.
     */
    if (hooking->enters_at_start)
        add_other_site(module->binary,
                       binary_function(module->binary, "main") ? "main" : "__libc_start_main",
                       plan->other_sites);
    FOR_EACH_POINTER (const char, name, hooking->other_functions)
        add_other_site(module->binary, name, plan->other_sites);
    g_hash_table_insert(hooking->plans, GUINT_TO_POINTER(module->id), plan);
    return plan;
}

/* A new array of struct hooked_file, for the files that have an allocator. */
static GArray *allocators_of(struct hooking *hooking, const struct image *image)
{
    GArray *files = ARRAY_OF(struct hooked_file);
    const struct mapping *sampler = injected_sampler_of(image);

    FOR_EACH (const struct mapping, mapping, image->mappings) {
        struct hooked_file file = {image, mapping, plan_of(hooking, mapping->module)->hooks,
                                   sampler};

        if (file.hooks)
            g_array_append_val(files, file);
    }
    return files;
}

static bool has_trap(const struct hooked_file *file, uint64_t address)
{
    char code[TRAP_BYTES];

    return image_read(file->image, file->mapping->bias + address, code, sizeof(code)) &&
           memcmp(code, TRAP_INSTRUCTION, sizeof(code)) == 0;
}

static uint64_t mark_of(const struct mapping *mapping)
{
    return mapping->range.start * mapping->module->id;
}

struct hooked_state hooking_look(struct hooking *hooking, const struct image *image)
{
    g_autoptr(GArray) files = allocators_of(hooking, image);
    struct hooked_state state = {.has_allocator = files->len};

    FOR_EACH (const struct mapping, mapping, image->mappings)
        if (plan_of(hooking, mapping->module)->other_sites->len)
            state.other_files += mark_of(mapping);
    state.files = state.other_files;
    FOR_EACH (const struct hooked_file, file, files) {
        g_auto(Sites) sites = patches_look(file);

        state.has_hooks |= sites.changed->len > 0;
        state.lacks_hooks |= sites.unchanged->len > 0;
        state.files += mark_of(file->mapping);
        FOR_EACH (const uint64_t, site, sites.unchanged)
            state.lacks_bells |=
                !has_trap(file, bell_of(plan_of(hooking, file->mapping->module), *site));
    }
    return state;
}

static bool is_imported(const struct image *image, const struct module *owner, const char *name)
{
    FOR_EACH (const struct mapping, mapping, image->mappings)
        if (mapping->module != owner && mapping->module->binary &&
            binary_imports(mapping->module->binary, name))
            return true;
    return false;
}

/* A library's gap matters only if the program calls that function. */
static bool has_gaps(const struct image *image, const struct hooked_file *file)
{
    const struct module *module = file->mapping->module;
    const char *gaps = hooks_gaps(file->hooks);
    g_auto(GStrv) names = g_strsplit(gaps ? gaps : "", ", ", 0);

    for (char **name = names; *name; name++)
        if (!is_allocator_library(module->name) || is_imported(image, module, *name))
            return true;
    return false;
}

GPtrArray *hooking_gaps(struct hooking *hooking, const struct image *image)
{
    g_autoptr(GArray) files = allocators_of(hooking, image);
    GPtrArray *gaps = g_ptr_array_new_with_free_func(g_free);

    FOR_EACH (const struct hooked_file, file, files) {
        const char *name = file->mapping->module->name;

        if (hooks_refusal(file->hooks))
            g_ptr_array_add(gaps, g_strdup_printf("the allocator in %s, as %s", name,
                                                  hooks_refusal(file->hooks)));
        else if (has_gaps(image, file))
            g_ptr_array_add(gaps, g_strdup_printf("%s in %s", hooks_gaps(file->hooks), name));
    }
    return gaps;
}

bool hooking_check_filters(struct kernel *kernel, pid_t pid, GError **error)
{
    g_autoptr(GPtrArray) filters = filter_list_read(kernel, pid, error);
    const char *call = filters ? entry_forbidden_call(filters) : NULL;

    return filters && (!call || fail(error, "its seccomp filter forbids %s", call));
}

bool hooking_suits_children(struct kernel *kernel, pid_t pid)
{
    return !thread_may_have_shadow_stack(pid) && hooking_check_filters(kernel, pid, NULL);
}

/* An allocator under other names may well be unused, and is only a gap. */
static bool check_allocator(const struct hooked_file *file, GError **error)
{
    const struct module *module = file->mapping->module;
    g_auto(Sites) sites = patches_look(file);

    if (hooks_refusal(file->hooks) && binary_function(module->binary, "malloc"))
        return fail(error, "the allocator in %s cannot be hooked: %s", module->name,
                    hooks_refusal(file->hooks));
    return file->sampler || !sites.changed->len ||
           fail(error, "something else has changed the allocator's code in %s", module->name);
}

/* Stubs that an earlier run has left need no more room. */
static bool check_room(const struct image *image, const GArray *files, GError **error)
{
    g_autoptr(GStringChunk) paths = g_string_chunk_new(PAGE_BYTES);
    g_autoptr(GArray) mappings =
        injected_sampler_of(image) ? NULL : mappings_list(image->thread, paths);

    FOR_EACH (const struct hooked_file, file, files)
        if (mappings && hooks_sites(file->hooks)->len &&
            !find_pages_near(mappings, file->mapping->range, hooks_stub_bytes(file->hooks)))
            return fail(error, "it has no free page near %s", file->mapping->module->name);
    return true;
}

static bool open_library(struct hooking *hooking, GError **error)
{
    const char *path = hooking->library ? NULL : sampler_injected_library(error);

    if (path && !(hooking->library = binary_open(open(path, O_RDONLY | O_CLOEXEC))))
        return fail(error, "%s cannot be read", path);
    return hooking->library && (is_injected_sampler(hooking->library) ||
                                fail(error, INJECTED_LIBRARY " is of another release"));
}

bool hooking_check(struct hooking *hooking, const struct image *image, GError **error)
{
    g_autoptr(GArray) files = allocators_of(hooking, image);

    if (image->has_shadow_stack)
        return fail(error, "it has a shadow stack");
    FOR_EACH (const struct mapping, mapping, image->mappings)
        if (binary_function(mapping->module->binary, "__sanitizer_get_allocated_size"))
            return fail(error, "it runs under a sanitizer");
    FOR_EACH (const struct hooked_file, file, files)
        if (!check_allocator(file, error))
            return false;
    return open_library(hooking, error) &&
           hooking_check_filters(hooking->kernel, image->pid, error) &&
           entry_is_allowed(image, error) && check_room(image, files, error);
}

/* With `are_guards`, on the sites themselves, where no bell of ours has its trap. */
static bool attach_for_hooks(struct hooking *hooking, const struct image *image, bool are_guards,
                             GArray *links, GError **error)
{
    g_autoptr(GArray) files = allocators_of(hooking, image);

    FOR_EACH (const struct hooked_file, file, files) {
        const struct module *module = file->mapping->module;
        g_auto(Sites) sites = patches_look(file);
        g_autoptr(GArray) chosen = ARRAY_OF(uint64_t);

        FOR_EACH (const uint64_t, site, sites.unchanged) {
            uint64_t bell = bell_of(plan_of(hooking, module), *site);

            if (!are_guards || bell != *site || !has_trap(file, bell))
                g_array_append_vals(chosen, are_guards ? site : &bell, 1);
        }
        if (!bell_attach(hooking->kernel, image, module, chosen, links, error))
            return false;
    }
    return true;
}

bool hooking_attach_guards(struct hooking *hooking, const struct image *image, GArray *links,
                           GError **error)
{
    return attach_for_hooks(hooking, image, true, links, error);
}

uint64_t hooking_way_back(struct hooking *hooking, const struct image *image, uint64_t bell)
{
    const struct mapping *mapping = last_starting_by(image->mappings, bell);
    const struct file_plan *plan = mapping ? plan_of(hooking, mapping->module) : NULL;

    if (!plan || !plan->hooks)
        return bell;
    FOR_EACH (const uint64_t, site, hooks_sites(plan->hooks))
        if (mapping->bias + bell_of(plan, *site) == bell)
            return mapping->bias + *site;
    return bell;
}

bool hooking_attach_bells(struct hooking *hooking, const struct image *image, GArray *links,
                          GError **error)
{
    /* Or a thread would wait for the first random number, which takes seconds after a boot. */
    g_random_int();
    /* Or a thread would wait for the programs to load. */
    if (!kernel_load(hooking->kernel, sampler_source.code, error) ||
        !attach_for_hooks(hooking, image, false, links, error))
        return false;
    FOR_EACH (const struct mapping, mapping, image->mappings)
        if (!bell_attach(hooking->kernel, image, mapping->module,
                         plan_of(hooking, mapping->module)->other_sites, links, error))
            return false;
    return true;
}

int hooking_load(struct hooking *hooking, struct entry *entry, GError **error)
{
    const struct symbol *threads = binary_symbol(hooking->library, G_STRINGIFY(SAMPLER_THREADS));

    return entry_map_library(entry, hooking->library, INJECTED_LIBRARY,
                             (struct range){threads->address, threads->address + threads->size},
                             error);
}

bool hooking_apply(struct hooking *hooking, const struct image *image, struct entry *entry,
                   GError **error)
{
    g_autoptr(GArray) files = allocators_of(hooking, image);

    FOR_EACH (const struct hooked_file, file, files)
        if (!patches_apply(file, entry, error))
            return false;
    return true;
}

void hooking_keep(const struct hooking *hooking, const struct image *image)
{
    const struct mapping *sampler = injected_sampler_of(image);
    g_autoptr(GPtrArray) filters = filter_list_read(hooking->kernel, image->pid, NULL);

    flock(sampler->module->binary->fd, LOCK_SH | LOCK_NB);
    patches_brief_sampler(image, sampler, filters);
}

void hooking_remove(struct hooking *hooking, const struct image *image)
{
    const struct mapping *sampler = injected_sampler_of(image);

    if (flock(sampler->module->binary->fd, LOCK_EX | LOCK_NB))
        return;
    g_autoptr(GArray) files = allocators_of(hooking, image);
    int memory = proc_open(image->thread, "mem", O_RDWR);
    long tracer = proc_status(image->thread, "TracerPid");
    bool is_debugged = tracer > 0 && tracer != getpid();
    GArray *links = links_new();

    FOR_EACH (const struct hooked_file, file, files) {
        if (is_debugged)
            patches_remove_behind_breakpoints(file, memory);

        g_auto(Sites) sites = patches_look(file);

        if (sites.changed->len &&
            bell_attach(hooking->kernel, image, file->mapping->module, sites.changed, links, NULL))
            patches_remove(file, sites.changed, memory);
    }
    links_close(links);
    close(memory);
    flock(sampler->module->binary->fd, LOCK_UN);
}
