#include "collect/injection.h"

#include "allocator/allocator.h"
#include "binary/elf/symbols.h"
#include "lib/sampler/injected/errand.h"
#include "profile/advice.h"
#include "source/sampler/sampler.h"
#include "source/sampler_bypass.h"
#include "target/image_table.h"
#include "target/inject.h"

/* A new program is left alone for this long: most have ended by then. */
#define GRACE_US G_USEC_PER_SEC

struct tries {
    uint64_t fingerprint; /* of the image's files at the last try */
    gint64 due;           /* or 0 */
};

struct injection {
    const struct parts *parts;
    GHashTable *images; /* image table of struct tries */
};

struct injection *injection_new(const struct parts *parts)
{
    return NEW(struct injection, parts, image_table_new(g_free));
}

void injection_free(struct injection *injection)
{
    g_hash_table_unref(injection->images);
    g_free(injection);
}

void injection_release_image(struct injection *injection, const struct image *image)
{
    image_table_remove(injection->images, image);
}

static struct tries *tries_at(struct injection *injection, const struct image *image)
{
    return image_table_get(injection->images, image, sizeof(struct tries));
}

/* A child has its parent's hooks, for as long as it has the same files. */
void injection_fork(struct injection *injection, const struct image *parent,
                    const struct image *child)
{
    const struct tries *inherited = image_table_find(injection->images, parent);

    if (inherited && parent->coverage == COVERAGE_SOME)
        tries_at(injection, child)->fingerprint = inherited->fingerprint;
}

static bool has_preloaded_sampler(const struct image *image)
{
    FOR_EACH (const struct mapping, mapping, image->mappings)
        if (mapping->module->is_hidden &&
            !binary_function(mapping->module->binary, G_STRINGIFY(SAMPLER_HOOK)))
            return true;
    return false;
}

/* Changes when a file other than the sampler is loaded. */
static uint64_t fingerprint(const struct image *image)
{
    uint64_t sum = 1;

    FOR_EACH (const struct mapping, mapping, image->mappings)
        sum += mapping->module->is_hidden ? 0 : mapping->range.start * mapping->module->id;
    return sum;
}

static bool check(const struct image *image, GError **error)
{
    if (has_outdated_sampler(image))
        return fail(error, "it is " OUTDATED_SAMPLER);
    FOR_EACH (const struct mapping, mapping, image->mappings)
        if (image_is_dynamic(image) && has_linked_allocator(mapping->module))
            return fail(error, "its allocator is linked into %s", mapping->module->name);
    return inject_is_possible(image, error);
}

static bool load_or_hook(struct injection *injection, struct image *image, GError **error)
{
    const struct parts *parts = injection->parts;

    *tries_at(injection, image) = (struct tries){fingerprint(image), 0};
    bypass_await_hooks(image, false);
    if (has_preloaded_sampler(image))
        return true;
    show_progress(parts->request, "loading the sampler into", image->comm);

    bool done = check(image, error) &&
                inject(image, sampler_injected_library(NULL), is_allocator_thread, error);

    show_progress(parts->request, NULL, NULL);
    processes_queue_whole_scan(parts->processes, image);
    return done;
}

/* Notes the refusal, so that no later advice of this run leads back to the sampler. */
static char *advice_after_refusal(const struct parts *parts, const struct image *image)
{
    image->record->traits |= TRAIT_REFUSES_SAMPLER;
    return advice_on_view(image->record, parts->request->view);
}

static void warn_of_refusal(const struct parts *parts, struct image *image, const GError *cause)
{
    if (image->coverage == COVERAGE_SOME)
        return;
    g_autofree char *advice = advice_after_refusal(parts, image);

    diagnose_with(&parts->profile->quality, DIAG_NOT_INJECTED, image->pid, advice,
                  "cannot load the sampler into some %s processes, as %s", image->comm,
                  cause->message);
}

static bool refuse(const struct parts *parts, const struct image *image, const GError *cause,
                   GError **error)
{
    g_autofree char *advice = advice_after_refusal(parts, image);

    return fail(error, "cannot load the sampler into %s (%d), as %s; %s", image->comm, image->pid,
                cause->message, advice);
}

bool injection_start(struct injection *injection, GError **error)
{
    const struct parts *parts = injection->parts;
    g_autoptr(GPtrArray) images = processes_list(parts->processes);
    g_autoptr(GError) cause = NULL;

    if (!parts->plan->injects_sampler)
        return true;
    if (!sampler_injected_library(error))
        return false;
    FOR_EACH_POINTER (const struct image, image, images)
        if (image->is_requested && image->coverage == COVERAGE_NONE && !check(image, &cause))
            return refuse(parts, image, cause, error);
    /* Those that were named go first, so that a refusal leaves their children untouched. */
    for (int requested = 1; requested >= 0; requested--) {
        FOR_EACH_POINTER (struct image, image, images) {
            if (image->is_requested != requested || image->state != IMAGE_RUNNING ||
                image->start != START_ADOPTED || load_or_hook(injection, image, &cause))
                continue;
            if (requested && image->coverage != COVERAGE_SOME)
                return refuse(parts, image, cause, error);
            warn_of_refusal(parts, image, cause);
            g_clear_error(&cause);
        }
    }
    return true;
}

void injection_poll(struct injection *injection, struct image *image)
{
    if (!injection->parts->plan->injects_sampler || image->state != IMAGE_RUNNING ||
        image->start == START_VFORK)
        return;
    struct tries *tries = tries_at(injection, image);
    g_autoptr(GError) cause = NULL;
    gint64 now = g_get_monotonic_time();

    if (tries->fingerprint == fingerprint(image))
        return;
    if (!tries->due) {
        tries->due = now + (image->coverage == COVERAGE_SOME ? 0 : GRACE_US);
        bypass_await_hooks(image, true);
    }
    if (now >= tries->due && !load_or_hook(injection, image, &cause))
        warn_of_refusal(injection->parts, image, cause);
}
