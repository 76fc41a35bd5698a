#include "source/sampler/patches.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "binary/elf/symbols.h"
#include "lib/sampler/injected/interface.h"
#include "target/free_places.h"
#include "target/procfs.h"
#include "target/seccomp.h"

#define UNDOING_TRIES 100
#define PLACING_TRIES 16

static uint64_t control_of(const struct mapping *sampler)
{
    return sampler->bias +
           binary_symbol(sampler->module->binary, G_STRINGIFY(SAMPLER_CONTROL))->address;
}

static bool is_mapped(const struct mapping *mapping, uint64_t address)
{
    return address >= mapping->range.start && address < mapping->range.end;
}

/* A trap may be anyone's, and says nothing. */
Sites patches_look(const struct hooked_file *file)
{
    const struct mapping *mapping = file->mapping;
    Sites sites = {ARRAY_OF(uint64_t), ARRAY_OF(uint64_t)};
    uint8_t in_file[JUMP_BYTES - TRAP_BYTES], now[sizeof(in_file)];

    FOR_EACH (const uint64_t, site, hooks_sites(file->hooks))
        if (is_mapped(mapping, mapping->bias + *site) &&
            binary_read(mapping->module->binary, *site + TRAP_BYTES, in_file, sizeof(in_file)) &&
            image_read(file->image, mapping->bias + *site + TRAP_BYTES, now, sizeof(now)))
            g_array_append_val(memcmp(in_file, now, sizeof(now)) ? sites.changed : sites.unchanged,
                               *site);
    return sites;
}

void sites_clear(Sites *sites)
{
    g_array_unref(sites->unchanged);
    g_array_unref(sites->changed);
}

static void keep_only(GArray *patches, const struct hooked_file *file, const GArray *sites)
{
    for (guint i = patches->len; i-- > 0;) {
        uint64_t address = g_array_index(patches, struct patch, i).address - file->mapping->bias;
        bool is_kept = false;

        FOR_EACH (const uint64_t, site, sites)
            is_kept |= *site == address;
        if (!is_kept)
            g_array_remove_index(patches, i);
    }
}

static bool write_bytes(int memory, uint64_t address, const void *bytes, size_t size)
{
    return pwrite(memory, bytes, size, (off_t)address) == (ssize_t)size;
}

/*
 * Behind the trap, no thread can see the instruction half written. If we die before the trap is
 * lifted, the kernel lifts it.
 */
static bool write_behind_trap(int memory, const struct patch *patch, const uint8_t *wanted,
                              GError **error)
{
    uint8_t first[TRAP_BYTES];

    if (pread(memory, first, TRAP_BYTES, (off_t)patch->address) != TRAP_BYTES ||
        memcmp(first, TRAP_INSTRUCTION, TRAP_BYTES) != 0)
        return fail(error, "the kernel puts no probe in its allocator");
    return write_bytes(memory, patch->address + TRAP_BYTES, wanted + TRAP_BYTES,
                       patch->length - TRAP_BYTES) ||
           fail(error, "its code cannot be written (%s)", g_strerror(errno));
}

/* Closing the bell would do that too, but may take seconds. */
static void lift_trap(int memory, const struct patch *patch)
{
    write_bytes(memory, patch->address, patch->original, TRAP_BYTES);
}

static GByteArray *assemble(const struct hooked_file *file, uint64_t stubs, GArray *patches)
{
    g_array_set_size(patches, 0);
    return hooks_assemble(file->hooks,
                          &(struct placement){file->mapping->bias, stubs, file->sampler}, patches);
}

static bool are_stubs_at(const struct hooked_file *file, uint64_t address, GArray *patches)
{
    struct range code = file->mapping->range;

    if (!address || MAX(code.end, address) - MIN(code.start, address) >= JUMP_REACH)
        return false;
    g_autoptr(GByteArray) stubs = assemble(file, address, patches);
    g_autofree void *there = stubs ? g_malloc(stubs->len) : NULL;

    return there && image_read(file->image, address, there, stubs->len) &&
           memcmp(there, stubs->data, stubs->len) == 0;
}

/* A thread may be inside stubs at any later time, so they stay, and the next run takes them up. */
static bool find_stubs(const struct hooked_file *file, const struct sampler_control *control,
                       GArray *patches)
{
    for (size_t i = 0; i < MAX_HOOKED_FILES; i++)
        if (are_stubs_at(file, control->stubs[i], patches))
            return true;
    return false;
}

static bool try_to_map_stubs(const struct hooked_file *file, const struct sampler_control *control,
                             struct entry *entry, GArray *patches, GError **error)
{
    size_t noted = 0;

    while (noted < MAX_HOOKED_FILES && control->stubs[noted])
        noted++;

    uint64_t address =
        find_pages_near(entry_mappings(entry), file->mapping->range, hooks_stub_bytes(file->hooks));

    if (noted == MAX_HOOKED_FILES)
        return fail(error, "it has loaded over %d allocators", MAX_HOOKED_FILES);
    if (!address)
        return fail(error, "it has no free page near %s", file->mapping->module->name);
    g_autoptr(GByteArray) stubs = assemble(file, address, patches);
    uint64_t note = control_of(file->sampler) + offsetof(struct sampler_control, stubs) +
                    noted * sizeof(address);

    if (!stubs)
        return fail(error, "the sampler in it is of another release");
    if (!entry_map_code(entry, address, stubs->data, stubs->len, error))
        return false;
    write_bytes(entry_memory(entry), note, &address, sizeof(address));
    return true;
}

