#include "snapshot/roots.h"

#include "profile/collected_heap.h"
#include "snapshot/moved.h"
#include "snapshot/pointers.h"
#include "snapshot/ranges.h"
#include "snapshot/stacks.h"

#define RED_ZONE 128 /* below the stack pointer, which a function may use */
/* Thread-local variables lie below the thread pointer, and the C library's record above it. */
#define THREAD_LOCAL_BYTES 65536
#define THREAD_RECORD_BYTES 4096
#define MAX_ARRAY_GAP 4096
#define LEAST_ARRAY 16
#define MAX_EARLY_ROOTS (1 << 20)

struct early_root {
    uint64_t address, word, origin;
};

struct claiming {
    struct scan *scan;
    uint32_t label;
    struct loaded_file *file; /* whose variables name the roots, in place of the label; or NULL */
    bool is_named;            /* it is worth finding the best of several roots */
    struct range row;         /* of pointers close together, as in an array */
    int row_length;
};

/* ---- Where they are ---- */

/* It may have been made read-only since. In a file's code, only our own probes are written. */
static bool may_hold_pointers(const struct vma *mapping)
{
    if (mapping->is_shared)
        return mapping->is_writable && mapping->resident;
    return mapping->written &&
           (mapping->is_anonymous || mapping->is_writable || !mapping->is_executable);
}

static void visit_written(const struct space *space, struct range range, range_visitor *visit,
                          void *data)
{
    const GArray *mappings = space_mappings(space);
    const struct vma *all = (const struct vma *)mappings->data;
    const struct vma *first = last_starting_by(mappings, range.start);

    for (guint i = first ? first - all : 0; i < mappings->len && all[i].range.start < range.end;
         i++)
        if (may_hold_pointers(&all[i]) && all[i].range.end > range.start)
            visit(data, (struct range){MAX(range.start, all[i].range.start),
                                       MIN(range.end, all[i].range.end)});
}

/* The part that is in use. Empty if the thread runs on a stack that the program made for itself. */
static struct range stack_of(const GArray *stacks, const struct thread_state *thread)
{
    uint64_t pointer = thread->stack_pointer;
    const struct thread_stack *stack = stack_at(stacks, pointer);

    if (!stack)
        return (struct range){0};
    uint64_t start = thread->is_running        ? 0
                     : thread->has_called_exit ? pointer
                                               : pointer - RED_ZONE;

    return (struct range){MAX(start, stack->range.start), stack->range.end};
}

static struct range locals_of(const struct space *space, const GArray *stacks,
                              const struct thread_state *thread)
{
    uint64_t record = thread->thread_pointer;
    const struct vma *mapping = space_mapping_at(space, record);

    /* Those of a thread that was created lie at the top of its stack. */
    if (!mapping || (stack_at(stacks, record) &&
                     stack_at(stacks, record) == stack_at(stacks, thread->stack_pointer)))
        return (struct range){0};
    return (struct range){record - MIN(THREAD_LOCAL_BYTES, record - mapping->range.start),
                          MIN(record + THREAD_RECORD_BYTES, mapping->range.end)};
}

/* ---- Recording them early ---- */

struct recording {
    const struct scan_request *request;
    struct space *space;
    GArray *roots;
};

/* The heap may have grown since its mappings were listed. */
static bool may_be_on_heap(const struct space *space, uint64_t word)
{
    const struct vma *below = last_starting_by(space_mappings(space), word);
    const struct vma *mapping = space_mapping_at(space, word);

    return mapping ? mapping->is_anonymous : below && word >> 47 == 0 && word % 8 == 0;
}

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

GArray *roots_record(const struct scan_request *request)
{
    struct space *space = space_open(request->thread, NULL);

    if (!space)
        return NULL;
    g_autoptr(GArray) files = files_list(space, request->thread);
    g_autoptr(GArray) threads = thread_list(request->lister, request->pid);
    g_autoptr(GArray) stacks = stacks_list(space, request->thread, files, threads);
    struct recording recording = {request, space, ARRAY_OF(struct early_root)};

    FOR_EACH (const struct loaded_file, file, files)
        if (!file->is_ours)
            visit_written(space, file->data, record_range, &recording);
    FOR_EACH (const struct thread_state, thread, threads) {
        visit_written(space, stack_of(stacks, thread), record_range, &recording);
        visit_written(space, locals_of(space, stacks, thread), record_range, &recording);
    }
    space_free(space);
    g_array_sort(recording.roots, compare_starts);
    return recording.roots;
}

