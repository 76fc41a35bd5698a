#include "profile/gc.h"

#include "profile/profile.h"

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

void gc_figures_free(void *figures)
{
    g_array_unref(((struct gc_figures *)figures)->heap_bytes);
    g_free(figures);
}
