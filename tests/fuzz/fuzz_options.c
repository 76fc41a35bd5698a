/* A command line, one word a line. It is parsed, and nothing more. */
#include "cli/options.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *input = g_strndup((const char *)data, size);
    g_autofree char *line = g_strconcat("allocprof\n", input, NULL);
    g_auto(GStrv) words = g_strsplit(line, "\n", -1);

    typeof(options_parse) *const parsers[] = {options_parse, options_parse_saved,
                                              options_parse_snapshot, options_parse_why};

    for (size_t i = 0; i < G_N_ELEMENTS(parsers); i++) {
        g_autoptr(GError) error = NULL;
        struct options options;
        bool accepted = parsers[i](&options, (int)g_strv_length(words), words, &error);

        g_assert_true(accepted ? !error : error && error->code == STATUS_USAGE);
        options_release(&options);
    }
    return 0;
}
