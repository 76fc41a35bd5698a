#include "cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/overwrites.h"
#include "profile/first_look.h"
#include "profile/narrow.h"
#include "profile/survey.h"
#include "report/gzip.h"
#include "report/summary.h"
#include "target/launch.h"

#define READER_CHECK_NS 50000000
#define HURRIED_CHECKS 20

struct draft {
    char *destination;
    char *path;
    int fd;
};

/* What is being written, for when memory runs out. */
static struct {
    const char *draft; /* or NULL */
    int log;           /* or -1 */
    off_t log_end;
} unfinished = {.log = -1};

static void discard_unfinished(void)
{
    if (unfinished.draft)
        unlink(unfinished.draft);
    if (unfinished.log >= 0) {
        G_GNUC_UNUSED int result = ftruncate(unfinished.log, unfinished.log_end);
    }
}

static bool fail_to_write(const char *path, int cause, GError **error)
{
    return fail(error, "cannot write %s: %s; choose another place with -o", path,
                cause == ENXIO ? "nothing reads from it" : g_strerror(cause));
}

/* A device or a pipe is written in place: renaming over it would replace it. */
static bool is_stream(const char *path)
{
    struct stat status;

    return g_str_has_prefix(path, "/dev/std") || g_str_has_prefix(path, "/dev/fd/") ||
           (stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode));
}

/* Some file systems have no owners or modes, and the report matters more. */
static void give_permissions(int fd, const char *path)
{
    struct stat old;
    bool replaces = stat(path, &old) == 0;
    uid_t uid = replaces ? old.st_uid : (uid_t)-1;
    gid_t gid = replaces ? old.st_gid : (gid_t)-1;

    if (replaces)
        fchmod(fd, old.st_mode & ACCESSPERMS);
    if ((calling_user(&uid, &gid) || replaces) && fchown(fd, uid, gid) && geteuid() == 0)
        say("warning: %s will belong to root: %s", path, g_strerror(errno));
}

static bool draft_open(struct draft *draft, const char *path)
{
    char *resolved = realpath(path, NULL);

    *draft = (struct draft){g_strdup(resolved ? resolved : path), NULL, -1};
    free(resolved);
    if (!*path || g_file_test(path, G_FILE_TEST_IS_DIR) || g_str_has_suffix(path, "/")) {
        errno = *path ? EISDIR : ENOENT;
        return false;
    }
    if (access(path, W_OK) && errno != ENOENT)
        return false;
    g_autofree char *directory = g_path_get_dirname(draft->destination);

    unfinished.draft = draft->path = g_build_filename(directory, ".allocprof-XXXXXX", NULL);
    draft->fd = g_mkstemp_full(draft->path, O_WRONLY | O_CLOEXEC, 0666);
    if (draft->fd >= 0)
        give_permissions(draft->fd, path);
    return draft->fd >= 0;
}

static void draft_release(struct draft *draft)
{
    if (draft->fd >= 0) {
        unlink(draft->path);
        close(draft->fd);
    }
    unfinished.draft = NULL;
    g_free(draft->path);
    g_free(draft->destination);
}

static bool output_check(const struct output *output, GError **error)
{
    struct draft draft;

    if (!output->path)
        return true;
    if (is_stream(output->path))
        return access(output->path, W_OK) == 0 || fail_to_write(output->path, errno, error);
    bool writable = draft_open(&draft, output->path) || fail_to_write(output->path, errno, error);

    draft_release(&draft);
    return writable;
}

bool outputs_check(const struct options *options, GError **error)
{
    at_quick_exit(discard_unfinished);
    if (!overwrites_check(options, error))
        return false;
    FOR_EACH (const struct output, output, options->outputs)
        if (!output_check(output, error))
            return false;
    return true;
}

bool output_is_compressed(const struct output *output)
{
    return output->path && !output->format->is_gzip && g_str_has_suffix(output->path, ".gz");
}

/* Closes `out`. */
static bool render(FILE *out, const struct output *output, const struct subject *subject)
{
    const struct format *format = output->format;
    struct view view = *subject->view;

    if (out && output_is_compressed(output))
        out = gzip_open(out, true);
    if (!out)
        return false;
    if (output->path && !format->is_log) {
        view.top = 0;
        view.whole_names = true;
    }
    if (format == &table_format || format == &html_format)
        first_look_rank(&view, subject->profile, subject->old);
    /* The page's graph shows the holders already. */
    if (format == &table_format)
        first_look_add_holder(&view);
    g_auto(Selection) shown = profile_narrow(subject->profile, &view);

    if (subject->old) {
        g_auto(Selection) old = profile_narrow(subject->old, &view);

        format->write_diff(out, &old, &shown, &view);
    } else {
        format->write(out, &shown, &view);
    }

    bool written = fflush(out) == 0 && !ferror(out);

    return (out == stdout || fclose(out) == 0) && written;
}

/* A run has blocked the signals that would end a wait for a FIFO's reader. */
static FILE *open_stream(const char *path, bool is_hurried)
{
    sigset_t ending;
    int fd, checks = 0;

    sigemptyset(&ending);
    sigaddset(&ending, SIGTERM);
    sigaddset(&ending, SIGINT);
    while ((fd = open(path, O_WRONLY | O_APPEND | O_NONBLOCK | O_CLOEXEC)) < 0 && errno == ENXIO) {
        struct stat status;

        if (stat(path, &status) || !S_ISFIFO(status.st_mode) ||
            (is_hurried && ++checks > HURRIED_CHECKS)) {
            errno = ENXIO;
            return NULL;
        }
        is_hurried |= sigtimedwait(&ending, NULL, &(struct timespec){0, READER_CHECK_NS}) > 0;
    }
    return fd < 0 || fcntl(fd, F_SETFL, O_APPEND) ? NULL : fdopen(fd, "a");
}

