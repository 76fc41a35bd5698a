#include "collect/sources.h"

#include "collect/new_code.h"
#include "probe/bell.h"
#include "runtime/language.h"

struct active {
    const struct source *source;     /* NULL if the run has none of this origin */
    const struct language *language; /* or NULL */
    bool measures;
    bool is_started;
    struct context context;
    void *state;
};

struct sources {
    const struct request *request;
    struct context context;
    struct attachments *attachments;
    struct active active[ORIGIN_COUNT];
};

/* Each active source or language, as `part` says, that has the function `hook`. */
#define FOR_EACH_ACTIVE(it, part, hook)                                                  \
    for (struct active *it = sources->active; it < sources->active + ORIGIN_COUNT; it++) \
        if (it->part && it->part->hook)

void sources_foresee_code(const struct request *request,
                          const struct bpf_code *codes[ORIGIN_COUNT + 1])
{
    if (!request->command)
        return;
    g_autofree char *name = g_path_get_basename(request->command[0]);

    for (int origin = 0; origin < ORIGIN_COUNT; origin++) {
        const struct instrument *it = &request->plan.instruments[origin];

        if (it->language ? it->supplies & PROBED_SUPPLIES && it->language->command &&
                               g_str_has_prefix(name, it->language->command)
                         : it->source && !it->source->is_rare)
            *codes++ = it->source->code;
    }
    if (request->plan.injects_sampler)
        *codes = &bell_code;
}

struct sources *sources_new(const struct request *request, struct context context,
                            struct attachments *attachments)
{
    struct sources *sources = NEW(struct sources, request, context, attachments, {{0}});

    for (int origin = 0; origin < ORIGIN_COUNT; origin++) {
        const struct instrument *planned = &request->plan.instruments[origin];
        struct active *it = &sources->active[origin];

        if (!planned->source)
            continue;
        *it = (struct active){planned->source, planned->language, planned->measures,
                              .context = context};
        it->context.supplies = planned->supplies;
        it->state = it->source->create(&it->context);
    }
    return sources;
}

void sources_free(struct sources *sources)
{
    FOR_EACH_ACTIVE (it, source, destroy)
        it->source->destroy(it->state);
    g_free(sources);
}

static bool is_among(const struct active *it, unsigned origins)
{
    return origins & 1U << it->source->origin;
}

/* Attaches the uprobes of the started sources, and of no other. */
static void choose_probes(struct sources *sources)
{
    g_autoptr(GPtrArray) stopped = g_ptr_array_new();

    FOR_EACH_ACTIVE (it, source, code)
        if (!it->is_started)
            g_ptr_array_add(stopped, (void *)it->source->code);
    attachments_leave_out(sources->attachments, stopped);
}

bool sources_start(struct sources *sources, unsigned origins, GError **error)
{
    bool done = true;

    FOR_EACH_ACTIVE (it, source, create) {
        if (!done || it->is_started || !is_among(it, origins))
            continue;
        done = it->is_started = !it->source->start || it->source->start(it->state, error);
        if (!done)
            kernel_untrace(sources->context.kernel, it->source->code);
    }
    choose_probes(sources);
    return done;
}

void sources_stop(struct sources *sources, unsigned origins)
{
    FOR_EACH_ACTIVE (it, source, create) {
        if (!it->is_started || !is_among(it, origins))
            continue;
        it->is_started = false;
        if (it->source->start)
            kernel_untrace(sources->context.kernel, it->source->code);
    }
    choose_probes(sources);
}

GPtrArray *sources_codes(struct sources *sources, unsigned origins)
{
    GPtrArray *codes = g_ptr_array_new();

    FOR_EACH_ACTIVE (it, source, code)
        if (is_among(it, origins))
            g_ptr_array_add(codes, (void *)it->source->code);
    return codes;
}

void sources_follow_plan(struct sources *sources, const struct plan *plan)
{
    FOR_EACH_ACTIVE (it, source, create) {
        it->context.block_counters = plan->block_counters;
        it->context.frees = plan->follows_frees;
        if (plan->instruments[it->source->origin].source)
            continue;
        if (it->source->destroy)
            it->source->destroy(it->state);
        *it = (struct active){0};
    }
}

unsigned sources_probing(struct sources *sources)
{
    unsigned origins = 0;

    FOR_EACH_ACTIVE (it, source, code)
        if (it->is_started && it->measures && !it->source->start)
            origins |= 1U << it->source->origin;
    return origins;
}

void sources_plan(struct sources *sources, struct module *module)
{
    if (module->probes)
        return;
    gint64 start = g_get_monotonic_time();

    module->probes = ARRAY_OF(struct probe);
    show_progress(sources->request, "reading the symbols of", module->name);
    FOR_EACH_ACTIVE (it, source, plan) {
        guint before = module->probes->len;

        it->source->plan(it->state, module, module->probes);
        /* An injected sampler counts only through hooks, which come after its probes. */
        module->counts_events |= module->probes->len > before && !module->is_injected &&
                                 it->source->describe && it->measures;
    }
    bool may_probe = sources->request->plan.places_probes;

    if (may_probe)
        plan_loader_probes(module);
    /* Without multi-links, so many more probes would cost more than holding each new thread. */
    if (may_probe && sources->request->command && sources->request->follow &&
        kernel_has_multi_links(sources->context.kernel))
        plan_spawn_probes(module);
    for (const struct language *const *language = languages; *language; language++)
        module->forbids_returns |=
            (*language)->forbids_returns && (*language)->forbids_returns(module->binary);
    module_keep_tables(module, start);
    show_progress(sources->request, NULL, NULL);
}

