/*
 * CPython reuses dead tuples, lists, dicts and dicts' keys without its allocator. From 3.13 each of
 * these free lists can be closed, as Python itself does at its end. They are closed while blocks
 * are picked, so that a pick is a new object; and while a pick of their kind lives, so that its
 * death is seen. A dict needs no closed list for that, as it can be watched.
 *
 * Only the main interpreter's lists are handled.
 */
#include "python.h"
#include "python/fixed.h"

#define SYMBOLS (SAMPLER_PYTHON_LINK.setup.symbols)
#define CALL(result, name, ...) ((result(*)(__VA_ARGS__))SYMBOLS.name)

#define TUPLE_SIZES 20
#define MOST_ITEMS 2000 /* on any list */
#define CLOSED (-1)
#define DICT_BYTES 64
#define KEYS_BYTES 120
#define PUBLISHED_INTERPRETER_BYTES 48 /* in _Py_DebugOffsets */
#define DICT_DEALLOCATED 5             /* a PyDict_WatchEvent */
#define MAX_GUARDED 64

/* A tuple's kind is its length less one. */
enum kind {
    LISTS = TUPLE_SIZES,
    DICTS,
    KEYS,
    KIND_COUNT
};

#define ALL_KINDS ((1U << KIND_COUNT) - 1)

struct free_list {
    void **items; /* the first of a chain, or an array */
    void *count;
    bool is_array;
    uint8_t link; /* where an item of a chain has the next */
};

static struct free_list lists[KIND_COUNT];
static enum {
    UNKNOWN,
    BUSY, /* a call of Python's own may come back to the hooks */
    FOUND,
    NOT_FOUND
} state;
static bool has_wide_counts;
static uint32_t closed; /* a bit for each kind */

/* Picks that may be live. Once there are too many, their list stays closed. */
static struct guarded {
    void *blocks[MAX_GUARDED];
    uint32_t count;
} guarded[KIND_COUNT];

/* Our id as a watcher of dicts; -1 if none was left. Python keeps 0 for itself. */
static int watcher;

static unsigned minor_version(void)
{
    return *(const unsigned long *)SYMBOLS.Py_Version >> 16 & 255;
}

/* 3.13 has a struct for each kind. `floats` is the address of the first float's pointer. */
static void place_separate_lists(char *floats)
{
    const size_t array_bytes = 80 * sizeof(void *);
    char *tuples = floats + 8, *counts = tuples + TUPLE_SIZES * sizeof(void *);
    char *array = counts + TUPLE_SIZES * sizeof(int);

    for (int i = 0; i < TUPLE_SIZES; i++)
        lists[i] = (struct free_list){(void **)tuples + i, (int *)counts + i, false, 24};
    for (int i = LISTS; i < KIND_COUNT; i++, array += array_bytes + 8)
        lists[i] = (struct free_list){(void **)array, array + array_bytes, true, 0};
}

/* From 3.14 each list is a pointer and a count. */
static void place_uniform_lists(void **floats, int first_tuple)
{
    static const int after_tuples[] = {0, 3, 4}; /* lists, dicts and keys */

    for (int i = 0; i < KIND_COUNT; i++) {
        long index = first_tuple + (i < LISTS ? i : TUPLE_SIZES + after_tuples[i - LISTS]);

        lists[i] = (struct free_list){floats + 2 * index, floats + 2 * index + 1, false, 0};
    }
    has_wide_counts = true;
}

static long count_of(const struct free_list *list)
{
    return has_wide_counts ? *(volatile long *)list->count : *(volatile int *)list->count;
}

static void replace_count(const struct free_list *list, int old, int new)
{
    if (has_wide_counts)
        __sync_bool_compare_and_swap((long *)list->count, old, new);
    else
        __sync_bool_compare_and_swap((int *)list->count, old, new);
}

/* KIND_COUNT if the object's type has none of these lists. */
static enum kind kind_of(const char *object)
{
    const void *type = *(void *const *)(object + HEAD_TYPE);
    unsigned long length = *(const unsigned long *)(object + OBJECT_LENGTH);

