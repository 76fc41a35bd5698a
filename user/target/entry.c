#include "target/entry.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "target/detour.h"
#include "target/free_places.h"
#include "target/memory/mappings.h"
#include "target/memory/ranges.h"
#include "target/procfs.h"
#include "target/seccomp.h"
#include "target/thread_state.h"

#define SYSTEM_CALL_STOP (SIGTRAP | 0x80)
#define LOOK_NS 100000000
#define LOCK_TRIES 200
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define READ_EXECUTE (PROT_READ | PROT_EXEC)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
#define MEMFD_FLAGS (MFD_CLOEXEC | MFD_ALLOW_SEALING)

struct entry {
    int memory;
    GStringChunk *paths;
    GArray *mappings;
    struct detour detour;
    enum {
        LEFT_ALONE, /* or lost */
        STOPPED,
        TAKEN,
        ON_DETOUR
    } state;
    bool is_ours;       /* a command's thread, which we traced before and will after */
    bool met_job_stop;  /* the process was told to stop meanwhile */
    int pending_signal; /* that the last stop was for */
};

const char *entry_forbidden_call(const GPtrArray *filters)
{
    /* clang-format off */
    static const struct {
        const char *name;
        struct system_call call;
    } calls[] = {
        {"memfd_create", {SYS_memfd_create, 1 << 1, {0, MEMFD_FLAGS}}},
        {"mmap", {SYS_mmap, 3 << 2, {0, 0, READ_WRITE, ANONYMOUS | MAP_FIXED}}},
        {"mmap", {SYS_mmap, 3 << 2, {0, 0, PROT_READ, MAP_PRIVATE}}},
        {"mmap", {SYS_mmap, 3 << 2, {0, 0, READ_WRITE, MAP_PRIVATE | MAP_FIXED}}},
        {"mmap", {SYS_mmap, 3 << 2, {0, 0, READ_EXECUTE, MAP_PRIVATE | MAP_FIXED}}},
        {"mmap", {SYS_mmap, 3 << 2, {0, 0, READ_EXECUTE, ANONYMOUS | MAP_FIXED_NOREPLACE}}},
        {"madvise", {SYS_madvise, 1 << 2, {0, 0, MADV_WIPEONFORK}}},
        {"close", {SYS_close, 0, {0}}},
        {"rt_sigprocmask", {SYS_rt_sigprocmask, 1, {SIG_SETMASK}}},
    };
    /* clang-format on */

    for (size_t i = 0; i < G_N_ELEMENTS(calls); i++)
        if (seccomp_judge(filters, &calls[i].call) != SECCOMP_ALLOWS)
            return calls[i].name;
    return NULL;
}

/* Against another allocprof, whose entry takes a moment. */
static bool lock(int memory)
{
    for (int i = 0; i < LOCK_TRIES; i++, g_usleep(1000))
        if (flock(memory, LOCK_EX | LOCK_NB) == 0)
            return true;
    return false;
}

static int open_memory(pid_t tid, GError **error)
{
    int memory = proc_open(tid, "mem", O_RDWR);

    if (memory < 0)
        fail(error, "its memory cannot be opened (%s)",
             errno == EACCES ? "that takes CAP_DAC_OVERRIDE" : g_strerror(errno));
    return memory;
}

static bool check_threads(const struct image *image, GError **error)
{
    g_autoptr(GArray) threads = proc_threads(image->pid);

    FOR_EACH (const pid_t, tid, threads) {
        g_autofree char *state = proc_status_text(*tid, "State");
        long tracer = proc_status(*tid, "TracerPid");

        if (tracer > 0 && tracer != getpid())
            return fail(error, "process %ld traces it", tracer);
        if (state && strstr(state, "(stopped)"))
            return fail(error, "it is stopped");
    }
    return true;
}

bool entry_is_allowed(const struct image *image, GError **error)
{
    int memory = open_memory(image->thread, error);

    if (memory < 0)
        return false;
    /* Or another allocprof's entry would pass for a debugger. */
    lock(memory);

    bool is_allowed = check_threads(image, error);

    close(memory);
    return is_allowed;
}

