#include "target/procfs.h"

#include <fcntl.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#define PF_EXITING 0x4
#define PF_KTHREAD 0x200000

char *proc_read(pid_t pid, const char *name)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
    char *text;

    return g_file_get_contents(path, &text, NULL, NULL) ? g_steal_pointer(&text) : NULL;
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

char *proc_cgroup(pid_t pid)
{
    g_autofree char *text = proc_read(pid, "cgroup");
    g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", -1);
    const char *best = NULL;

    for (char **line = lines; *line; line++) {
        const char *path = strstr(*line, ":/");

        if (path && (!best || (path[2] && (!best[1] || g_str_has_prefix(*line, "0::")))))
            best = path + 1;
    }
    return g_strdup(best);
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

GArray *proc_list(void)
{
    return list_numbers("/proc");
}

bool proc_read_memory(pid_t pid, uint64_t address, void *to, size_t size)
{
    struct iovec local = {to, size}, remote = {GSIZE_TO_POINTER(address), size};

    return process_vm_readv(pid, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

static void clear_mapped_file(void *file)
{
    g_free(((struct mapped_file *)file)->path);
}

GArray *proc_code_mappings(pid_t pid)
{
    static const char deleted[] = " (deleted)";
    g_autofree char *text = proc_read(pid, "maps");
    char *rest = text;

    if (!text || !*text)
        return NULL;
    GArray *files = ARRAY_OF(struct mapped_file);

    g_array_set_clear_func(files, clear_mapped_file);
    for (char *line; (line = strsep(&rest, "\n")) && *line;) {
        struct mapped_file file;
        char *at, *path = strchr(line, '/');

        file.start = strtoull(line, &at, 16);
        file.end = strtoull(at + 1, &at, 16);
        if (!path || at[3] != 'x' || strstr(line, " [anon"))
            continue;
        file.offset = strtoull(at + 6, NULL, 16);
        if (g_str_has_suffix(path, deleted))
            path[strlen(path) - strlen(deleted)] = '\0';
        file.path = g_strdup(path);
        g_array_append_val(files, file);
    }
    return files;
}
