#include "collect/sources.h"

#include "collect/new_code.h"
#include "runtime/language.h"

struct active {
    const struct source *source;     /* NULL if the run has none of this origin */
    const struct language *language; /* or NULL */
    void *state;
    const struct context *context;
};

struct sources {
    const struct request *request;
    struct context context;
    struct context frames_context; /* for languages that only name the frames of pages */
    struct active active[ORIGIN_COUNT];
};

/* Each active source or language, as `part` says, that has the function `hook`. */
#define FOR_EACH_ACTIVE(it, part, hook)                                                  \
    for (struct active *it = sources->active; it < sources->active + ORIGIN_COUNT; it++) \
        if (it->part && it->part->hook)

static void add(struct sources *sources, const struct source *source,
                const struct language *language, const struct context *context)
{
    if (sources->request->runtimes & 1U << source->origin)
        sources->active[source->origin] =
            (struct active){source, language, source->create(context), context};
}

static bool mode_uses(const struct mode *mode, const struct language *language)
{
    return mode->languages == ONLY_SAMPLED      ? language->supplies & SUPPLIES_PICK_NAMES
           : mode->languages == ONLY_COLLECTORS ? language->supplies & SUPPLIES_COLLECTIONS
                                                : mode->languages != ONLY_FRAMES;
}

void sources_foresee_code(const struct request *request, const struct bpf_code *codes[ORIGIN_COUNT])
{
    const struct source *first = request->mode->sources[0];

    if (!request->command)
        return;
    g_autofree char *name = g_path_get_basename(request->command[0]);

    if (request->pages)
        *codes++ = pages_source.code;
    if (first && request->runtimes & 1U << first->origin)
        *codes++ = first->code;
    for (const struct language *const *it = languages; *it; it++)
        if ((*it)->command && g_str_has_prefix(name, (*it)->command) &&
            mode_uses(request->mode, *it) && request->runtimes & 1U << (*it)->source.origin)
            *codes++ = (*it)->source.code;
}

struct sources *sources_new(const struct request *request, struct context context)
{
    struct sources *sources = g_new(struct sources, 1);
    const struct mode *mode = request->mode;

    *sources = (struct sources){.request = request, .context = context};
    sources->frames_context = (struct context){context.kernel, context.ledger, context.profile,
                                               .only_frames = true, .pages = true};
    for (const struct source *const *source = mode->sources; *source; source++)
        add(sources, *source, NULL, &sources->context);
    if (request->pages)
        add(sources, &pages_source, NULL, &sources->context);
    for (const struct language *const *language = languages; *language; language++) {
        if (mode_uses(mode, *language))
            add(sources, &(*language)->source, *language, &sources->context);
        else if (request->pages && (*language)->supplies & SUPPLIES_FRAMES)
            add(sources, &(*language)->source, *language, &sources->frames_context);
    }
    return sources;
}

void sources_free(struct sources *sources)
{
    FOR_EACH_ACTIVE (it, source, destroy)
        it->source->destroy(it->state);
    g_free(sources);
}

bool sources_follow_frees(const struct sources *sources)
{
    return sources->context.frees;
}

bool sources_attach(struct sources *sources, GError **error)
{
    FOR_EACH_ACTIVE (it, source, attach)
        if (!it->source->attach(it->state, error))
            return false;
    return true;
}

static bool measures(const struct sources *sources, const struct active *active)
{
    return !active->language ||
           (sources->request->mode->languages != ONLY_SAMPLED && !active->context->only_frames);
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
        module->counts_events |=
            module->probes->len > before && it->source->describe && measures(sources, it);
    }
    bool may_probe = sources->request->mode->uses_uprobes;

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
            covered |= it->source->prepare(it->state, image) && measures(sources, it);
    /* A collector's probes count only where its language found the figures to go with them. */
    for (guint i = 0;
         sources->request->mode->languages != ONLY_COLLECTORS && i < image->mappings->len; i++)
        covered |= image_mapping(image, i)->module->counts_events;
    return covered;
}

void sources_fork(struct sources *sources, const struct image *parent, struct image *child)
{
    FOR_EACH_ACTIVE (it, source, fork)
        it->source->fork(it->state, parent, child);
}

bool sources_on_event(struct sources *sources, struct image *image, const struct event *event,
                      size_t size)
{
    FOR_EACH_ACTIVE (it, source, on_event)
        if (it->source->origin == event->origin)
            return it->source->on_event(it->state, image, event, size);
    return false;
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
