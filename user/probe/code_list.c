#include "probe/code_list.h"

#include <unistd.h>

#include "core/process.skel.h"

int code_list_open(struct kernel *kernel, pid_t thread)
{
    return kernel_iterate(kernel, PROGRAM(process, list_code),
                          (union bpf_iter_link_info){.task = {.tid = thread}});
}

bool code_list_next(int list, struct code_mapping *mapping)
{
    return read(list, mapping, sizeof(*mapping)) == sizeof(*mapping);
}
