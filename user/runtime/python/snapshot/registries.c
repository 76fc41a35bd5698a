#include "runtime/python/snapshot/registries.h"

#include <signal.h>

#include "runtime/python/snapshot/frames.h"
#include "runtime/python/snapshot/nodes.h"

#define MAX_EXIT_CALLBACKS (1 << 22)
#define MAX_GENERATORS 1024
#define CALLBACK_WORDS 3 /* a function, and its two kinds of arguments */
#define CODEC_WORDS 3    /* search functions, what they found, and error handlers */
#define FORK_WORDS 3     /* before a fork, and after it on each side */
#define MOST_SPARES 80ULL
#define SIGNALS 64
#define HANDLER_BYTES 16 /* whether the signal has come, and its handler */

static void add_roots(struct python_heap *heap, uint64_t address, uint32_t count,
                      const char *holder)
{
    /* As the program's own, the holder keeps its name whichever classes it has instances of. */
    uint32_t label = graph_label(heap->graph, holder, STYLE_MODULE, true);

    for (uint64_t i = 0; i < count; i++)
        add_root(heap, heap->registered, word_at(heap, address + 8 * i), label);
}

static void list_exit_callbacks(struct python_heap *heap, uint64_t field)
{
    const char *holder = "atexit (callbacks)";
    uint64_t table = word_at(heap, field);
    uint32_t count = word_at(heap, field + 8);

    if (heap->layout.has_exit_list) {
        add_roots(heap, field, 1, holder);
        return;
    }
    for (uint64_t i = 0; i < count && count <= MAX_EXIT_CALLBACKS; i++) {
        uint64_t callback = word_at(heap, table + 8 * i);

        if (callback && has_shape(heap, word_at(heap, callback + 8), SHAPE_TUPLE))
            add_roots(heap, callback, CALLBACK_WORDS, holder);
    }
}

static void list_of_thread(struct python_heap *heap, uint64_t state, void *data G_GNUC_UNUSED)
{
    const struct object_layout *layout = &heap->layout;

    add_roots(heap, state + layout->state_profiler, 1, "sys.setprofile (function)");
    add_roots(heap, state + layout->state_profiler + 8, 1, "sys.settrace (function)");
    /* Each running generator adds a link: an exception, and the link before. */
    for (uint64_t i = 0, link = word_at(heap, state + layout->state_exception);
         link && i < MAX_GENERATORS; i++, link = word_at(heap, link + 8))
        add_roots(heap, link, 1, "sys.exc_info (exception)");
    add_roots(heap, state + layout->state_context, 1, "contextvars (current)");
}

/* An array of spare objects keeps the addresses of those that have been put to use again. */
static void cover_reused(struct python_heap *heap, uint64_t array)
{
    for (uint64_t at = array; at < array + 8 * MOST_SPARES; at += 8)
        if (reference_count(heap, word_at(heap, word_at(heap, at))))
            ranges_add(heap->scan->covered, (struct range){at, at + 8});
}

void registries_list(struct python_heap *heap, uint64_t interpreter)
{
    const struct object_layout *layout = &heap->layout;
    uint64_t modules = interpreter + layout->interp_modules;

    list_exit_callbacks(heap, modules + layout->modules_to_exit);
    add_roots(heap, modules + layout->modules_to_codecs, CODEC_WORDS, "codecs (registry)");
    add_roots(heap, modules + layout->modules_to_fork, FORK_WORDS,
              "os.register_at_fork (callbacks)");
    add_roots(heap, modules + layout->modules_to_audit, 1, "sys.addaudithook (hooks)");
    add_roots(heap, modules + layout->modules_to_monitors, layout->monitor_count,
              "sys.monitoring (callbacks)");
    visit_thread_states(heap, interpreter, list_of_thread, NULL);
    if (layout->modules_to_spare_lists) {
        cover_reused(heap, modules + layout->modules_to_spare_lists);
        cover_reused(heap, modules + layout->modules_to_spare_dicts);
    }
}

/* ---- Signal handlers, whose table has no symbol ---- */

struct handler_search {
    struct python_heap *heap;
    uint64_t last_word;
    int entries[2]; /* that look like a handler's, in a row; for each alignment */
};

static uint64_t handler_field(uint64_t last_field, int signal)
{
    return last_field - (uint64_t)(SIGNALS - signal) * HANDLER_BYTES;
}

/* No program can catch SIGKILL or SIGSTOP, so both have SIG_DFL, which is an int. */
static bool ends_handlers(struct python_heap *heap, uint64_t last_field)
{
    uint64_t by_default = word_at(heap, handler_field(last_field, SIGKILL));
    const struct python_type *type = type_of(heap, by_default);

    return type && type->flags & TYPE_IS_INT &&
           by_default == word_at(heap, handler_field(last_field, SIGSTOP));
}

static void search_handlers(void *data, uint64_t address, const uint64_t *words, size_t count)
{
    struct handler_search *search = data;

    for (size_t i = 0; i < count; search->last_word = words[i++], address += 8) {
        int *entries = &search->entries[address / 8 % 2];

        *entries = search->last_word <= 1 && words[i] >= LOWEST_ADDRESS ? *entries + 1 : 0;
        if (*entries != SIGNALS || !ends_handlers(search->heap, address))
            continue;
        for (int signal = 1; signal <= SIGNALS; signal++)
            add_roots(search->heap, handler_field(address, signal), 1, "signal (handlers)");
    }
}

void registries_list_signal_handlers(struct python_heap *heap)
{
    space_visit(heap->space, heap->scan->file->data, search_handlers,
                &(struct handler_search){.heap = heap});
}
