/*
 * Resident pages, by the stack that first touched them. No one tracepoint tells enough: a fault has
 * the address, and the page allocator's has the size and shows that a page was really taken. The
 * others fire inside system calls that unmap or move pages, whose registers give the range, so
 * that no other system call pays. User space checks for what these miss, as does a last review.
 */
#define CANNOT_SLEEP

#include "pages/charges.h"
#include "pages/filled_files.h"
#include "pages/review.h"
#include "python/process.h"

#define MIGRATE_MOVABLE 1
#define GFP_ZERO 0x100
#define SIGKILL 9
#define SIGNAL_DELIVERED 0

#define MREMAP_FIXED 2
#define MADV_DONTNEED 4
#define MADV_FREE 8
#define MADV_REMOVE 9
#define MADV_DONTNEED_LOCKED 24

#define RELEASE_PAUSE_NS 2000 /* for each step of a search: some fifty times what that takes */

/* ---- Pages that come ---- */

/* For faults of user space and of the kernel. */
SEC(FAULT_SECTION)
int on_fault(struct bpf_raw_tracepoint_args *context)
{
    __u64 address = FAULT_ADDRESS(context->args), error = FAULT_ERROR(context->args);

    /* The kernel's reads may be those of our own programs, which are using the thread's walk. */
    if (!(error & (FAULT_USER | FAULT_WRITE)))
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    struct page_totals *totals = get_page_totals();
    struct touch *touch = claim_touch(task);
    struct hit hit = {.regs = registers_of(task)};
    struct grant grant = {.action = OWN_IF_FREE};

    if (!touch || !totals)
        return 0;
    touch->address = address;
    touch->error = error;
    touch->pc = REGS_PC(hit.regs);
    touch->call = REGS_CALL(hit.regs);
    if (totals->watches_faults && !(error & FAULT_PRESENT) && find_target(&hit, task) &&
        hit.process->inherited.pages.maps_shared_files &&
        claim_at_fault(hit.process->image, address, error, &grant)) {
        charge(&hit, touch, &grant, PAGE_SHARED);
        touch->released = touch->replaced = 0;
    }
    return 0;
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

    if (!touch || !find_target(&hit, task))
        return 0;
    struct pt_regs *regs = hit.regs;
    __u64 call = REGS_CALL(regs);
    bool is_mine = touch->thread == task->pid;

    if (is_mine && call == CALL_MMAP && touch->next < touch->end) {
        touch->address = touch->next;
        touch->error = FAULT_WRITE;
        touch->next += 1 << PAGE_BITS << order;
    } else if (!is_mine || !touch->address || touch->pc != REGS_PC(regs) || touch->call != call) {
        if (fills_file(call))
            note_filling(CALL_ARGUMENT_1(regs), 1 << order);
        return 0;
    }
    __u64 type = context->args[2] & GFP_ZERO ? PAGE_ANONYMOUS
                                             : type_of_page(touch->address, touch->error, order);
    struct grant grant = {touch->address >> PAGE_BITS >> order << order, .count = 1 << order};

    /* The copy of a page that has an owner is that owner's. */
    if (type == PAGE_COPIED)
        grant = (struct grant){touch->address >> PAGE_BITS, .count = 1, .action = OWN_IF_FREE};
    if (type != PAGE_NONE)
        charge(&hit, touch, &grant, type);
    touch->address = touch->released = touch->replaced = 0;
    return 0;
}

/* ---- Pages that go or move ---- */

static __always_inline void add_search(__u64 started, __u64 steps)
{
    struct page_totals *totals = get_page_totals();

    if (!totals)
        return;
    __sync_fetch_and_add(&totals->search_steps, steps);
    add_cost(totals, bpf_ktime_get_ns() - started);
}

