/* Per-call regions: a sample is the change in the running totals between a begin and its end. */
#include "core/events.h"
#include "core/stack.h"
#include "core/unwind.h"
#include "regions/stack.h"

#define MAX_TAIL_CALLERS 4
#define ASK_INTERVAL_NS 1000000

DEFINE_MAP(asked_returns, BPF_MAP_TYPE_LRU_HASH, 0, struct return_key, struct return_site, 1 << 12);

static const struct region nameless;

/* ---- Markers ---- */

/* Returns the region's key. */
static __always_inline __u64 read_name(struct region *blank, __u64 address)
{
    __u64 *words = (__u64 *)blank->name, hash = 0;

    if (bpf_probe_read_user_str(blank->name, REGION_NAME_LENGTH, (void *)address) < 0) {
        /* The program itself may never have touched the pages. */
        read_word(address & ~7ULL);
        read_word((address + REGION_NAME_LENGTH - 1) & ~7ULL);
        bpf_probe_read_user_str(blank->name, REGION_NAME_LENGTH, (void *)address);
    }
    for (int i = 0; i < REGION_NAME_LENGTH / 8; i++)
        hash = mix(hash, words[i]);
    return hash | REGION_MARKED;
}

/* Returns the key, or 0 if the map is full. Not inlined, to keep `blank` off the caller's stack. */
__noinline __u64 marked_region(__u64 name)
{
    struct region blank = {};
    __u64 key = read_name(&blank, name);

    return get_region(key, &blank) ? key : 0;
}

static __always_inline struct sums *sums_of(const struct hit *hit, const struct stack_key *key)
{
    return (struct sums *)(key->tid ? hit->thread->tally : hit->process->tally);
}

/* Returns what finish_call() compares with. */
static __always_inline __s64 watch_other_threads(const struct hit *hit)
{
    if (!hit->thread->has_begun_region)
        hit->process->thread_regions = hit->thread->has_begun_region = 1;
    return hit->process->allocs_elsewhere;
}

static __always_inline void begin_marked(const struct hit *hit, struct stack_key *key,
                                         struct region *region)
{
    struct open_call call = {.region = key->region};

    __sync_fetch_and_add(&region->begun, 1);
    if (key->tid)
        call.allocs_elsewhere = watch_other_threads(hit);
    else
        hit->process->process_wide_regions = true;
    if (!push_call(key, &call, sums_of(hit, key)))
        __sync_fetch_and_add(&region->lost, 1);
}

static __always_inline void end_marked(const struct hit *hit, struct stack_key *key,
                                       struct region *region)
{
    struct open_call *top = call_at(key, 0);

    if (!top) {
        __sync_fetch_and_add(&region->unmatched_ends, 1);
    } else if (top->unrecorded) {
        top->unrecorded--;
    } else {
        finish_call(top, sums_of(hit, key), key->tid ? hit->process->allocs_elsewhere : 0);
        pop_call(key, top, sums_of(hit, key));
    }
}

PROBE(marker)
{
    struct thread *t = hit->thread;
    struct stack_key key = {marked_region(operand(hit, 0)),
                            operand(hit, 1),
                            t->image,
                            t->pid,
                            hit->site.op & MARK_PROCESS ? 0 : t->tid,
                            0};
    struct region *region = bpf_map_lookup_elem(&regions, &key.region);

    if (region && hit->site.op & MARK_END)
        end_marked(hit, &key, region);
    else if (region)
        begin_marked(hit, &key, region);
}

/* ---- Functions ---- */

/*
 * Calls that were entered at or below `entry_sp` are over. Those that are ending now give a
 * sample. The others ended unseen earlier, and are reported as left open.
 */
struct ending {
    struct thread *thread;
    __u64 entry_sp;
    __u64 caller;      /* if not 0, a call at `entry_sp` that returns there is ending */
    __u64 pc;          /* if not 0, also a deeper call that returns to just before pc */
    __u64 intact_from; /* if not 0, any call from there up whose return address is intact */
};

static __always_inline struct stack_key function_stack(const struct thread *t)
{
    return (struct stack_key){.image = t->image, .pid = t->pid, .tid = t->tid};
}

/* `address` is a call's return address, or what a return probe has put in its place. */
static __always_inline __u64 true_return(__u64 address, __u64 entry_sp)
{
    return address == return_trampoline() ? displaced_return(entry_sp) : address;
}

/* A pending return probe has put its trampoline in the caller's place. */
static __always_inline bool is_intact(const struct open_call *call)
{
    return may_return_to(call->entry_sp, call->caller) ||
           (may_return_to(call->entry_sp, return_trampoline()) &&
            displaced_return(call->entry_sp) == call->caller);
}

static __always_inline bool is_ending(const struct ending *ending, const struct open_call *call)
{
    if (call->may_be_stale && !(ending->pc && call->entry_sp == ending->entry_sp))
        return false;
    if (ending->intact_from)
        return call->entry_sp >= ending->intact_from && is_intact(call);
    if (call->entry_sp == ending->entry_sp)
        return call->caller == ending->caller;
    return ending->pc - call->caller < STRAIGHT_LINE_BYTES;
}

static __always_inline __s64 allocs_elsewhere(const struct thread *t)
{
    const struct process *p = bpf_map_lookup_elem(&processes, &t->pid);

    return p ? p->allocs_elsewhere : 0;
}

static long end_top_call(__u64 step, struct ending *ending)
{
    struct stack_key key = function_stack(ending->thread);
    struct open_call *top = call_at(&key, 0);

    if (!top || top->entry_sp > ending->entry_sp)
        return 1;
    struct sums *sums = (struct sums *)ending->thread->tally;

    if (is_ending(ending, top))
        finish_call(top, sums, allocs_elsewhere(ending->thread));
    pop_call(&key, top, sums);
    return 0;
}

