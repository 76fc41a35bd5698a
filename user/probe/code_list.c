#include "probe/code_list.h"

#include <bpf/bpf.h>
#include <unistd.h>

#include "core/process.skel.h"

int code_list_open(struct kernel *kernel, pid_t thread)
{
    union bpf_iter_link_info which = {.task = {.tid = thread}};
    LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = &which, .iter_info_len = sizeof(which));
    int program =
        kernel_program(kernel, PROGRAM(process, list_code), kernel_has_multi_links(kernel), NULL);
    int link = bpf_link_create(program, 0, BPF_TRACE_ITER, &options);

    if (link < 0)
        return -1;
    int list = bpf_iter_create(link);

    close(link);
    return MAX(list, -1);
}

bool code_list_next(int list, struct code_mapping *mapping)
{
    return read(list, mapping, sizeof(*mapping)) == sizeof(*mapping);
}
