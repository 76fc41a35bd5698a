#include "snapshot/roots.h"

#include "profile/collected_heap.h"
#include "snapshot/early_roots.h"
#include "snapshot/moved.h"
#include "snapshot/root_places.h"
#include "snapshot/stacks.h"
#include "snapshot/static_names.h"

#define FREE_LINK_BYTES 32 /* that free() overwrites at the start of a block */
#define SMALL_DATA (1 << 20)

struct inner_root {
    uint32_t node, label;
};

struct claiming {
    struct scan *scan;
    uint32_t label;
    struct loaded_file *file; /* whose variables name the roots, in place of the label; or NULL */
    bool is_named;            /* it is worth finding the best of several roots */
    struct variable_namer namer;
    GArray *inside; /* struct inner_root, for those that are put off; or NULL */
};

static uint32_t label_for(struct claiming *claiming, uint64_t address, struct range block)
{
    struct scan *scan = claiming->scan;

    if (!claiming->file)
        return claiming->label;
    file_binary(scan->space, claiming->file);

    g_autofree char *name = name_static_pointer(&claiming->namer, claiming->file, address, block);

    return graph_label(scan->graph, name, STYLE_NATIVE_ROOT, false);
}

/* A typed walk has claimed the block, perhaps for another variable. sharing.c weighs that. */
static void contest(struct claiming *claiming, const struct pointer *pointer)
{
    const struct trace *trace = &claiming->scan->trace;
    struct node *to = graph_node(trace->graph, pointer->node);

    if (pointer->label == LABEL_POINTER &&
        paths_get(trace->paths, to->path)->root_label !=
            label_for(claiming, pointer->address, pointer->block))
        to->flags |= NODE_SHARED;
}

static void claim_pointee(void *data, const struct pointer *pointer)
{
    struct claiming *claiming = data;
    struct trace *trace = &claiming->scan->trace;
    const struct node *to = graph_node(trace->graph, pointer->node);

    /* The C library has the end of the heap, which moves. */
    if (claiming->file && claiming->file->is_libc && pointer->word % PAGE_BYTES == 0 &&
        points_inside(pointer))
        return;
    if (to->flags & NODE_CLAIMED && claiming->scan->walk && claiming->file &&
        !claiming->file->is_libc)
        contest(claiming, pointer);
    if (!is_unclaimed(to) || !label_holds(pointer->label, to) ||
        (trace->skips_older && to->flags & NODE_OLDER))
        return;
    uint32_t label = label_for(claiming, pointer->address, pointer->block);

    if (claiming->inside && points_inside(pointer))
        g_array_append_vals(claiming->inside, &(struct inner_root){pointer->node, label}, 1);
    else
        (claiming->is_named ? trace_offer_root : trace_root)(trace, pointer->node, label);
}

static void claim_gap(void *data, struct range range)
{
    struct scan *scan = ((struct claiming *)data)->scan;

    visit_pointers(scan, range, claim_pointee, data);
    early_roots_visit(scan, range, claim_pointee, data);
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
    enum table_part part;
    uint64_t address;
};

static void claim_from_table(void *data, struct range table)
{
    struct rereading *rereading = data;
    struct claiming *claiming = &rereading->claiming;
    struct scan *scan = claiming->scan;
    struct range known;
    uint32_t node = graph_find(scan->graph, table.start, &known);

    /* The table may be back where the scan listed it. */
    if (node != NO_NODE && known.start == table.start)
        visit_pointer(scan, table.start, rereading->address, claim_pointee, claiming);
    else if (rereading->part == WHOLE_TABLE)
        scan->moved_bytes = MAX(scan->moved_bytes, (int64_t)(table.end - table.start));

    uint32_t label = label_for(claiming, rereading->address, table);

    if (rereading->part == TABLE_HEAD)
        table.end = table.start + FREE_LINK_BYTES;
    roots_claim_range(scan, table, label);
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
    /* An interpreter's variables mean nothing to those who write in its language. */
    bool is_interpreter = file == scan->runtime.file && scan->runtime.is_only_runtime;

    return (struct claiming){scan,
                             graph_label(scan->graph, HOLDER_INTERPRETER, STYLE_MODULE, false),
                             is_interpreter ? NULL : file, .is_named = true};
}