static __always_inline void end_calls(struct ending ending)
{
    bpf_loop(MAX_OPEN_CALLS, end_top_call, &ending, 0);
}

/* Returns whether `caller` will have its probe by the time that this thread returns there. */
static __noinline int ask_for_return_site(const struct hit *hit, __u64 caller)
{
    struct return_key key = {caller, hit->thread->image};
    struct return_site *site = bpf_map_lookup_elem(&asked_returns, &key);
    struct event event;

    if (site && site->state >= RETURN_PROBED)
        return site->state == RETURN_PROBED;
    __u64 now = bpf_ktime_get_ns();

    if (site && now < site->next_ask)
        return false;
    describe_thread(&event, hit->thread, EVENT_SOURCE);
    event.origin = ORIGIN_REGIONS;
    event.value = caller;
    send_event_and_hold(hit->control, &event, sizeof(event));
    if (event.signal)
        return true;
    if (site)
        site->next_ask = now + ASK_INTERVAL_NS;
    else
        bpf_map_update_elem(&asked_returns, &key,
                            &(struct return_site){RETURN_ASKED, now + ASK_INTERVAL_NS},
                            BPF_NOEXIST);
    return false;
}

/* The last probed instruction before a return, in any function that a region may end in. */
PROBE(call_exits)
{
    struct stack_key key = function_stack(hit->thread);
    __u64 entry_sp = entry_sp_of(hit), caller;

    if (!condition_holds(hit->regs, hit->site.exit.condition))
        return;
    struct open_call *top = call_at(&key, 0);

    if (!top || top->entry_sp > entry_sp)
        return;
    caller = own_return_address(hit->regs, entry_sp);
    /* An allocator's return probe has yet to run, so end the call in the caller instead. */
    if (caller == return_trampoline())
        ask_for_return_site(hit, displaced_return(entry_sp));
    else
        end_calls((struct ending){hit->thread, entry_sp, caller, REGS_PC(hit->regs), 0});
}

/* In a caller, just after a call. */
PROBE(call_returned)
{
    union return_cookie site = (union return_cookie)hit->site;

    end_calls((struct ending){hit->thread, sp_at_entry(REGS_SP(hit->regs) - site.popped),
                              REGS_PC(hit->regs) - site.distance, 0, 0});
}

/* An exception or a longjmp is about to land. */
PROBE(call_is_unwound)
{
    union unwinder_cookie site = (union unwinder_cookie)hit->site;
    __u64 sp = read_word(operand(hit, 0) + site.sp_offset);

    if (sp && site.is_mangled)
        sp = unmangle_pointer(sp);
    if (sp)
        end_calls((struct ending){hit->thread, sp_at_entry(sp), 0, 0, REGS_SP(hit->regs)});
}

enum arrival {
    ARRIVES_ANEW,      /* a new call: any earlier call entered at this sp is over */
    ARRIVES_BY_JUMP,   /* a tail call from another region's function, which stays open */
    ARRIVES_IN_ITSELF, /* this call is already open */
};

static __always_inline enum arrival arrival_of(const struct hit *hit, __u64 caller)
{
    struct stack_key key = function_stack(hit->thread);
    struct open_call *open = call_at(&key, 0);
    __u64 entry_sp = entry_sp_of(hit), site = REGS_PC(hit->regs);

    if (!open || open->entry_sp != entry_sp || open->caller != caller || open->may_be_stale)
        return ARRIVES_ANEW;
    for (int i = 0; i < MAX_TAIL_CALLERS && open && open->entry_sp == entry_sp; i++) {
        if (open->region == ((union call_cookie)hit->site).region) {
            if (open->site == site && !(hit->site.flags & CALL_MAY_RESTART))
                return ARRIVES_ANEW;
            open->site = site;
            return ARRIVES_IN_ITSELF;
        }
        open = open->below ? call_at(&key, open->below) : NULL;
    }
    return ARRIVES_BY_JUMP;
}

/* Not inlined: on Linux 6.1 its stack does not fit on top of that of end_calls(). */
static __noinline int begin_call(const struct hit *hit, __u64 caller, bool may_be_stale)
{
    struct stack_key key = function_stack(hit->thread);
    struct open_call call = {.allocs_elsewhere = watch_other_threads(hit),
                             .region = ((union call_cookie)hit->site).region,
                             .entry_sp = entry_sp_of(hit),
                             .caller = caller,
                             .site = REGS_PC(hit->regs),
                             .may_be_stale = may_be_stale};
    struct region *region = get_region(call.region, &nameless);

    if (!region)
        return 0;
    if (hit->site.flags & CALL_IS_REMAINDER) {
        struct open_call *outer = call_at(&key, 0);

        if (outer && outer->region == call.region && outer->site != call.site)
            call.region = 0;
    }
    bool pushed = push_call(&key, &call, sums_of(hit, &key));

    if (!call.region)
        return 0;
    __sync_fetch_and_add(&region->begun, 1);
    if (!pushed)
        __sync_fetch_and_add(&region->lost, 1);
    return 0;
}

PROBE(call_starts)
{
    __u64 caller = true_return(own_return_address(hit->regs, entry_sp_of(hit)), entry_sp_of(hit));
    enum arrival arrival = arrival_of(hit, caller);

    if (arrival == ARRIVES_IN_ITSELF)
        return;
    if (arrival == ARRIVES_ANEW)
        end_calls((struct ending){hit->thread, entry_sp_of(hit), 0, 0, 0});
    /* A direct call cannot go stale: the next call from that site also comes here and ends it. */
    begin_call(hit, caller,
               hit->site.flags & CALL_MAY_LEAVE && !ask_for_return_site(hit, caller) &&
                   !follows_direct_call(caller));
}
