#include "cli/option_table.h"
#include "cli/options.h"
#include "version.h"

#define HELP_COLUMN 27
#define WIDTH 80

static const char synopsis[] =
    "Usage: allocprof why [OPTIONS] PID[,PID...]     why it is so big; start here\n"
    "       allocprof [OPTIONS] -p PID[,PID...]      attach to running processes\n"
    "       allocprof [OPTIONS] -a                   all in this PID namespace\n"
    "       allocprof [OPTIONS] -- COMMAND [ARG...]  start a command and follow it\n"
    "       allocprof snapshot [OPTIONS] -p PID,...  what is there already; no probes\n"
    "       allocprof report [OPTIONS] FILE          show a saved JSON profile again\n"
    "       allocprof diff [OPTIONS] OLD NEW         what grew and shrank between two\n"
    "       allocprof doctor [-p PID]                what works here, and the fixes\n";

static const char ending[] =
    "\nOn a terminal, -p and -a without -d, -i, -f or -o open the live view.\n"
    "Exit status: 0 success, 1 failure, 2 usage, 3 a limit exceeded; or that of a\n"
    "COMMAND that failed.\n";

static void print_option(const struct option_spec *option)
{
    g_autofree char *help = option_help(option);
    g_auto(GStrv) words = g_strsplit(help, " ", -1);
    int column = option->letter ? printf("  -%c, ", option->letter) : printf("      ");

    column += printf("--%s %s", option->name, option->value ? option->value : "");
    for (char **word = words; *word; word++) {
        if (column + 1 + strlen(*word) > WIDTH || (word == words && column >= HELP_COLUMN)) {
            putchar('\n');
            column = 0;
        }
        column += printf("%*s%s", MAX(HELP_COLUMN - column, 1), "", *word);
    }
    putchar('\n');
}

static void print_help(void)
{
    fputs(synopsis, stdout);
    for (const struct option_spec *option = option_table; option->help; option++)
        if (option->name)
            print_option(option);
        else
            printf("\n%s:\n", option->help);
    fputs(ending, stdout);
}

bool answer_inquiry(const struct options *options)
{
    if (options->help)
        print_help();
    else if (options->version)
        puts("allocprof " VERSION);
    return options->help || options->version;
}
