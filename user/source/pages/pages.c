/* --pages: resident memory by the stack that first touched it. docs/pages.md tells how. */
#include "allocator/allocator.h"
#include "binary/elf/symbols.h"
#include "clock.h"
#include "pages/abi.h"
#include "pages/pages.skel.h"
#include "profile/group.h"
#include "source/pages/spans.h"
#include "target/procfs.h"

static void size_maps(struct pages_bpf *object, struct page_config config)
{
    bpf_map__set_max_entries(object->maps.spans, config.max_spans);
    bpf_map__set_max_entries(object->maps.span_counts, SPAN_COUNTS_PER_SPAN * config.max_spans);
}

DEFINE_BPF_CODE_WITH(pages, STACK_MAPS, size_maps(object, config->parts.pages));

/* Checks and sweeps go through every span, so each gets one part in so many of our time. */
#define PAUSE_FACTOR 500
#define ROUTINE_PAUSE_FACTOR 20000 /* for a check, while the rows keep in step with /proc */
#define LEAST_MISMATCH (1 << 20)
#define NOTABLE_GROWTH (16 << 20)
#define ALLOCATOR_FRAMES 6
#define UNTIMED_HIT_NS 500 /* entering the three tracepoints of a fault */

static const char *const type_names[PAGE_TYPES] = {[PAGE_ANONYMOUS] = "[anonymous]",
                                                   [PAGE_HEAP] = "[heap]",
                                                   [PAGE_SHARED] = SHARED_PAGE_TYPE,
                                                   [PAGE_COPIED] = COPIED_PAGE_TYPE,
                                                   [PAGE_LAZY] = LAZY_PAGE_TYPE};

struct pages {
    const struct context *context;
    GHashTable *images;    /* id -> struct image */
    GHashTable *shut_down; /* ids: what a runtime gives back as it shuts down stays in its rows */
    const char *types[PAGE_TYPES];
    gint64 next_check, next_routine_check, next_sweep;
    bool has_begun; /* until the first start, the programs are not loaded */
    bool is_out_of_step;
    bool has_dead_spans;
    int64_t spans_at_sweep;
};

struct paged_image {
    bool is_prepared;
    bool has_pools; /* its allocator or collector takes them with mmap() */
    struct sample *unattributed;
    int64_t last_missing;
    int64_t least_surplus; /* of its rows over its resident size, since that last led to a check */
    /* In this poll. */
    struct page_sums {
        int64_t of_type[PAGE_TYPES];
        int64_t inside_allocator[PAGE_TYPES]; /* of those, the ones that it touched itself */
        int64_t private_bytes, shared_bytes;
        struct tagged_bytes tagged;
    } sums;
};

static void *create(const struct context *context)
{
    struct pages *pages =
        NEW(struct pages, .context = context, .images = g_hash_table_new(NULL, NULL),
            .shut_down = g_hash_table_new(NULL, NULL));

    for (int type = 0; type < PAGE_TYPES; type++)
        pages->types[type] = profile_string(context->profile, type_names[type]);
    context->profile->data.measured |= context->page_counters;
    return pages;
}

static void destroy(void *state)
{
    g_hash_table_unref(((struct pages *)state)->images);
    g_hash_table_unref(((struct pages *)state)->shut_down);
    g_free(state);
}

static bool trace_faults(struct kernel *kernel, GError **error)
{
    static const char *const tracepoints[] = {FAULT_TRACEPOINTS};

    for (size_t i = 0; i < G_N_ELEMENTS(tracepoints); i++)
        if (!kernel_trace_at(kernel, PROGRAM(pages, on_fault), tracepoints[i], error))
            return false;
    return true;
}

/* The programs see only the mappings that are made while they run. */
static void watch_if_sharing(struct kernel *kernel, const struct image *image)
{
    g_autofree char *maps = proc_read(image->thread, "maps");

    if (maps && (strstr(maps, "w-s ") || strstr(maps, "wxs ")))
        kernel_run(kernel, PROGRAM(pages, watch_process), &(uint64_t){image->pid},
                   sizeof(uint64_t));
}

