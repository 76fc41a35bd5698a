#include "profile/collected_heap.h"

const struct collected_heap go_heap = {AREA_GO, "Go's heap"};
const struct collected_heap julia_heap = {AREA_JULIA, "Julia's heap"};
const struct collected_heap java_heap = {AREA_JAVA, "the JVM's heap"};
const struct collected_heap v8_heap = {AREA_V8, "V8's heap"};

const struct collected_heap *collected_heap_named(const char *name)
{
    static const struct collected_heap *const all[] = {&go_heap, &julia_heap, &java_heap, &v8_heap};

    for (size_t i = 0; i < G_N_ELEMENTS(all); i++)
        if (g_strcmp0(name, area_names[all[i]->area]) == 0)
            return all[i];
    return NULL;
}

char *collected_heap_lister(const struct collected_heap *heap, int pid)
{
    if (heap == &java_heap && !pid)
        return g_strdup("jcmd's GC.class_histogram while it runs");
    if (heap == &java_heap)
        return g_strdup_printf("'jcmd %d GC.class_histogram', which pauses the JVM", pid);
    return g_strdup(heap == &go_heap      ? "Go's own heap profile (runtime/pprof)"
                    : heap == &julia_heap ? "Julia's Profile.take_heap_snapshot()"
                                          : "a V8 heap snapshot (v8.writeHeapSnapshot())");
}
