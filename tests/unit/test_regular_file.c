/* Opening a file below a root. The truth is the kernel's own openat2(). */
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "binary/elf/regular_file.h"
#include "unit.h"

/* Every name is also outside the root, for a walk that leaves it to find. */
static const char tree[] =
    "mkdir -p folder root/folder/folder && touch file folder/file && outside=$PWD/file && "
    "cd root && "
    "for d in . folder folder/folder; do (cd $d && touch file && mkfifo pipe && "
    "ln -s /file absolute && ln -s ../../../file climbing && ln -s .. up && ln -s / top && "
    "ln -s folder/folder/ deep && ln -s loop loop && ln -s \"$outside\" outside) done";
static const char *const names[] = {"",   ".",   "..",   "file", "folder",   "pipe",    "absolute",
                                    "up", "top", "deep", "loop", "climbing", "outside", "absent"};

static char *folder;
static int root;

static int make_tree(void **state G_GNUC_UNUSED)
{
    const char *command[] = {"/bin/sh", "-ec", tree, NULL};
    int status = 1;

    folder = g_dir_make_tmp(NULL, NULL);
    g_spawn_sync(folder, (char **)command, NULL, 0, NULL, NULL, NULL, NULL, &status, NULL);

    g_autofree char *path = g_build_filename(folder, "root", NULL);

    root = open(path, O_PATH);
    return status;
}

static int remove_tree(void **state G_GNUC_UNUSED)
{
    const char *command[] = {"/bin/rm", "-r", folder, NULL};
    int status = 1;

    g_spawn_sync(NULL, (char **)command, NULL, 0, NULL, NULL, NULL, NULL, &status, NULL);
    g_free(folder);
    close(root);
    return status;
}

/* Closes `fd`. 0 for a failure. */
static ino_t inode_of(int fd, mode_t *mode)
{
    struct stat status = {0};

    if (fd >= 0) {
        fstat(fd, &status);
        close(fd);
    }
    *mode = status.st_mode;
    return status.st_ino;
}

/* Returns whether a file was opened. */
static int compare(const char *path, int (*open_in)(int, const char *), uint64_t resolve)
{
    struct open_how how = {.flags = O_PATH, .resolve = RESOLVE_IN_ROOT | resolve};
    mode_t mode;
    long fd;

    /* The kernel gives up on ".." whenever anything on the machine is renamed or mounted. */
    while ((fd = syscall(SYS_openat2, root, path, &how, sizeof(how))) < 0 && errno == EAGAIN)
        continue;
    ino_t truth = inode_of((int)fd, &mode);

    if (!S_ISREG(mode))
        truth = 0;
    if (inode_of(open_in(root, path), &mode) != truth)
        fail_msg("%s leads elsewhere", path);
    return truth != 0;
}

static void every_path_of_four_names_leads_where_the_kernel_says(void **state G_GNUC_UNUSED)
{
    size_t n = G_N_ELEMENTS(names);
    int followed = 0, plain = 0, first_free = dup(0);

    close(first_free);
    for (size_t i = 0; i < n * n * n * n; i++) {
        g_autofree char *path = g_strjoin("/", names[i % n], names[i / n % n], names[i / n / n % n],
                                          names[i / n / n / n], NULL);

        followed += compare(path, open_regular_in, 0);
        plain += compare(path, open_plain_in, RESOLVE_NO_SYMLINKS);
    }
    assert_true(followed > plain && plain > 0);
    assert_int_equal(dup(0), first_free);
}

static void an_endless_path_is_refused(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) path = g_string_new("file");

    assert_int_equal(open_regular_in(root, "loop"), -1);
    assert_int_equal(errno, ELOOP);
    for (int i = 0; i < 1000; i++)
        g_string_prepend(path, "./");
    assert_int_equal(open_regular_in(root, path->str), -1);
    assert_int_equal(errno, ENAMETOOLONG);
}

static void no_root_is_not_our_own(void **state G_GNUC_UNUSED)
{
    assert_int_equal(open_regular_in(-1, "/proc/self/status"), -1);
    assert_int_equal(open_regular_in(-1, "/"), -1);
}

#define IN_TREE(test) cmocka_unit_test_setup_teardown(test, make_tree, remove_tree)

RUN_TESTS(IN_TREE(every_path_of_four_names_leads_where_the_kernel_says),
          IN_TREE(an_endless_path_is_refused), TEST(no_root_is_not_our_own))
