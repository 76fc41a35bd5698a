#include "cli/overwrites.h"

#include <sys/stat.h>

#include "binary/elf/regular_file.h"
#include "cli/output.h"

#define STDIN_PATH "/proc/self/fd/0"
#define STDOUT_PATH "/proc/self/fd/1"
#define STDERR_PATH "/proc/self/fd/2"

static const char *path_of(const struct output *output)
{
    return output->path ? output->path : STDOUT_PATH;
}

static const char *name_of(const struct output *output)
{
    return output->path ? output->path : "stdout";
}

/* `type` is S_IFREG or S_IFDIR. */
static bool are_one(const char *a, const char *b, mode_t type)
{
    struct stat x, y;

    return stat(a, &x) == 0 && stat(b, &y) == 0 && (x.st_mode & S_IFMT) == type &&
           x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

/* Unlike realpath(), this also follows a link to a file that is yet to be made. */
static char *end_of_links(const char *path)
{
    char *end = g_strdup(path);

    for (int i = 0; i < MAX_LINKS; i++) {
        g_autofree char *target = g_file_read_link(end, NULL), *folder = g_path_get_dirname(end);

        if (!target)
            break;
        g_free(end);
        end = g_build_filename(g_path_is_absolute(target) ? "/" : folder, target, NULL);
    }
    return end;
}

static bool will_be_one_file(const char *a, const char *b)
{
    if (g_file_test(a, G_FILE_TEST_EXISTS))
        return are_one(a, b, S_IFREG);
    g_autofree char *x = end_of_links(a), *y = end_of_links(b);
    g_autofree char *x_folder = g_path_get_dirname(x), *x_name = g_path_get_basename(x);
    g_autofree char *y_folder = g_path_get_dirname(y), *y_name = g_path_get_basename(y);

    return g_str_equal(x_name, y_name) && are_one(x_folder, y_folder, S_IFDIR);
}

bool output_overwrites(const struct output *output, const char *path)
{
    return are_one(path_of(output), g_str_equal(path, "-") ? STDIN_PATH : path, S_IFREG);
}

static bool spares(const struct output *output, const char *path, const char *role, GError **error)
{
    return !path || !output_overwrites(output, path) ||
           fail_usage(error,
                      "%s is %s, which the report would destroy; choose another place with -o",
                      name_of(output), role);
}

/* Only `report` writes the whole of its input again, and only as JSON that replaces the file. */
static bool spares_profiles(const struct output *output, const GPtrArray *files, GError **error)
{
    if (files->len == 1 && output->format == &json_format && !output_is_stream(output))
        return true;
    FOR_EACH_POINTER (const char, file, files)
        if (!spares(output, file, "a profile that is being read", error))
            return false;
    return true;
}

static bool spares_command(const struct output *output, char *const *command, GError **error)
{
    g_autofree char *program = g_find_program_in_path(command[0]);

    if (!spares(output, program, "the command's program", error))
        return false;
    /* The command shares our streams, so a report may be added to one. */
    if (output_is_stream(output))
        return true;
    for (char *const *word = command + 1; *word; word++) {
        const char *equals = strchr(*word, '=');

        if (!spares(output, *word, "a file that the command is given", error) ||
            !spares(output, equals ? equals + 1 : NULL, "a file that the command is given", error))
            return false;
    }
    return spares(output, STDIN_PATH, "the command's input", error) &&
           spares(output, STDOUT_PATH, "the command's output", error) &&
           spares(output, STDERR_PATH, "the command's output", error);
}

static bool spares_inputs(const struct output *output, const struct options *options,
                          GError **error)
{
    FOR_EACH (const pid_t, pid, options->request.pids) {
        g_autofree char *program = g_strdup_printf("/proc/%d/exe", *pid);

        if (!spares(output, program, "the target's program", error))
            return false;
    }
    FOR_EACH_POINTER (const char, path, options->debug_dirs)
        if (!spares(output, path, "the debug file of --debug-dir", error))
            return false;
    return spares_profiles(output, options->files, error) &&
           (!options->request.command || spares_command(output, options->request.command, error));
}

/* A stream is added to, so two streams never clash. */
static bool clash(const struct output *a, const struct output *b)
{
    return (a->format != b->format || output_is_compressed(a) != output_is_compressed(b)) &&
           !(output_is_stream(a) && output_is_stream(b)) &&
           will_be_one_file(path_of(a), path_of(b));
}

bool overwrites_check(const struct options *options, GError **error)
{
    FOR_EACH (const struct output, output, options->outputs) {
        if (!spares_inputs(output, options, error))
            return false;
        FOR_EACH (const struct output, other, options->outputs)
            if (clash(output, other))
                return fail_usage(error,
                                  "%s and %s are one file, which cannot hold two formats; choose "
                                  "another place with -o",
                                  name_of(output), name_of(other));
    }
    return true;
}
