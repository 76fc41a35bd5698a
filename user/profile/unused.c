#include "profile/unused.h"

void use_name(InUse *in_use, const char *name)
{
    g_hash_table_add(in_use, (char *)name);
}

void use_function(InUse *in_use, const struct function *function)
{
    if (!function || !g_hash_table_add(in_use, (void *)function))
        return;
    const char *const names[] = {function->module, function->name,     function->file,
                                 function->symbol, function->build_id, function->path,
                                 function->region};

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        use_name(in_use, names[i]);
    use_function(in_use, function->first_build);
}

void use_frame(InUse *in_use, const struct frame *frame)
{
    if (!frame || !g_hash_table_add(in_use, (void *)frame))
        return;
    use_function(in_use, frame->function);
    use_name(in_use, frame->file);
}

static guint interned_count(const struct profile *profile)
{
    return g_hash_table_size(profile->names.frames) + g_hash_table_size(profile->names.functions) +
           g_hash_table_size(profile->names.strings);
}

bool profile_may_have_unused(const struct profile *profile, guint used, guint least)
{
    return interned_count(profile) > used + MAX(used / 8, least);
}

static gboolean is_unused(void *item, void *value G_GNUC_UNUSED, void *in_use)
{
    return !g_hash_table_contains(in_use, item);
}

static gboolean is_unused_name(void *name, void *lifetime, void *in_use)
{
    return GPOINTER_TO_INT(lifetime) == WHILE_IN_USE && !g_hash_table_contains(in_use, name);
}

guint profile_free_unused(struct profile *profile, InUse *in_use)
{
    FOR_EACH_VALUE (const struct stack, stack, profile->names.stacks)
        for (guint i = 0; i < stack->depth; i++)
            use_frame(in_use, stack->frames[i]);
    FOR_EACH_POINTER (const struct sample, sample, profile->data.samples) {
        use_name(in_use, sample->type);
        use_name(in_use, sample->thread);
    }
    FOR_EACH_POINTER (const struct profile_process, process, profile->data.processes) {
        use_name(in_use, process->comm);
        use_name(in_use, process->container);
        use_name(in_use, process->pod_uid);
    }
    g_hash_table_foreach_remove(profile->names.frames, is_unused, in_use);
    g_hash_table_foreach_remove(profile->names.first_builds, is_unused, in_use);
    g_hash_table_foreach_remove(profile->names.functions, is_unused, in_use);
    g_hash_table_foreach_remove(profile->names.strings, is_unused_name, in_use);
    return interned_count(profile);
}