static bool start(void *state, GError **error)
{
    struct pages *pages = state;
    struct kernel *kernel = pages->context->kernel;

    if (!kernel_load(kernel, &pages_code, error))
        return false;
    spans_set_up(kernel);
    FOR_EACH_VALUE (const struct image, image, pages->images)
        if (!pages->has_begun)
            watch_if_sharing(kernel, image);
    pages->has_begun = true;
    return kernel_trace(kernel, PROGRAM(pages, on_thread_exit), error) &&
           kernel_trace(kernel, PROGRAM(pages, on_kill_sent), error) &&
           kernel_trace(kernel, PROGRAM(pages, on_kill_taken), error) &&
           kernel_trace(kernel, PROGRAM(pages, on_tables_changed), error) &&
           kernel_trace(kernel, PROGRAM(pages, on_address_chosen), error) &&
           kernel_trace(kernel, PROGRAM(pages, on_count_changed), error) &&
           kernel_trace(kernel, PROGRAM(pages, on_mapping_stored), error) &&
           kernel_trace(kernel, PROGRAM(pages, on_page_taken), error) &&
           trace_faults(kernel, error);
}

static void plan(void *state G_GNUC_UNUSED, struct module *module, GArray *probes G_GNUC_UNUSED)
{
    module->has_pools =
        allocator_has_pools(module->binary) || binary_function(module->binary, "PyObject_Malloc");
}

static struct paged_image *paged(struct pages *pages, struct image *image)
{
    if (!image->source_data[ORIGIN_PAGES]) {
        image->source_data[ORIGIN_PAGES] = g_new0(struct paged_image, 1);
        g_hash_table_insert(pages->images, GUINT_TO_POINTER(image->id), image);
    }
    return image->source_data[ORIGIN_PAGES];
}

/* The programs notice only a library that is loaded while they run. */
static void mark_as_ours(struct kernel *kernel, const struct image *image,
                         const struct mapping *mapping)
{
    uint64_t end = 0;

    FOR_EACH (const GElf_Phdr, segment, mapping->module->binary->segments)
        end = segment->p_type == PT_LOAD ? MAX(end, segment->p_vaddr + segment->p_memsz) : end;
    kernel_set(kernel, image->pid, image->id, SETTING(pages.ours.first),
               mapping->bias >> PAGE_BITS);
    kernel_set(kernel, image->pid, image->id, SETTING(pages.ours.end),
               ((mapping->bias + end - 1) >> PAGE_BITS) + 1);
}

static bool prepare(void *state, struct image *image)
{
    struct pages *pages = state;
    struct paged_image *data = paged(pages, image);

    if (pages->has_begun && image->start == START_ADOPTED && !data->is_prepared)
        watch_if_sharing(pages->context->kernel, image);
    data->is_prepared = true;
    FOR_EACH (const struct mapping, mapping, image->mappings) {
        data->has_pools |= mapping->module->has_pools || mapping->module->heap;
        if (strstr(mapping->module->name, OUR_LIBRARIES))
            mark_as_ours(pages->context->kernel, image, mapping);
    }
    return image->mappings->len > 0;
}

/* Pauses are multiples of this. By the wall clock, one wait for a core would add minutes. */
static gint64 cpu_us(void)
{
    return clock_ns(CLOCK_THREAD_CPUTIME_ID) / 1000;
}

static void poll_image(void *state, struct image *image, bool last)
{
    struct pages *pages = state;
    const struct paged_image *data = image->source_data[ORIGIN_PAGES];
    gint64 start = g_get_monotonic_time();

    /* It is held meanwhile, so the many small processes of a build are spared this. */
    if (last && data && image->state == IMAGE_EXITING &&
        (image->is_requested ||
         data->sums.private_bytes + data->sums.shared_bytes > NOTABLE_GROWTH)) {
        g_autoptr(GHashTable) one = g_hash_table_new(NULL, NULL);

        g_hash_table_insert(one, GUINT_TO_POINTER(image->id), image);
        spans_check(pages->context->kernel, one, pages->shut_down, true);
    }
    if (last || !pages->has_begun ||
        start < (pages->is_out_of_step ? pages->next_check : pages->next_routine_check))
        return;
    gint64 cpu_before = cpu_us();

    spans_check(pages->context->kernel, pages->images, pages->shut_down, false);

    gint64 took = cpu_us() - cpu_before;

    pages->is_out_of_step = false;
    pages->next_check = start + PAUSE_FACTOR * took;
    pages->next_routine_check = start + ROUTINE_PAUSE_FACTOR * took;
}

static void on_shutdown(void *state, struct image *image)
{
    g_hash_table_add(((struct pages *)state)->shut_down, GUINT_TO_POINTER(image->id));
}

