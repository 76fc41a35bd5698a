#include "profile/profile.h"

#include "error.h"
#include "profile/calls.h"
#include "profile/hash.h"
#include "profile/history.h"

const char *const area_names[AREA_COUNT] = {
    "python", "python-free", "malloc", "malloc-free", "anonymous", "stack",    "shared",
    "file",   "go",          "julia",  "java",        "v8",        "lazy-free"};

const char *const trait_names[TRAIT_COUNT] = {"dynamic",         "malloc", "linked-malloc",
                                              "other-malloc",    "glibc",  "python",
                                              "refuses-sampler", "foreign"};

const char *function_build(const struct function *function)
{
    return function->build_id ? function->build_id : function->path;
}

const struct function *row_function(const struct function *function)
{
    return function->first_build ? function->first_build : function;
}

static guint hash_source(const void *key)
{
    const struct function *f = key;
    const void *words[] = {f->module, f->name, f->file, f->symbol, GINT_TO_POINTER(f->line)};

    return hash_words(words, sizeof(words));
}

static gboolean same_source(const void *a, const void *b)
{
    const struct function *x = a, *y = b;

    return x->module == y->module && x->name == y->name && x->file == y->file &&
           x->line == y->line && x->symbol == y->symbol;
}

static guint hash_function(const void *key)
{
    return hash_source(key) ^ g_direct_hash(function_build(key));
}

static gboolean same_function(const void *a, const void *b)
{
    return same_source(a, b) && function_build(a) == function_build(b);
}

static guint hash_frame(const void *key)
{
    const struct frame *f = key;
    const void *words[] = {f->function, f->file, GINT_TO_POINTER(f->line),
                           GSIZE_TO_POINTER(f->address)};

    return hash_words(words, sizeof(words));
}

static gboolean same_frame(const void *a, const void *b)
{
    const struct frame *x = a, *y = b;

    return x->function == y->function && x->file == y->file && x->line == y->line &&
           x->address == y->address;
}

static guint hash_stack(const void *key)
{
    const struct stack *stack = key;

    return hash_words(stack->frames, stack->depth * sizeof(void *));
}

static gboolean same_stack(const void *a, const void *b)
{
    const struct stack *x = a, *y = b;

    return x->depth == y->depth && x->truncated == y->truncated &&
           memcmp(x->frames, y->frames, x->depth * sizeof(void *)) == 0;
}

static void free_gc(void *figures)
{
    g_array_unref(((struct gc_figures *)figures)->heap_bytes);
    g_free(figures);
}

static void free_sample(void *sample)
{
    g_clear_pointer(&((struct sample *)sample)->holdings, g_array_unref);
    g_free(sample);
}

struct profile *profile_new(void)
{
    struct profile *profile = NEW(struct profile, .run.start_ms = g_get_real_time() / 1000,
                                  .data.processes = g_ptr_array_new_with_free_func(g_free),
                                  .data.samples = g_ptr_array_new_with_free_func(free_sample),
                                  .data.gc = g_ptr_array_new_with_free_func(free_gc),
                                  .data.calls = g_ptr_array_new_with_free_func(calls_free),
                                  .data.timeline = ARRAY_OF(struct moment),
                                  .data.history = g_ptr_array_new_with_free_func(reading_free));

    profile->quality.diagnostics = g_ptr_array_new_with_free_func(g_free);
    profile->checkpoints = g_ptr_array_new();
    profile->strings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    profile->functions = g_hash_table_new_full(hash_function, same_function, g_free, NULL);
    profile->first_builds = g_hash_table_new(hash_source, same_source);
    profile->frames = g_hash_table_new_full(hash_frame, same_frame, g_free, NULL);
    profile->stacks = g_hash_table_new_full(hash_stack, same_stack, g_free, NULL);
    return profile;
}

