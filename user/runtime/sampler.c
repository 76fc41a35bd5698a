#include "runtime/sampler.h"

#include <math.h>
#include <unistd.h>

#include "binary/symbols.h"
#include "lib/sampler/sites.h"

#define LIBRARY "liballocprof-sample.so"
#define SMALL_BLOCK 16

EMBED_BPF(sampler);

struct sampler {
    const struct runtime_host *host;
    GHashTable *paths; /* of the library, as targets know it */
};

bool is_sampler(struct binary *binary)
{
    return binary_function(binary, G_STRINGIFY(SAMPLER_PICKED));
}

/* Beside the program in a build, and in ../lib once it is installed. */
static const char *find_library(void)
{
    static const char *const places[] = {LIBRARY, "../lib/allocprof/" LIBRARY};
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *directory = g_path_get_dirname(self ? self : "/");

    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        g_autofree char *path = g_canonicalize_filename(places[i], directory);

        if (access(path, R_OK) == 0)
            return g_intern_string(path);
    }
    return NULL;
}

const char *sampler_library(GError **error)
{
    const char *path = find_library();

    if (!path)
        fail(error, LIBRARY " is neither beside allocprof nor in ../lib/allocprof; run 'make' or "
                            "'make install' again");
    else if (strpbrk(path, " :$"))
        fail(error,
             "LD_PRELOAD cannot name %s; install allocprof under a path without spaces, "
             "colons or dollar signs",
             path);
    else
        return path;
    return NULL;
}

const char *sampler_absence(bool is_dynamic)
{
    const char *path = find_library();
    g_autofree char *advice = g_strdup_printf(
        "a program without the sampling library; start it with LD_PRELOAD=%s, or use "
        "--max-overhead, which needs no restart",
        path ? path : LIBRARY);

    return is_dynamic ? g_intern_string(advice)
                      : "a static program, which cannot load the sampling library; use "
                        "--max-overhead";
}

static unsigned measured(const struct runtime_host *host)
{
    return ALLOCATION_COUNTERS | (host->frees ? FREE_COUNTERS & ~HAS(TEMPORARY) : 0);
}

static void *create(const struct runtime_host *host)
{
    struct sampler *sampler = g_new(struct sampler, 1);

    *sampler = (struct sampler){host, g_hash_table_new(NULL, NULL)};
    host->profile->measured |= measured(host);
    host->profile->quality.estimated = true;
    host->profile->quality.method = "sampling";
    return sampler;
}

static void destroy(void *sampler)
{
    g_hash_table_unref(((struct sampler *)sampler)->paths);
    g_free(sampler);
}

static uint64_t find_site(struct binary *binary, const char *name, uint64_t index)
{
    uint64_t address = binary_function(binary, name);

    return address && is_nop(binary, address + index) ? address + index : 0;
}

static bool plan_event(struct module *module, const char *name, const char *program, uint8_t flags,
                       GArray *probes)
{
    struct site site = {find_site(module->binary, name, 0),
                        {.place = {argument_place(1), argument_place(2), argument_place(3)},
                         .flags = flags,
                         .extra = argument_place(4)}};

    if (site.address)
        add_probe(probes, module, (struct probe){.code = &sampler_code, .program = program}, site);
    return site.address;
}

static bool plan_mean(struct module *module, uint64_t mean, GArray *probes)
{
    const struct symbol *bits = binary_symbol(module->binary, G_STRINGIFY(SAMPLER_MEAN));

    for (int bit = 0; bits && bit < SAMPLER_MEAN_BITS; bit++) {
        struct probe probe = {.code = &sampler_code, .program = "sampler_set_mean"};
        struct site site = {find_site(module->binary, G_STRINGIFY(SAMPLER_MEAN_SITES), bit), {0}};

        if (!site.address ||
            !binary_offset_of(module->binary, bits->address + bit * sizeof(uint16_t),
                              &probe.semaphore))
            return false;
        if (mean >> bit & 1)
            add_probe(probes, module, probe, site);
    }
    return bits;
}

