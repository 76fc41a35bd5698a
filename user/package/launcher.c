/*
 * The archive's bin/allocprof: a static program that runs the real one with the archive's own
 * loader and libraries. Unlike a script it leaves the environment alone, which a profiled command
 * inherits.
 */
#include <err.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

/* Named so that ps and pgrep show allocprof. */
#define LOADER "lib/allocprof/allocprof"
#define PROGRAM "lib/allocprof/bundled/program"

int main(int argc, char **argv)
{
    char *self = realpath((const char *)getauxval(AT_EXECFN), NULL), *loader, *program;
    const char *top = self ? dirname(dirname(self)) : NULL;

    if (!top || asprintf(&loader, "%s/" LOADER, top) < 0 ||
        asprintf(&program, "%s/" PROGRAM, top) < 0)
        err(EXIT_FAILURE, "cannot find its own folder");
    /* The loader expands $ORIGIN, so the folder's name may hold what a list of paths may not. */
    char *start[] = {argv[0], "--library-path", "$ORIGIN", "--argv0", argv[0], program};
    char **words = malloc(sizeof(start) + argc * sizeof(*argv));

    if (words) {
        memcpy(mempcpy(words, start, sizeof(start)), argv + 1, argc * sizeof(*argv));
        execv(loader, words);
    }
    err(EXIT_FAILURE, "keep the archive's files together, and link to bin/allocprof: cannot run %s",
        loader);
}