static void before_stop(void *state)
{
    const struct pages *pages = state;

    spans_check(pages->context->kernel, pages->images, pages->shut_down, true);
}

static struct row_meaning describe(void *state, struct image *image, const struct row *row)
{
    struct pages *pages = state;

    paged(pages, image);
    return (struct row_meaning){pages->types[row->type % PAGE_TYPES],
                                pages->context->page_counters};
}

static bool is_inside_allocator(const struct stack *stack)
{
    for (guint i = 0; i < MIN(stack->depth, ALLOCATOR_FRAMES); i++)
        if (stack->frames[i]->function->wrapper &&
            g_str_has_suffix(stack->frames[i]->function->name, "malloc"))
            return true;
    return false;
}

/* The row comes without a stack: no code holds its pages. */
static void name_lazy_row(struct profile *profile, struct sample *sample)
{
    g_autoptr(GPtrArray) frames = g_ptr_array_new();

    g_ptr_array_add(frames, (void *)profile_placeholder(profile, LAZY_PAGE_TYPE));
    if (sample->stack->frames[0] != frames->pdata[0])
        sample_set_stack(profile, sample, frames, false);
}

static enum page_type type_of(const struct pages *pages, const struct sample *sample)
{
    enum page_type type = PAGE_TYPES - 1;

    while (type != PAGE_NONE && sample->type != pages->types[type])
        type--;
    return type;
}

static void sum_rows(const struct pages *pages)
{
    FOR_EACH_VALUE (const struct image, image, pages->images) {
        struct page_sums *sums = &((struct paged_image *)image->source_data[ORIGIN_PAGES])->sums;

        *sums = (struct page_sums){0};
        if (map_lookup(MAP(pages->context->kernel, pages, tagged), &image->id, &sums->tagged))
            sums->private_bytes = sums->tagged.of[TAG_OURS];
    }
    FOR_EACH_POINTER (struct sample, sample, pages->context->profile->data.samples) {
        int64_t bytes = sample->counters.value[RESIDENT_BYTES];
        const struct image *image =
            bytes && sample->type && sample->process
                ? g_hash_table_lookup(pages->images, GUINT_TO_POINTER(sample->process->image))
                : NULL;

        if (sample->type == pages->types[PAGE_LAZY])
            name_lazy_row(pages->context->profile, sample);
        if (!image)
            continue;
        struct page_sums *sums = &((struct paged_image *)image->source_data[ORIGIN_PAGES])->sums;
        enum page_type type = type_of(pages, sample);

        *(type == PAGE_SHARED ? &sums->shared_bytes : &sums->private_bytes) += bytes;
        sums->of_type[type] += bytes;
        sums->inside_allocator[type] += is_inside_allocator(sample->stack) ? bytes : 0;
    }
}

static int64_t pooled_bytes(const struct image *image)
{
    const struct paged_image *data = image->source_data[ORIGIN_PAGES];
    const struct page_sums *sums = &data->sums;
    int64_t heap = sums->of_type[PAGE_HEAP] - sums->tagged.of[TAG_APART_HEAP];
    int64_t mapped = sums->of_type[PAGE_ANONYMOUS] - sums->tagged.of[TAG_APART_ANONYMOUS];
    /* ZGC keeps its heap in shared memory. */
    int64_t shared = image->record->heap == &java_heap ? sums->shared_bytes : 0;

    return shared + MAX(heap, sums->inside_allocator[PAGE_HEAP]) +
           MAX(data->has_pools ? mapped : 0, sums->inside_allocator[PAGE_ANONYMOUS]);
}

/* What /proc shows beyond the rows. The two are read at different moments, so it has to last. */
static void update_unattributed(struct profile *profile, struct image *image, bool last)
{
    struct paged_image *data = image->source_data[ORIGIN_PAGES];
    const struct memory *memory = &image->record->memory;
    int64_t growth = memory->anon_end - memory->anon_start,
            missing = growth - data->sums.private_bytes;
    int64_t lasting = last || image_has_ended(image) ? missing : MIN(missing, data->last_missing);

    if (!memory->is_known || memory->is_stale || image->is_ignored)
        return;
    data->last_missing = missing;
    if (lasting < MAX(LEAST_MISMATCH, growth / 50))
        lasting = 0;
    if (lasting && !data->unattributed) {
        g_autoptr(GPtrArray) frames = g_ptr_array_new();

        g_ptr_array_add(frames, (void *)profile_placeholder(profile, "[unattributed]"));
        data->unattributed = profile_add_sample(profile, image->record, frames, false);
    }
    if (data->unattributed)
        data->unattributed->counters =
            (struct counters){HAS(RESIDENT_BYTES), {[RESIDENT_BYTES] = lasting}};
    image->record->unattributed_bytes = lasting;
}