/* The program's own definitions come before those of any library. */
static void warn_of_own_allocator(const struct runtime_host *host, struct module *module)
{
    static const char *const names[] = {"malloc", "je_malloc", "_rjem_malloc", "tc_malloc",
                                        "mi_malloc"};

    if (!binary_segment(module->binary, PT_INTERP) ||
        binary_function(module->binary, "gnu_get_libc_version"))
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        if (binary_function(module->binary, names[i]))
            host_warn(host,
                      "%s has an allocator linked in, which --sample cannot see; use "
                      "--max-overhead",
                      module->name);
}

static void plan(void *state, struct module *module, GArray *probes)
{
    struct sampler *sampler = state;
    bool frees = sampler->host->frees;
    guint before = probes->len;

    warn_of_own_allocator(sampler->host, module);
    if (plan_event(module, G_STRINGIFY(SAMPLER_PICKED), "sampler_picked",
                   frees ? SAMPLER_FOLLOWS_FREES : 0, probes) &&
        (!frees || (plan_event(module, G_STRINGIFY(SAMPLER_FREED), "sampler_freed", 0, probes) &&
                    plan_event(module, G_STRINGIFY(SAMPLER_KEPT), "sampler_kept", 0, probes))) &&
        plan_mean(module, sampler->host->sample_bytes, probes))
        g_hash_table_add(sampler->paths, (void *)module->path);
    else
        g_array_set_size(probes, before);
}

static void edit_stack(void *state, struct image *image G_GNUC_UNUSED, GPtrArray *frames)
{
    const struct sampler *sampler = state;

    for (guint i = frames->len; i-- > 0;)
        if (g_hash_table_contains(sampler->paths,
                                  ((const struct frame *)frames->pdata[i])->function->path))
            g_ptr_array_remove_index(frames, i);
}

static struct row_meaning describe(void *state, struct image *image G_GNUC_UNUSED,
                                   const struct row *row G_GNUC_UNUSED)
{
    return (struct row_meaning){NULL, measured(((struct sampler *)state)->host)};
}

/* The score interval of a Poisson count, each unit of which weighs `unit`. */
static void set_interval(struct quality *quality, const struct counters *totals,
                         enum counter counter, double unit)
{
    const double z = 1.96;
    double value = (double)MAX(totals->value[counter], 0), middle = value + z * z * unit / 2;
    double half = z * sqrt(unit * value + z * z * unit * unit / 4);

    if (!(totals->measured & HAS(counter)))
        return;
    quality->interval[counter] = (struct interval){llround(middle - half), llround(middle + half)};
    quality->has_interval |= HAS(counter);
}

static void set_count_interval(struct quality *quality, const struct counters *totals,
                               enum counter counter, double variance, uint64_t mean)
{
    int64_t value = totals->value[counter], *high = &quality->interval[counter].high;

    set_interval(quality, totals, counter, MAX(variance, 0) / (double)MAX(value, 1));
    /* Three means' worth of small blocks go without a single pick one time in twenty. */
    *high = MAX(*high, value + (int64_t)(3 * mean / SMALL_BLOCK));
}

static void after_poll(void *state, bool last)
{
    const struct runtime_host *host = ((struct sampler *)state)->host;
    const __u64 *variance = host->kernel->control->variance;
    double allocs = (double)variance[ALLOCS_VARIANCE], frees = (double)variance[FREES_VARIANCE];
    struct quality *quality = &host->profile->quality;
    struct counters totals = profile_totals(host->profile);

    quality->has_interval = 0;
    /* No block adds more variance than if it were many tiny ones. */
    set_interval(quality, &totals, BYTES, (double)host->sample_bytes);
    set_interval(quality, &totals, LIVE_BYTES, (double)host->sample_bytes);
    set_count_interval(quality, &totals, ALLOCS, allocs, host->sample_bytes);
    set_count_interval(quality, &totals, FREES, frees, host->sample_bytes);
    set_count_interval(quality, &totals, LIVE, allocs - frees, host->sample_bytes);
    if (last && !totals.value[ALLOCS])
        profile_warn(host->profile, "no block was picked: lower --sample, and see that the library "
                                    "comes before any allocator in LD_PRELOAD");
}

const struct runtime sampler_runtime = {
    .origin = ORIGIN_NATIVE,
    .code = &sampler_code,
    .create = create,
    .destroy = destroy,
    .plan = plan,
    .after_poll = after_poll,
    .edit_stack = edit_stack,
    .describe = describe,
};
