#include "own_files.h"

#include <glib.h>
#include <sys/auxv.h>
#include <unistd.h>

/* In the archive the kernel runs the loader itself, which then has no base and is our "exe". */
const char *own_program(void)
{
    return getauxval(AT_BASE) ? "/proc/self/exe" : (const char *)getauxval(AT_EXECFN);
}

/* Beside the program in a build and the loader in the archive; in ../lib once it is installed. */
const char *own_file(const char *name)
{
    static const char *const places[] = {".", "../lib/allocprof"};
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *directory = g_path_get_dirname(self ? self : "/");

    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        g_autofree char *relative = g_build_filename(places[i], name, NULL);
        g_autofree char *path = g_canonicalize_filename(relative, directory);

        if (access(path, R_OK) == 0)
            return g_intern_string(path);
    }
    return NULL;
}
