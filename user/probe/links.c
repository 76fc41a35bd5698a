#include "probe/links.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/process.skel.h"
#include "probe/capabilities.h"
#include "probe/support.h"

#define CLOSING_THREADS 256
#define MAX_WAITING_LINKS 128
#define KERNEL_ENOTSUPP 524
#define PERF_RETURN_PROBE 1ULL
#define PERF_SEMAPHORE_SHIFT 32

static GThreadPool *closers;
static int closing;
static GArray *left_over;

static uint64_t cookie_of(const struct probe *probe, struct scope scope)
{
    union cookie cookie = probe->cookie;

    cookie.epoch = scope.epoch;
    return cookie.bits;
}

static int attach_many(int program, const char *path, const struct probe *probes, guint count,
                       struct scope scope)
{
    g_autofree uint64_t *words = g_new(uint64_t, 3 * (gsize)count);
    uint64_t *offsets = words, *semaphores = offsets + count, *cookies = semaphores + count;

    for (guint i = 0; i < count; i++) {
        offsets[i] = probes[i].offset;
        semaphores[i] = probes[i].semaphore;
        cookies[i] = cookie_of(&probes[i], scope);
    }
    return create_multi_link(&(struct multi_link){program, path, offsets, semaphores, cookies,
                                                  count, probes->on_return != NULL, scope.pid});
}

static int attach_one(int program, const char *path, const struct probe *probe, struct scope scope)
{
    LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie_of(probe, scope));
    struct perf_event_attr attributes = {
        .type = uprobe_event_type(),
        .size = sizeof(attributes),
        .config =
            probe->semaphore << PERF_SEMAPHORE_SHIFT | (probe->on_return ? PERF_RETURN_PROBE : 0),
        .uprobe_path = (uintptr_t)path,
        .probe_offset = probe->offset,
    };
    int event = (int)syscall(SYS_perf_event_open, &attributes, scope.pid ? scope.thread : -1,
                             scope.pid ? -1 : 0, -1, PERF_FLAG_FD_CLOEXEC);

    if (event < 0)
        return -1;
    int link = bpf_link_create(program, event, BPF_PERF_EVENT, &options), saved = errno;

    close(event);
    errno = saved;
    return link;
}

/* A multi-link follows the main thread, and sees nothing if that has exited. */
bool uses_multi_links(const struct kernel *kernel, struct scope scope)
{
    return kernel_has_multi_links(kernel) && scope.thread == scope.pid;
}

static int program_of(struct kernel *kernel, const struct probe *probe, bool multi, GError **error)
{
#ifdef BENCHMARK_SWITCHES
    /* The floor that benchmarks compare with: the traps alone. */
    if (probe->program.code != &process_code && getenv("ALLOCPROF_EMPTY_PROBES"))
        return kernel_program(kernel, PROGRAM(process, do_nothing), multi, error);
#endif
    return kernel_program(kernel, probe->program, multi, error);
}

GArray *links_new(void)
{
    return ARRAY_OF(int);
}

/* Probes that compare equal share a link. Of two programs, the one defined later runs first. */
static int compare_probes(const void *a, const void *b)
{
    const struct probe *x = a, *y = b;

    /* The kernel runs the newest probe on an instruction first. */
    if (x->order != y->order)
        return x->order - y->order;
    if (!x->on_return != !y->on_return)
        return x->on_return ? -1 : 1;
    if (x->program.code != y->program.code)
        return strcmp(x->program.code->name, y->program.code->name);
    return (int)x->program.member - (int)y->program.member;
}

/* A link that waits for a closing thread still takes a descriptor. */
static void wait_for_closers(void)
{
    while (g_atomic_int_get(&closing) > CLOSING_THREADS + MAX_WAITING_LINKS)
        g_usleep(1000);
}

static char *explain_link_failure(int cause, bool multi)
{
    if (cause == KERNEL_ENOTSUPP)
        return g_strdup("the kernel cannot probe one of the instructions");
    if (cause == EACCES && !multi && !may_use_perf_uprobes())
        return g_strdup("without multi-links or a living main thread, probes need CAP_SYS_ADMIN; "
                        "run allocprof with sudo, or use --pages");
    return explain_errno(cause);
}

const struct bpf_code *links_attach_or_blame(struct kernel *kernel, const GArray *probes, int fd,
                                             struct scope scope, GArray *links, GError **error)
{
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    g_autoptr(GArray) sorted = g_array_copy((GArray *)probes);
    bool multi = uses_multi_links(kernel, scope);

    wait_for_closers();
    /* Returns go in first, so that no call is seen to begin and then not seen to end. */
    g_array_sort(sorted, compare_probes);
    for (guint i = 0, count; i < sorted->len; i += count) {
        const struct probe *probe = &g_array_index(sorted, struct probe, i);
        int program = program_of(kernel, probe, multi, error);

        if (program < 0)
            return probe->program.code;
        for (count = 1;
             multi && i + count < sorted->len && compare_probes(probe, probe + count) == 0;)
            count++;
        int link = multi ? attach_many(program, path, probe, count, scope)
                         : attach_one(program, path, probe, scope);

        if (link < 0 && errno == ESRCH)
            break;
        if (link < 0) {
            g_autofree char *why = explain_link_failure(errno, multi);

            fail(error, "%s", why);
            return probe->program.code;
        }
        g_array_append_val(links, link);
    }
    return NULL;
}

bool links_attach(struct kernel *kernel, const GArray *probes, int fd, struct scope scope,
                  GArray *links, GError **error)
{
    return !links_attach_or_blame(kernel, probes, fd, scope, links, error);
}

static void close_link(void *link, void *unused G_GNUC_UNUSED)
{
    close(GPOINTER_TO_INT(link) - 1);
    g_atomic_int_add(&closing, -1);
}

void links_close(GArray *links)
{
    if (!closers)
        closers = g_thread_pool_new(close_link, NULL, CLOSING_THREADS, FALSE, NULL);
    g_atomic_int_add(&closing, (int)links->len);
    FOR_EACH (const int, link, links)
        g_thread_pool_push(closers, GINT_TO_POINTER(*link + 1), NULL);
    g_array_unref(links);
}

void links_close_after_exit(GArray *links)
{
    if (!left_over)
        left_over = links_new();
    g_array_append_vals(left_over, links->data, links->len);
    g_array_set_size(links, 0);
}

bool links_are_closed(void)
{
    return g_atomic_int_get(&closing) == 0;
}

void links_wait_until_closed(void)
{
    if (closers)
        g_thread_pool_free(g_steal_pointer(&closers), FALSE, TRUE);
}

static int compare_descriptors(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

/* Only the last close of a link waits, so a child keeps them until we have closed ours. */
static G_GNUC_NORETURN void outlive_parent(int parent_is_done)
{
    int first = 0;
    char nothing;

    FOR_EACH (const int, kept, left_over) {
        if (first < *kept)
            close_range(first, *kept - 1, 0);
        first = *kept + 1;
    }
    close_range(first, ~0U, 0);
    _exit(read(parent_is_done, &nothing, 1) < 0);
}

void links_finish(void)
{
    int done[2];

    if (left_over && pipe2(done, O_CLOEXEC) == 0) {
        g_array_append_val(left_over, done[0]);
        g_array_sort(left_over, compare_descriptors);
        if (fork() == 0)
            outlive_parent(done[0]);
        FOR_EACH (const int, link, left_over)
            close(*link);
        close(done[1]);
    }
    links_wait_until_closed();
}