static bool prepare(struct entry *entry, const struct image *image, GError **error)
{
    pid_t tid = entry->detour.tid;

    if ((entry->memory = open_memory(tid, error)) < 0)
        return false;
    if (!lock(entry->memory))
        return fail(error, "another allocprof is entering it");
    long tracer = proc_status(tid, "TracerPid");

    entry->is_ours = tracer == getpid();
    if (tracer > 0 && !entry->is_ours)
        return fail(error, "process %ld traces it", tracer);
    if (!(entry->mappings = mappings_list(tid, entry->paths)))
        return fail(error, "it has ended");
    entry->detour.address = find_spare_code(image, entry->mappings, DETOUR_BYTES);
    return entry->detour.address ||
           fail(error, "none of its code has %d spare bytes", DETOUR_BYTES);
}

struct entry *entry_prepare(const struct image *image, pid_t tid, GError **error)
{
    g_autoptr(Entry) entry = NEW(struct entry, .paths = g_string_chunk_new(PAGE_BYTES),
                                 .detour = {.tid = tid, .file = -1});

    return prepare(entry, image, error) ? g_steal_pointer(&entry) : NULL;
}

const GArray *entry_mappings(const struct entry *entry)
{
    return entry->mappings;
}

void entry_reread_mappings(struct entry *entry)
{
    GArray *mappings = mappings_list(entry->detour.tid, entry->paths);

    if (!mappings)
        return;
    g_array_unref(entry->mappings);
    entry->mappings = mappings;
}

int entry_memory(const struct entry *entry)
{
    return entry->memory;
}

