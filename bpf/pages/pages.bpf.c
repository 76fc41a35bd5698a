/*
 * Resident pages, by the stack that first touched them. No one tracepoint tells enough: a fault has
 * the address, and the page allocator's has the size and shows that a page was really taken. The
 * others fire inside system calls that unmap or move pages, whose registers give the range, so
 * that no other system call pays. User space checks for what these miss.
 */
#define CANNOT_SLEEP

#include "arch_memory.h"
#include "pages/owners.h"
#include "python/process.h"
#include "take_stack.h"

#define MIGRATE_MOVABLE 1
#define GFP_ZERO 0x100
#define TMPFS_MAGIC 0x01021994

#define PROT_EXEC 4
#define MAP_SHARED 1
#define MAP_FIXED 0x10
#define MAP_ANONYMOUS 0x20
#define MREMAP_FIXED 2
#define MADV_DONTNEED 4
#define MADV_REMOVE 9
#define MADV_DONTNEED_LOCKED 24

#define TOUCH_SLOTS (1 << 13)
#define RELEASE_PAUSE_NS 2000 /* for each span: some fifty times what walking it takes */

/* Where the next page that a thread takes will go. It fills two cache lines. */
struct touch {
    __s64 thread;
    __u64 address; /* of its last fault, or 0 once that has taken its page */
    __u64 error;
    __u64 pc, call;  /* its registers then: with others, that fault is over */
    __u64 next, end; /* the part of its last mmap() that the kernel has yet to fill */
    __u64 chosen;    /* the address that the kernel last found for a mapping of its */
    __u64 released, released_until; /* a hash of the last range, and how long that is enough */
    __u64 padding[6];
};

/* By the low bits of a thread's id. Noting every fault is cheaper than asking whose it is. */
ARRAY_MAP(touches, struct touch, TOUCH_SLOTS);

static __always_inline struct pt_regs *registers_of(struct task_struct *task)
{
    return (struct pt_regs *)bpf_task_pt_regs(task);
}

static __always_inline __u64 pages_up_to(__u64 address)
{
    return (address + (1 << PAGE_BITS) - 1) >> PAGE_BITS;
}

static __always_inline __u64 name_of(const struct process *p)
{
    return (__u64)p->image << 32 | p->pid;
}

static __always_inline struct touch *touch_slot(const struct task_struct *task)
{
    __u32 slot = (__u32)task->pid % TOUCH_SLOTS;

    return bpf_map_lookup_elem(&touches, &slot);
}

static __always_inline struct touch *claim_touch(const struct task_struct *task)
{
    struct touch *touch = touch_slot(task);

    if (touch && touch->thread != task->pid)
        *touch = (struct touch){.thread = task->pid};
    return touch;
}

/* False in a bystander. Leaves hit->thread unset. */
static __always_inline bool find_target(struct hit *hit, struct task_struct *task)
{
    struct control *c = hit->control = get_control();

    if (!c || !c->is_profiling)
        return false;
    __u32 pid = c->namespace_level ? process_id(c, task) : task->tgid;

    hit->process = bpf_map_lookup_elem(&processes, &pid);
    if (!hit->process || hit->process->setting[SETTING_IGNORED])
        return false;
    hit->regs = registers_of(task);
    return RUNS_NATIVE_CODE(hit->regs);
}

/* ---- Pages that come ---- */

static __always_inline void note_fault(__u64 address, __u64 error)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct touch *touch = claim_touch(task);
    struct pt_regs *regs = registers_of(task);

    if (!touch)
        return;
    touch->address = address;
    touch->error = error;
    touch->pc = REGS_PC(regs);
    touch->call = REGS_CALL(regs);
}

SEC("raw_tp/page_fault_user")
int on_user_fault(struct bpf_raw_tracepoint_args *context)
{
    note_fault(context->args[0], context->args[2]);
    return 0;
}

/* Reads are left out: they may be those of our own programs, which are using the thread's walk. */
SEC("raw_tp/page_fault_kernel")
int on_kernel_fault(struct bpf_raw_tracepoint_args *context)
{
    if (context->args[2] & FAULT_WRITE)
        note_fault(context->args[0], context->args[2]);
    return 0;
}

