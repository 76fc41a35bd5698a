/*
 * Shared memory that was made with fallocate(), or that a target made with write(). Its pages are
 * taken before they have an address, so each is charged when it is first mapped.
 */
#pragma once

#include "core/mappings.h"
#include "pages/owners.h"
#include "pages/touches.h"

#define FILE_TREE_LEVELS 6
#define FILE_NODE_SLOTS 64
#define FILE_ENTRY_SWAPPED 1
#define FILE_ENTRY_INTERNAL 2
#define IS_FILE_NODE(entry) (((entry)&3) == FILE_ENTRY_INTERNAL && (entry) > 4096)
#define READ_AROUND_PAGES 16 /* that one read maps, if they have been used */

struct filled_file {
    __s64 unmapped_pages;
    __u64 user; /* the image that has mapped them; 0 if none has, and SEVERAL_USERS if more have */
};

#define SEVERAL_USERS (~0U)

DEFINE_MAP(filled_files, BPF_MAP_TYPE_LRU_HASH, 0, __u64, struct filled_file, 1 << 12);

/* 0 unless the file is shared memory. */
static __always_inline __u64 key_of_file(struct file *file)
{
    struct inode *inode = BPF_CORE_READ(file, f_inode);

    return BPF_CORE_READ(inode, i_sb, s_magic) == TMPFS_MAGIC
               ? mix((__u64)inode, BPF_CORE_READ(inode, i_ino))
               : 0;
}

/* Each has the file as its first argument. */
static __always_inline bool fills_file(__u64 call)
{
    return call == CALL_FALLOCATE || call == CALL_WRITE || call == CALL_PWRITE ||
           call == CALL_WRITEV || call == CALL_PWRITEV || call == CALL_PWRITEV2 ||
           call == CALL_SENDFILE;
}

/* From now on, each of its faults looks at its mapping. */
static __always_inline void watch_faults(struct process *p)
{
    struct page_totals *totals = get_page_totals();

    p->inherited.pages.maps_shared_files = true;
    if (totals && !totals->watches_faults)
        totals->watches_faults = true;
}

__noinline int note_filling(__u32 descriptor, __u32 count)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct fdtable *table = BPF_CORE_READ(task, files, fdt);

    if (descriptor >= BPF_CORE_READ(table, max_fds))
        return 0;
    __u64 key =
        key_of_file((void *)kernel_word((__u64)BPF_CORE_READ(table, fd) + 8ULL * descriptor));

    if (!key)
        return 0;
    struct filled_file *file = bpf_map_lookup_elem(&filled_files, &key);

    if (file)
        __sync_fetch_and_add(&file->unmapped_pages, count);
    else
        bpf_map_update_elem(&filled_files, &key, &(struct filled_file){count, 0}, BPF_NOEXIST);
    return 0;
}

/* A mapping of shared memory, or else one whose key is 0. */
struct shared_mapping {
    __u64 key;
    __u64 first, end;
};

static __always_inline void read_shared_mapping(struct vm_area_struct *vma,
                                                struct shared_mapping *to)
{
    /* A mapping of a file that is open only for reading lacks VM_SHARED. */
    if (!(BPF_CORE_READ(vma, vm_flags) & VM_MAYSHARE))
        return;
    to->key = key_of_file(BPF_CORE_READ(vma, vm_file));
    to->first = BPF_CORE_READ(vma, vm_start) >> PAGE_BITS;
    to->end = BPF_CORE_READ(vma, vm_end) >> PAGE_BITS;
}

/* How many of `count` pages are new to the image. Those that others mapped first are not. */
static __always_inline __u64 claim_pages(struct filled_file *file, __u32 image, __s64 count)
{
    if (file->user != image && file->unmapped_pages <= 0)
        return 0;
    file->user = !file->user || file->user == image ? image : SEVERAL_USERS;
    __sync_fetch_and_add(&file->unmapped_pages,
                         -(count < file->unmapped_pages ? count : file->unmapped_pages));
    return count;
}

enum file_page {
    NO_PAGE,
    UNUSED_PAGE, /* fallocate() leaves it uncleared, also if that ran before the profile */
    USED_PAGE
};

__noinline int look_up_page(__u64 mapping, __u64 address)
{
    struct vm_area_struct *vma = (void *)mapping;
    __u64 index =
        ((address - BPF_CORE_READ(vma, vm_start)) >> PAGE_BITS) + BPF_CORE_READ(vma, vm_pgoff);
    __u64 entry = (__u64)BPF_CORE_READ(vma, vm_file, f_mapping, i_pages.xa_head);

    for (int level = 0; level < FILE_TREE_LEVELS && IS_FILE_NODE(entry); level++) {
        struct xa_node *node = (void *)(entry - FILE_ENTRY_INTERNAL);
        __u64 shift = BPF_CORE_READ(node, shift) & 63;

        if (index >> shift >= FILE_NODE_SLOTS)
            return NO_PAGE;
        entry = kernel_word((__u64)node + bpf_core_field_offset(struct xa_node, slots) +
                            8 * (index >> shift));
        index &= (1ULL << shift) - 1;
    }
    if (!entry || entry & FILE_ENTRY_SWAPPED)
        return NO_PAGE;
    /* A page's flags are its first word. Those of a large page do not tell of its parts. */
    return entry & FILE_ENTRY_INTERNAL || index ||
                   kernel_word(entry) >> bpf_core_enum_value(enum pageflags, PG_uptodate) & 1
               ? USED_PAGE
               : UNUSED_PAGE;
}

/* Whether a fault will map new pages of a filled file. Sets the range of `grant` to those. */
__noinline int claim_at_fault(__u32 image, __u64 address, __u64 error, struct grant *grant)
{
    struct shared_mapping mapping = {};
    struct vm_area_struct *vma = (void *)find_without_lock(address);

    read_shared_mapping(vma, &mapping);
    if (!mapping.key || !grant)
        return false;
    struct filled_file *file = bpf_map_lookup_elem(&filled_files, &mapping.key);
    __u64 first = address >> PAGE_BITS, end = first + 1;
    enum file_page page = look_up_page((__u64)vma, address);

    /* The page allocator will tell of that one. */
    if (page == NO_PAGE)
        return false;
    if (page == USED_PAGE && !(error & FAULT_WRITE)) {
        first &= -READ_AROUND_PAGES;
        first = first > mapping.first ? first : mapping.first;
        end = first + READ_AROUND_PAGES < mapping.end ? first + READ_AROUND_PAGES : mapping.end;
    }
    grant->first = first;
    grant->count = end - first;
    return (file && claim_pages(file, image, grant->count)) || page == UNUSED_PAGE;
}

/* For a new mapping of `count` pages. Returns how many of them to charge now. */
__noinline int claim_at_mmap(struct process *p, __u64 vma, __u64 count, __u32 is_populated)
{
    struct shared_mapping mapping = {};

    read_shared_mapping((void *)vma, &mapping);

    struct filled_file *file =
        mapping.key ? bpf_map_lookup_elem(&filled_files, &mapping.key) : NULL;

    if (p && mapping.key)
        watch_faults(p);
    if (!p || !file || !is_populated)
        return 0;
    __u64 size = pages_up_to(BPF_CORE_READ((struct vm_area_struct *)vma, vm_file, f_inode, i_size));

    return claim_pages(file, p->image, count < size ? count : size);
}