/* What Python gives back as it shuts down stays in its rows. */
static __always_inline bool is_shutting_down(const struct hit *hit)
{
    struct python_thread *py = python_thread(hit);

    if (!py || !begins_shutdown(hit, py))
        return false;
    /* By the time that user space can look, this range is gone. */
    read_rss(bpf_get_current_task_btf(), hit->process->final_rss);
    return true;
}

/* One system call may report the same range thousands of times. */
static __always_inline void give_back(const struct hit *hit, struct touch *touch, __u64 first,
                                      __u64 end, enum action action)
{
    __u64 range = mix(mix(action, first), end), now = bpf_ktime_get_ns();

    if (!touch || (touch->released == range && now < touch->released_until))
        return;
    if (is_shutting_down(hit)) {
        review_at_end(hit->process, first, end);
        return;
    }
    __u64 steps = change_pages(name_of(hit->process), first, end, action);

    touch->released = range;
    touch->released_until = now + RELEASE_PAUSE_NS * steps;
    add_search(now, steps);
}

/* Pages that are only paged out still count as the process's in /proc. */
static __always_inline bool discards(__u32 advice)
{
    return advice == MADV_DONTNEED || advice == MADV_REMOVE || advice == MADV_DONTNEED_LOCKED;
}

/*
 * At an exec, and before Linux 6.16 at an exit, this is the first sign that the memory goes. The
 * kernel goes upwards, so it has got no further than the program's own code.
 */
static __always_inline void on_foreign_count(struct task_struct *task, struct mm_struct *mm)
{
    struct hit hit;

    if (BPF_CORE_READ(mm, mm_users.counter) == 0 && find_process(&hit, task) &&
        hit.process->inherited.pages.memory == (__u64)mm)
        review_at_end(hit.process, 0, BPF_CORE_READ(mm, start_code) >> PAGE_BITS);
}

/* Arguments: an address space, and which of its counts of pages changed. */
SEC("raw_tp/rss_stat")
int on_count_changed(struct bpf_raw_tracepoint_args *context)
{
    struct task_struct *task = bpf_get_current_task_btf();

    if (context->args[0] != (__u64)task->mm) {
        on_foreign_count(task, (void *)context->args[0]);
        return 0;
    }
    struct pt_regs *regs = registers_of(task);
    __u64 call = REGS_CALL(regs), start = CALL_ARGUMENT_1(regs), length = CALL_ARGUMENT_2(regs);
    __u64 kept = call == CALL_MREMAP ? CALL_ARGUMENT_3(regs) : 0;

    if (call != CALL_MUNMAP && call != CALL_BRK && (call != CALL_MREMAP || kept >= length) &&
        (call != CALL_MADVISE || !discards(CALL_ARGUMENT_3(regs))))
        return 0;
    struct hit hit;

    if ((__u32)context->args[1] == RSS_FILE || !find_process(&hit, task))
        return 0;
    __u64 first = pages_up_to(start + kept);
    __u64 end =
        call == CALL_BRK ? hit.process->inherited.pages.heap_end : pages_up_to(start + length);

    /* Another mode's probe may have been the first to see a shutdown. */
    if (hit.process->setting[SETTING_IGNORED])
        review_at_end(hit.process, first, end);
    else if (find_thread(&hit, NULL))
        give_back(&hit, claim_touch(task), first, end, RELEASE);
    return 0;
}

/* The row has no stack; user space names it. */
static __always_inline bool make_lazy_row(const struct hit *hit)
{
    struct row_kind kind = {PAGE_LAZY, ORIGIN_PAGES, 0};
    __u64 key = lazy_row(hit->process->image);

    hit->thread->walk.kept.depth = 0;
    hit->thread->walk.kept.end = STACK_WHOLE;
    return bpf_map_lookup_elem(&rows, &key) || insert_row(hit->control, hit->thread, &kind, key);
}

