/* A command line, one word a line. It is parsed, and nothing more. */
#include "cli/options.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *input = g_strndup((const char *)data, size);
    g_autofree char *line = g_strconcat("allocprof\n", input, NULL);
    g_auto(GStrv) words = g_strsplit(line, "\n", -1);

    for (int is_saved = 0; is_saved < 2; is_saved++) {
        g_autoptr(GError) error = NULL;
        struct options options;
        bool accepted = (is_saved ? options_parse_saved : options_parse)(
            &options, (int)g_strv_length(words), words, &error);

        g_assert_true(accepted ? !error : error && error->code == STATUS_USAGE);
        options_release(&options);
    }
    return 0;
}