/* Whether its rows may hold pages that are gone, or lack some that were written again. */
static bool falls_out_of_step(const struct image *image)
{
    struct paged_image *data = image->source_data[ORIGIN_PAGES];
    const struct memory *memory = &image->record->memory;
    int64_t held = data->sums.private_bytes + data->sums.shared_bytes;
    int64_t surplus = held - (memory->anon_end - memory->anon_start) - memory->shared_growth;
    bool has_risen = surplus - data->least_surplus > MAX(LEAST_MISMATCH, held / 50);

    data->least_surplus = has_risen ? surplus : MIN(data->least_surplus, surplus);
    return has_risen || data->sums.of_type[PAGE_LAZY] > 0;
}

static struct page_totals read_totals(const struct pages *pages)
{
    struct page_totals totals;

    return map_lookup(MAP(pages->context->kernel, pages, page_totals), &(uint32_t){0}, &totals)
               ? totals
               : (struct page_totals){0};
}

static void sweep_if_due(struct pages *pages, int64_t spans)
{
    gint64 start = g_get_monotonic_time();
    /* Dead spans must not be what makes the kernel begin to sample. */
    bool is_filling = spans - pages->spans_at_sweep >
                      bpf_map__max_entries(MAP(pages->context->kernel, pages, spans)) / 32;

    pages->spans_at_sweep = MIN(pages->spans_at_sweep, spans);
    if (!is_filling && (!pages->has_dead_spans || start < pages->next_sweep))
        return;
    gint64 cpu_before = cpu_us();

    spans_sweep(pages->context->kernel);
    pages->has_dead_spans = false;
    /* What is left: by the next poll, as many may have died again as were swept. */
    pages->spans_at_sweep = read_totals(pages).spans;
    pages->next_sweep = start + PAUSE_FACTOR * (cpu_us() - cpu_before);
}

static void after_poll(void *state, bool last)
{
    struct pages *pages = state;
    const struct context *context = pages->context;
    struct page_totals totals = read_totals(pages);

    if (!pages->has_begun)
        return;
    sum_rows(pages);
    FOR_EACH_VALUE (struct image, image, pages->images) {
        update_unattributed(context->profile, image, last);
        image->record->pooled_bytes = pooled_bytes(image);
        pages->is_out_of_step |= falls_out_of_step(image);
        pages->has_dead_spans |= image_has_ended(image);
    }
    if (totals.most_doubling)
        warn(context, DIAG_SAMPLED_PAGES,
             "there are too many pages to follow each, so resident_bytes is estimated from as few "
             "as 1 in %d stretches of %d KiB",
             1 << totals.most_doubling, SPAN_PAGES << PAGE_BITS >> 10);
    if (totals.dropped)
        warn(context, DIAG_LOST_BLOCKS,
             "%llu pages found no room, for themselves or within --max-stacks, and are in "
             "[unattributed]",
             totals.dropped);
    if (!last)
        sweep_if_due(pages, totals.spans);
}

static void add_cost(void *state, int64_t *hits, int64_t *ns)
{
    struct page_totals totals = read_totals(state);

    *hits += (int64_t)totals.hits;
    *ns += (int64_t)(totals.ns + UNTIMED_HIT_NS * totals.hits);
}

static void release_image(void *state, struct image *image)
{
    struct pages *pages = state;

    map_delete(MAP(pages->context->kernel, pages, tagged), &image->id);
    g_hash_table_remove(pages->images, GUINT_TO_POINTER(image->id));
    g_hash_table_remove(pages->shut_down, GUINT_TO_POINTER(image->id));
    g_clear_pointer(&image->source_data[ORIGIN_PAGES], g_free);
}

const struct source pages_source = {
    .origin = ORIGIN_PAGES,
    .code = &pages_code,
    .create = create,
    .start = start,
    .plan = plan,
    .prepare = prepare,
    .on_shutdown = on_shutdown,
    .poll = poll_image,
    .before_stop = before_stop,
    .describe = describe,
    .after_poll = after_poll,
    .add_cost = add_cost,
    .release_image = release_image,
    .destroy = destroy,
};