struct backing {
    bool has_file, is_shared, is_in_memory;
};

static long read_backing(struct task_struct *task, struct vm_area_struct *vma, void *backing)
{
    struct backing *to = backing;

    to->has_file = BPF_CORE_READ(vma, vm_file) != NULL;
    to->is_shared = BPF_CORE_READ(vma, vm_flags) & VM_SHARED;
    to->is_in_memory = BPF_CORE_READ(vma, vm_file, f_inode, i_sb, s_magic) == TMPFS_MAGIC;
    return 0;
}

/* For a page that is not asked for as zeros. It may be the page cache's, or come back from swap. */
__noinline int type_of_page(__u64 address, __u64 error, __u64 order)
{
    struct backing backing = {};

    /* A mapping that cannot be found passes for anonymous memory. */
    read_mapping(address, read_backing, &backing);
    if (backing.is_shared)
        return backing.is_in_memory ? PAGE_SHARED : PAGE_NONE;
    if (!(error & FAULT_WRITE))
        return PAGE_NONE;
    if (order && !backing.has_file)
        return PAGE_ANONYMOUS;
    return backing.has_file || error & FAULT_PRESENT ? PAGE_COPIED : PAGE_NONE;
}

/* Returns the type, having noted where the heap ends. */
static __always_inline __u64 mark_heap(struct process *p, __u64 address, __u64 end, __u64 type)
{
    struct mm_struct *mm = bpf_get_current_task_btf()->mm;

    if (address < mm->start_brk || address >> PAGE_BITS >= pages_up_to(mm->brk))
        return type;
    if (end > p->setting[PAGES_HEAP_END])
        p->setting[PAGES_HEAP_END] = end;
    return type == PAGE_ANONYMOUS ? PAGE_HEAP : type;
}

/* Returns the key of the row for the thread's stack. */
static __always_inline __u64 row_for_stack(const struct hit *hit, __u64 type)
{
    take_stack(hit, frame_here(hit, false));
    return find_or_create_account(hit, ORIGIN_PAGES, type, 1 << PAGE_BITS).key;
}

static __always_inline void charge(struct hit hit, __u64 address, __u64 order, __u64 type)
{
    struct page_totals *totals = get_page_totals();
    __u64 first = address >> PAGE_BITS >> order << order;

    if (!totals ||
        (!order && !is_picked(hit.process->image, first / SPAN_PAGES, current_doubling(totals))) ||
        !find_thread(&hit, NULL))
        return;
    __u64 started = ++hit.thread->hits % TIMED_HIT_INTERVAL == 0 ? bpf_ktime_get_ns() : 0;

    type = mark_heap(hit.process, address, first + (1 << order), type);

    __u64 row = row_for_stack(&hit, type);

    /* The copy of a page that has an owner is that owner's. */
    if (row != ROW_LOST)
        own_pages(name_of(hit.process), first, 1 << order, row, type == PAGE_COPIED);
    else
        __sync_fetch_and_add(&totals->dropped, 1 << order);
    __sync_fetch_and_add(&hit.control->page_hits, 1);
    if (started)
        __sync_fetch_and_add(&hit.control->page_ns,
                             TIMED_HIT_INTERVAL * (bpf_ktime_get_ns() - started));
}

