#include "why/scripts.h"

#include "profile/holdings.h"

static const struct interpreter interpreters[] = {
    {"(lib)?ruby", "Ruby", "ObjectSpace.dump_all"},
    {"(lib)?php(-fpm|-cgi)?", "PHP", "the memprof extension"},
    {"(lib)?perl", "Perl", "Devel::MAT"},
    {"(lib)?lua(jit)?", "Lua", "a walk of _G and debug.getregistry()"},
    {"bash", "shell", "'declare -p'"},
    {"gawk", "gawk", "'gawk --dump-variables'"}};

static bool is_file_of(const struct interpreter *interpreter, const char *name)
{
    g_autofree char *pattern = g_strdup_printf("^%s([-.0-9]|\\.so)*(:|$)", interpreter->files);

    return name && g_regex_match_simple(pattern, name, G_REGEX_RAW, 0);
}

const struct interpreter *interpreter_of(const struct profile *profile,
                                         const struct survey_row *row)
{
    const struct profile_process *process = profile->data.processes->pdata[0];
    const char *maker = row->makers->len
                            ? g_array_index(row->makers, struct maker, 0).frame->function->module
                            : process->comm;
    const char *file = g_str_equal(row->holder, HOLDER_ANONYMOUS) ? maker : row->holder;

    for (size_t i = 0; i < G_N_ELEMENTS(interpreters); i++)
        if (is_file_of(&interpreters[i], file))
            return &interpreters[i];
    return NULL;
}
