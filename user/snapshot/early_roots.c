#include "snapshot/early_roots.h"

#include "snapshot/root_places.h"
#include "snapshot/stacks.h"

#define MAX_EARLY_ROOTS (1 << 20)

struct early_root {
    uint64_t address, word, origin;
};

struct recording {
    const struct scan_request *request;
    struct space *space;
    GArray *roots;
};

static void record_words(void *data, uint64_t address, const uint64_t *words, size_t count)
{
    struct recording *recording = data;
    const struct scan_request *request = recording->request;

    for (size_t i = 0; i < count && recording->roots->len < MAX_EARLY_ROOTS; i++) {
        if (!may_be_on_heap(recording->space, words[i]))
            continue;
        struct early_root root = {address + 8 * i, words[i],
                                  request->origin_at ? request->origin_at(request->data, words[i])
                                                     : 0};

        g_array_append_val(recording->roots, root);
    }
}

static void record_range(void *recording, struct range range)
{
    space_visit(((struct recording *)recording)->space, range, record_words, recording);
}

GArray *early_roots_record(const struct scan_request *request)
{
    struct space *space = space_open(request->thread, NULL);

    if (!space)
        return NULL;
    g_autoptr(GArray) files = files_list(space);
    g_autoptr(GArray) threads = thread_list(request->lister, request->pid);
    g_autoptr(GArray) stacks = stacks_list(space, files, threads);
    struct recording recording = {request, space, ARRAY_OF(struct early_root)};

    FOR_EACH (struct loaded_file, file, files)
        if (!file_is_sampler(space, file))
            visit_written(space, file->data, record_range, &recording);
    FOR_EACH (const struct thread_state, thread, threads) {
        visit_written(space, stack_of(stacks, thread), record_range, &recording);
        visit_written(space, locals_of(space, stacks, thread), record_range, &recording);
    }
    space_free(space);
    g_array_sort(recording.roots, compare_starts);
    return recording.roots;
}

/* Its block may have been freed since, and another be in its place. */
static bool still_counts(struct scan *scan, const struct early_root *root)
{
    const struct range *listed = scan->listed ? last_starting_by(scan->listed, root->word) : NULL;
    uint64_t now = space_word(scan->space, root->address);
    struct range block;

    if (!scan->listed)
        return graph_find(scan->graph, now, &block) == NO_NODE;
    /* A listed block may have been made between the record and the end of counting. */
    return listed && root->word < listed->end &&
           (now == root->word ||
            ((root->origin || root->word % 8 == 0) &&
             scan->request->origin_at(scan->request->data, root->word) == root->origin));
}

void early_roots_visit(struct scan *scan, struct range range, pointer_visitor *visit, void *data)
{
    const GArray *early = scan->early_roots;

    if (!early || !scan->has_run)
        return;
    const struct early_root *all = (const struct early_root *)early->data;
    const struct early_root *first = last_starting_by(early, range.start);

    for (guint i = first ? first - all : 0; i < early->len && all[i].address < range.end; i++)
        if (all[i].address >= range.start && still_counts(scan, &all[i]))
            visit_pointer(scan, all[i].word, all[i].address, visit, data);
}