bool output_is_stream(const struct output *output)
{
    return !output->path || is_stream(output->path);
}

int output_open_log(struct output *output)
{
    if (!output->path || g_str_equal(output->path, "/dev/stdout"))
        return STDOUT_FILENO;
    int fd = output->stream ? fileno(output->stream)
                            : open(output->path, O_WRONLY | O_APPEND | O_NONBLOCK | O_CLOEXEC);

    if (fd >= 0 && !output->stream && fcntl(fd, F_SETFL, O_APPEND) == 0)
        output->stream = fdopen(fd, "a");
    return fd;
}

/* Closes `fd`. A line that did not fit is taken back, or it would spoil the next as well. */
static bool append_line(int fd, const struct output *output, const struct subject *subject)
{
    unfinished.log_end = lseek(fd, 0, SEEK_END);
    unfinished.log = fd;

    bool written = render(fdopen(dup(fd), "a"), output, subject);
    int cause = errno;

    unfinished.log = -1;
    if (!written && ftruncate(fd, unfinished.log_end))
        say("warning: %s may end in half a line", output->path);
    close(fd);
    errno = cause;
    return written;
}

bool output_write(struct output *output, const struct subject *subject, GError **error)
{
    struct draft draft;

    if (!output->path)
        return render(stdout, output, subject) || errno == EPIPE ||
               fail_to_write("to stdout", errno, error);
    if (is_stream(output->path))
        return render(output->stream ? g_steal_pointer(&output->stream)
                                     : open_stream(output->path, subject->is_hurried),
                      output, subject) ||
               fail_to_write(output->path, errno, error);

    /* By name each time, so that a log that was rotated away is begun again. */
    int log =
        output->is_begun ? open(output->path, O_WRONLY | O_APPEND | O_NONBLOCK | O_CLOEXEC) : -1;

    if (log >= 0 || (output->is_begun && errno != ENOENT))
        return (log >= 0 && append_line(log, output, subject)) ||
               fail_to_write(output->path, errno, error);

    bool written =
        (draft_open(&draft, output->path) && render(fdopen(dup(draft.fd), "w"), output, subject) &&
         rename(draft.path, draft.destination) == 0) ||
        fail_to_write(output->path, errno, error);

    draft_release(&draft);
    output->is_begun = written && output->format->is_log;
    return written;
}

static int compare_outputs(const void *a, const void *b)
{
    return output_is_stream(a) - output_is_stream(b);
}

bool outputs_write(const struct options *options, const struct profile *profile, bool is_hurried)
{
    struct subject subject = {profile, NULL, &options->view, is_hurried};
    bool written = true;

    /* A stream may keep us waiting. */
    g_array_sort(options->outputs, compare_outputs);
    FOR_EACH (struct output, output, options->outputs) {
        struct output rescue = {.format = output->format->is_gzip ? &json_format : output->format};
        g_autoptr(GError) error = NULL;

        if (output_write(output, &subject, &error))
            continue;
        written = false;
        say("%s", error->message);
        /* The run cannot be repeated, so do not lose it. */
        if (output->path && output_write(&rescue, &subject, NULL))
            say("that report went to stdout instead, as %s", rescue.format->name);
    }
    say_warnings(options, profile);
    return written;
}

char *save_to_new_file(const struct profile *profile, const struct view *view)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    g_autofree char *stem = g_date_time_format(now, "allocprof-%Y%m%d-%H%M%S");
    g_autofree char *path = g_strconcat(stem, ".json", NULL);
    g_autoptr(GError) error = NULL;

    /* This run, or another, may have saved in the same second. */
    for (int number = 2; g_file_test(path, G_FILE_TEST_EXISTS); number++) {
        g_free(path);
        path = g_strdup_printf("%s-%d.json", stem, number);
    }
    return output_write(&(struct output){.path = path, .format = &json_format},
                        &(struct subject){.profile = profile, .view = view}, &error)
               ? g_strconcat("saved ", path, NULL)
               : printable(error->message);
}

int check_limits(const struct options *options, const struct profile *old,
                 const struct profile *profile)
{
    g_auto(Selection) shown = profile_narrow(profile, &options->view);
    g_auto(Selection) before = old ? profile_narrow(old, &options->view) : (Selection){0};

    return limits_check(options->limits, old ? &before : NULL, &shown, &options->view);
}

const struct format *format_on_stdout(const struct options *options)
{
    FOR_EACH (const struct output, output, options->outputs)
        if (!output->path || g_str_equal(output->path, "/dev/stdout"))
            return output->format;
    return NULL;
}

static void say_answer(const struct profile *profile)
{
    FOR_EACH (const struct survey_verdict, verdict, profile->survey->verdicts)
        say("%s", verdict->message);
    FOR_EACH_POINTER (struct diagnostic, warning, profile->quality.diagnostics)
        warning->is_said |= !survey_needs_warning(profile, warning);
}

void say_warnings(const struct options *options, const struct profile *profile)
{
    g_autofree char *estimate = estimate_note(ALL_OF(profile));

    if (format_on_stdout(options) == &table_format)
        return;
    if (profile->survey)
        say_answer(profile);
    if (estimate)
        say("note: %s", estimate);
    quality_say(&profile->quality, SAY_ALL);
}