    if (type == SYMBOLS.PyTuple_Type)
        return length - 1 < TUPLE_SIZES ? length - 1 : KIND_COUNT;
    return type == SYMBOLS.PyList_Type ? LISTS : type == SYMBOLS.PyDict_Type ? DICTS : KIND_COUNT;
}

static void *top_of(const struct free_list *list)
{
    return list->items[list->is_array ? count_of(list) - 1 : 0];
}

static bool are_lists_plausible(void)
{
    for (const struct free_list *list = lists; list < lists + KIND_COUNT; list++)
        if (count_of(list) < 0 || count_of(list) > MOST_ITEMS ||
            (!list->is_array && !count_of(list) != !*list->items))
            return false;
    for (enum kind kind = 0; kind < KEYS; kind++)
        if (count_of(&lists[kind]) && kind_of(top_of(&lists[kind])) != kind)
            return false;
    return true;
}

/* The first word of the main interpreter's state, after `last`, that is `value`; or NULL. */
static void **find_word(void **last, const void *value)
{
    void **start = CALL(void *, PyInterpreterState_Main, void)();
    size_t size = *(size_t *)((char *)SYMBOLS._PyRuntime + PUBLISHED_INTERPRETER_BYTES);

    for (void **word = last ? last + 1 : start; word < start + size / sizeof(*word); word++)
        if (*word == value)
            return word;
    return NULL;
}

/* Makes a float and frees it. Returns its address; `*during` is what `word` was meanwhile. */
static void *recycle_float(void **word, void **during)
{
    /* By way of a small int, which is immortal, as the sampler is built without floating point. */
    void *number = CALL(void *, PyNumber_Float, void *)(CALL(void *, PyLong_FromLong, long)(1));

    if (word)
        *during = *word;
    CALL(void, Py_DecRef, void *)(number);
    return number;
}

/* Python publishes no offset for its free lists. They follow that of floats, which shows itself. */
static bool find_lists(void)
{
    unsigned minor = minor_version();
    void *number = minor <= 15 ? recycle_float(NULL, NULL) : NULL, *during = number;
    void **floats = NULL;

    while (number && during == number && (floats = find_word(floats, number)))
        recycle_float(floats, &during);
    if (!floats)
        return false;
    if (minor == 13)
        place_separate_lists((char *)floats);
    else
        place_uniform_lists(floats, minor == 14 ? 2 : 3);
    return are_lists_plausible();
}

/* The program may now unload Python, or start it anew. */
static void forget_lists(void)
{
    __atomic_store_n(&closed, 0, __ATOMIC_RELAXED);
    for (enum kind kind = 0; kind < KIND_COUNT; kind++)
        guarded[kind].count = 0;
    watcher = 0;
    state = UNKNOWN;
}

static bool has_symbols(void)
{
#define AND_HAS(name) &&SYMBOLS.name
    return *(const unsigned long *)SYMBOLS.Py_Version >=
           FREE_LISTS_CLOSE_FROM PYTHON_SYMBOLS(AND_HAS);
}

static bool runs_main_interpreter(void)
{
    void *thread = CALL(int, Py_IsInitialized, void)()
                       ? CALL(void *, PyThreadState_GetUnchecked, void)()
                       : NULL;

    return thread && CALL(void *, PyThreadState_GetInterpreter, void *)(thread) ==
                         CALL(void *, PyInterpreterState_Main, void)();
}

static bool may_touch_lists(void)
{
    if (state == UNKNOWN && !has_symbols())
        state = NOT_FOUND;
    if (state == BUSY || state == NOT_FOUND || !runs_main_interpreter())
        return false;
    if (state == UNKNOWN) {
        state = BUSY;
        state = find_lists() && CALL(int, Py_AtExit, void *)(forget_lists) == 0 ? FOUND : NOT_FOUND;
    }
    return state == FOUND;
}