void profile_free(struct profile *profile)
{
    if (!profile)
        return;
    g_ptr_array_unref(profile->data.processes);
    g_ptr_array_unref(profile->data.samples);
    g_ptr_array_unref(profile->data.gc);
    g_ptr_array_unref(profile->data.calls);
    g_array_unref(profile->data.timeline);
    g_ptr_array_unref(profile->data.history);
    g_ptr_array_unref(profile->quality.diagnostics);
    g_ptr_array_unref(profile->checkpoints);
    g_hash_table_unref(profile->strings);
    g_hash_table_unref(profile->functions);
    g_hash_table_unref(profile->first_builds);
    g_hash_table_unref(profile->frames);
    g_hash_table_unref(profile->stacks);
    g_free(profile);
}

static bool is_plain(const char *text)
{
    while (g_ascii_isprint(*text))
        text++;
    return !*text;
}

static const char *intern_text(struct profile *profile, const char *text,
                               enum text_lifetime lifetime)
{
    if (!text)
        return NULL;
    /* Under -a our own calls of malloc trap too, so a needless copy is dear. */
    g_autofree char *safe = is_plain(text) ? NULL : printable(text);
    void *known, *had;

    if (!g_hash_table_lookup_extended(profile->strings, safe ? safe : text, &known, &had))
        known = g_strdup(safe ? safe : text);
    else if (GPOINTER_TO_UINT(had) >= lifetime)
        return known;
    else
        g_hash_table_steal(profile->strings, known);
    g_hash_table_insert(profile->strings, known, GUINT_TO_POINTER(lifetime));
    return known;
}

const char *profile_string(struct profile *profile, const char *text)
{
    return intern_text(profile, text, WHOLE_RUN);
}

const char *profile_name(struct profile *profile, const char *text)
{
    return intern_text(profile, text, WHILE_IN_USE);
}

static void *intern(GHashTable *table, const void *value, size_t size)
{
    void *known = g_hash_table_lookup(table, value);

    if (!known)
        g_hash_table_add(table, known = g_memdup2(value, size));
    return known;
}

const struct function *profile_function(struct profile *profile, struct function function)
{
    g_autofree char *region = function.module
                                  ? g_strconcat(function.module, ":", function.name, NULL)
                                  : g_strdup(function.name);

    function.module = profile_name(profile, function.module);
    function.name = profile_name(profile, function.name);
    function.file = profile_name(profile, function.file);
    function.symbol = profile_name(profile, function.symbol);
    function.path = profile_name(profile, function.path);
    function.build_id = profile_name(profile, function.build_id);
    function.region = profile_name(profile, region);
    function.first_build = g_hash_table_lookup(profile->first_builds, &function);

    struct function *known = intern(profile->functions, &function, sizeof(function));

    if (!function.first_build)
        g_hash_table_add(profile->first_builds, known);
    return known;
}

const struct frame *profile_frame_at(struct profile *profile, struct frame frame)
{
    frame.file = profile_name(profile, frame.file);
    return intern(profile->frames, &frame, sizeof(frame));
}

const struct frame *profile_frame(struct profile *profile, const struct function *function,
                                  const char *file, int line)
{
    return profile_frame_at(profile, (struct frame){function, file, line, 0});
}

const struct frame *profile_placeholder(struct profile *profile, const char *name)
{
    return profile_frame(profile, profile_function(profile, (struct function){.name = name}), NULL,
                         0);
}

struct profile_process *profile_add_process(struct profile *profile, int pid, uint32_t image)
{
    struct profile_process *process = NEW(struct profile_process, .pid = pid, .image = image);

    g_ptr_array_add(profile->data.processes, process);
    return process;
}

GHashTable *profile_process_names(const struct profile *profile)
{
    GHashTable *names = g_hash_table_new(NULL, NULL);

    FOR_EACH_POINTER (const struct profile_process, process, profile->data.processes)
        if (process->pid)
            g_hash_table_insert(names, GINT_TO_POINTER(process->pid), (char *)process->comm);
    return names;
}

