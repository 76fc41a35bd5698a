#include "target/inject.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "binary/elf/symbols.h"
#include "target/errand.h"
#include "target/procfs.h"
#include "target/safe_point.h"

#define SEARCH_SECONDS 3
#define THREAD_PATIENCE_US 100000
#define ERRAND_SECONDS 10
#define THREADS_BEFORE_MAIN 8
#define FILE_SIZE_LIMIT "Max file size" /* a number or "unlimited" follows */
#define GLIBC_SIGNAL 33
#define MUSL_SIGNAL 34

/* Shared with the helper. */
struct report {
    enum {
        NO_SAFE_POINT,
        NOT_TRACED,
        FORBIDDEN,
        UNFINISHED,
        FINISHED
    } outcome;
    int cause;
    const char *call;
    struct errand errand;
};

struct job {
    struct lender lender;
    struct safe_places places;
    bool (*holds_lock)(const char *thread);
    struct cargo cargo;
    struct report *report;
};

static const struct mapping *mapping_with(const struct image *image, const char *function)
{
    FOR_EACH (const struct mapping, mapping, image->mappings)
        if (binary_function(mapping->module->binary, function))
            return mapping;
    return NULL;
}

static uint64_t address_in(const struct mapping *mapping, const char *function)
{
    uint64_t address = mapping ? binary_function(mapping->module->binary, function) : 0;

    return address ? mapping->bias + address : 0;
}

/* The one that started the program: dlmopen() loads others. */
static const struct mapping *find_libc(const struct image *image)
{
    FOR_EACH (const struct mapping, mapping, image->mappings) {
        uint64_t slot = binary_import_slot(mapping->module->binary, "__libc_start_main"), start;

        if (!slot || !image_read(image, mapping->bias + slot, &start, sizeof(start)))
            continue;
        const struct mapping *libc = last_starting_by(image->mappings, start);

        if (start == address_in(libc, "__libc_start_main"))
            return libc;
    }
    return NULL;
}

/* Before glibc 2.34 it is in libdl. */
static const struct mapping *find_dlopen(const struct image *image)
{
    const struct mapping *libc = find_libc(image);

    return address_in(libc, "dlopen") ? libc : mapping_with(image, "dlinfo");
}

static bool check_threads(const struct image *image, GError **error)
{
    g_autoptr(GArray) threads = proc_threads(image->pid);

    FOR_EACH (const pid_t, tid, threads) {
        g_autofree char *state = proc_status_text(*tid, "State");
        long tracer = proc_status(*tid, "TracerPid");

        if (tracer > 0)
            return fail(error, "process %ld traces it", tracer);
        if (state && strstr(state, "(stopped)"))
            return fail(error, "it is stopped");
        if (proc_status(*tid, "Seccomp") == SECCOMP_MODE_STRICT)
            return fail(error, "it is in seccomp's strict mode");
    }
    return true;
}

bool inject_is_possible(const struct image *image, GError **error)
{
    if (!image_is_dynamic(image))
        return fail(error, "it is a static program");
    if (image->has_shadow_stack)
        return fail(error, "it has a shadow stack");
    if (!find_libc(image))
        return fail(error, "no C library has started it");
    if (!find_dlopen(image))
        return fail(error, "it has no dlopen");
    if (mapping_with(image, "__sanitizer_get_allocated_size"))
        return fail(error, "it runs under a sanitizer");
    return check_threads(image, error);
}

static bool sees_file(const struct image *image, const char *path)
{
    g_autofree char *inside = g_strdup_printf("/proc/%d/root%s", image->thread, path);
    struct stat ours, its;

    return stat(path, &ours) == 0 && stat(inside, &its) == 0 && ours.st_dev == its.st_dev &&
           ours.st_ino == its.st_ino;
}

