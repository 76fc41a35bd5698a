#include "target/errand.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "target/procfs.h"
#include "target/seccomp.h"

#define STACK_BYTES (256 << 10)
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define READ_EXECUTE (PROT_READ | PROT_EXEC)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

enum need {
    ALWAYS,
    WITH_GLIBC,
    WITH_MUSL,
    FOR_MEMFD,
    MAY_FAIL
};

/* clang-format off */
#define CALL(name, need) {#name, need, {SYS_##name, 0, {0}}}
#define CALL_WITH_ACCESS(name, access) {#name, ALWAYS, {SYS_##name, 1 << 2, {0, 0, access}}}
/* clang-format on */

/* Ours, the loader's, and those of the allocators that it calls. */
static const struct {
    const char *name;
    enum need need;
    struct system_call call;
} calls[] = {
    CALL(rt_sigreturn, ALWAYS),
    CALL_WITH_ACCESS(mmap, PROT_READ),
    CALL_WITH_ACCESS(mmap, READ_WRITE),
    CALL_WITH_ACCESS(mmap, READ_EXECUTE),
    CALL_WITH_ACCESS(mprotect, PROT_READ),
    CALL_WITH_ACCESS(mprotect, READ_WRITE),
    CALL(munmap, ALWAYS),
    CALL(read, ALWAYS),
    CALL(close, ALWAYS),
    CALL(futex, ALWAYS),
    CALL(fstat, ALWAYS),
    CALL(openat, WITH_GLIBC),
    CALL(newfstatat, WITH_GLIBC),
    CALL(pread64, WITH_GLIBC),
    CALL(open, WITH_MUSL),
    CALL(fcntl, WITH_MUSL),
    CALL(rt_sigprocmask, WITH_MUSL),
    CALL(membarrier, WITH_MUSL),
    CALL(memfd_create, FOR_MEMFD),
    CALL(write, FOR_MEMFD),
    CALL(brk, MAY_FAIL),
    CALL(madvise, MAY_FAIL),
    CALL(getrandom, MAY_FAIL),
};

const char *errand_forbidden_call(pid_t tid, const struct cargo *cargo, struct errand *errand)
{
    for (size_t i = 0; i < G_N_ELEMENTS(calls); i++) {
        enum need need = calls[i].need;

        if (need == (cargo->is_musl ? WITH_GLIBC : WITH_MUSL) ||
            seccomp_judge(tid, &calls[i].call) <=
                (need == MAY_FAIL ? SECCOMP_FAILS : SECCOMP_ALLOWS))
            continue;
        if (need != FOR_MEMFD || !(errand->hook || *errand->path))
            return calls[i].name;
        errand->file_size = 0;
    }
    return NULL;
}

static bool is_error(long result)
{
    return result < 0 && result > -4096;
}

static bool map(struct borrowed *thread, size_t size, int access, long *address)
{
    return borrow_system_call(thread, SYS_mmap, (uint64_t[6]){0, size, access, ANONYMOUS, -1},
                              address);
}

static bool unmap(struct borrowed *thread, long address, size_t size)
{
    return is_error(address) ||
           borrow_system_call(thread, SYS_munmap, (uint64_t[6]){address, size}, &address);
}

int errand_run(struct borrowed *thread, pid_t tid, const struct cargo *cargo, struct errand *errand)
{
    long code, stack;

    if (!map(thread, cargo->file_size, READ_EXECUTE, &code) ||
        !map(thread, STACK_BYTES, READ_WRITE, &stack))
        return ESRCH;
    uint64_t at = stack + STACK_BYTES - sizeof(*errand);
    int cause = is_error(code) ? (int)-code : is_error(stack) ? (int)-stack : 0;

    errand->file = code;
    if (!cause && !(borrow_write(thread, code, cargo->file, cargo->file_size) &&
                    borrow_write(thread, at, errand, sizeof(*errand)) &&
                    borrow_call(thread, code + cargo->entry, at, at)))
        cause = errno;
    if (!unmap(thread, code, cargo->file_size))
        return ESRCH;
    if (!cause && !proc_read_memory(tid, at, errand, sizeof(*errand)))
        cause = errno;
    return unmap(thread, stack, STACK_BYTES) && borrow_give_back(thread) ? cause : ESRCH;
}
