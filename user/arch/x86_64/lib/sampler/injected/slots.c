/* Rewrites the slots through which each loaded file calls the allocator, so that it calls us. */
#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "lib/sampler/injected/errand.h"
#include "lib/sampler/injected/hooked.h"
#include "lib/sampler/sampler.h"

#define TRIES 8

#define DECLARE(name, ...) \
    __attribute__((visibility("hidden"))) void our_##name(void) __asm__(#name);
#define LIST(name, ...) {#name, our_##name, NULL},

HOOKS(DECLARE)

static struct hook {
    const char *name;
    void *ours;
    void *original; /* NULL unless it is the allocator's own; any other comes to us through that */
} hooks[] = {HOOKS(LIST){0}};

struct module {
    const struct dl_phdr_info *file;
    const Elf64_Sym *symbols;
    const char *names;
    size_t names_size;
    struct {
        const Elf64_Rela *entries;
        size_t size;
    } tables[2];
    uintptr_t sealed_start, sealed_end; /* what the loader made read-only after relocation */
};

/* The flags of the segment that holds `address`, or 0. */
static unsigned access_to(const struct dl_phdr_info *file, const void *address)
{
    for (const Elf64_Phdr *it = file->dlpi_phdr; it < file->dlpi_phdr + file->dlpi_phnum; it++)
        if (it->p_type == PT_LOAD &&
            (uintptr_t)address - file->dlpi_addr - it->p_vaddr < it->p_memsz)
            return it->p_flags;
    return 0;
}

static void read_dynamic_section(struct module *module, const Elf64_Dyn *entry)
{
    for (uintptr_t base = module->file->dlpi_addr; entry->d_tag != DT_NULL; entry++) {
        uintptr_t value = entry->d_un.d_val;
        /* glibc has relocated these, and musl has not. */
        const void *address = (const void *)(value < base ? base + value : value);

        if (entry->d_tag == DT_SYMTAB)
            module->symbols = address;
        else if (entry->d_tag == DT_STRTAB)
            module->names = address;
        else if (entry->d_tag == DT_STRSZ)
            module->names_size = value;
        else if (entry->d_tag == DT_RELA || entry->d_tag == DT_JMPREL)
            module->tables[entry->d_tag == DT_JMPREL].entries = address;
        else if (entry->d_tag == DT_RELASZ || entry->d_tag == DT_PLTRELSZ)
            module->tables[entry->d_tag == DT_PLTRELSZ].size = value;
    }
}

static struct module read_module(const struct dl_phdr_info *file)
{
    struct module module = {.file = file};
    uintptr_t page_mask = -getauxval(AT_PAGESZ);

    for (const Elf64_Phdr *it = file->dlpi_phdr; it < file->dlpi_phdr + file->dlpi_phnum; it++) {
        uintptr_t start = file->dlpi_addr + it->p_vaddr;

        if (it->p_type == PT_DYNAMIC)
            read_dynamic_section(&module, (const Elf64_Dyn *)start);
        if (it->p_type == PT_GNU_RELRO) {
            module.sealed_start = start & page_mask;
            module.sealed_end = (start + it->p_memsz) & page_mask;
        }
    }
    return module;
}

static int has_name(struct dl_phdr_info *file, __attribute__((unused)) size_t size, void *name)
{
    struct module module = read_module(file);

    return module.names && memmem(module.names, module.names_size, name, strlen(name) + 1);
}

extern const char *gnu_get_libc_version(void) __attribute__((weak, visibility("default")));

/* In musl before 1.2.4, the exit of a thread that has had a dlerror() can deadlock with a fork. */
bool may_exist(const char *name)
{
    return gnu_get_libc_version || dl_iterate_phdr(has_name, (char *)name);
}

static const struct hook *hook_for(const struct module *module, const Elf64_Rela *entry)
{
    uint32_t type = ELF64_R_TYPE(entry->r_info);

    if ((type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT && type != R_X86_64_64) ||
        entry->r_addend)
        return NULL;
    const char *name = module->names + module->symbols[ELF64_R_SYM(entry->r_info)].st_name;

    for (const struct hook *hook = hooks; hook->name; hook++)
        if (hook->original && *name == *hook->name && strcmp(name, hook->name) == 0)
            return hook;
    return NULL;
}

