#include "collect/release.h"

#include <malloc.h>

#include "collect/endings.h"
#include "collect/files.h"
#include "collect/injection.h"
#include "profile/trim.h"

/* Fewer images than this leave too little free memory to be worth a walk of the heap. */
#define MANY_IMAGES 64
#define MANY_NAMES 4096

gint64 release_final_images(const struct parts *parts, bool last)
{
    gint64 start = g_get_monotonic_time();
    guint released = parts_release_images(parts, IMAGE_FINAL);

    throttle_release_images(parts->throttle);
    if (released)
        profile_trim(parts->profile,
                     (struct trim_rules){parts->request->max_rows, endings_spared(parts->endings),
                                         parts->request->observer.checkpoints});
    /* Otherwise glibc keeps, for good, what the largest rush of processes took. */
    if (released >= MANY_IMAGES)
        malloc_trim(0);
    if (!last && parts->plan->follows_frees)
        ledger_sweep(parts->ledger);
    return g_get_monotonic_time() - start;
}

static void list_modules(const struct parts *parts, InUse *in_use)
{
    g_autoptr(GList) modules = cache_list(parts->cache);

    for (GList *node = modules; node; node = node->next) {
        const struct module *module = node->data;

        use_name(in_use, module->name);
        use_name(in_use, module->path);
        use_name(in_use, module->build_id);
        FOR_EACH_VALUE (const GPtrArray, frames, module->names)
            FOR_EACH_POINTER (const struct frame, frame, frames)
                use_frame(in_use, frame);
    }
}

/* Returns how many are left. */
static guint free_unused_names(const struct parts *parts)
{
    g_autoptr(GHashTable) in_use = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) images = processes_list(parts->processes);

    list_modules(parts, in_use);
    FOR_EACH_VALUE (struct perf_map, map, parts->perf_maps)
        perf_map_forget_frames(map);
    FOR_EACH_POINTER (const struct image, image, images)
        sources_list_in_use(parts->sources, image, in_use);
    sources_drop_unused(parts->sources, in_use);
    return profile_free_unused(parts->profile, in_use);
}

gint64 release_unused(const struct parts *parts, guint *used_names)
{
    bool is_due = profile_may_have_unused(parts->profile, *used_names,
                                          MIN(parts->request->max_rows, MANY_NAMES));

    files_release_idle(parts);
    injection_release_idle(parts->injection);
    late_names_release_idle(parts->late_names, is_due);

    gint64 start = g_get_monotonic_time();

    if (is_due)
        *used_names = free_unused_names(parts);
    return g_get_monotonic_time() - start;
}