/* Another thread may take the free place first. */
static bool map_stubs(const struct hooked_file *file, const struct sampler_control *control,
                      struct entry *entry, GArray *patches, GError **error)
{
    for (int i = 1; i < PLACING_TRIES; i++, entry_reread_mappings(entry))
        if (try_to_map_stubs(file, control, entry, patches, NULL))
            return true;
    return try_to_map_stubs(file, control, entry, patches, error);
}

/* A thread that began to undo before our probes were attached would drop the bells' traps. */
static bool read_control(const struct hooked_file *file, struct sampler_control *control,
                         GError **error)
{
    const struct symbol *threads =
        binary_symbol(file->sampler->module->binary, G_STRINGIFY(SAMPLER_THREADS));
    uint32_t undoing;
    uint64_t count = file->sampler->bias + threads->address + threads->size - sizeof(undoing);

    if (!image_read(file->image, control_of(file->sampler), control, sizeof(*control)))
        return fail(error, "the sampler in it cannot be read");
    for (int i = 0; i < UNDOING_TRIES; i++, g_usleep(1000))
        if (image_read(file->image, count, &undoing, sizeof(undoing)) && !undoing)
            return true;
    return fail(error, "it is still removing earlier hooks");
}

bool patches_apply(const struct hooked_file *file, struct entry *entry, GError **error)
{
    g_autoptr(GArray) patches = ARRAY_OF(struct patch);
    g_auto(Sites) sites = patches_look(file);
    struct sampler_control control;

    if (!sites.unchanged->len)
        return true;
    if (!read_control(file, &control, error) ||
        !(find_stubs(file, &control, patches) || map_stubs(file, &control, entry, patches, error)))
        return false;
    keep_only(patches, file, sites.unchanged);
    /* Only the hook of an allocation removes the others if we die, so those go in first. */
    for (guint i = patches->len; i-- > 0;) {
        const struct patch *patch = &g_array_index(patches, struct patch, i);

        if (!write_behind_trap(entry_memory(entry), patch, patch->patched, error))
            return false;
    }
    /* No block is picked before its free would be seen. */
    FOR_EACH (const struct patch, patch, patches)
        lift_trap(entry_memory(entry), patch);
    return true;
}

/* The file may have been unloaded since the scan, and anything may be at its address now. */
static bool is_in_place(int memory, const struct patch *patch)
{
    uint8_t now[MAX_PATCH_BYTES];

    return pread(memory, now, patch->length, (off_t)patch->address) == patch->length &&
           memcmp(now + TRAP_BYTES, patch->patched + TRAP_BYTES, patch->length - TRAP_BYTES) == 0;
}

void patches_remove(const struct hooked_file *file, const GArray *changed, int memory)
{
    g_autoptr(GArray) patches = ARRAY_OF(struct patch);
    struct sampler_control control;

    if (!read_control(file, &control, NULL) || !find_stubs(file, &control, patches))
        return;
    keep_only(patches, file, changed);
    /* Newer kernels put no trap on an instruction that differs from the file's, but serve ours. */
    FOR_EACH (const struct patch, patch, patches)
        if (is_in_place(memory, patch) &&
            write_bytes(memory, patch->address, TRAP_INSTRUCTION, TRAP_BYTES) &&
            write_behind_trap(memory, patch, patch->original, NULL))
            lift_trap(memory, patch);
}

void patches_remove_behind_breakpoints(const struct hooked_file *file, int memory)
{
    g_autoptr(GArray) patches = ARRAY_OF(struct patch);
    struct sampler_control control;

    if (!read_control(file, &control, NULL) || !find_stubs(file, &control, patches))
        return;
    FOR_EACH (const struct patch, patch, patches)
        if (is_in_place(memory, patch))
            write_behind_trap(memory, patch, patch->original, NULL);
}

/* The process may have run another program since the scan. `memory` stays that of one program. */
static bool has_sampler(int memory, const struct mapping *sampler)
{
    GElf_Ehdr ours, there;

    return binary_read(sampler->module->binary, 0, &ours, sizeof(ours)) &&
           pread(memory, &there, sizeof(there), (off_t)sampler->bias) == sizeof(there) &&
           memcmp(&ours, &there, sizeof(ours)) == 0;
}

void patches_brief_sampler(const struct image *image, const struct mapping *sampler,
                           const GPtrArray *filters)
{
    static const int advice[] = {MADV_DONTNEED, MADV_DONTNEED_LOCKED, MADV_WIPEONFORK,
                                 MADV_KEEPONFORK};
    uint32_t may_undo = filters != NULL, salt = g_random_int();

    for (size_t i = 0; may_undo && i < G_N_ELEMENTS(advice); i++)
        may_undo =
            seccomp_judge(filters, &(struct system_call){SYS_madvise, 1 << 2, {0, 0, advice[i]}}) !=
            SECCOMP_HARMS;

    int memory = proc_open(image->thread, "mem", O_RDWR);
    uint64_t control = control_of(sampler);

    if (has_sampler(memory, sampler)) {
        write_bytes(memory, control + offsetof(struct sampler_control, may_undo), &may_undo,
                    sizeof(may_undo));
        write_bytes(memory, control + offsetof(struct sampler_control, salt), &salt, sizeof(salt));
    }
    close(memory);
}
