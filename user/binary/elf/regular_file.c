/*
 * Paths are resolved here, a name at a time, because openat2() is not to be had in a sandbox:
 * seccomp cannot read its flags, so systemd refuses it to every unit with DynamicUser.
 */
#include "binary/elf/regular_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "containers.h"

#define MAX_NAMES 512 /* in a path and its links together */

struct walk {
    /* The root, then each name entered. ".." goes back in these, as a folder may have been moved.
     */
    int handles[MAX_NAMES + 1];
    int depth;
    int links_left;
    GString *rest;
};

/* Opening a FIFO would block, and opening a device may do anything, so look before opening. */
static int reopen_if_regular(int handle)
{
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", handle);
    struct stat status;

    if (fstat(handle, &status))
        return -1;
    if (S_ISREG(status.st_mode))
        return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    errno = EINVAL;
    return -1;
}

int open_regular(const char *path)
{
    int handle = open(path, O_PATH | O_CLOEXEC);

    if (handle < 0)
        return -1;
    int fd = reopen_if_regular(handle);

    close(handle);
    return fd;
}

static void go_back_to(struct walk *walk, int depth)
{
    while (walk->depth > MAX(depth, 0))
        close(walk->handles[walk->depth--]);
}

/* Returns 0 or an error number. The kernel never follows a link, not even one that comes late. */
static int enter(struct walk *walk, const char *name)
{
    char link[PATH_MAX];
    int folder = walk->handles[walk->depth];
    ssize_t length = readlinkat(folder, name, link, sizeof(link));

    if (length > 0) {
        if (!walk->links_left--)
            return ELOOP;
        g_string_prepend_len(walk->rest, link, length);
        if (link[0] == '/')
            go_back_to(walk, 0);
        return 0;
    }
    int handle =
        openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC | (walk->rest->len ? O_DIRECTORY : 0));

    if (handle < 0)
        return errno;
    walk->handles[++walk->depth] = handle;
    return 0;
}

/* Returns 0 or an error number. */
static int walk_to_end(struct walk *walk)
{
    int error = 0;

    for (int count = 0; walk->rest->len && !error; count++) {
        size_t start = strspn(walk->rest->str, "/"), length = strcspn(walk->rest->str + start, "/");
        g_autofree char *name = g_strndup(walk->rest->str + start, length);

        g_string_erase(walk->rest, 0, (gssize)(start + length));
        if (count == MAX_NAMES)
            error = ENAMETOOLONG;
        else if (g_str_equal(name, ".."))
            go_back_to(walk, walk->depth - 1);
        else if (length && !g_str_equal(name, "."))
            error = enter(walk, name);
    }
    return error;
}

static int open_below(int root, const char *path, int max_links)
{
    if (strnlen(path, PATH_MAX) == PATH_MAX) {
        errno = ENAMETOOLONG;
        return -1;
    }
    g_autoptr(GString) rest = g_string_new(path);
    struct walk walk = {.handles = {root}, .links_left = max_links, .rest = rest};
    int error = walk_to_end(&walk);
    int fd = error ? -1 : reopen_if_regular(walk.handles[walk.depth]);

    go_back_to(&walk, 0);
    if (error)
        errno = error;
    return fd;
}

int open_regular_in(int root, const char *path)
{
    return open_below(root, path, MAX_LINKS);
}

int open_plain_in(int root, const char *path)
{
    return open_below(root, path, 0);
}