/* A write past its limit on the size of files would kill it. */
static bool can_use_memfd(const struct image *image, size_t size)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/root/proc/thread-self", image->thread);
    g_autofree char *limits = proc_read(image->thread, "limits");
    const char *line = limits ? strstr(limits, FILE_SIZE_LIMIT) : NULL;
    char *end = NULL;

    if (!line || lstat(path, &(struct stat){0}))
        return false;
    line += strlen(FILE_SIZE_LIMIT);
    return strtoull(line, &end, 10) >= size || end == line;
}

static bool write_errand(const struct image *image, const char *library, size_t size,
                         struct errand *errand, GError **error)
{
    const struct mapping *libc = find_libc(image), *loader = find_dlopen(image);
    const char *hook = G_STRINGIFY(SAMPLER_HOOK);

    *errand = (struct errand){
        .hook = address_in(mapping_with(image, hook), hook),
        .dlopen = address_in(loader, "dlopen"),
        .dlsym = address_in(loader, "dlsym"),
        .dlerror = address_in(loader, "dlerror"),
        .syscall = address_in(libc, "syscall"),
        .errno_location = address_in(libc, "__errno_location"),
        .file_size = can_use_memfd(image, size) ? size : 0,
        .hook_name = G_STRINGIFY(SAMPLER_HOOK),
        .memfd_name = "liballocprof-inject.so",
        /* The loader knows a file by this name, so it must be one that the program will not use. */
        .descriptor_path = "/proc/thread-self/fd/./././"};
    if (sees_file(image, library))
        g_strlcpy(errand->path, library, sizeof(errand->path));
    if (!libc || !errand->dlsym || !errand->dlerror || !errand->syscall)
        return fail(error, "its C library lacks dlsym, dlerror or syscall");
    return errand->hook || *errand->path || errand->file_size ||
           fail(error,
                "it does not see %s, and a memfd needs /proc and room under its file size limit",
                library);
}

/*
 * A process of its own, so that it carries on if we are killed or stopped: at some moments a thread
 * that was left alone would see a wait fail with EINTR.
 */
static G_GNUC_NORETURN void run_helper(const struct job *job, pid_t tid)
{
    struct report *report = job->report;

    setsid();
    close_range(0, job->lender.memory - 1, 0);
    closefrom(job->lender.memory + 1);
    alarm(ERRAND_SECONDS);

    struct borrowed *thread = borrow_seize(tid, &job->lender);

    if (!thread && errno != ESRCH && errno != ENOENT) {
        report->outcome = NOT_TRACED;
        report->cause = errno;
    }
    if (thread && stop_at_safe_point(thread, tid, &job->places, THREAD_PATIENCE_US)) {
        if ((report->call = errand_forbidden_call(tid, &job->cargo, &report->errand))) {
            report->outcome = FORBIDDEN;
        } else if (borrow_take(thread)) {
            report->outcome = UNFINISHED;
            report->cause = errand_run(thread, tid, &job->cargo, &report->errand);
            report->outcome = FINISHED;
        }
    }
    _exit(0);
}

/* Signals go to the main thread if it is free, and programs rely on that. So others come first. */
static GArray *threads_to_try(const struct image *image)
{
    GArray *threads = proc_threads(image->pid);

    if (threads->len && g_array_index(threads, pid_t, 0) == image->pid) {
        g_array_remove_index(threads, 0);
        g_array_insert_val(threads, MIN(threads->len, THREADS_BEFORE_MAIN), image->pid);
    }
    return threads;
}

static bool try_threads(const struct image *image, struct job *job, GError **error)
{
    gint64 start = g_get_monotonic_time(), end = start + (gint64)SEARCH_SECONDS * G_USEC_PER_SEC;

    while (proc_live_thread(image->pid, 0)) {
        if (g_get_monotonic_time() > end)
            return true;
        g_autoptr(GArray) threads = threads_to_try(image);

        FOR_EACH (const pid_t, tid, threads) {
            g_autofree char *name = proc_comm(*tid);

            if (job->holds_lock(name))
                continue;
            job->places.may_prolong = g_get_monotonic_time() - start > G_USEC_PER_SEC;

            pid_t helper = fork();

            if (helper < 0)
                return fail(error, "allocprof cannot fork: %s", g_strerror(errno));
            if (helper == 0)
                run_helper(job, *tid);
            waitpid(helper, NULL, 0);
            if (job->report->outcome != NO_SAFE_POINT || g_get_monotonic_time() > end)
                return true;
        }
    }
    return fail(error, "it has ended");
}

