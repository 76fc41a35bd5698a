/* How often --pages asks /proc which pages are gone. The wall clock is the test's own. */
#include "source/pages/spans.h"

#include "unit.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

static gint64 now;
static int checks;

gint64 FAKE(g_get_monotonic_time)(void)
{
    return now;
}

bool FAKE(kernel_load)(struct kernel *kernel, const struct bpf_code *code, GError **error)
{
    return true;
}

void FAKE(spans_set_up)(struct kernel *kernel)
{
}

bool FAKE(kernel_trace)(struct kernel *kernel, struct program program, GError **error)
{
    return true;
}

bool FAKE(kernel_trace_at)(struct kernel *kernel, struct program program, const char *tracepoint,
                           GError **error)
{
    return true;
}

/* Costs next to nothing, but has to wait a second for a core. */
void FAKE(spans_check)(struct kernel *kernel, GHashTable *images, GHashTable *spared, bool is_last)
{
    now += G_USEC_PER_SEC;
    checks++;
}

static void a_wait_for_a_core_does_not_put_off_the_next_check(void **state)
{
    struct context context = {.profile = profile_new()};
    void *pages = pages_source.create(&context);
    struct image *image = image_new(1, 100, "server");

    pages_source.poll(pages, image, false);
    assert_int_equal(checks, 0);
    assert_true(pages_source.start(pages, NULL));
    pages_source.poll(pages, image, false);
    now += 3600L * G_USEC_PER_SEC;
    pages_source.poll(pages, image, false);
    assert_int_equal(checks, 2);
    image_free(image);
    pages_source.destroy(pages);
    profile_free(context.profile);
}

RUN_TESTS(TEST(a_wait_for_a_core_does_not_put_off_the_next_check))
