#include "target/procfs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <mntent.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "clock.h"

#define MAX_MOUNT_LINE 65536
#define PF_EXITING 0x4
#define PF_KTHREAD 0x200000

char *proc_read(pid_t pid, const char *name)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
    char *text;

    return g_file_get_contents(path, &text, NULL, NULL) ? g_steal_pointer(&text) : NULL;
}

int proc_open(pid_t pid, const char *name, int flags)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);

    return open(path, flags | O_CLOEXEC);
}

int proc_open_root(pid_t pid)
{
    return proc_open(pid, "root", O_PATH | O_DIRECTORY);
}

char *proc_mapping_link(pid_t pid, uint64_t start, uint64_t end)
{
    return g_strdup_printf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, start, end);
}

char *proc_status_text(pid_t pid, const char *field)
{
    g_autofree char *status = proc_read(pid, "status");
    g_autofree char *label = g_strconcat("\n", field, ":", NULL);
    const char *line = status ? strstr(status, label) : NULL;

    line = line ? line + strlen(label) : NULL;
    return line ? g_strndup(line, strcspn(line, "\n")) : NULL;
}

long proc_status(pid_t pid, const char *field)
{
    g_autofree char *text = proc_status_text(pid, field);

    return text ? strtol(text, NULL, 10) : -1;
}

gint64 proc_start_time(pid_t pid)
{
    enum {
        FIELDS_AFTER_NAME = 20
    };
    g_autofree char *stat = proc_read(pid, "stat");
    g_auto(GStrv) fields =
        stat && strrchr(stat, ')') ? g_strsplit(strrchr(stat, ')'), " ", -1) : NULL;
    struct timespec uptime;

    if (!fields || g_strv_length(fields) <= FIELDS_AFTER_NAME ||
        clock_gettime(CLOCK_BOOTTIME, &uptime))
        return 0;
    return time(NULL) - uptime.tv_sec +
           g_ascii_strtoll(fields[FIELDS_AFTER_NAME], NULL, 10) / sysconf(_SC_CLK_TCK);
}

char *proc_variable(pid_t pid, const char *name)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/environ", pid);
    g_autofree char *start = g_strconcat(name, "=", NULL);
    g_autofree char *all = NULL;
    gsize length = 0;

    g_file_get_contents(path, &all, &length, NULL);
    for (gsize at = 0; at < length; at += strlen(all + at) + 1)
        if (g_str_has_prefix(all + at, start))
            return g_strdup(all + at + strlen(start));
    return NULL;
}

char *proc_comm(pid_t pid)
{
    char *comm = proc_read(pid, "comm");

    if (comm && *comm)
        comm[strlen(comm) - 1] = '\0';
    return comm;
}

int64_t proc_cpu_ns(pid_t pid)
{
    clockid_t clock;

    return clock_getcpuclockid(pid, &clock) == 0 ? clock_ns(clock) : 0;
}

char *proc_cgroups(pid_t pid)
{
    return proc_read(pid, "cgroup");
}

static bool runs_in_user_space(pid_t tid)
{
    g_autofree char *stat = proc_read(tid, "stat");
    const char *after_name = stat ? strrchr(stat, ')') : NULL;
    g_auto(GStrv) fields = g_strsplit(after_name ? after_name : "", " ", 9);

    return g_strv_length(fields) > 7 &&
           !(g_ascii_strtoull(fields[7], NULL, 10) & (PF_EXITING | PF_KTHREAD));
}

static GArray *list_numbers(const char *path)
{
    g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);
    GArray *numbers = ARRAY_OF(pid_t);

    for (const char *name; directory && (name = g_dir_read_name(directory));) {
        pid_t number = (pid_t)strtol(name, NULL, 10);

        if (number > 0)
            g_array_append_val(numbers, number);
    }
    return numbers;
}

pid_t proc_live_thread(pid_t pid, pid_t except)
{
    if (pid != except && runs_in_user_space(pid))
        return pid;
    g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);
    g_autoptr(GArray) threads = list_numbers(path);

    FOR_EACH (const pid_t, listed, threads) {
        pid_t tid = *listed;

        if (tid != except && runs_in_user_space(tid))
            return tid;
    }
    return 0;
}

