#include "probe/links.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/process.skel.h"
#include "probe/capabilities.h"
#include "probe/support.h"
#include "probe/sweepers.h"

#define KERNEL_ENOTSUPP 524
#define PERF_RETURN_PROBE 1ULL
#define PERF_SEMAPHORE_SHIFT 32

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
    closing_prepare();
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

/* Returns go in first, so that no call is seen to begin and then not seen to end. */
void links_sort_probes(GArray *probes)
{
    g_array_sort(probes, compare_probes);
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

static const struct bpf_code *attach_in_order(struct kernel *kernel, const GArray *probes,
                                              const char *path, struct scope scope, GArray *links,
                                              GError **error)
{
    g_autoptr(GArray) sorted = g_array_copy((GArray *)probes);
    bool multi = uses_multi_links(kernel, scope);

    links_sort_probes(sorted);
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

const struct bpf_code *links_attach_or_blame(struct kernel *kernel, const GArray *probes, int fd,
                                             struct scope scope, GArray *links, GError **error)
{
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    guint first = links->len;

    closing_wait_for_room();
    if (!probes->len || !uses_multi_links(kernel, scope))
        return attach_in_order(kernel, probes, path, scope, links, error);
    struct sweeper *sweeper = sweepers_cover(
        kernel_program(kernel, PROGRAM(process, do_nothing), true, NULL), fd, path, probes);
    const struct bpf_code *failed = attach_in_order(kernel, probes, path, scope, links, error);

    for (guint i = first; i < links->len; i++)
        sweepers_hold(sweeper, g_array_index(links, int, i));
    /* The sweeper goes, unless other links hold it. */
    if (links->len == first)
        links_close(links_new());
    return failed;
}

bool links_attach(struct kernel *kernel, const GArray *probes, int fd, struct scope scope,
                  GArray *links, GError **error)
{
    return !links_attach_or_blame(kernel, probes, fd, scope, links, error);
}