/* ---- Claiming what they point to ---- */

static uint32_t name_variable(struct claiming *claiming, uint64_t address)
{
    struct scan *scan = claiming->scan;

    if (address - claiming->row.end > MAX_ARRAY_GAP) {
        claiming->row.start = address;
        claiming->row_length = 0;
    }
    claiming->row.end = address;
    file_binary(scan->space, scan->request->thread, claiming->file);

    /* Without symbols, each element of an array would be a holder. */
    g_autofree char *name =
        file_name_variable(claiming->file, address,
                           ++claiming->row_length > LEAST_ARRAY ? claiming->row.start : address);

    return graph_label(scan->graph, name, STYLE_NATIVE_ROOT, false);
}

static void claim_pointee(void *data, const struct pointer *pointer)
{
    struct claiming *claiming = data;
    struct trace *trace = &claiming->scan->trace;
    const struct node *to = graph_node(trace->graph, pointer->node);

    /* The C library has the end of the heap, which moves. */
    if (claiming->file && claiming->file->is_libc && pointer->word % PAGE_BYTES == 0 &&
        pointer->label == LABEL_INTERIOR)
        return;
    if (is_unclaimed(to) && label_holds(pointer->label, to) &&
        !(trace->skips_older && to->flags & NODE_OLDER))
        (claiming->is_named ? trace_offer_root : trace_root)(
            trace, pointer->node,
            claiming->file ? name_variable(claiming, pointer->address) : claiming->label);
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

static void claim_gap(void *data, struct range range)
{
    struct scan *scan = ((struct claiming *)data)->scan;
    const GArray *early = scan->early_roots;

    visit_pointers(scan, range, claim_pointee, data);
    if (!early || !scan->has_run)
        return;
    const struct early_root *all = (const struct early_root *)early->data;
    const struct early_root *first = last_starting_by(early, range.start);

    for (guint i = first ? first - all : 0; i < early->len && all[i].address < range.end; i++)
        if (all[i].address >= range.start && still_counts(scan, &all[i]))
            visit_pointer(scan, all[i].word, all[i].address, claim_pointee, data);
}

static void claim_uncovered(void *claiming, struct range range)
{
    ranges_visit_gaps(((struct claiming *)claiming)->scan->covered, range, claim_gap, claiming);
}

static void claim_from(struct claiming claiming, struct range range)
{
    if (range.start < range.end)
        visit_written(claiming.scan->space, range, claim_uncovered, &claiming);
}

void roots_claim_range(struct scan *scan, struct range range, uint32_t label)
{
    visit_pointers(scan, range, claim_pointee, &(struct claiming){scan, .label = label});
}

/* A variable that points to a table that has moved gets what the new copy points to. */
struct rereading {
    struct claiming claiming;
    uint64_t address;
};

static void claim_from_table(void *data, struct range table)
{
    struct rereading *rereading = data;
    struct claiming *claiming = &rereading->claiming;
    struct scan *scan = claiming->scan;
    struct range known;
    uint32_t node = graph_find(scan->graph, table.start, &known);

    if (node == NO_NODE || known.start != table.start)
        scan->moved_bytes = MAX(scan->moved_bytes, (int64_t)(table.end - table.start));
    roots_claim_range(scan, table,
                      claiming->file ? name_variable(claiming, rereading->address)
                                     : claiming->label);
}

static void reread_words(void *data, uint64_t address, const uint64_t *words, size_t count)
{
    struct rereading *rereading = data;
    struct scan *scan = rereading->claiming.scan;

    for (size_t i = 0; i < count; i++) {
        rereading->address = address + 8 * i;
        if (words[i] % 16 == 0 && may_be_on_heap(scan->space, words[i]))
            moved_visit_tables(scan, rereading->address, claim_from_table, rereading);
    }
}

static void reread_range(void *rereading, struct range range)
{
    space_visit(((struct rereading *)rereading)->claiming.scan->space, range, reread_words,
                rereading);
}

static struct claiming claiming_for_file(struct scan *scan, struct loaded_file *file)
{
    /* Its variables mean nothing to those who write Python. */
    bool is_interpreter = file->name == scan->python_file &&
                          g_regex_match_simple("^(lib)?python", file->name, G_REGEX_RAW, 0);

    return (struct claiming){scan,
                             graph_label(scan->graph, HOLDER_INTERPRETER, STYLE_MODULE, false),
                             is_interpreter ? NULL : file, .is_named = true};
}

static struct claiming claiming_for_thread(struct scan *scan, const struct thread_state *thread)
{
    /* A runtime passes on whatever the program calls a thread, and that may be the program's data.
     */
    const char *comm = scan->python_file || scan->collected ? scan->request->comm : thread->comm;
    g_autofree char *name = g_strdup_printf("[thread %.*s]", COMM_LENGTH, comm);

    return (struct claiming){scan, graph_label(scan->graph, name, STYLE_NATIVE_ROOT, false),
                             .is_named = true};
}

void roots_reread_static(struct scan *scan)
{
    FOR_EACH (struct loaded_file, file, scan->files)
        if (!file->is_ours && !file->is_allocator && !file->is_libc)
            visit_written(scan->space, file->data, reread_range,
                          &(struct rereading){claiming_for_file(scan, file), 0});
}

void roots_reread_threads(struct scan *scan)
{
    FOR_EACH (const struct thread_state, thread, scan->threads)
        visit_written(scan->space, stack_of(scan->stacks, thread), reread_range,
                      &(struct rereading){claiming_for_thread(scan, thread), 0});
}

void roots_claim_static(struct scan *scan)
{
    FOR_EACH (struct loaded_file, file, scan->files)
        if (!file->is_allocator)
            claim_from(claiming_for_file(scan, file), file->data);
    /* An allocator's variables point to free memory, so they wait for the anonymous roots. */
    FOR_EACH (const struct loaded_file, file, scan->files)
        if (!file->is_allocator)
            ranges_add(scan->covered, file->data);
    ranges_sort(scan->covered);
}

void roots_claim_threads(struct scan *scan)
{
    g_autoptr(GArray) done = ARRAY_OF(struct range);

    FOR_EACH (const struct thread_state, thread, scan->threads) {
        struct claiming claiming = claiming_for_thread(scan, thread);
        const struct thread_stack *stack = stack_at(scan->stacks, thread->stack_pointer);

        claim_from(claiming, stack_of(scan->stacks, thread));
        claim_from(claiming, locals_of(scan->space, scan->stacks, thread));
        visit_pointer(scan, thread->stack_pointer, 0, claim_pointee, &claiming);
        for (size_t i = 0; i < G_N_ELEMENTS(thread->preserved); i++)
            visit_pointer(scan, thread->preserved[i], 0, claim_pointee, &claiming);
        for (size_t i = 0; i < G_N_ELEMENTS(thread->scratch) && !thread->has_called_exit; i++)
            visit_pointer(scan, thread->scratch[i], 0, claim_pointee, &claiming);
        if (stack)
            ranges_add(done, stack->range);
    }
    /* The C library keeps the stack of a thread that has ended for the next. */
    FOR_EACH (const struct thread_stack, stack, scan->stacks)
        if (stack->has_ended)
            ranges_add(done, (struct range){stack->range.start, stack->record});
    g_array_append_vals(scan->covered, done->data, done->len);
    ranges_sort(scan->covered);
}

static void claim_and_cover(struct scan *scan, const GArray *ranges, const char *holder)
{
    uint32_t label = graph_label(scan->graph, holder, STYLE_NATIVE_ROOT, false);

    FOR_EACH (const struct range, range, ranges)
        claim_from((struct claiming){scan, .label = label}, *range);
    g_array_append_vals(scan->covered, ranges->data, ranges->len);
    ranges_sort(scan->covered);
}

void roots_claim_anonymous(struct scan *scan, uint32_t label)
{
    g_autoptr(GArray) stacks = ARRAY_OF(struct range);

    if (scan->collected) {
        g_autofree char *holder = g_strdup_printf("[%s heap]", area_names[scan->collected->area]);

        claim_and_cover(scan, scan->collected_ranges, holder);
    }
    FOR_EACH (const struct thread_stack, stack, scan->stacks)
        ranges_add(stacks, stack->range);
    claim_and_cover(scan, stacks, "[thread ?]");
    claim_from((struct claiming){scan, .label = label}, (struct range){0, UINT64_MAX});
}
