#include "source/sampler/patches.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "binary/elf/symbols.h"
#include "lib/sampler/injected/interface.h"
#include "target/free_places.h"
#include "target/procfs.h"
#include "target/seccomp.h"

#define UNDOING_TRIES 100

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

static bool is_among(const struct hooked_file *file, const struct patch *patch, const GArray *sites)
{
    FOR_EACH (const uint64_t, site, sites)
        if (file->mapping->bias + *site == patch->address)
            return true;
    return false;
}

static bool write_bytes(int memory, uint64_t address, const uint8_t *bytes, size_t size)
{
    return pwrite(memory, bytes, size, (off_t)address) == (ssize_t)size;
}

/*
 * Behind the trap, no thread can see the instruction half written. If we die between the writes,
 * the kernel puts the same first byte back.
 */
static bool rewrite(int memory, const struct patch *patch, const uint8_t *wanted, GError **error)
{
    uint8_t now[MAX_PATCH_BYTES];
    size_t rest = patch->length - TRAP_BYTES;

    if (pread(memory, now, patch->length, (off_t)patch->address) != patch->length)
        return fail(error, "its allocator cannot be read");
    if (memcmp(now, TRAP_INSTRUCTION, TRAP_BYTES) != 0)
        return fail(error, "the kernel puts no probe in its allocator");
    return (write_bytes(memory, patch->address + TRAP_BYTES, wanted + TRAP_BYTES, rest) &&
            write_bytes(memory, patch->address, wanted, TRAP_BYTES)) ||
           fail(error, "its code cannot be written (%s)", g_strerror(errno));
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

static bool map_stubs(const struct hooked_file *file, const struct sampler_control *control,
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
    proc_write_memory(file->image->thread, note, &address, sizeof(address));
    return true;
}

/* A thread that began to undo before our probes were attached would drop the bells' traps. */
static bool read_control(const struct hooked_file *file, struct sampler_control *control,
                         GError **error)
{
    for (int i = 0; i < UNDOING_TRIES; i++, g_usleep(1000))
        if (image_read(file->image, control_of(file->sampler), control, sizeof(*control)) &&
            !control->undoing)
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
    FOR_EACH (const struct patch, patch, patches)
        if (is_among(file, patch, sites.unchanged) &&
            !rewrite(entry_memory(entry), patch, patch->patched, error))
            return false;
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
    /* Newer kernels put no trap on an instruction that differs from the file's, but serve ours. */
    FOR_EACH (const struct patch, patch, patches)
        if (is_among(file, patch, changed) && is_in_place(memory, patch) &&
            write_bytes(memory, patch->address, (const uint8_t *)TRAP_INSTRUCTION, TRAP_BYTES))
            rewrite(memory, patch, patch->original, NULL);
}

void patches_allow_undoing(const struct image *image, const struct mapping *sampler,
                           const GPtrArray *filters)
{
    const struct system_call drop = {SYS_madvise, 1 << 2, {0, 0, MADV_DONTNEED}};
    const struct system_call drop_locked = {SYS_madvise, 1 << 2, {0, 0, MADV_DONTNEED_LOCKED}};
    uint32_t may_undo = filters && seccomp_judge(filters, &drop) != SECCOMP_HARMS &&
                        seccomp_judge(filters, &drop_locked) != SECCOMP_HARMS;

    proc_write_memory(image->thread,
                      control_of(sampler) + offsetof(struct sampler_control, may_undo), &may_undo,
                      sizeof(may_undo));
}
