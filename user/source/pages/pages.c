/* --pages: resident memory by the stack that first touched it. docs/pages.md tells how. */
#include "binary/symbols.h"
#include "pages/abi.h"
#include "pages/pages.skel.h"
#include "profile/group.h"
#include "source/pages/spans.h"

DEFINE_BPF_CODE(pages, STACK_MAPS);

/* Checks and sweeps go through every span, so each gets one part in so many of our time. */
#define PAUSE_FACTOR 500
#define ROUTINE_PAUSE_FACTOR 20000 /* for a check, while the rows keep in step with /proc */
#define NOTABLE_BYTES (1 << 20)
#define NOTABLE_GROWTH (16 << 20)
#define ALLOCATOR_FRAMES 6

static const char *const type_names[PAGE_TYPES] = {[PAGE_ANONYMOUS] = "[anonymous]",
                                                   [PAGE_HEAP] = "[heap]",
                                                   [PAGE_SHARED] = SHARED_PAGE_TYPE,
                                                   [PAGE_COPIED] = COPIED_PAGE_TYPE};

struct pages {
    const struct context *context;
    GHashTable *images; /* id -> struct image */
    const char *types[PAGE_TYPES];
    gint64 next_check, next_routine_check, next_sweep;
    bool is_out_of_step;
    bool has_dead_spans;
    int64_t spans_at_sweep;
};

struct paged_image {
    bool has_pools; /* its allocator takes them with mmap() */
    struct sample *unattributed;
    int64_t last_missing;
    int64_t least_surplus; /* of its rows over its resident size, since that last led to a check */
    /* In this poll. */
    int64_t private_bytes, shared_bytes, pooled_bytes;
};

static unsigned counters_of(const struct context *context)
{
    return context->frees ? HAS(RESIDENT_BYTES) : PAGE_COUNTERS;
}

static void *create(const struct context *context)
{
    struct pages *pages =
        NEW(struct pages, .context = context, .images = g_hash_table_new(NULL, NULL));

    for (int type = 0; type < PAGE_TYPES; type++)
        pages->types[type] = profile_string(context->profile, type_names[type]);
    context->profile->measured |= counters_of(context);
    return pages;
}

static void destroy(void *state)
{
    g_hash_table_unref(((struct pages *)state)->images);
    g_free(state);
}

static bool attach(void *state, GError **error)
{
    struct kernel *kernel = ((struct pages *)state)->context->kernel;

    return kernel_trace(kernel, PROGRAM(pages, on_address_chosen), error) &&
           kernel_trace(kernel, PROGRAM(pages, on_count_changed), error) &&
           kernel_trace(kernel, PROGRAM(pages, on_mapping_stored), error) &&
           kernel_trace(kernel, PROGRAM(pages, on_page_taken), error) &&
           kernel_trace(kernel, PROGRAM(pages, on_kernel_fault), error) &&
           kernel_trace(kernel, PROGRAM(pages, on_user_fault), error);
}

static void plan(void *state G_GNUC_UNUSED, struct module *module, GArray *probes G_GNUC_UNUSED)
{
    static const char *const pool_allocators[] = {"mallocx",   "je_mallocx", "_rjem_mallocx",
                                                  "tc_malloc", "mi_malloc",  "PyObject_Malloc"};

    for (size_t i = 0; i < G_N_ELEMENTS(pool_allocators); i++)
        module->has_pools |= binary_function(module->binary, pool_allocators[i]) != 0;
}

static struct paged_image *paged(struct pages *pages, struct image *image)
{
    if (!image->source_data[ORIGIN_PAGES]) {
        image->source_data[ORIGIN_PAGES] = g_new0(struct paged_image, 1);
        g_hash_table_insert(pages->images, GUINT_TO_POINTER(image->id), image);
    }
    return image->source_data[ORIGIN_PAGES];
}

static bool prepare(void *state, struct image *image)
{
    struct paged_image *data = paged(state, image);

    FOR_EACH (const struct mapping, mapping, image->mappings)
        data->has_pools |= mapping->module->has_pools;
    return image->mappings->len > 0;
}

static void poll_image(void *state, struct image *image, bool last)
{
    struct pages *pages = state;
    const struct paged_image *data = image->source_data[ORIGIN_PAGES];
    gint64 start = g_get_monotonic_time();

    /* It is held meanwhile, so the many small processes of a build are spared this. */
    if (last && data && image->state == IMAGE_EXITING &&
        (image->is_requested || data->private_bytes + data->shared_bytes > NOTABLE_GROWTH)) {
        g_autoptr(GHashTable) one = g_hash_table_new(NULL, NULL);

        g_hash_table_insert(one, GUINT_TO_POINTER(image->id), image);
        spans_check(pages->context->kernel, one, true);
    }
    if (last || start < (pages->is_out_of_step ? pages->next_check : pages->next_routine_check))
        return;
    spans_check(pages->context->kernel, pages->images, false);

    gint64 took = g_get_monotonic_time() - start;

    pages->is_out_of_step = false;
    pages->next_check = start + PAUSE_FACTOR * took;
    pages->next_routine_check = start + ROUTINE_PAUSE_FACTOR * took;
}

