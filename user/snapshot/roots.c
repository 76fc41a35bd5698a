#include "snapshot/roots.h"

#include "snapshot/pointers.h"
#include "snapshot/ranges.h"

#define RED_ZONE 128 /* below the stack pointer, which a function may use */
/* Thread-local variables lie below the thread pointer, and the C library's record above it. */
#define THREAD_LOCAL_BYTES 65536
#define THREAD_RECORD_BYTES 4096
#define MAX_ARRAY_GAP 4096
#define LEAST_ARRAY 16
#define MAX_EARLY_ROOTS (1 << 20)
#define SAMPLER_LIBRARY "liballocprof-sample"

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
static struct range stack_of(const struct space *space, const struct thread_state *thread)
{
    uint64_t pointer = thread->stack_pointer, record = thread->thread_pointer;
    const struct vma *mapping = space_mapping_at(space, pointer);

    if (!mapping)
        return (struct range){0};
    bool has_record = pointer < record && record < mapping->range.end;
    uint64_t start = thread->is_running && mapping->is_stack ? 0
                     : thread->has_called_exit               ? pointer
                                                             : pointer - RED_ZONE;

    return (struct range){MAX(start, mapping->range.start),
                          has_record ? MIN(record + THREAD_RECORD_BYTES, mapping->range.end)
                          : mapping->is_stack ? mapping->range.end
                                              : 0};
}

static struct range locals_of(const struct space *space, const struct thread_state *thread)
{
    uint64_t record = thread->thread_pointer;
    const struct vma *mapping = space_mapping_at(space, record);
    uint64_t stack = thread->stack_pointer;

    /* Those of a thread that was created lie at the top of its stack. */
    if (!mapping || (mapping->range.start <= stack && stack < record))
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
    struct recording recording = {request, space, ARRAY_OF(struct early_root)};

    FOR_EACH (const struct loaded_file, file, files)
        visit_written(space, file->data, record_range, &recording);
    FOR_EACH (const struct thread_state, thread, threads) {
        visit_written(space, stack_of(space, thread), record_range, &recording);
        visit_written(space, locals_of(space, thread), record_range, &recording);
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

void roots_claim_static(struct scan *scan)
{
    uint32_t interpreter = graph_label(scan->graph, HOLDER_INTERPRETER, STYLE_MODULE, false);

    FOR_EACH (struct loaded_file, file, scan->files) {
        /* Its variables mean nothing to those who write Python. */
        bool is_interpreter = file->name == scan->python_file &&
                              g_regex_match_simple("^(lib)?python", file->name, G_REGEX_RAW, 0);

        /* The sampler keeps the address of each block that it picked. */
        if (!g_str_has_prefix(file->name, SAMPLER_LIBRARY) && !file->is_allocator)
            claim_from((struct claiming){scan, interpreter, is_interpreter ? NULL : file,
                                         .is_named = true},
                       file->data);
    }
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
        g_autofree char *name = g_strdup_printf("[thread %.*s]", COMM_LENGTH, thread->comm);
        struct claiming claiming = {scan, graph_label(scan->graph, name, STYLE_NATIVE_ROOT, false),
                                    .is_named = true};
        struct range stack = stack_of(scan->space, thread);
        const struct vma *mapping = space_mapping_at(scan->space, thread->stack_pointer);

        claim_from(claiming, stack);
        claim_from(claiming, locals_of(scan->space, thread));
        visit_pointer(scan, thread->stack_pointer, 0, claim_pointee, &claiming);
        for (size_t i = 0; i < G_N_ELEMENTS(thread->preserved); i++)
            visit_pointer(scan, thread->preserved[i], 0, claim_pointee, &claiming);
        for (size_t i = 0; i < G_N_ELEMENTS(thread->scratch) && !thread->has_called_exit; i++)
            visit_pointer(scan, thread->scratch[i], 0, claim_pointee, &claiming);
        if (mapping && mapping->is_stack)
            ranges_add(done, (struct range){mapping->range.start, stack.end});
    }
    g_array_append_vals(scan->covered, done->data, done->len);
    ranges_sort(scan->covered);
}

void roots_claim_anonymous(struct scan *scan, uint32_t label)
{
    uint32_t stack = graph_label(scan->graph, "[thread ?]", STYLE_NATIVE_ROOT, false);

    FOR_EACH (const struct vma, mapping, space_mappings(scan->space))
        claim_from((struct claiming){scan, .label = mapping->is_stack ? stack : label},
                   mapping->range);
}
