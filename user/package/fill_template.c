/* A build tool: prints the manual page or the completion script, with the tables filled in. */
#include "cli/option_table.h"
#include "cli/options.h"
#include "processor.h"
#include "version.h"

static void add_manual_entry(GString *page, const struct option_spec *option)
{
    g_autofree char *help = option_help(option);

    if (!option->name) {
        g_string_append_printf(page, ".SS %s\n", help);
        return;
    }
    g_string_append(page, ".TP\n");
    if (option->letter)
        g_string_append_printf(page, "\\fB-%c\\fR, ", option->letter);
    g_string_append_printf(page, "\\fB--%s\\fR \\fI%s\\fR\n%c%s. %s\n", option->name,
                           option->value ? option->value : "", g_ascii_toupper(*help), help + 1,
                           option->details ? option->details : "");
}

static void add_completion_case(GString *script, const struct option_spec *option)
{
    g_autofree char *words = option->words ? join_words(option->words, " ", " ") : NULL;

    if (option->letter)
        g_string_append_printf(script, "-%c | ", option->letter);
    g_string_append_printf(script, "--%s) ", option->name);
    if (words)
        g_string_append_printf(script, "_allocprof_%s '%s'",
                               strchr(option->value, ',') ? "list" : "words", words);
    g_string_append_printf(script, "%s ;;\n\t", option->complete ? option->complete : "");
}

static void fill_names(GString *text, const char *mark, enum subcommand subcommand)
{
    g_autoptr(GString) names = g_string_new(NULL);

    for (const struct option_spec *option = option_table; option->help; option++)
        if (option->subcommands & subcommand)
            g_string_append_printf(names, " --%s", option->name);
    g_string_replace(text, mark, names->str + 1, 0);
}

int main(int argc, char **argv)
{
    g_autoptr(GString) entries = g_string_new(NULL), cases = g_string_new(NULL),
                       counters = g_string_new(NULL);
    g_autofree char *template = NULL;

    if (argc != 2 || !g_file_get_contents(argv[1], &template, NULL, NULL))
        return STATUS_FAILURE;
    g_autoptr(GString) text = g_string_new(template);

    for (const struct option_spec *option = option_table; option->help; option++) {
        add_manual_entry(entries, option);
        if (option->value)
            add_completion_case(cases, option);
    }
    for (int i = 0; i < COUNTER_COUNT; i++)
        g_string_append_printf(counters, ".TP\n.B %s\n%s.\n", metric_words(i),
                               counter_table[i].meaning);
    g_string_replace(entries, "-", "\\-", 0);
    g_string_replace(counters, "-", "\\-", 0);
    g_string_replace(text, "@OPTIONS@\n", entries->str, 0);
    g_string_replace(text, "@COUNTERS@\n", counters->str, 0);
    g_string_replace(text, "# @VALUES@\n\t", cases->str, 0);
    g_string_replace(text, "@PROCESSOR@", PROCESSOR_NAME, 0);
    g_string_replace(text, "@VERSION@", VERSION, 0);
    fill_names(text, "@PROFILE_OPTIONS@", FOR_PROFILE);
    fill_names(text, "@WHY_OPTIONS@", FOR_WHY);
    fill_names(text, "@SNAPSHOT_OPTIONS@", FOR_SNAPSHOT);
    fill_names(text, "@REPORT_OPTIONS@", FOR_REPORT);
    fill_names(text, "@DIFF_OPTIONS@", FOR_DIFF);
    return fputs(text->str, stdout) < 0 || fflush(stdout);
}