/* Arguments: the page, its order, the flags that it was asked for with, and how it can be moved. */
SEC("raw_tp/mm_page_alloc")
int on_page_taken(struct bpf_raw_tracepoint_args *context)
{
    if ((__u32)context->args[3] != MIGRATE_MOVABLE || !context->args[0])
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    struct touch *touch = touch_slot(task);
    __u64 order = context->args[1] & 15;
    struct hit hit;

    if (!touch || touch->thread != task->pid || !find_target(&hit, task))
        return 0;
    struct pt_regs *regs = hit.regs;

    if (REGS_CALL(regs) == CALL_MMAP && touch->next < touch->end) {
        touch->address = touch->next;
        touch->error = FAULT_WRITE;
        touch->next += 1 << PAGE_BITS << order;
    } else if (!touch->address || touch->pc != REGS_PC(regs) || touch->call != REGS_CALL(regs)) {
        return 0;
    }
    __u64 type = context->args[2] & GFP_ZERO ? PAGE_ANONYMOUS
                                             : type_of_page(touch->address, touch->error, order);

    if (type != PAGE_NONE)
        charge(hit, touch->address, type == PAGE_COPIED ? 0 : order, type);
    touch->address = touch->released = 0;
    return 0;
}

/* ---- Pages that go or move ---- */

/* One system call may report the same range thousands of times. */
static __always_inline void release(const struct hit *hit, struct touch *touch, __u64 first,
                                    __u64 end)
{
    __u64 range = mix(mix(0, first), end), now = bpf_ktime_get_ns();

    if (!touch || (touch->released == range && now < touch->released_until))
        return;
    struct python_thread *py = python_thread(hit);
    __u64 count = spans_between(first, end);

    /* By the time that user space can look, this range is gone. */
    if (py && begins_shutdown(hit, py)) {
        count_pages(bpf_get_current_task_btf(), hit->process->last_pages);
        return;
    }
    touch->released = range;
    touch->released_until =
        now + RELEASE_PAUSE_NS * (count < config.max_spans ? count : config.max_spans);
    release_pages(name_of(hit->process), first, end, ~0ULL);
}

/* Pages that are only paged out, or lazily freed, still count as the process's in /proc. */
static __always_inline bool discards(__u32 advice)
{
    return advice == MADV_DONTNEED || advice == MADV_REMOVE || advice == MADV_DONTNEED_LOCKED;
}

/* Arguments: an address space, and which of its counts of pages changed. */
SEC("raw_tp/rss_stat")
int on_count_changed(struct bpf_raw_tracepoint_args *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct pt_regs *regs = registers_of(task);
    __u64 call = REGS_CALL(regs), start = CALL_ARGUMENT_1(regs), length = CALL_ARGUMENT_2(regs);
    __u64 kept = call == CALL_MREMAP ? CALL_ARGUMENT_3(regs) : 0;

    if (call != CALL_MUNMAP && call != CALL_BRK && (call != CALL_MREMAP || kept >= length) &&
        (call != CALL_MADVISE || !discards(CALL_ARGUMENT_3(regs))))
        return 0;
    struct hit hit;

    if ((__u32)context->args[1] != PAGES_FILE && find_target(&hit, task) &&
        context->args[0] == (__u64)BPF_CORE_READ(task, mm) && find_thread(&hit, NULL))
        release(&hit, claim_touch(task), pages_up_to(start + kept),
                call == CALL_BRK ? hit.process->setting[PAGES_HEAP_END]
                                 : pages_up_to(start + length));
    return 0;
}

/* In place of the probe in the dynamic loader. */
static __noinline void announce_code(const struct hit *hit)
{
    struct event event;

    hit->process->salt = new_salt();
    describe_thread(&event, hit->thread, EVENT_LOADER);
    event.value = ++hit->process->loads;
    send_event_and_hold(hit->control, &event, sizeof(event));
}

/* The mapping from `start` to `last` holds the new one, and any that it was merged with. */
static __always_inline void on_mmap(const struct hit *hit, struct touch *touch,
                                    struct vm_area_struct *vma, __u64 start, __u64 last)
{
    __u64 asked = CALL_ARGUMENT_1(hit->regs), flags = CALL_ARGUMENT_4(hit->regs);

