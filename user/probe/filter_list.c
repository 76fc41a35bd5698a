#include "probe/filter_list.h"

#include <errno.h>
#include <stdio.h>

#include "probe/bell.h"
#include "sampler/bell.skel.h"

static void add_if_new(GPtrArray *filters, GBytes *filter)
{
    if (!g_ptr_array_find_with_equal_func(filters, filter, g_bytes_equal, NULL))
        g_ptr_array_add(filters, g_bytes_ref(filter));
}

static bool read_filters(FILE *list, GPtrArray *filters, GError **error)
{
    struct sock_filter program[BPF_MAXINSNS];

    for (struct filter_header header; fread(&header, sizeof(header), 1, list);) {
        if (header.is_strict)
            return fail(error, "it is in seccomp's strict mode");
        if (!header.length || header.length > BPF_MAXINSNS ||
            !fread(program, header.length * sizeof(*program), 1, list))
            return fail(error, "this kernel does not keep its seccomp filter's text");
        g_autoptr(GBytes) filter = g_bytes_new(program, header.length * sizeof(*program));

        add_if_new(filters, filter);
    }
    return !ferror(list) || fail(error, "its seccomp filters are too long to read");
}

GPtrArray *filter_list_read(struct kernel *kernel, pid_t pid, GError **error)
{
    int fd = kernel_iterate(kernel, PROGRAM(bell, list_filters),
                            (union bpf_iter_link_info){.task = {.pid = pid}});
    FILE *list = fd < 0 ? NULL : fdopen(fd, "r");

    if (!list) {
        fail(error, "its seccomp filters cannot be listed (%s)", g_strerror(errno));
        return NULL;
    }
    g_autoptr(GPtrArray) filters = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    bool done = read_filters(list, filters, error);

    fclose(list);
    return done ? g_steal_pointer(&filters) : NULL;
}