static struct claiming claiming_for_thread(struct scan *scan, const struct thread_state *thread)
{
    /* A runtime passes on the program's name for a thread, which may be the program's data. */
    const char *comm = scan->runtime.reader || scan->collected ? scan->request->comm : thread->comm;
    g_autofree char *name = g_strdup_printf("[thread %.*s]", COMM_LENGTH, comm);

    return (struct claiming){scan, graph_label(scan->graph, name, STYLE_NATIVE_ROOT, false),
                             .is_named = true};
}

void roots_reread_static(struct scan *scan, enum table_part part)
{
    FOR_EACH (struct loaded_file, file, scan->files)
        if (!file_is_sampler(scan->space, file) && !file_is_only_allocator(file) &&
            !file->is_libc &&
            (part == WHOLE_TABLE || file->data.end - file->data.start <= SMALL_DATA))
            visit_written(scan->space, file->data, reread_range,
                          &(struct rereading){claiming_for_file(scan, file), part, 0});
}

void roots_reread_threads(struct scan *scan)
{
    FOR_EACH (const struct thread_state, thread, scan->threads)
        visit_written(scan->space, stack_of(scan->stacks, thread), reread_range,
                      &(struct rereading){claiming_for_thread(scan, thread), WHOLE_TABLE, 0});
}

/* Their blocks have much that was never written, and so old pointers of the program's. */
static bool is_libc_or_loader(const struct loaded_file *file)
{
    return file->is_libc || g_str_has_prefix(file->name, "ld-linux");
}

GArray *roots_claim_static(struct scan *scan)
{
    GArray *inside = ARRAY_OF(struct inner_root);

    FOR_EACH (struct loaded_file, file, scan->files) {
        struct claiming claiming = claiming_for_file(scan, file);

        claiming.inside = inside;
        if (!file_is_only_allocator(file) && !is_libc_or_loader(file))
            claim_from(claiming, file->data);
    }
    return inside;
}

void roots_offer_inner(struct scan *scan, const GArray *inside)
{
    FOR_EACH (const struct inner_root, root, inside)
        if (is_unclaimed(graph_node(scan->graph, root->node)))
            trace_offer_root(&scan->trace, root->node, root->label);
}

void roots_claim_libc(struct scan *scan)
{
    FOR_EACH (struct loaded_file, file, scan->files)
        if (is_libc_or_loader(file))
            claim_from(claiming_for_file(scan, file), file->data);
    /* An allocator's variables point to free memory, so they wait for the anonymous roots. */
    FOR_EACH (const struct loaded_file, file, scan->files)
        if (!file_is_only_allocator(file))
            ranges_add(scan->covered, file->data);
    ranges_sort(scan->covered);
}

void roots_offer(struct scan *scan, const char *holder, const GArray *words, struct range place)
{
    struct claiming claiming = {scan, graph_label(scan->graph, holder, STYLE_NATIVE_ROOT, false),
                                .is_named = true};

    if (words)
        visit_pointers_in(scan, (const uint64_t *)words->data, words->len, claim_pointee,
                          &claiming);
    else
        visit_pointers(scan, place, claim_pointee, &claiming);
    early_roots_visit(scan, place, claim_pointee, &claiming);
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
        /* Inside realloc, a block that has moved is in no list, and its header is out of date. */
        roots_claim_range(
            scan,
            (struct range){thread->remapped_start, thread->remapped_start + thread->remapped_bytes},
            claiming.label);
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

void roots_claim_collected(struct scan *scan)
{
    g_autofree char *holder = g_strdup_printf("[%s heap]", area_names[scan->collected->area]);

    claim_and_cover(scan, scan->collected_ranges, holder);
}

void roots_claim_anonymous(struct scan *scan, uint32_t label)
{
    g_autoptr(GArray) stacks = ARRAY_OF(struct range);

    FOR_EACH (const struct thread_stack, stack, scan->stacks)
        ranges_add(stacks, stack->range);
    claim_and_cover(scan, stacks, "[thread ?]");
    claim_from((struct claiming){scan, .label = label}, (struct range){0, UINT64_MAX});
}
