#include "runtime/late_holders.h"

#include "binary/elf/names.h"
#include "profile/holdings.h"
#include "profile/survey.h"

struct renaming {
    struct profile *profile;
    debug_file_finder *find;
    void *data;
};

/* What was taken for one array may be several variables, which then go by "first..last". */
static char *name_static(struct binary *debug, const struct stripped_file *file, uint64_t address)
{
    g_autofree char *first = binary_name_at(debug, STT_OBJECT, address);
    uint64_t end = address;

    FOR_EACH (const struct merged_pointers, row, file->merged)
        if (row->first == address)
            end = MAX(end, row->last);

    g_autofree char *last = binary_name_at(debug, STT_OBJECT, end);

    if (!first || !last)
        return NULL;
    return g_str_equal(first, last) ? g_steal_pointer(&first)
                                    : g_strconcat(first, "..", last, NULL);
}

/* `place` is "0x4a10", "tls+0x10" or "0x1180 (local)". Returns a new string, or NULL. */
static char *name_place(const struct renaming *renaming, const struct stripped_file *file,
                        const char *place)
{
    bool is_thread_local = g_str_has_prefix(place, THREAD_LOCAL_PREFIX);
    const char *number = place + (is_thread_local ? strlen(THREAD_LOCAL_PREFIX) : 0);
    struct binary *debug = g_str_has_prefix(number, "0x")
                               ? renaming->find(renaming->data, file->build_id, file->path)
                               : NULL;
    char *rest;

    if (!debug)
        return NULL;
    uint64_t address = g_ascii_strtoull(number, &rest, 16);
    g_autofree char *name = is_thread_local ? binary_name_at(debug, STT_TLS, address)
                            : *rest         ? binary_name_at(debug, STT_FUNC, address)
                                            : name_static(debug, file, address);

    return name ? g_strconcat(file->module, ":", name, rest, NULL) : NULL;
}

static const char *better_name(const struct renaming *renaming, const struct sample *sample,
                               const char *holder)
{
    FOR_EACH (const struct stripped_file, file, sample->process->stripped_files) {
        size_t length = strlen(file->module);
        g_autofree char *name = g_str_has_prefix(holder, file->module) && holder[length] == ':'
                                    ? name_place(renaming, file, holder + length + 1)
                                    : NULL;

        if (name)
            return profile_string(renaming->profile, name);
    }
    return holder;
}

/* In a snapshot, a stack is a chain of references, and ends at its root. */
static void rename_root(const struct renaming *renaming, struct sample *sample)
{
    const struct stack *stack = sample->stack;
    const char *root = stack->frames[stack->depth - 1]->function->name;
    const char *name = better_name(renaming, sample, root);

    if (name == root)
        return;
    g_autoptr(GPtrArray) frames = g_ptr_array_new();

    for (guint i = 0; i + 1 < stack->depth; i++)
        g_ptr_array_add(frames, (void *)stack->frames[i]);
    g_ptr_array_add(frames, (void *)profile_placeholder(renaming->profile, name));
    sample_set_stack(renaming->profile, sample, frames, stack->truncated);
}

void rename_holders(struct profile *profile, debug_file_finder *find, void *data)
{
    struct renaming renaming = {profile, find, data};
    g_autoptr(GHashTable) new_names = g_hash_table_new(NULL, NULL);

    FOR_EACH_POINTER (struct sample, sample, profile->data.samples) {
        if (!sample->process || !sample->process->stripped_files)
            continue;
        if (sample->holder) {
            const char *old = sample->holder;

            sample->holder = better_name(&renaming, sample, old);
            g_hash_table_insert(new_names, (char *)old, (char *)sample->holder);
            rename_root(&renaming, sample);
        }
        for (guint i = 0; sample->holdings && i < sample->holdings->len; i++) {
            struct holding *holding = &g_array_index(sample->holdings, struct holding, i);

            holding->holder = better_name(&renaming, sample, holding->holder);
        }
    }
    for (guint i = 0; profile->survey && i < profile->survey->rows->len; i++) {
        struct survey_row *row = profile->survey->rows->pdata[i];
        const char *name = g_hash_table_lookup(new_names, row->holder);

        row->holder = name ? name : row->holder;
    }
}