/* Until its first call, a slot leads to a stub in its own file. */
static bool is_unbound(const struct module *module, const Elf64_Rela *entry, const void *value)
{
    const Elf64_Sym *symbol = &module->symbols[ELF64_R_SYM(entry->r_info)];

    return ELF64_R_TYPE(entry->r_info) == R_X86_64_JUMP_SLOT && access_to(module->file, value) &&
           (symbol->st_shndx == SHN_UNDEF ||
            (uintptr_t)value != module->file->dlpi_addr + symbol->st_value);
}

static void write_slot(const struct module *module, void **slot, void *from, void *to)
{
    uintptr_t page = getauxval(AT_PAGESZ), start = (uintptr_t)slot & -page;
    bool is_sealed = start >= module->sealed_start && start < module->sealed_end;

    if (is_sealed && mprotect((void *)start, page, PROT_READ | PROT_WRITE))
        return;
    __atomic_compare_exchange_n(slot, &from, to, false, __ATOMIC_RELEASE, __ATOMIC_RELAXED);
    if (is_sealed)
        mprotect((void *)start, page, PROT_READ);
}

/*
 * Returns whether the file is bound to some other allocator, as RTLD_DEEPBIND allows. Its slots
 * that are unbound would then go there too.
 */
static bool hook_slots(const struct module *module, bool takes_unbound)
{
    bool has_other = false;

    for (int i = 0; i < 2 && module->symbols; i++) {
        for (size_t j = 0; j < module->tables[i].size / sizeof(Elf64_Rela); j++) {
            const Elf64_Rela *entry = &module->tables[i].entries[j];
            const struct hook *hook = hook_for(module, entry);
            void **slot = (void **)(module->file->dlpi_addr + entry->r_offset);

            if (!hook || entry->r_offset % sizeof(*slot) || !(access_to(module->file, slot) & PF_W))
                continue;
            void *value = *slot;
            bool unbound = is_unbound(module, entry, value);

            if (value == hook->original || (unbound && takes_unbound))
                write_slot(module, slot, value, hook->ours);
            else if (ELF64_R_TYPE(entry->r_info) == R_X86_64_JUMP_SLOT)
                has_other |= !unbound && value != hook->ours;
        }
    }
    return has_other;
}

static int count_loads(struct dl_phdr_info *file, __attribute__((unused)) size_t size, void *loads)
{
    *(unsigned long long *)loads = file->dlpi_adds;
    return 1;
}

static int hook_module(struct dl_phdr_info *file, __attribute__((unused)) size_t size, void *loads)
{
    if (file->dlpi_adds != *(unsigned long long *)loads)
        return 1;
    struct module module = read_module(file);

    /* The loader of glibc before 2.32 allocates our thread-local storage through its own slot. */
    bool is_loader = file->dlpi_addr == getauxval(AT_BASE) && !access_to(file, dl_iterate_phdr);

    if (!is_loader && !access_to(file, hooks) && !hook_slots(&module, false))
        hook_slots(&module, true);
    return 0;
}

static bool find_originals(void)
{
    if (!find_next() || !next.malloc || !next.free || !is_beside_malloc(next.free))
        return false;
    for (struct hook *hook = hooks; hook->name; hook++) {
        void *original = hook->original ? hook->original : find_optional(hook->name);

        hook->original = original && is_beside_malloc(original) ? original : NULL;
    }
    return true;
}

SITE void SAMPLER_HOOK(void)
{
    if (!find_originals())
        return;
    /* The list has files that are not relocated yet. dladdr() waits for the loader to finish. */
    for (int i = 0; i < TRIES; i++) {
        unsigned long long loads = 0;

        dl_iterate_phdr(count_loads, &loads);
        dladdr(hooks, &(Dl_info){0});
        /* A child would inherit the loader's list locked. */
        hold_forks(true);

        bool is_done = !dl_iterate_phdr(hook_module, &loads);

        hold_forks(false);
        if (is_done)
            break;
    }
    hook_python();
    /* The lookups have allocated, and so begun a stretch in which the mean is not read. */
    units_left = 0;
}
