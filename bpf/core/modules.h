/*
 * From an address to a module and an offset in it. The kernel's own mappings answer, so a frame
 * means the same in every process and can be named after the process is gone.
 */
#pragma once

#include "core/events.h"
#include "core/mappings.h"

struct mapping {
    __u64 start;
    __u64 end;
    __u64 offset;
    struct file *file;
    struct module_key key;
};

static __always_inline __u64 modified_time(struct inode *inode)
{
    struct inode___until_6_6 *oldest = (void *)inode;
    struct inode___until_6_10 *old = (void *)inode;

    if (bpf_core_field_exists(inode->i_mtime_sec))
        return BPF_CORE_READ(inode, i_mtime_sec) << 30 | BPF_CORE_READ(inode, i_mtime_nsec);
    if (bpf_core_field_exists(old->__i_mtime))
        return BPF_CORE_READ(old, __i_mtime.tv_sec) << 30 | BPF_CORE_READ(old, __i_mtime.tv_nsec);
    return BPF_CORE_READ(oldest, i_mtime.tv_sec) << 30 | BPF_CORE_READ(oldest, i_mtime.tv_nsec);
}

static long copy_mapping(struct task_struct *task, struct vm_area_struct *vma, void *mapping)
{
    struct mapping *to = mapping;
    struct file *file = BPF_CORE_READ(vma, vm_file);

    to->start = BPF_CORE_READ(vma, vm_start);
    to->end = BPF_CORE_READ(vma, vm_end);
    to->offset = BPF_CORE_READ(vma, vm_pgoff) << PAGE_BITS;
    to->file = file;
    if (!file)
        return 0;
    struct inode *inode = BPF_CORE_READ(file, f_inode);

    to->key.inode = (__u64)inode;
    to->key.number = BPF_CORE_READ(inode, i_ino);
    to->key.size = BPF_CORE_READ(inode, i_size);
    to->key.modified = modified_time(inode);
    return 0;
}

/* 0 if there is no room. Sets `*is_new` for the one caller that numbered it. */
static __always_inline __u32 module_number(struct control *c, struct module_key *key, bool *is_new)
{
    __u32 *known = bpf_map_lookup_elem(&modules, key);

    if (!known) {
        __u32 number = __sync_fetch_and_add(&c->last_module, 1) + 1;

        *is_new = bpf_map_update_elem(&modules, key, &number, BPF_NOEXIST) == 0;
        known = bpf_map_lookup_elem(&modules, key);
    }
    return known ? *known : 0;
}

struct path_walk {
    struct module_event *event;
    struct dentry *dentry;
    struct vfsmount *mount;
    struct dentry *root;
};

static long copy_path_part(__u64 index, struct path_walk *walk)
{
    struct dentry *dentry = walk->dentry;
    struct vfsmount *vfsmount = walk->mount;

    barrier_var(index);
    if (index >= PATH_PARTS)
        return 1;
    char *part = walk->event->path[index];

    part[0] = '\0';
    if (dentry == walk->root)
        return 1;
    if (dentry == BPF_CORE_READ(vfsmount, mnt_root)) {
        struct mount *mount = (void *)vfsmount - bpf_core_field_offset(struct mount, mnt);
        struct mount *parent = BPF_CORE_READ(mount, mnt_parent);

        if (parent == mount)
            return 1;
        part[0] = '.';
        part[1] = '\0';
        walk->dentry = BPF_CORE_READ(mount, mnt_mountpoint);
        walk->mount = (void *)parent + bpf_core_field_offset(struct mount, mnt);
        return 0;
    }
    bpf_probe_read_kernel_str(part, PATH_PART_LENGTH, BPF_CORE_READ(dentry, d_name.name));
    walk->dentry = BPF_CORE_READ(dentry, d_parent);
    return 0;
}

static __always_inline void announce_module(struct control *c, struct thread *t, __u32 module,
                                            struct mapping *mapping)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct file *file = mapping->file;
    struct path_walk walk = {
        .dentry = BPF_CORE_READ(file, f_path.dentry),
        .mount = BPF_CORE_READ(file, f_path.mnt),
        .root = BPF_CORE_READ(task, fs, root.dentry),
    };

    walk.event = bpf_ringbuf_reserve(&events, sizeof(*walk.event), 0);
    if (!walk.event) {
        count_loss(c, LOSS_EVENTS);
        return;
    }
    describe_thread(&walk.event->event, t, EVENT_MODULE);
    walk.event->event.value = module;
    walk.event->key = mapping->key;
    walk.event->start = mapping->start;
    walk.event->end = mapping->end;
    bpf_loop(PATH_PARTS, copy_path_part, &walk, 0);
    bpf_ringbuf_submit(walk.event, 0);
}
