#include "probe/unwinder.h"

#include <sys/mman.h>

#include "arch_unwind.h"
#include "binary/unwind/unwind_table.h"
#include "core/process.skel.h"

#define IDENTIFY_TRIES 100

uint32_t unwinder_identify(struct kernel *kernel, int fd, struct module_key *key)
{
    void *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
    uint32_t module = 0;

    if (page == MAP_FAILED)
        return 0;
    /* It may fail while one of our other threads maps or unmaps something. */
    for (int i = 0; i < IDENTIFY_TRIES && !module; i++) {
        module = kernel_command(kernel, COMMAND_IDENTIFY, (uintptr_t)page, 0);
        if (!module)
            g_usleep(100);
    }
    munmap(page, 1);
    *key = kernel_control(kernel)->identified;
    return module;
}

bool unwinder_add_table(const struct kernel *kernel, struct module *module)
{
    g_autoptr(GArray) table = module->binary ? unwind_table_build(module->binary) : NULL;
    /* Code that is in no ELF file is a JIT compiler's, kept in a file or a memfd. */
    const struct unwind_row everywhere = {0, RULE_FRAME_POINTER};
    const struct unwind_row *rows = table ? (void *)table->data : &everywhere;
    uint32_t count = table ? table->len : 1, size = count;

    for (uint32_t first = 0; first < size; first += PAGE_ROWS) {
        struct unwind_page_key key = {module->id, first / PAGE_ROWS};
        struct unwind_page page = {0};

        memcpy(page.rows, rows + first, MIN(PAGE_ROWS, size - first) * sizeof(*rows));
        if (!map_update(MAP(kernel, process, table_pages), &key, &page))
            size = 0;
    }
    return map_update(MAP(kernel, process, table_sizes), &module->id, &size) && size == count;
}

bool unwinder_mark_inner_call(const struct kernel *kernel, const struct module *module,
                              uint64_t address, enum inner_call kind)
{
    uint64_t offset;

    if (!binary_offset_of(module->binary, address - 1, &offset))
        return true;
    uint64_t frame = NATIVE_FRAME(module->id, offset);

    return map_update(MAP(kernel, process, inner_calls), &frame, &(uint8_t){kind});
}

static bool is_in_module(void *id, const void *frame)
{
    return FRAME_MODULE(*(const uint64_t *)frame) == GPOINTER_TO_UINT(id);
}

void unwinder_drop_module(const struct kernel *kernel, const struct module *module)
{
    struct unwind_page_key page = {module->id, 0};

    map_delete(MAP(kernel, process, modules), &module->key);
    map_delete(MAP(kernel, process, table_sizes), &module->id);
    while (map_delete(MAP(kernel, process, table_pages), &page))
        page.index++;
    if (module->counts_events)
        map_delete_if(MAP(kernel, process, inner_calls), is_in_module,
                      GUINT_TO_POINTER(module->id));
}

struct strays {
    const struct cache *cache;
    uint32_t before;
    GArray *keys;
};

static void note_stray(void *data, const void *key, const void *id)
{
    struct strays *strays = data;

    if (*(const uint32_t *)id < strays->before && !cache_find(strays->cache, *(const uint32_t *)id))
        g_array_append_vals(strays->keys, key, 1);
}

void unwinder_drop_strays(const struct kernel *kernel, const struct cache *cache, uint32_t before)
{
    g_autoptr(GArray) keys = ARRAY_OF(struct module_key);

    map_read(MAP(kernel, process, modules), note_stray, &(struct strays){cache, before, keys});
    FOR_EACH (const struct module_key, key, keys)
        map_delete(MAP(kernel, process, modules), key);
}