bool sources_prepare(struct sources *sources, struct image *image)
{
    bool covered = false;

    /* An ignored process still hits the probes of -a, so sources get to judge their harm. */
    FOR_EACH_ACTIVE (it, source, prepare)
        if (!image->is_ignored || !it->language)
            covered |= it->source->prepare(it->state, image) && it->measures;
    /* A collector's probes count only where its language found the figures to go with them. */
    for (guint i = 0; !sources->request->plan.only_collectors && i < image->mappings->len; i++)
        covered |= image_mapping(image, i)->module->counts_events;
    return covered;
}

GPtrArray *sources_allocating_functions(struct sources *sources)
{
    GPtrArray *names = g_ptr_array_new();

    FOR_EACH_ACTIVE (it, source, allocating_functions)
        for (const char *const *name = it->source->allocating_functions; *name; name++)
            g_ptr_array_add(names, (void *)*name);
    return names;
}

void sources_hook(struct sources *sources, struct image *image, const struct mapping *sampler,
                  struct entry *entry)
{
    FOR_EACH_ACTIVE (it, source, hook)
        it->source->hook(it->state, image, sampler, entry);
}

void sources_fork(struct sources *sources, const struct image *parent, struct image *child)
{
    FOR_EACH_ACTIVE (it, source, fork)
        it->source->fork(it->state, parent, child);
}

enum event_effect sources_on_event(struct sources *sources, struct image *image,
                                   const struct event *event, size_t size)
{
    FOR_EACH_ACTIVE (it, source, on_event)
        if (it->source->origin == event->origin)
            return it->source->on_event(it->state, image, event, size);
    return EFFECT_NONE;
}

void sources_on_shutdown(struct sources *sources, struct image *image)
{
    FOR_EACH_ACTIVE (it, source, on_shutdown)
        it->source->on_shutdown(it->state, image);
}

void sources_poll(struct sources *sources, struct image *image, bool last)
{
    FOR_EACH_ACTIVE (it, source, poll)
        it->source->poll(it->state, image, last);
}

bool sources_name_frame(struct sources *sources, struct image *image, uint64_t raw,
                        GPtrArray *frames)
{
    FOR_EACH_ACTIVE (it, language, name_frame)
        if (it->language->name_frame(it->state, image, raw, frames))
            return true;
    return false;
}

void sources_edit_stack(struct sources *sources, struct image *image, GPtrArray *frames)
{
    FOR_EACH_ACTIVE (it, language, edit_stack)
        it->language->edit_stack(it->state, image, frames);
}

struct row_meaning sources_describe(struct sources *sources, struct image *image,
                                    const struct row *row)
{
    FOR_EACH_ACTIVE (it, source, describe)
        if (it->source->origin == row->origin)
            return it->source->describe(it->state, image, row);
    return (struct row_meaning){0};
}

void sources_after_poll(struct sources *sources, bool last)
{
    FOR_EACH_ACTIVE (it, source, after_poll)
        it->source->after_poll(it->state, last);
}

void sources_add_cost(struct sources *sources, int64_t *hits, int64_t *ns)
{
    FOR_EACH_ACTIVE (it, source, add_cost)
        it->source->add_cost(it->state, hits, ns);
}

GArray *sources_list_blocks(struct sources *sources, const struct image *image)
{
    GArray *blocks = ARRAY_OF(struct live_block);

    FOR_EACH_ACTIVE (it, source, list_blocks) {
        it->source->list_blocks(it->state, image, blocks);
        return blocks;
    }
    list_plain_blocks(sources->context.ledger, image, blocks);
    return blocks;
}

void sources_before_stop(struct sources *sources)
{
    FOR_EACH_ACTIVE (it, source, before_stop)
        it->source->before_stop(it->state);
}

void sources_release_image(struct sources *sources, struct image *image)
{
    FOR_EACH_ACTIVE (it, source, release_image)
        it->source->release_image(it->state, image);
}

void sources_release_module(struct sources *sources, const struct module *module)
{
    FOR_EACH_ACTIVE (it, source, release_module)
        it->source->release_module(it->state, module);
}

void sources_list_in_use(struct sources *sources, const struct image *image, InUse *in_use)
{
    FOR_EACH_ACTIVE (it, language, list_in_use)
        it->language->list_in_use(it->state, image, in_use);
}

void sources_drop_unused(struct sources *sources, InUse *in_use)
{
    FOR_EACH_ACTIVE (it, language, drop_unused)
        it->language->drop_unused(it->state, in_use);
}