    if (flags & MAP_FIXED || (asked >= start && asked <= last))
        start = asked >> PAGE_BITS << PAGE_BITS;
    else if (touch->chosen >= start && touch->chosen <= last)
        start = touch->chosen;
    touch->next = start;
    touch->end = start + CALL_ARGUMENT_2(hit->regs);
    if (flags & MAP_FIXED)
        release(hit, touch, start >> PAGE_BITS, pages_up_to(touch->end));
    if (!(flags & (MAP_ANONYMOUS | MAP_SHARED)))
        touch->end = 0;
    if (config.only_pages && CALL_ARGUMENT_3(hit->regs) & PROT_EXEC && !(flags & MAP_ANONYMOUS) &&
        BPF_CORE_READ(vma, vm_flags) & VM_EXEC)
        announce_code(hit);
}

/* A mapping that is made clear of the old one is where that goes. Later calls find nothing left. */
static __always_inline void on_mremap(const struct hit *hit, struct touch *touch, __u64 start,
                                      __u64 last)
{
    __u64 old = CALL_ARGUMENT_1(hit->regs), length = CALL_ARGUMENT_2(hit->regs);
    __u64 new_length = CALL_ARGUMENT_3(hit->regs);

    if (CALL_ARGUMENT_4(hit->regs) & MREMAP_FIXED)
        start = CALL_ARGUMENT_5(hit->regs);
    else if (new_length < length || (start < old + length && last >= old))
        return;
    touch->released = 0;
    move_pages(name_of(hit->process), old >> PAGE_BITS,
               pages_up_to(old + (length < new_length ? length : new_length)), start >> PAGE_BITS);
}

SEC("raw_tp/vm_unmapped_area")
int on_address_chosen(struct bpf_raw_tracepoint_args *context)
{
    struct touch *touch = claim_touch(bpf_get_current_task_btf());

    if (touch)
        touch->chosen = context->args[0];
    return 0;
}

/* A write to a maple tree, such as a process's mappings. Arguments: -, its range, -, its value. */
SEC("raw_tp/ma_write")
int on_mapping_stored(struct bpf_raw_tracepoint_args *context)
{
    struct ma_state *state = (void *)context->args[1];
    struct vm_area_struct *vma = (void *)context->args[3];
    struct task_struct *task = bpf_get_current_task_btf();
    struct hit hit = {.regs = registers_of(task)};
    __u64 call = REGS_CALL(hit.regs);

    if ((call != CALL_MMAP && call != CALL_MREMAP) || !vma || !find_target(&hit, task))
        return 0;
    struct touch *touch = claim_touch(task);
    __u64 start = BPF_CORE_READ(state, index), last = BPF_CORE_READ(state, last);

    if (!touch || BPF_CORE_READ(vma, vm_mm) != BPF_CORE_READ(task, mm) || !find_thread(&hit, NULL))
        return 0;
    if (call == CALL_MMAP)
        on_mmap(&hit, touch, vma, start, last);
    else
        on_mremap(&hit, touch, start, last);
    return 0;
}

/* ---- Run by user space ---- */

/* Arguments: a span's key as two words, its changed_at, and a mask of its pages that are gone. */
SEC("raw_tp")
int drop_pages(struct bpf_raw_tracepoint_args *context)
{
    struct span_key key = {context->args[0], context->args[1], context->args[1] >> 32};
    __u32 pid = key.pid;
    struct span *span = bpf_map_lookup_elem(&spans, &key);
    struct process *p = bpf_map_lookup_elem(&processes, &pid);

    /* The kernel takes a killed process's memory while it is still there to be asked. */
    if (span && span->changed_at == context->args[2] && p && p->image == key.image &&
        !p->setting[SETTING_IGNORED] && !p->last_pages[PAGES_ANONYMOUS])
        release_pages(name_of(p), key.index * SPAN_PAGES, (key.index + 1) * SPAN_PAGES,
                      context->args[3]);
    return 0;
}

static long drop_if_ended(void *map, struct span_key *key, struct span *span, void *context)
{
    __u32 pid = key->pid;
    struct process *p = bpf_map_lookup_elem(&processes, &pid);

    if (!p || p->image != key->image)
        delete_span(key);
    return 0;
}

SEC("raw_tp")
int sweep_spans(struct bpf_raw_tracepoint_args *context)
{
    bpf_for_each_map_elem(&spans, drop_if_ended, NULL, 0);
    return 0;
}