static void before_stop(void *state)
{
    const struct pages *pages = state;

    spans_check(pages->context->kernel, pages->images, true);
}

static struct row_meaning describe(void *state, struct image *image, const struct row *row)
{
    struct pages *pages = state;

    paged(pages, image);
    return (struct row_meaning){pages->types[row->type % PAGE_TYPES], counters_of(pages->context)};
}

static bool is_inside_allocator(const struct stack *stack)
{
    for (guint i = 0; i < MIN(stack->depth, ALLOCATOR_FRAMES); i++)
        if (stack->frames[i]->function->wrapper &&
            g_str_has_suffix(stack->frames[i]->function->name, "malloc"))
            return true;
    return false;
}

static void sum_rows(const struct pages *pages)
{
    FOR_EACH_VALUE (const struct image, image, pages->images) {
        struct paged_image *data = image->source_data[ORIGIN_PAGES];

        data->private_bytes = data->shared_bytes = data->pooled_bytes = 0;
    }
    FOR_EACH_POINTER (const struct sample, sample, pages->context->profile->samples) {
        int64_t bytes = sample->counters.value[RESIDENT_BYTES];
        const struct image *image =
            bytes && sample->type && sample->process
                ? g_hash_table_lookup(pages->images, GUINT_TO_POINTER(sample->process->image))
                : NULL;

        if (!image)
            continue;
        struct paged_image *data = image->source_data[ORIGIN_PAGES];

        *(sample->type == pages->types[PAGE_SHARED] ? &data->shared_bytes : &data->private_bytes) +=
            bytes;
        if (sample->type == pages->types[PAGE_HEAP] ||
            (sample->type == pages->types[PAGE_ANONYMOUS] &&
             (data->has_pools || is_inside_allocator(sample->stack))))
            data->pooled_bytes += bytes;
    }
}

/* What /proc shows beyond the rows. The two are read at different moments, so it has to last. */
static void update_unattributed(struct profile *profile, struct image *image, bool last)
{
    struct paged_image *data = image->source_data[ORIGIN_PAGES];
    const struct memory *memory = &image->record->memory;
    int64_t growth = memory->anon_end - memory->anon_start, missing = growth - data->private_bytes;
    int64_t lasting = last || image_has_ended(image) ? missing : MIN(missing, data->last_missing);

    if (!memory->is_known || memory->is_stale || image->is_ignored)
        return;
    data->last_missing = missing;
    if (lasting < MAX(NOTABLE_BYTES, growth / 50))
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
    image->record->pooled_bytes = data->pooled_bytes;
}

/* Whether its rows may hold pages that are gone. */
static bool falls_out_of_step(const struct image *image)
{
    struct paged_image *data = image->source_data[ORIGIN_PAGES];
    const struct memory *memory = &image->record->memory;
    int64_t held = data->private_bytes + data->shared_bytes;
    int64_t surplus = held - (memory->anon_end - memory->anon_start) - memory->shared_growth;
    bool has_risen = surplus - data->least_surplus > MAX(NOTABLE_BYTES, held / 50);

    data->least_surplus = has_risen ? surplus : MIN(data->least_surplus, surplus);
    return has_risen;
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
    spans_sweep(pages->context->kernel);
    pages->has_dead_spans = false;
    pages->spans_at_sweep = spans;
    pages->next_sweep = start + PAUSE_FACTOR * (g_get_monotonic_time() - start);
}

static void after_poll(void *state, bool last)
{
    struct pages *pages = state;
    const struct context *context = pages->context;
    struct page_totals totals = {0};

    sum_rows(pages);
    FOR_EACH_VALUE (struct image, image, pages->images) {
        update_unattributed(context->profile, image, last);
        pages->is_out_of_step |= falls_out_of_step(image);
        pages->has_dead_spans |= image_has_ended(image);
    }
    if (!map_lookup(MAP(context->kernel, pages, page_totals), &(uint32_t){0}, &totals))
        return;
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

static void release_image(void *state, struct image *image)
{
    g_hash_table_remove(((struct pages *)state)->images, GUINT_TO_POINTER(image->id));
    g_clear_pointer(&image->source_data[ORIGIN_PAGES], g_free);
}

const struct source pages_source = {
    .origin = ORIGIN_PAGES,
    .code = &pages_code,
    .create = create,
    .attach = attach,
    .plan = plan,
    .prepare = prepare,
    .poll = poll_image,
    .before_stop = before_stop,
    .describe = describe,
    .after_poll = after_poll,
    .release_image = release_image,
    .destroy = destroy,
};
