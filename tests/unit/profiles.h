/* Small profiles, and what a format makes of them. */
#pragma once

/* Before cmocka.h, whose fail() is a macro. */
#include "error.h"

#include "report/report.h"
#include "unit.h"

#define BY(...)                                                                   \
    (&(struct view){.keys = {__VA_ARGS__},                                        \
                    .key_count = sizeof((enum key[]){__VA_ARGS__}) / sizeof(int), \
                    .metric = BYTES})

typedef struct profile profile_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(profile_t, profile_free)

static inline struct profile_process *add_process(struct profile *profile, const char *comm)
{
    guint number = profile->data.processes->len;
    struct profile_process *process = profile_add_process(profile, 100 + (int)number, number);

    process->comm = profile_string(profile, comm);
    process->container = profile_string(profile, "host");
    return process;
}

/* `stack` is like "xmalloc parse main". A name that starts with x is a wrapper's. */
static inline struct sample *add_sample(struct profile *profile, struct profile_process *process,
                                        const char *stack, int64_t allocs, int64_t bytes)
{
    g_auto(GStrv) names = g_strsplit(stack, " ", -1);
    g_autoptr(GPtrArray) frames = g_ptr_array_new();

    for (char **name = names; *name; name++) {
        struct function function = {.module = "app", .name = *name, .wrapper = **name == 'x'};

        g_ptr_array_add(
            frames, (void *)profile_frame(profile, profile_function(profile, function), NULL, 0));
    }
    struct sample *sample = profile_add_sample(profile, process, frames, false);

    sample->counters = (struct counters){ALLOCATION_COUNTERS, {[ALLOCS] = allocs, [BYTES] = bytes}};
    return sample;
}

static inline GString *render(const struct format *format, const struct profile *profile,
                              const struct view *view)
{
    g_autofree char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    format->write(out, ALL_OF(profile), view);
    assert_int_equal(fclose(out), 0);
    return g_string_new_len(text, (gssize)size);
}

/* Takes over `text`. */
static inline void assert_text(char *text, const char *expected)
{
    assert_string_equal(text, expected);
    g_free(text);
}
