/*
 * Finds the kernel's record of a mapping, also while the process's list of them is locked. Another
 * thread's mmap locks it, and so does every uprobe that anyone attaches to a file that it maps.
 */
#pragma once

#include "core/maps.h"

#define TREE_LEVELS 10 /* enough for millions of mappings */
#define NODE_ADDRESS(link) ((link) & ~255ULL)
#define NODE_TYPE(link) ((link) >> 3 & 15)
#define LEAF_NODE 1 /* maple_leaf_64 */
#define KEYS_IN(node) (bpf_core_field_size(node, pivot) / 8)

static __always_inline __u64 kernel_word(__u64 address)
{
    __u64 word = 0;

    bpf_probe_read_kernel(&word, sizeof(word), (void *)address);
    return word;
}

/* A node's keys are the last addresses of its children, and its last child may have none. */
#define CHILD_OF(node, link, address)                                                \
    child_at(NODE_ADDRESS(link) + bpf_core_field_offset(node, pivot), KEYS_IN(node), \
             bpf_core_field_offset(node, slot) - bpf_core_field_offset(node, pivot), address)

static __always_inline __u64 child_at(__u64 key, __u32 count, __u64 to_children, __u64 address)
{
    for (; count && kernel_word(key) < address; count--)
        key += 8;
    return kernel_word(key + to_children);
}

/*
 * The tree may be changing, or laid out otherwise, so only a mapping that fits is returned. There
 * is no bpf_loop, as Linux 6.1 has no room on the stack for its callback.
 */
__noinline __u64 find_without_lock(__u64 address)
{
    if (!bpf_core_field_exists(struct maple_range_64, pivot) ||
        !bpf_core_field_exists(struct maple_arange_64, pivot))
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    struct mm_struct *mm = BPF_CORE_READ(task, mm);
    __u64 link = (__u64)BPF_CORE_READ(mm, mm_mt.ma_root);

    for (int level = 0; level < TREE_LEVELS && NODE_TYPE(link) != LEAF_NODE; level++)
        link = CHILD_OF(struct maple_arange_64, link, address);

    struct vm_area_struct *vma = (void *)CHILD_OF(struct maple_range_64, link, address);

    return BPF_CORE_READ(vma, vm_mm) == mm && BPF_CORE_READ(vma, vm_start) <= address &&
                   address < BPF_CORE_READ(vma, vm_end)
               ? (__u64)vma
               : 0;
}

#define READ_WITHOUT_LOCK 1

typedef long mapping_reader(struct task_struct *task, struct vm_area_struct *vma, void *to);

/* Calls `read`. Returns 0, READ_WITHOUT_LOCK, -ENOENT, or -EBUSY if it is worth another try. */
static __always_inline long read_mapping(__u64 address, mapping_reader *read, void *to)
{
    long error = bpf_find_vma(bpf_get_current_task_btf(), address, read, to, 0);
    __u64 vma = error == -EBUSY ? find_without_lock(address) : 0;

    if (!vma)
        return error;
    read(NULL, (void *)vma, to);
    /* If it was merged into its neighbour meanwhile, we may have read freed memory. */
    return find_without_lock(address) == vma ? READ_WITHOUT_LOCK : error;
}