/* The stop's status, or -1 if the thread is ending. The stop stays in the queue, for the tracer. */
static int await_stop(const struct entry *entry)
{
    pid_t tid = entry->detour.tid;
    siginfo_t info = {0};
    sigset_t child;

    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    while (waitid(P_PID, tid, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0 && !info.si_pid)
        /* A main thread's end is not reported while we have yet to reap another. */
        if (sigtimedwait(&child, NULL, &(struct timespec){0, LOOK_NS}) < 0 && entry->is_ours &&
            proc_live_thread(tid, 0) != tid)
            return -1;
    return info.si_pid && info.si_code == CLD_TRAPPED ? info.si_status : -1;
}

/* Returns the status if the thread may go on with us. Else it is lost. */
static int take_stop(struct entry *entry)
{
    int status = await_stop(entry), event = status >> 8;

    if (status < 0 && !entry->is_ours)
        waitpid(entry->detour.tid, NULL, __WALL | WNOHANG);
    if (event && event != PTRACE_EVENT_STOP) {
        entry->state = LEFT_ALONE;
        return -1;
    }
    entry->met_job_stop |= event && (status & 0xff) != SIGTRAP;
    entry->pending_signal = event || status == SYSTEM_CALL_STOP ? 0 : status;
    return status;
}

bool entry_stop(struct entry *entry, GError **error)
{
    pid_t tid = entry->detour.tid;

    if ((!entry->is_ours && ptrace(PTRACE_SEIZE, tid, 0, PTRACE_O_TRACESYSGOOD)) ||
        ptrace(PTRACE_INTERRUPT, tid, 0, 0))
        return errno != ESRCH && fail(error, "it cannot be traced (%s)", g_strerror(errno));
    entry->state = STOPPED;
    return take_stop(entry) >> 8 == PTRACE_EVENT_STOP;
}

bool entry_take(struct entry *entry, const uint64_t registers[TRAP_FRAME_WORDS], GError **error)
{
    struct detour *detour = &entry->detour;

    memcpy(detour->registers, registers, sizeof(detour->registers));
    if (ptrace(PTRACE_GETSIGMASK, detour->tid, sizeof(detour->mask), &detour->mask) ||
        !detour_go_back(detour))
        return fail(error, "its thread has ended");
    if (!thread_has_pointer(detour->tid))
        return fail(error, "its threads have no thread pointer");
    entry->state = TAKEN;
    return true;
}

static bool write_memory(const struct entry *entry, uint64_t address, const void *from, size_t size,
                         GError **error)
{
    return pwrite(entry->memory, from, size, (off_t)address) == (ssize_t)size ||
           fail(error, "its code cannot be written (%s)", g_strerror(errno));
}

static bool set_mask(const struct entry *entry, uint64_t mask)
{
    return ptrace(PTRACE_SETSIGMASK, entry->detour.tid, sizeof(mask), &mask) == 0;
}

static bool write_detour(struct entry *entry, const char *name, GError **error)
{
    uint8_t code[DETOUR_BYTES];

    detour_assemble(&entry->detour, name, code);
    return write_memory(entry, entry->detour.address, code, sizeof(code), error);
}

/* To the next entry or exit of a system call. Only SIGSTOP gets through the mask. */
static bool step(struct entry *entry)
{
    for (int status = 0; status != SYSTEM_CALL_STOP;)
        if (ptrace(PTRACE_SYSCALL, entry->detour.tid, 0, entry->pending_signal) ||
            (status = take_stop(entry)) < 0)
            return false;
    return true;
}

/* Returns the result, or -errno. The detour must have been written. */
static long call(struct entry *entry, long number, const uint64_t arguments[6])
{
    long result = -ESRCH;

    if (entry->state < TAKEN ||
        !detour_aim(&entry->detour, number, arguments, number == SYS_memfd_create))
        return result;
    /* No handler may see the detour's registers. Only now will the thread restore its own mask. */
    if (entry->state == TAKEN)
        set_mask(entry, UINT64_MAX);
    entry->state = ON_DETOUR;
    if (step(entry) && step(entry)) // NOLINT(misc-redundant-expression)
        detour_result(&entry->detour, &result);
    return result;
}

static bool succeeded(long result, const char *what, GError **error)
{
    return result >= 0 || fail(error, "it cannot %s (%s)", what, g_strerror((int)-result));
}

static long map(struct entry *entry, struct range range, int access, int flags, uint64_t offset)
{
    size_t size = align_up(range.end - range.start, PAGE_BYTES);
    long file = flags & MAP_ANONYMOUS ? -1 : entry->detour.file;
    long start =
        call(entry, SYS_mmap, (uint64_t[6]){range.start, size, access, flags, file, offset});
    struct vma mapping = {{start, start + size}, .path = "", .fd = FD_UNOPENED};

    if (start >= 0 && !(flags & MAP_FIXED))
        g_array_sort(g_array_append_val(entry->mappings, mapping), compare_starts);
    return start;
}

bool entry_map_code(struct entry *entry, uint64_t address, const void *code, size_t size,
                    GError **error)
{
    return write_detour(entry, "", error) &&
           succeeded(map(entry, (struct range){address, address + size}, READ_EXECUTE,
                         ANONYMOUS | MAP_FIXED_NOREPLACE, 0),
                     "map code", error) &&
           write_memory(entry, address, code, size, error);
}

/* Written from here, the copy is under no limit of the target's. Returns a descriptor to read it.
 */
static int copy_to_memfd(const struct entry *entry, const struct binary *library, GError **error)
{
    g_autofree char *name = g_strdup_printf("fd/%ld", entry->detour.file);
    int to = proc_open(entry->detour.tid, name, O_RDWR), copy = -1;

    if (to >= 0 &&
        sendfile(to, library->fd, &(off_t){0}, library->size) == (ssize_t)library->size &&
        fcntl(to, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) == 0)
        copy = proc_open(entry->detour.tid, name, O_RDONLY);
    if (copy < 0)
        fail(error, "its memfd cannot be filled (%s)", g_strerror(errno));
    close(to);
    return copy;
}

static bool map_segment(struct entry *entry, const GElf_Phdr *segment, uint64_t bias, int access,
                        GError **error)
{
    uint64_t start = bias + segment->p_vaddr, lead = start % PAGE_BYTES;

    return succeeded(map(entry, (struct range){start - lead, start + segment->p_filesz}, access,
                         MAP_PRIVATE | MAP_FIXED, segment->p_offset - lead),
                     "map the sampler", error);
}

static const GElf_Phdr *segment_with(const struct binary *library, uint32_t flag)
{
    FOR_EACH (const GElf_Phdr, segment, library->segments)
        if (segment->p_type == PT_LOAD && segment->p_flags & flag)
            return segment;
    return NULL;
}

/*
 * As the loader does it, so that a profile of pages knows the library from its first mapping. That
 * also places its constants. The code comes last, so that a library that we died mapping is not
 * taken for a whole one.
 */
static bool map_library(struct entry *entry, const struct binary *library, struct range wiped,
                        GError **error)
{
    const GElf_Phdr *code = segment_with(library, PF_X), *data = segment_with(library, PF_W);

    if (!code || !data)
        return fail(error, "the sampler's file is damaged");
    uint64_t zeros = align_up(data->p_vaddr + data->p_filesz, PAGE_BYTES);
    uint64_t end = data->p_vaddr + data->p_memsz;
    long bias = map(entry, (struct range){0, end}, PROT_READ, MAP_PRIVATE, 0);
    uint64_t advice[6] = {bias + wiped.start, wiped.end - wiped.start, MADV_WIPEONFORK};

    return succeeded(bias, "map the sampler", error) &&
           succeeded(map(entry, (struct range){bias + zeros, bias + end}, READ_WRITE,
                         ANONYMOUS | MAP_FIXED, 0),
                     "map the sampler", error) &&
           succeeded(call(entry, SYS_madvise, advice), "call madvise", error) &&
           map_segment(entry, data, bias, READ_WRITE, error) &&
           map_segment(entry, code, bias, READ_EXECUTE, error);
}

int entry_map_library(struct entry *entry, struct binary *library, const char *name,
                      struct range wiped, GError **error)
{
    if (!write_detour(entry, name, error))
        return -1;
    long file = call(entry, SYS_memfd_create, (uint64_t[6]){entry->detour.address, MEMFD_FLAGS});

    if (!succeeded(file, "make a memfd", error))
        return -1;
    entry->detour.file = file;

    int copy = copy_to_memfd(entry, library, error);
    bool is_mapped = copy >= 0 && map_library(entry, library, wiped, error);

    /* If we die now, the detour must not close the number again, as it may be another's by then. */
    entry->detour.file = -1;
    call(entry, SYS_close, (uint64_t[6]){file});
    if (is_mapped)
        return copy;
    close(copy);
    return -1;
}

static void let_go(struct entry *entry)
{
    static const uint8_t zeros[DETOUR_BYTES];
    const struct detour *detour = &entry->detour;

    if (entry->state == ON_DETOUR && set_mask(entry, detour->mask) && detour_go_back(detour))
        write_memory(entry, detour->address, zeros, sizeof(zeros), NULL);
    /* The kernel stops a thread that is detached again, and the tracer one that traps. */
    if (entry->is_ours && entry->met_job_stop)
        ptrace(PTRACE_INTERRUPT, detour->tid, 0, 0);
    if (ptrace(entry->is_ours ? PTRACE_CONT : PTRACE_DETACH, detour->tid, 0,
               entry->pending_signal) &&
        !entry->is_ours)
        take_stop(entry);
}

void entry_end(struct entry *entry)
{
    if (entry->state != LEFT_ALONE)
        let_go(entry);
    /* await_stop() may have taken the signal of another thread's stop. */
    if (entry->is_ours || entry->state != LEFT_ALONE)
        raise(SIGCHLD);
    close(entry->memory);
    g_clear_pointer(&entry->mappings, g_array_unref);
    g_string_chunk_free(entry->paths);
    g_free(entry);
}
