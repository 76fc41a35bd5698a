/* The pages that our sampler adds to a target. */
#pragma once

#include "pages/spans.h"
#include "pages/touches.h"

static __always_inline bool is_our_name(const char *name)
{
    static const char ours[] = OUR_LIBRARIES;

    return bpf_strncmp(name, sizeof(ours) - 1, ours) == 0;
}

/* The first mapping of a library covers all of it. User space finds the older ones. */
__noinline int note_library(struct process *p, __u64 mapping, __u64 first, __u64 end)
{
    struct vm_area_struct *vma = (void *)mapping;
    char name[sizeof("memfd:" OUR_LIBRARIES)] = {};

    bpf_probe_read_kernel_str(name, sizeof(name),
                              BPF_CORE_READ(vma, vm_file, f_path.dentry, d_name.name));
    if (p && (is_our_name(name) || is_our_name(name + sizeof("memfd:") - 1))) {
        p->inherited.pages.ours.first = first;
        p->inherited.pages.ours.end = end;
    }
    return 0;
}

__noinline int is_our_page(const struct process *p, __u64 page)
{
    return p && page >= p->inherited.pages.ours.first && page < p->inherited.pages.ours.end;
}
