#include "profile/names.h"

#include "error.h"
#include "profile/hash.h"
#include "profile/profile.h"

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

void name_tables_init(struct name_tables *names)
{
    names->strings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    names->functions = g_hash_table_new_full(hash_function, same_function, g_free, NULL);
    names->first_builds = g_hash_table_new(hash_source, same_source);
    names->frames = g_hash_table_new_full(hash_frame, same_frame, g_free, NULL);
    names->stacks = g_hash_table_new_full(hash_stack, same_stack, g_free, NULL);
}

void name_tables_release(struct name_tables *names)
{
    g_hash_table_unref(names->strings);
    g_hash_table_unref(names->functions);
    g_hash_table_unref(names->first_builds);
    g_hash_table_unref(names->frames);
    g_hash_table_unref(names->stacks);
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

    if (!g_hash_table_lookup_extended(profile->names.strings, safe ? safe : text, &known, &had))
        known = g_strdup(safe ? safe : text);
    else if (GPOINTER_TO_UINT(had) >= lifetime)
        return known;
    else
        g_hash_table_steal(profile->names.strings, known);
    g_hash_table_insert(profile->names.strings, known, GUINT_TO_POINTER(lifetime));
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
    function.first_build = g_hash_table_lookup(profile->names.first_builds, &function);

    struct function *known = intern(profile->names.functions, &function, sizeof(function));

    if (!function.first_build)
        g_hash_table_add(profile->names.first_builds, known);
    return known;
}

const struct frame *profile_frame_at(struct profile *profile, struct frame frame)
{
    frame.file = profile_name(profile, frame.file);
    return intern(profile->names.frames, &frame, sizeof(frame));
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

struct stack *profile_stack(struct profile *profile, const GPtrArray *frames, bool truncated)
{
    size_t size = sizeof(struct stack) + frames->len * sizeof(void *);
    struct stack *stack = g_malloc0(size);

    stack->truncated = truncated;
    stack->depth = frames->len;
    for (guint i = 0; i < frames->len; i++)
        stack->frames[i] = frames->pdata[i];

    struct stack *known = intern(profile->names.stacks, stack, size);

    g_free(stack);
    return known;
}

void profile_release_stack(struct profile *profile, struct stack *stack)
{
    if (--stack->users == 0)
        g_hash_table_remove(profile->names.stacks, stack);
}

void profile_replace_stack(struct profile *profile, struct stack **stack, const GPtrArray *frames,
                           bool truncated)
{
    struct stack *old = *stack;

    *stack = profile_stack(profile, frames, truncated);
    (*stack)->users++;
    profile_release_stack(profile, old);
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