/* MADV_FREE changes no count, and only this shows that it worked. */
SEC(FLUSH_SECTION)
int on_tables_changed(struct bpf_raw_tracepoint_args *context)
{
    if (!IS_OWN_FLUSH(context->args))
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    struct page_totals *totals = get_page_totals();
    struct hit hit = {.regs = registers_of(task)};
    __u64 start = CALL_ARGUMENT_1(hit.regs), end = start + CALL_ARGUMENT_2(hit.regs);

    /* Without the page tables, a page that is written again could never be taken back. */
    if (REGS_CALL(hit.regs) == CALL_MADVISE && (__u32)CALL_ARGUMENT_3(hit.regs) == MADV_FREE &&
        totals && totals->memory_base && find_target(&hit, task) && find_thread(&hit, NULL) &&
        make_lazy_row(&hit))
        give_back(&hit, claim_touch(task), pages_up_to(start), pages_up_to(end), FREE_LAZILY);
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
static __always_inline void on_mmap(struct hit *hit, struct touch *touch,
                                    struct vm_area_struct *vma, __u64 start, __u64 last)
{
    __u64 asked = CALL_ARGUMENT_1(hit->regs), flags = CALL_ARGUMENT_4(hit->regs);

    if (flags & MAP_FIXED || (asked >= start && asked <= last))
        start = asked >> PAGE_BITS << PAGE_BITS;
    else if (touch->chosen >= start && touch->chosen <= last)
        start = touch->chosen;
    touch->next = start;
    touch->end = start + CALL_ARGUMENT_2(hit->regs);
    touch->replaced = 0;

    struct grant grant = {start >> PAGE_BITS, .action = OWN_IF_FREE};
    __u64 end = pages_up_to(touch->end);

    if (flags & MAP_FIXED)
        give_back(hit, touch, grant.first, end, RELEASE);
    note_mapping(hit->process, grant.first, end, maps_plainly(hit));
    if (flags & MAP_ANONYMOUS)
        return;
    if (!(flags & (MAP_SHARED | MAP_FIXED)))
        note_library(hit->process, (__u64)vma, grant.first, end);
    if (!(flags & MAP_SHARED))
        touch->end = 0;
    if (config.parts.pages.announces_code && CALL_ARGUMENT_3(hit->regs) & PROT_EXEC &&
        BPF_CORE_READ(vma, vm_flags) & VM_EXEC)
        announce_code(hit);
    grant.count = claim_at_mmap(hit->process, (__u64)vma, end - grant.first, flags & MAP_POPULATE);
    if (grant.count)
        charge(hit, touch, &grant, PAGE_SHARED);
}

/* A mapping that is made clear of the old one is where that goes. Later calls find nothing left. */
static __always_inline void on_mremap(const struct hit *hit, struct touch *touch, __u64 start,
                                      __u64 last)
{
    __u64 old = CALL_ARGUMENT_1(hit->regs), length = CALL_ARGUMENT_2(hit->regs);
    __u64 new_length = CALL_ARGUMENT_3(hit->regs), now = bpf_ktime_get_ns(), steps = 0;
    __u64 process = name_of(hit->process);

    if (CALL_ARGUMENT_4(hit->regs) & MREMAP_FIXED) {
        start = CALL_ARGUMENT_5(hit->regs);

        __u64 call = mix(mix(mix(0, old), start), new_length);

        if (touch->replaced != call)
            steps =
                change_pages(process, start >> PAGE_BITS, pages_up_to(start + new_length), RELEASE);
        touch->replaced = call;
    } else if (new_length < length || (start < old + length && last >= old)) {
        return;
    }
    touch->released = 0;
    steps += move_pages(process, old >> PAGE_BITS,
                        pages_up_to(old + (length < new_length ? length : new_length)),
                        start >> PAGE_BITS);
    add_search(now, steps);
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

    if ((vma ? call != CALL_MMAP && call != CALL_MREMAP : call != CALL_SHMDT) ||
        !find_target(&hit, task))
        return 0;
    struct touch *touch = claim_touch(task);
    __u64 start = BPF_CORE_READ(state, index), last = BPF_CORE_READ(state, last);
    __u64 mappings =
        (__u64)BPF_CORE_READ(task, mm) + bpf_core_field_offset(struct mm_struct, mm_mt);

    if (!touch || (__u64)BPF_CORE_READ(state, tree) != mappings || !find_thread(&hit, NULL))
        return 0;
    if (call == CALL_MMAP)
        on_mmap(&hit, touch, vma, start, last);
    else if (call == CALL_MREMAP)
        on_mremap(&hit, touch, start, last);
    else
        give_back(&hit, touch, start >> PAGE_BITS, (last >> PAGE_BITS) + 1, RELEASE);
    return 0;
}

/* ---- The end of an image ---- */

static __always_inline void review_process(struct task_struct *task)
{
    struct control *c = get_control();
    __u32 pid = c && c->is_profiling ? process_id(c, task) : 0;
    struct process *p = bpf_map_lookup_elem(&processes, &pid);

    if (p && p->inherited.pages.memory == (__u64)BPF_CORE_READ(task, mm))
        review_at_end(p, 0, 0);
}

/* It is attached before the core's on_exit(), which ends the image. */
SEC("raw_tp/sched_process_exit")
int on_thread_exit(struct bpf_raw_tracepoint_args *context)
{
    struct task_struct *task = (void *)bpf_get_current_task();

    if (BPF_CORE_READ(task, signal, live.counter) == 0)
        review_process(task);
    return 0;
}

/* Another process may take the memory of one that it has killed. */
SEC("raw_tp/signal_generate")
int on_kill_sent(struct bpf_raw_tracepoint_args *context)
{
    if ((__u32)context->args[0] == SIGKILL && (__u32)context->args[4] == SIGNAL_DELIVERED)
        review_process((void *)context->args[2]);
    return 0;
}

/* An exit ends the other threads this way. Any of them may be the one to take the memory apart. */
SEC("raw_tp/signal_deliver")
int on_kill_taken(struct bpf_raw_tracepoint_args *context)
{
    if ((__u32)context->args[0] == SIGKILL)
        review_process((void *)bpf_get_current_task());
    return 0;
}

/* ---- Run by user space ---- */

/* Arguments: those of find_memory_base(). */
SEC("raw_tp")
int set_up(struct bpf_raw_tracepoint_args *context)
{
    find_memory_base(context->args[0], context->args[1], context->args[2]);
    return 0;
}

/* Arguments: the PID of a process that mapped shared memory before the profile. */
SEC("raw_tp")
int watch_process(struct bpf_raw_tracepoint_args *context)
{
    __u32 pid = context->args[0];
    struct process *p = bpf_map_lookup_elem(&processes, &pid);

    if (p)
        watch_faults(p);
    return 0;
}

/*
 * Arguments: a span's key as two words, its changed_at, a mask of its pages that are gone, and
 * whether it has any that were freed lazily.
 */
SEC("raw_tp")
int mend_span(struct bpf_raw_tracepoint_args *context)
{
    struct span_key key = {context->args[0], context->args[1], context->args[1] >> 32};
    __u32 pid = key.pid;
    struct page_span *span = bpf_map_lookup_elem(&spans, &key);
    struct process *p = bpf_map_lookup_elem(&processes, &pid);

    /* The kernel takes a killed process's memory while it is still there to be asked. */
    if (!span || span->changed_at != context->args[2] || !p || p->image != key.image ||
        p->setting[SETTING_IGNORED] || p->final_rss[RSS_ANONYMOUS] ||
        p->inherited.pages.final_image == p->image)
        return 0;
    release_in_span(name_of(p), key.index, context->args[3] & WHOLE_SPAN);
    if (context->args[4])
        review_pages(p, key.index * SPAN_PAGES, (key.index + 1) * SPAN_PAGES, TAKE_BACK);
    return 0;
}

static long drop_if_ended(void *map, struct span_key *key, struct page_span *span, void *context)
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
