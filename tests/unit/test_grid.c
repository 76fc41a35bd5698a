#include "profiles.h"

#include "report/grid.h"

static void test_figures(void **state G_GNUC_UNUSED)
{
    assert_text(format_count(999), "999");
    assert_text(format_count(-123456), "-123,456");
    assert_text(format_count(INT64_MIN), "-9,223,372,036,854,775,808");
    assert_text(format_bytes(1023), "1023 B");
    assert_text(format_bytes(-1536), "-1.5 KiB");
    assert_text(format_bytes((1 << 20) - 1), "1.0 MiB");
    assert_text(format_bytes(INT64_MAX), "8.0 EiB");
    assert_text(format_time(999960000), "1.00 s");
}

static void test_a_function_outlasts_its_module(void **state G_GNUC_UNUSED)
{
    assert_text(shorten("server:create", 13), "server:create");
    assert_text(shorten("server:create", 11), "se..:create");
    assert_text(shorten("server:createLongObject", 11), "ser..Object");
}

static void test_shortening_counts_columns_and_keeps_characters_whole(void **state G_GNUC_UNUSED)
{
    const char *name = "模块:函数e\u0301函数函数";

    assert_int_equal(text_width(name), 18);
    for (int width = 2; width < 18; width++) {
        g_autofree char *text = shorten(name, width);

        assert_true(g_utf8_validate(text, -1, NULL));
        assert_in_range(text_width(text), width - 1, width);
    }
}

static void test_optional_columns_go_before_names_are_cut(void **state G_GNUC_UNUSED)
{
    static const struct {
        int width;
        const char *line;
    } cases[] = {{30, "    1       2  app:a_long_name"},
                 {29, "    1  app:a_long_name"},
                 {17, "    1  ap..g_name"}};

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GPtrArray) grid = grid_new();

        column_add(grid_add_column(grid, "bytes", false), g_strdup("1"));
        column_add(grid_add_column(grid, "allocs", false), g_strdup("2"));
        column_add(grid_add_column(grid, "region", true), g_strdup("app:a_long_name"));
        ((struct column *)grid->pdata[1])->optional = true;
        grid_fit(grid, cases[i].width, 20);
        assert_text(grid_line(grid, 1), cases[i].line);
    }
}

RUN_TESTS(TEST(test_figures), TEST(test_a_function_outlasts_its_module),
          TEST(test_shortening_counts_columns_and_keeps_characters_whole),
          TEST(test_optional_columns_go_before_names_are_cut))
