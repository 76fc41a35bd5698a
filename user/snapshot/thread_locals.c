/*
 * The loader numbers the files that have thread-local variables. Their copies are either at a fixed
 * offset from the thread pointer, or are made on first use and listed in the thread's vector (DTV).
 */
#include "snapshot/thread_locals.h"

#include "snapshot/root_places.h"
#include "snapshot/stacks.h"
#include "snapshot/thread_db.h"
#include "snapshot/thread_record.h"

#define MAX_MODULES 4096
#define VECTOR_ENTRY_BYTES 16

enum field {
    FIRST_LIST,
    LIST_LENGTH,
    NEXT_LIST,
    SLOTS,
    SLOT_BYTES,
    SLOT_GENERATION,
    SLOT_MAP,
    MAP_OFFSET,
    RECORD_VECTOR,
    FIELD_COUNT
};

static const char *const field_names[FIELD_COUNT] = {"rtld_global__dl_tls_dtv_slotinfo_list",
                                                     "dtv_slotinfo_list_len",
                                                     "dtv_slotinfo_list_next",
                                                     "dtv_slotinfo_list_slotinfo",
                                                     "sizeof_dtv_slotinfo",
                                                     "dtv_slotinfo_gen",
                                                     "dtv_slotinfo_map",
                                                     "link_map_l_tls_offset",
                                                     "pthread_dtvp"};

struct tls_module {
    struct loaded_file *file;
    int64_t offset;              /* from the thread pointer; 0 if it is in the vectors */
    uint64_t number, generation; /* a vector of an earlier generation has another file's copy */
};

static void add_slot(struct scan *scan, const uint32_t *fields, uint64_t slot, uint64_t number,
                     GArray *modules)
{
    uint64_t map = space_word(scan->space, slot + fields[SLOT_MAP]);
    uint64_t bias = space_word(scan->space, map);
    int64_t offset = (int64_t)space_word(scan->space, map + fields[MAP_OFFSET]);

    FOR_EACH (struct loaded_file, file, scan->files) {
        struct tls_module module = {file, offset > 0 ? offset_of_static_tls(offset) : 0, number,
                                    space_word(scan->space, slot + fields[SLOT_GENERATION])};

        if (map && file->bias == bias && file->tls.p_memsz && !file->is_program &&
            !file_is_runtime(file))
            g_array_append_val(modules, module);
    }
}

static void add_libraries(struct scan *scan, uint32_t *fields, GArray *modules)
{
    struct space *space = scan->space;
    uint64_t loader = libc_variable(space, scan->files, "__nptl_rtld_global"), number = 0;

    for (int i = 0; i < FIELD_COUNT; i++)
        if (!loader || !thread_db_number(space, scan->files, field_names[i], &fields[i]))
            return;
    for (uint64_t list = space_word(space, space_word(space, loader) + fields[FIRST_LIST]), length;
         list && number < MAX_MODULES && (length = space_word(space, list + fields[LIST_LENGTH]));
         list = space_word(space, list + fields[NEXT_LIST]))
        for (uint64_t i = 0; i < length && number < MAX_MODULES; i++)
            add_slot(scan, fields, list + fields[SLOTS] + i * fields[SLOT_BYTES], number++,
                     modules);
}

/* 0 if the thread has not used the module's variables. */
static uint64_t dynamic_copy(struct space *space, uint64_t vector, const struct tls_module *module)
{
    uint64_t copy = space_word(space, vector + module->number * VECTOR_ENTRY_BYTES);

    return module->number <= space_word(space, vector - VECTOR_ENTRY_BYTES) &&
                   module->generation <= space_word(space, vector) && copy != UINT64_MAX
               ? copy
               : 0;
}

void thread_locals_visit(struct scan *scan, thread_locals_visitor *visit, void *data)
{
    g_autoptr(GArray) modules = ARRAY_OF(struct tls_module);
    struct space *space = scan->space;
    uint32_t fields[FIELD_COUNT] = {0};

    FOR_EACH (struct loaded_file, file, scan->files)
        if (file->is_program && file->tls.p_memsz)
            g_array_append_vals(
                modules, &(struct tls_module){file, offset_of_program_tls(&file->tls), 0, 0}, 1);
    add_libraries(scan, fields, modules);
    FOR_EACH (const struct thread_state, thread, scan->threads) {
        const struct thread_stack *stack = stack_at(scan->stacks, thread->stack_pointer);
        uint64_t pointer = thread->thread_pointer   ? thread->thread_pointer
                           : stack && stack->record ? thread_pointer_of(stack->record)
                                                    : 0;
        uint64_t record = record_of_thread(space, pointer);

        if (!may_be_thread_record(space, record))
            continue;
        FOR_EACH (const struct tls_module, module, modules) {
            uint64_t start =
                module->offset
                    ? pointer + module->offset
                    : dynamic_copy(space, space_word(space, record + fields[RECORD_VECTOR]),
                                   module);

            if (start)
                visit(data, module->file, (struct range){start, start + module->file->tls.p_memsz});
        }
    }
}
