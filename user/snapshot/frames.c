#include "snapshot/frames.h"

#include <inttypes.h>

#include "binary/elf/names.h"
#include "snapshot/root_places.h"

#define MAX_DEPTH 4096

bool is_runtime_function(const char *name)
{
    static const char *const prefixes[] = {"std::", "core::", "alloc::", "__"};
    static const char *const starters[] = {
        "_start", "start_thread", "clone", "clone3", "execute_native_thread_routine", NULL};

    /* Rust names a trait's method "<Type as Trait>::method". */
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
        if (g_str_has_prefix(name + (*name == '<'), prefixes[i]))
            return true;
    return g_strv_contains(starters, name);
}

static char *name_function(const struct stack_frame *frame)
{
    struct binary *binary = frame->file->binary;

    if (file_is_runtime(frame->file))
        return NULL;
    g_autofree char *name = binary_name_at(binary, STT_FUNC, frame->address);
    uint64_t start = name ? 0 : binary_function_start(binary, frame->address);

    if (name)
        return is_runtime_function(name) ? NULL : g_steal_pointer(&name);
    return start && start != binary->entry ? g_strdup_printf("0x%" PRIx64, start) : NULL;
}

/* Without symbols, main is the function of the program that the C library's start has called. */
static void mark_main(GArray *frames)
{
    const struct stack_frame *all = (const struct stack_frame *)frames->data;
    bool is_first = frames->len && all->file->is_program && !all->function;

    FOR_EACH (struct stack_frame, frame, frames) {
        const char *name = frame->function;

        if (!name)
            continue;
        const char *scope_end = strstr(name, "::");

        /* Rust's is at the top of its crate. */
        frame->is_main = g_str_equal(scope_end ? scope_end + 2 : name, "main") ||
                         (is_first && frame->file->is_program && frame[-1].file->is_libc);
        is_first = false;
    }
}

static void release_frame(void *frame)
{
    g_free(((struct stack_frame *)frame)->function);
}

GArray *frames_unwind(struct scan *scan, const struct stack_copy *copy)
{
    g_autoptr(GArray) inner_first = ARRAY_OF(struct stack_frame);
    GArray *frames = ARRAY_OF(struct stack_frame);
    struct unwound last = {.caller = copy->registers, .is_signal = true};

    while (inner_first->len < MAX_DEPTH && register_is_known(&last.caller, DWARF_PROGRAM_COUNTER)) {
        /* A return address follows its call, which may be the last instruction of a scope. */
        uint64_t address = last.caller.values[DWARF_PROGRAM_COUNTER] - !last.is_signal;
        struct stack_frame frame = {file_at(scan->files, address),
                                    .state = {&copy->memory, last.caller, 0, 0}};

        if (!frame.file || !file_binary(scan->space, frame.file))
            break;
        frame.address = address - frame.file->bias;
        if (!binary_unwind(frame.file->binary, frame.address, &frame.state, &last) ||
            last.cfa < frame.state.registers.values[DWARF_STACK_POINTER])
            break;
        frame.state.cfa = last.cfa;
        memcpy(frame.saved_at, last.saved_at, sizeof(frame.saved_at));
        frame.function = name_function(&frame);
        g_array_append_val(inner_first, frame);
    }
    g_array_set_clear_func(frames, release_frame);
    for (guint i = inner_first->len; i-- > 0;)
        g_array_append_val(frames, g_array_index(inner_first, struct stack_frame, i));
    if (copy->is_main_thread)
        mark_main(frames);
    return frames;
}
