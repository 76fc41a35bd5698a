#include "probe/thread_list.h"

#include <bpf/bpf.h>
#include <unistd.h>

#include "probe/kernel_types.h"
#include "probe/support.h"
#include "target/procfs.h"
#include "threads/threads.skel.h"

struct thread_lister {
    struct threads_bpf *object;
};

struct thread_lister *thread_lister_new(void)
{
    quieten_libbpf();

    int types = kernel_types_open();

    if (types < 0)
        return NULL;
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", types);
    LIBBPF_OPTS(bpf_object_open_opts, options, .btf_custom_path = path);
    struct threads_bpf *object = threads_bpf__open_opts(&options);
    bool is_loaded = object && threads_bpf__load(object) == 0;

    close(types);
    if (!is_loaded)
        threads_bpf__destroy(object);
    return is_loaded ? NEW(struct thread_lister, object) : NULL;
}

void thread_lister_free(struct thread_lister *lister)
{
    if (lister)
        threads_bpf__destroy(lister->object);
    g_free(lister);
}

/* For a thread that waits, /proc has the arguments of its call, its stack pointer and its place. */
static void add_from_proc(GArray *threads, pid_t tid)
{
    g_autofree char *line = proc_read(tid, "syscall"), *comm = proc_comm(tid);
    g_auto(GStrv) words = g_strsplit(line ? line : "", " ", 0);
    guint count = g_strv_length(words);
    struct thread_state thread = {0};

    if (count < 3 || count - 3 > G_N_ELEMENTS(thread.scratch))
        return;
    thread.stack_pointer = g_ascii_strtoull(words[count - 2], NULL, 16);
    thread.program_counter = g_ascii_strtoull(words[count - 1], NULL, 16);
    thread.id = tid;
    thread.switches = proc_status(tid, "voluntary_ctxt_switches");
    /* It may have woken before that count was read. */
    g_autofree char *again = proc_read(tid, "syscall");

    thread.is_on_processor = g_strcmp0(line, again) != 0;
    for (guint i = 0; i < count - 3; i++)
        thread.scratch[i] = g_ascii_strtoull(words[1 + i], NULL, 16);
    g_strlcpy(thread.comm, comm ? comm : "?", sizeof(thread.comm));
    g_array_append_val(threads, thread);
}

GArray *thread_list(const struct thread_lister *lister, pid_t pid)
{
    GArray *threads = ARRAY_OF(struct thread_state);
    union bpf_iter_link_info which = {.task = {.pid = pid}};
    LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = &which, .iter_info_len = sizeof(which));
    int link = lister ? bpf_link_create(bpf_program__fd(lister->object->progs.list_threads), 0,
                                        BPF_TRACE_ITER, &options)
                      : -1;

    if (link < 0) {
        g_autoptr(GArray) tids = proc_threads(pid);

        FOR_EACH (const pid_t, tid, tids)
            add_from_proc(threads, *tid);
        return threads;
    }
    int list = bpf_iter_create(link);

    for (struct thread_state thread; read(list, &thread, sizeof(thread)) == sizeof(thread);)
        g_array_append_val(threads, thread);
    if (list >= 0)
        close(list);
    close(link);
    return threads;
}
