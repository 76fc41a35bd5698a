/* The kernel types in use, with only the fields we read. CO-RE finds the real offsets at load. */
#pragma once

#include <linux/bpf.h>
#include <linux/errno.h>
#include <linux/types.h>
#include <stdbool.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ns_common {
    unsigned int inum;
};

struct pid_namespace {
    struct ns_common ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct qstr {
    const unsigned char *name;
};

struct dentry {
    struct dentry *d_parent;
    struct qstr d_name;
};

struct vfsmount {
    struct dentry *mnt_root;
};

struct mount {
    struct mount *mnt_parent;
    struct dentry *mnt_mountpoint;
    struct vfsmount mnt;
};

struct path {
    struct vfsmount *mnt;
    struct dentry *dentry;
};

struct fs_struct {
    struct path root;
};

struct timespec64 {
    long long tv_sec;
    long tv_nsec;
};

struct super_block {
    unsigned long s_magic;
};

struct inode {
    struct super_block *i_sb;
    unsigned long i_ino;
    long long i_size;
    long long i_mtime_sec;
    unsigned int i_mtime_nsec;
};

struct inode___until_6_6 {
    struct timespec64 i_mtime;
};

struct inode___until_6_10 {
    struct timespec64 __i_mtime;
};

struct xa_node {
    unsigned char shift;
    void *slots[64];
};

struct xarray {
    void *xa_head;
};

struct address_space {
    struct xarray i_pages;
};

/* user/probe/kernel_types.c names the enums. */
enum pageflags {
    PG_uptodate
};

struct file {
    struct path f_path;
    struct address_space *f_mapping;
    struct inode *f_inode;
};

struct fdtable {
    unsigned int max_fds;
    struct file **fd;
};

struct files_struct {
    struct fdtable *fdt;
};

#define VM_EXEC 4
#define VM_SHARED 8
#define VM_MAYSHARE 0x80

struct vm_area_struct {
    unsigned long vm_start;
    unsigned long vm_end;
    unsigned long vm_flags;
    unsigned long vm_pgoff;
    struct file *vm_file;
    struct mm_struct *vm_mm;
};

struct maple_range_64 {
    unsigned long pivot[15];
    void *slot[16];
};

struct maple_arange_64 {
    unsigned long pivot[9];
    void *slot[10];
};

struct maple_tree {
    void *ma_root;
};

struct ma_state {
    struct maple_tree *tree;
    unsigned long index, last;
};

struct xol_area {
    unsigned long vaddr;
};

struct uprobes_state {
    struct xol_area *xol_area;
};

struct percpu_counter {
    long long count;
};

typedef struct {
    int counter;
} atomic_t;

struct mm_struct {
    struct maple_tree mm_mt;
    void *pgd;
    atomic_t mm_users;
    struct percpu_counter rss_stat[4];
    unsigned long exec_vm;
    unsigned long start_code, start_brk, brk, start_stack;
    struct uprobes_state uprobes_state;
};

typedef struct {
    long long counter;
} atomic64_t;

struct mm_rss_stat {
    atomic64_t count[4];
};

struct mm_struct___until_6_1 {
    struct mm_rss_stat rss_stat;
};

struct return_instance {
    unsigned long stack;
    unsigned long orig_ret_vaddr;
    struct return_instance *next;
};

struct uprobe_task {
    struct return_instance *return_instances;
};

typedef struct {
    unsigned long sig[1];
} sigset_t;

struct sigaction {
    void *sa_handler;
};

struct k_sigaction {
    struct sigaction sa;
};

struct sighand_struct {
    struct k_sigaction action[64];
};

#define SIGNAL_GROUP_EXIT 4

struct signal_struct {
    atomic_t live;
    unsigned int flags;
    int group_exit_code;
    unsigned long maxrss;
    struct mm_struct *oom_mm;
};

#include "arch_kernel_types.h"

struct task_io_accounting {
    __u64 syscr, syscw;
};

#define TASK_INTERRUPTIBLE 1
#define TASK_DEAD 0x80

struct sock_fprog_kern {
    __u16 len;
    __u64 *filter;
};

struct bpf_prog {
    struct sock_fprog_kern *orig_prog;
};

struct seccomp_filter {
    struct seccomp_filter *prev;
    struct bpf_prog *prog;
};

struct seccomp {
    int mode;
    struct seccomp_filter *filter;
};

struct task_struct {
    unsigned int __state;
    int on_cpu;
    unsigned long nvcsw, nivcsw;
    unsigned long jobctl;
    struct seccomp seccomp;
    unsigned int ptrace;
    int pid, tgid;
    char comm[16];
    sigset_t blocked;
    struct mm_struct *mm;
    struct fs_struct *fs;
    struct files_struct *files;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct signal_struct *signal;
    struct sighand_struct *sighand;
    struct uprobe_task *utask;
    struct task_io_accounting ioac;
    struct thread_struct thread;
};

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

struct bpf_iter__task_vma {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
    struct vm_area_struct *vma;
};

#pragma clang attribute pop