GArray *proc_threads(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);
    GArray *threads = list_numbers(path);

    for (guint i = threads->len; i-- > 0;)
        if (!runs_in_user_space(g_array_index(threads, pid_t, i)))
            g_array_remove_index(threads, i);
    return threads;
}

bool proc_any_thread_runs(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);
    g_autoptr(GDir) threads = g_dir_open(path, 0, NULL);

    for (const char *tid; threads && (tid = g_dir_read_name(threads));) {
        g_autofree char *name = g_strdup_printf("task/%s/status", tid);
        g_autofree char *status = proc_read(pid, name);

        if (status && strstr(status, "\nState:\tR"))
            return true;
    }
    return false;
}

GArray *proc_list(void)
{
    return list_numbers("/proc");
}

GArray *proc_descendants(pid_t pid)
{
    g_autoptr(GArray) all = proc_list();
    g_autoptr(GArray) parents = ARRAY_OF(pid_t);
    GArray *family = g_array_append_val(ARRAY_OF(pid_t), pid);

    FOR_EACH (const pid_t, each, all)
        g_array_append_vals(parents, &(pid_t){(pid_t)proc_status(*each, "PPid")}, 1);
    for (guint next = 0; next < family->len; next++) {
        FOR_EACH (pid_t, parent, parents) {
            pid_t child = g_array_index(all, pid_t, INDEX_OF(parent));

            if (*parent != g_array_index(family, pid_t, next))
                continue;
            /* So that a reused PID cannot make a circle. */
            *parent = -1;
            if (child != getpid() && proc_live_thread(child, 0))
                g_array_append_val(family, child);
        }
    }
    return g_array_remove_index(family, 0);
}

static int64_t bytes_in(const char *status, const char *label)
{
    const char *line = strstr(status, label);

    return line ? 1024 * strtoll(line + strlen(label), NULL, 10) : 0;
}

bool proc_resident(pid_t pid, struct resident *resident)
{
    g_autofree char *status = proc_read(pid, "status");

    if (!status || !strstr(status, "\nVmRSS:"))
        return false;
    *resident = (struct resident){bytes_in(status, "\nVmRSS:"), bytes_in(status, "\nVmHWM:"),
                                  bytes_in(status, "\nRssAnon:") + bytes_in(status, "\nVmSwap:"),
                                  bytes_in(status, "\nRssShmem:"), bytes_in(status, "\nVmData:")};
    return true;
}

bool proc_read_memory(pid_t pid, uint64_t address, void *to, size_t size)
{
    struct iovec local = {to, size}, remote = {GSIZE_TO_POINTER(address), size};

    return process_vm_readv(pid, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

bool proc_write_memory(pid_t pid, uint64_t address, const void *from, size_t size)
{
    struct iovec local = {(void *)from, size}, remote = {GSIZE_TO_POINTER(address), size};

    return process_vm_writev(pid, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

/* `relative` below each lower layer that the options of an overlay name. */
static void add_lower_paths(const char *options, const char *relative, GPtrArray *paths)
{
    g_auto(GStrv) each = g_strsplit(options, ",", -1);

    for (char **option = each; *option; option++) {
        if (!g_str_has_prefix(*option, "lowerdir") || !strchr(*option, '='))
            continue;
        g_auto(GStrv) layers = g_strsplit(strchr(*option, '=') + 1, ":", -1);

        for (char **layer = layers; *layer; layer++)
            g_ptr_array_add(paths, g_build_filename(*layer, relative, NULL));
    }
}

void proc_lower_paths(pid_t pid, const char *path, GPtrArray *paths)
{
    g_autofree char *name = g_strdup_printf("/proc/%d/mounts", pid);
    char line[MAX_MOUNT_LINE];
    FILE *mounts = setmntent(name, "re");
    struct mntent mount;

    if (!mounts)
        return;
    while (getmntent_r(mounts, &mount, line, MAX_MOUNT_LINE))
        if (g_str_equal(mount.mnt_type, "overlay") && g_str_has_prefix(path, mount.mnt_dir))
            add_lower_paths(mount.mnt_opts, path + strlen(mount.mnt_dir), paths);
    endmntent(mounts);
}