struct stack *profile_stack(struct profile *profile, const GPtrArray *frames, bool truncated)
{
    size_t size = sizeof(struct stack) + frames->len * sizeof(void *);
    struct stack *stack = g_malloc0(size);

    stack->truncated = truncated;
    stack->depth = frames->len;
    for (guint i = 0; i < frames->len; i++)
        stack->frames[i] = frames->pdata[i];

    struct stack *known = intern(profile->stacks, stack, size);

    g_free(stack);
    return known;
}

struct sample *profile_add_sample_at(struct profile *profile, struct profile_process *process,
                                     struct stack *stack)
{
    struct sample *sample = NEW(struct sample, .serial = ++profile->last_serial, .stack = stack);

    sample->stack->users++;
    sample->process = process;
    if (process)
        process->samples++;
    g_ptr_array_add(profile->data.samples, sample);
    return sample;
}

struct sample *profile_add_sample(struct profile *profile, struct profile_process *process,
                                  const GPtrArray *frames, bool truncated)
{
    return profile_add_sample_at(profile, process, profile_stack(profile, frames, truncated));
}

struct stack *other_stack(void)
{
    static const struct function function = {.name = "[other]", .region = "[other]"};
    static const struct frame frame = {.function = &function};
    static struct stack *stack;

    if (!stack) {
        stack = g_malloc0(sizeof(*stack) + sizeof(void *));
        stack->frames[stack->depth++] = &frame;
    }
    return stack;
}

struct sample *profile_special_sample(struct profile *profile, struct sample **slot,
                                      const char *name)
{
    if (!*slot) {
        g_autoptr(GPtrArray) frames = g_ptr_array_new();

        g_ptr_array_add(frames, (void *)profile_placeholder(profile, name));
        *slot = profile_add_sample(profile, NULL, frames, false);
    }
    return *slot;
}

struct gc_figures *profile_add_gc(struct profile *profile, int pid, int64_t interpreter,
                                  int generation)
{
    struct gc_figures *figures =
        NEW(struct gc_figures, .pid = pid, .interpreter = interpreter, .generation = generation);

    figures->collections = figures->collected = NOT_MEASURED;
    figures->uncollectable = figures->pause_ns = figures->longest_pause_ns = NOT_MEASURED;
    figures->heap_bytes = ARRAY_OF(int64_t);
    g_ptr_array_add(profile->data.gc, figures);
    return figures;
}

void profile_release_stack(struct profile *profile, struct stack *stack)
{
    if (--stack->users == 0)
        g_hash_table_remove(profile->stacks, stack);
}

void sample_set_stack(struct profile *profile, struct sample *sample, const GPtrArray *frames,
                      bool truncated)
{
    struct stack *old = sample->stack;

    sample->stack = profile_stack(profile, frames, truncated);
    sample->stack->users++;
    profile_release_stack(profile, old);
}

bool profile_is_sampled(const struct profile *profile)
{
    return g_strcmp0(profile->quality.method, "sampling") == 0;
}

bool sample_has_ended(const struct sample *sample)
{
    return sample->process ? sample->process->ended : sample->has_ended;
}

struct counters sample_now(const struct sample *sample)
{
    struct counters now = sample->counters;

    if (sample_has_ended(sample))
        counters_clear_held(&now);
    return now;
}

const struct profile *profile_whole(const struct profile *profile)
{
    return profile->whole ? profile->whole : profile;
}

struct counters profile_totals(const struct profile *profile)
{
    struct counters totals = {.measured = profile->data.measured};

    FOR_EACH_POINTER (struct sample, sample, profile->data.samples)
        counters_add(&totals, &sample->counters);
    totals.value[PEAK_BYTES] = MIN(totals.value[PEAK_BYTES], profile->data.peak_bytes);
    return totals;
}

int64_t profile_truncated(const struct profile *profile)
{
    int64_t events = 0;

    FOR_EACH_POINTER (const struct sample, sample, profile->data.samples)
        if (sample->stack->truncated)
            events += counters_events(&sample->counters);
    return events;
}