static bool explain(struct report *report, GError **error)
{
    struct errand *errand = &report->errand;

    errand->loader_error[sizeof(errand->loader_error) - 1] = '\0';
    if (report->outcome == NO_SAFE_POINT)
        return fail(error, "no thread came to a safe point within %d s", SEARCH_SECONDS);
    if (report->outcome == NOT_TRACED)
        return fail(error, "it cannot be traced (%s)", g_strerror(report->cause));
    if (report->outcome == FORBIDDEN)
        return fail(error, "its seccomp filter forbids %s, or cannot be read without CAP_SYS_ADMIN",
                    report->call);
    if (report->outcome == UNFINISHED)
        return fail(error, "its loader was still busy after %d s", ERRAND_SECONDS);
    if (report->cause == ESRCH)
        return fail(error, "it ended or was stopped meanwhile");
    if (report->cause)
        return fail(error, "it cannot map the library (%s)", g_strerror(report->cause));
    if (!errand->hook && errand->memfd_errno)
        return fail(error, "it cannot make a memfd (%s)", g_strerror(errand->memfd_errno));
    return errand->hook || fail(error, "its loader says: %s", errand->loader_error);
}

static uint64_t find_entry(const char *library)
{
    struct binary *binary = binary_open(open(library, O_RDONLY | O_CLOEXEC));
    uint64_t address = binary ? binary_function(binary, G_STRINGIFY(SAMPLER_RUN_ERRAND)) : 0;
    uint64_t offset = 0;

    if (address)
        binary_offset_of(binary, address, &offset);
    g_clear_pointer(&binary, binary_free);
    return offset;
}

static bool run_job(const struct image *image, const char *library, struct job *job, GError **error)
{
    const struct mapping *libc = find_libc(image);
    uint64_t signal_return = libc ? find_signal_return(libc->module->binary) : 0;

    if (!signal_return)
        return fail(error, "its C library has no code to return from a signal");
    job->lender.signal_return = libc->bias + signal_return;
    return write_errand(image, library, job->cargo.file_size, &job->report->errand, error) &&
           try_threads(image, job, error) && explain(job->report, error);
}

bool inject(const struct image *image, const char *library, bool (*holds_lock)(const char *thread),
            GError **error)
{
    struct job job = {.cargo = {.entry = find_entry(library), .is_musl = image_uses_musl(image)},
                      .holds_lock = holds_lock};
    g_autofree char *file = NULL;

    if (!job.cargo.entry || !g_file_get_contents(library, &file, &job.cargo.file_size, NULL))
        return fail(error, "%s is damaged", library);
    job.cargo.file = file;
    job.report =
        mmap(NULL, sizeof(*job.report), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (job.report == MAP_FAILED)
        return fail(error, "allocprof has no memory left");
    job.places = safe_places_of(image);
    job.lender.libc_signal = job.cargo.is_musl ? MUSL_SIGNAL : GLIBC_SIGNAL;
    job.lender.memory = proc_open(image->thread, "mem", O_RDWR);

    bool done = job.lender.memory < 0
                    ? fail(error, "its memory cannot be opened (%s)",
                           errno == EACCES ? "that takes CAP_DAC_OVERRIDE" : g_strerror(errno))
                    : run_job(image, library, &job, error);

    close(job.lender.memory);
    g_array_unref(job.places.code);
    munmap(job.report, sizeof(*job.report));
    return done;
}
