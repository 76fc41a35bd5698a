#include "cli/commands.h"
#include "out_of_memory.h"
#include "probe/closing.h"
#include "probe/heir.h"

static const struct {
    const char *name;
    int (*run)(int argc, char **argv, GError **error);
} subcommands[] = {
    {"why", run_why},   {"snapshot", run_snapshot}, {"report", run_report},
    {"diff", run_diff}, {"doctor", run_doctor},
};

static int dispatch(int argc, char **argv, GError **error)
{
    for (size_t i = 0; argc > 1 && i < G_N_ELEMENTS(subcommands); i++)
        if (g_str_equal(argv[1], subcommands[i].name))
            return subcommands[i].run(argc - 1, argv + 1, error);
    return run_profile(argc, argv, error);
}

int main(int argc, char **argv)
{
    out_of_memory_init();

    g_autoptr(GError) error = NULL;
    int status = dispatch(argc, argv, &error);

    if (error) {
        say("%s", error->message);
        status = error->code;
    }
    links_finish();
    heir_dismiss();
    return status;
}