static void close_list(enum kind kind)
{
    const struct free_list *list = &lists[kind];
    void (*release)(void *) = kind == KEYS ? SYMBOLS.PyMem_Free : SYMBOLS.PyObject_GC_Del;
    long count = count_of(list);
    char *next = list->is_array ? NULL : *list->items;

    if (count == CLOSED)
        return;
    replace_count(list, (int)count, CLOSED);
    if (!list->is_array)
        *list->items = NULL;
    while (list->is_array ? count-- : next != NULL) {
        char *item = list->is_array ? list->items[count] : next;

        next = *(char **)(item + list->link);
        release(item);
    }
}

/* At each turn, as a full collection of 3.13 opens the lists of tuples. */
void close_free_lists(void)
{
    if (!may_touch_lists())
        return;
    __atomic_store_n(&closed, ALL_KINDS, __ATOMIC_RELAXED);
    for (enum kind kind = 0; kind < KIND_COUNT; kind++)
        close_list(kind);
}

static int on_dict_event(int event, char *dict)
{
    if (event == DICT_DEALLOCATED)
        note_free(dict - HEAD_LINK_BYTES);
    return 0;
}

/* The id is kept for good: whoever got it next would be told of our dicts. */
static bool has_watcher(void)
{
    if (watcher)
        return watcher > 0;
    state = BUSY;

    void *raised = CALL(void *, PyErr_GetRaisedException, void)();

    watcher = CALL(int, PyDict_AddWatcher, void *)(on_dict_event);
    CALL(void, PyErr_SetRaisedException, void *)(raised);
    state = FOUND;
    return watcher > 0;
}

/*
 * Watching writes to the block, so it must be no other object that points to the type: that would
 * begin with a count. A dict without references has told its watchers already.
 */
static bool is_surely_live_dict(const uint64_t *block, size_t size)
{
    return size == DICT_BYTES && (!block[0] || block[0] >> 32) &&
           (uint32_t)block[HEAD_LINK_BYTES / sizeof(*block)];
}

/* Returns how many are left. */
static uint32_t drop_dead(struct guarded *picks)
{
    uint32_t kept = 0;

    for (uint32_t i = 0; i < picks->count; i++)
        if (is_picked(picks->blocks[i]))
            picks->blocks[kept++] = picks->blocks[i];
    return picks->count = kept;
}

void guard_pick(void *block, size_t size, enum python_domain domain)
{
    char *object = (char *)block + HEAD_LINK_BYTES;
    enum kind kind = domain == DOMAIN_OBJECTS ? kind_of(object)
                     : size == KEYS_BYTES     ? KEYS
                                              : KIND_COUNT;

    if (kind == KIND_COUNT || !may_touch_lists())
        return;
    if (kind == DICTS && is_surely_live_dict(block, size) && has_watcher()) {
        CALL(int, PyDict_Watch, int, void *)(watcher, object);
        return;
    }
    struct guarded *picks = &guarded[kind];
    uint32_t count = picks->count < MAX_GUARDED ? drop_dead(picks) : MAX_GUARDED;

    if (count < MAX_GUARDED) {
        picks->blocks[count] = block;
        picks->count = count + 1;
    }
}

static void open_list(enum kind kind)
{
    if (__atomic_fetch_and(&closed, ~(1U << kind), __ATOMIC_RELAXED) >> kind & 1)
        replace_count(&lists[kind], CLOSED, 0);
}

void open_free_lists(void)
{
    if (!closed || !may_touch_lists())
        return;
    for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
        if (guarded[kind].count < MAX_GUARDED)
            drop_dead(&guarded[kind]);
        if (!guarded[kind].count)
            open_list(kind);
    }
}

/* Python writes to no list that is closed, so any thread may open one. */
void release_free_lists(void)
{
    for (enum kind kind = 0; __atomic_load_n(&closed, __ATOMIC_RELAXED) && kind < KIND_COUNT;
         kind++) {
        guarded[kind].count = 0;
        open_list(kind);
    }
}
