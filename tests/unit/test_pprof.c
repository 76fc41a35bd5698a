#include "profiles.h"

#include <pprof.pb-c.h>
#include <zlib.h>

static Pprof__Profile *pprof_of(const struct profile *profile)
{
    g_autoptr(GString) packed = render(&pprof_format, profile, BY(KEY_REGION));
    uint8_t bytes[4096];
    z_stream stream = {.next_in = (uint8_t *)packed->str,
                       .avail_in = packed->len,
                       .next_out = bytes,
                       .avail_out = sizeof(bytes)};

    assert_int_equal(inflateInit2(&stream, MAX_WBITS + 16), Z_OK);
    assert_int_equal(inflate(&stream, Z_FINISH), Z_STREAM_END);
    inflateEnd(&stream);
    return pprof__profile__unpack(NULL, stream.total_out, bytes);
}

static void test_a_profile_of_nothing_has_sample_types(void **state G_GNUC_UNUSED)
{
    g_autoptr(profile_t) profile = profile_new();
    Pprof__Profile *message = pprof_of(profile);

    assert_string_equal(message->string_table[0], "");
    assert_int_equal(message->n_sample_type, 2);
    assert_string_equal(message->string_table[message->default_sample_type], "alloc_space");
    assert_int_equal(message->n_sample, 0);
    pprof__profile__free_unpacked(message, NULL);
}

static void test_a_stack_omits_wrappers_and_says_if_it_is_cut(void **state G_GNUC_UNUSED)
{
    g_autoptr(profile_t) profile = profile_new();

    add_sample(profile, add_process(profile, "a"), "xmalloc f g f", 3, 1LL << 40)
        ->stack->truncated = true;

    Pprof__Profile *message = pprof_of(profile);
    const Pprof__Sample *sample = message->sample[0];
    const char *const names[] = {"f", "g", "f", "[truncated]"};

    assert_int_equal(sample->value[1], 1LL << 40);
    assert_int_equal(message->n_location, 3);
    assert_int_equal(sample->n_location_id, G_N_ELEMENTS(names));
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        uint64_t function = message->location[sample->location_id[i] - 1]->line[0]->function_id;

        assert_string_equal(message->string_table[message->function[function - 1]->name], names[i]);
    }
    pprof__profile__free_unpacked(message, NULL);
}

static void test_a_long_label_is_cut_between_characters(void **state G_GNUC_UNUSED)
{
    g_autoptr(profile_t) profile = profile_new();
    g_autofree char *start = g_strnfill(2047, 'a'), *type = g_strconcat(start, "\u00e9", NULL);

    add_sample(profile, add_process(profile, "a"), "f", 1, 8)->type = profile_string(profile, type);

    Pprof__Profile *message = pprof_of(profile);
    const Pprof__Sample *sample = message->sample[0];

    assert_string_equal(message->string_table[sample->label[sample->n_label - 1]->str], start);
    pprof__profile__free_unpacked(message, NULL);
}

RUN_TESTS(TEST(test_a_long_label_is_cut_between_characters),
          TEST(test_a_profile_of_nothing_has_sample_types),
          TEST(test_a_stack_omits_wrappers_and_says_if_it_is_cut))
