#include "report/html/areas.h"

#include "profile/collected_heap.h"
#include "report/resident.h"

/* The collected heaps have their own titles. */
static const struct {
    const char *meaning;
    bool is_in_graph;
} area_table[AREA_COUNT] = {
    [AREA_PYTHON] = {"Python's small objects, up to 512 bytes each", true},
    [AREA_PYTHON_FREE] = {"freed, but kept by Python for new objects", false},
    [AREA_MALLOC] = {"blocks in use from malloc", true},
    [AREA_MALLOC_FREE] = {"freed, but kept by malloc for new blocks", false},
    [AREA_ANONYMOUS] = {"other private memory: mmap, static data, other allocators", false},
    [AREA_STACK] = {"the stacks of threads", false},
    [AREA_SHARED] = {"memory that other processes can map too", false},
    [AREA_FILE] = {"code and other mapped files", false},
    [AREA_LAZY_FREE] = {"given back with MADV_FREE; the kernel takes it when short of memory",
                        false},
};

static int pid_with_most(const struct profile *profile, enum area area)
{
    int64_t most = 0;
    int pid = 0;

    FOR_EACH_POINTER (const struct profile_process, process, profile->data.processes) {
        if (process->memory.counted[area] > most) {
            most = process->memory.counted[area];
            pid = process->pid;
        }
    }
    return pid;
}

static char *meaning_of(const struct profile *profile, const struct memory *sum, enum area area)
{
    const struct collected_heap *heap = collected_heap_named(area_names[area]);
    g_autofree char *lister =
        heap ? collected_heap_lister(heap, pid_with_most(profile, area)) : NULL;

    if (heap)
        return g_strdup_printf("%s; to list its objects, use %s", heap->title, lister);
    return g_strconcat(
        area_table[area].meaning,
        area == AREA_MALLOC && sum->counted[AREA_PYTHON] ? ", such as Python's larger objects" : "",
        NULL);
}

bool has_areas(const struct profile *profile)
{
    struct resident_sum sum = resident_sum(profile);

    for (enum area area = 0; area < AREA_COUNT; area++)
        if (sum.memory.counted[area] > 0)
            return profile->run.is_snapshot && !profile->survey;
    return false;
}

json_t *encode_resident(const struct profile *profile)
{
    struct resident_sum sum = resident_sum(profile);
    json_t *areas = json_array();

    for (enum area area = 0; area < AREA_COUNT; area++) {
        /* The rows of a survey have every area already. */
        if (!profile->run.is_snapshot || profile->survey || sum.memory.counted[area] <= 0)
            continue;
        g_autofree char *meaning = meaning_of(profile, &sum.memory, area);

        json_array_append_new(areas, json_pack("{ss sI ss? sb}", "name", area_names[area], "bytes",
                                               (json_int_t)sum.memory.counted[area], "meaning",
                                               meaning, "isInGraph", area_table[area].is_in_graph));
    }
    return json_pack("{si sb so}", "processes", sum.processes, "countsPagesOnce",
                     sum.memory.counts_pages_once, "areas", areas);
}
