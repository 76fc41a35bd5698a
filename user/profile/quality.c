#include "profile/quality.h"

#include "error.h"
#include "profile/advice.h"

#define MAX_OF_A_KIND 1000 /* a service meets ever more processes and files */

enum trait {
    PER_POLL = 1, /* it holds a running count, or may stop being true */
    URGENT = 2,
    ESTIMATE = 4, /* some figures are estimates because of it */
};

/* The names are released. Without advice here, each message brings its own. */
static const struct {
    const char *name;
    unsigned traits;
    const char *advice;
} kinds[] = {
    [DIAG_LOST_STACKS] = {"lost-stacks", PER_POLL, "raise --max-stacks"},
    [DIAG_SHORT_STACKS] = {"short-stacks", PER_POLL, "raise --max-stacks"},
    [DIAG_LOST_BLOCKS] = {"lost-blocks", PER_POLL | ESTIMATE, "raise --max-blocks"},
    [DIAG_LOST_PROCESSES] = {"lost-processes", PER_POLL, "raise --max-processes"},
    [DIAG_LOST_EVENTS] = {"lost-events", PER_POLL, "profile fewer processes at once"},
    [DIAG_LOST_CALLS] = {"lost-calls", PER_POLL, ADVICE_NO_FREES},
    [DIAG_IMPOSSIBLE_SIZES] = {"impossible-sizes", PER_POLL, "look for a negative size"},
    [DIAG_FOLDED_ROWS] = {"folded-rows", PER_POLL, "raise --max-rows"},
    [DIAG_NOT_COVERED] = {"not-covered", PER_POLL, NULL},
    [DIAG_LATE_PROBES] = {"late-probes", PER_POLL, NULL},
    [DIAG_FEW_BURSTS] = {"few-bursts", PER_POLL, NULL},
    [DIAG_DENSE_EVENTS] = {"dense-events", PER_POLL, NULL},
    [DIAG_NOTHING_SAMPLED] = {"nothing-sampled", PER_POLL, NULL},
    [DIAG_OVER_BUDGET] = {"over-budget", URGENT,
                          "add --exact to count everything, whatever it costs the machine"},
    [DIAG_SLOW_DETACH] = {"slow-detach", URGENT, "upgrade the kernel"},
    [DIAG_PROBES_REFUSED] = {"probes-refused", URGENT, "check 'allocprof doctor'"},
    [DIAG_TOO_MANY_FILES] = {"too-many-files", URGENT, "profile fewer programs at once"},
    [DIAG_LINKED_ALLOCATOR] = {"linked-allocator", URGENT, NULL},
    [DIAG_UNSAFE_RETURN_PROBES] = {"unsafe-return-probes", URGENT, NULL},
    [DIAG_DEBUGGER] = {"debugger", URGENT, "detach it before allocprof starts or ends"},
    [DIAG_STOPPED] = {"profiler-stopped", URGENT, "end allocprof rather than stop it"},
    [DIAG_NO_FREES] = {"no-frees", 0, NULL},
    [DIAG_FILTERED_PEAK] = {"filtered-peak", 0, "use -p for an exact one"},
    [DIAG_UNKNOWN_NAMES] = {"unknown-names", URGENT, NULL},
    [DIAG_UNSUPPORTED_RUNTIME] = {"unsupported-runtime", URGENT, NULL},
    [DIAG_INEXACT_RUNTIME] = {"inexact-runtime", URGENT | ESTIMATE, NULL},
    [DIAG_APPROXIMATE_PEAK] = {"approximate-peak", 0, ADVICE_RANK_BY_LIVE},
    [DIAG_APPROXIMATE_LIVE] =
        {"approximate-live", ESTIMATE,
         "start the program with -- COMMAND, or stop profiling while it is idle"},
    [DIAG_INCOMPLETE_GC] = {"incomplete-gc", ESTIMATE, "install its debug symbols"},
    [DIAG_REGION_NOT_FOUND] = {"region-not-found", PER_POLL | URGENT, NULL},
    [DIAG_REGION_NOT_FOLLOWED] = {"region-not-followed", URGENT, NULL},
    [DIAG_REGION_UNBALANCED] = {"region-unbalanced", PER_POLL | URGENT,
                                "check that each begin has its end"},
    [DIAG_REGION_OVERFLOW] = {"region-overflow", PER_POLL | URGENT, "measure fewer regions"},
    [DIAG_UNEXPLAINED_GROWTH] = {"unexplained-growth", PER_POLL, NULL},
    [DIAG_FRAGMENTATION] = {"fragmentation", PER_POLL, NULL},
    [DIAG_REPLACED_OLDER] = {"replaced-older", PER_POLL, ADVICE_LONGER},
    [DIAG_RESIZED_BLOCKS] = {"resized-blocks", PER_POLL, NULL},
    [DIAG_UNALLOCATED_GROWTH] = {"unallocated-growth", PER_POLL, NULL},
    [DIAG_COLLECTED_HEAP] = {"collected-heap", PER_POLL, NULL},
    [DIAG_EXISTING_CHILDREN] = {"existing-children", URGENT, "add --children"},
    [DIAG_NO_FULL_COLLECTION] = {"no-full-collection", PER_POLL,
                                 "profile for longer, or have it call gc.collect()"},
    [DIAG_KILLED] = {"killed", URGENT, NULL},
    [DIAG_MISSING_SYMBOLS] = {"missing-symbols", PER_POLL,
                              "install its debug symbols, or name them with --debug-dir DIR or "
                              "DEBUGINFOD_URLS; " ADVICE_CALLERS},
    [DIAG_UNWALKED_ALLOCATOR] = {"unwalked-allocator", 0, NULL},
    [DIAG_DAMAGED_HEAP] = {"damaged-heap", ESTIMATE,
                           "look again; if it stays while the process is idle, check for writes "
                           "past the end of a block"},
    [DIAG_SWAPPED_OUT] = {"swapped-out", ESTIMATE, "look at a process that is all in memory"},
    [DIAG_NO_REGISTERS] = {"no-registers", 0,
                           "run allocprof with sudo, or CAP_BPF and CAP_PERFMON"},
    [DIAG_NOT_SCANNED] = {"not-scanned", 0, NULL},
    [DIAG_NO_MAKERS] = {"no-makers", 0, NULL},
    [DIAG_CUT_SHORT] = {"cut-short", 0, NULL},
    [DIAG_THIN_EVIDENCE] = {"thin-evidence", 0, NULL},
    [DIAG_SAMPLER_BYPASSED] = {"sampler-bypassed", URGENT, NULL},
    [DIAG_FREE_LISTS] = {"free-lists", PER_POLL, NULL},
    [DIAG_NOT_INJECTED] = {"not-injected", URGENT, NULL},
    [DIAG_FIRST_TOUCH] = {"first-touch", PER_POLL, NULL},
    [DIAG_SAMPLED_PAGES] = {"sampled-pages", PER_POLL | ESTIMATE, "raise --max-blocks"},
    [DIAG_MISSING_JIT_NAMES] = {"missing-jit-names", URGENT, NULL},
    [DIAG_NOT_DOWNLOADED] = {"not-downloaded", URGENT, NULL},
    [DIAG_LEAKED] = {"leaked", 0, NULL},
    [DIAG_LAZY_FREE] = {"lazy-free", 0, NULL},
};

static const char *const method_names[METHOD_UNKNOWN] = {
    [METHOD_BURSTS] = "bursts",
    [METHOD_SAMPLING] = "sampling",
};

const char *quality_method_name(const struct quality *quality)
{
    return quality->method == METHOD_UNKNOWN ? quality->unknown_method
                                             : method_names[quality->method];
}

void quality_parse_method(struct quality *quality, const char *name)
{
    enum count_method method = METHOD_EXACT;

    while (method < METHOD_UNKNOWN && g_strcmp0(name, method_names[method]) != 0)
        method++;
    quality->method = method;
    quality->unknown_method = method == METHOD_UNKNOWN ? name : NULL;
}

struct diagnostic *quality_add(struct quality *quality, const char *kind, int pid,
                               const char *message)
{
    struct diagnostic *added = g_malloc(sizeof(*added) + strlen(message) + 1);

    *added = (struct diagnostic){.kind = kind, .pid = pid};
    g_stpcpy(added->message, message);
    g_ptr_array_add(quality->diagnostics, added);
    return added;
}

static bool is_of(const struct diagnostic *diagnostic, enum diagnostic_kind kind)
{
    return g_str_equal(diagnostic->kind, kinds[kind].name);
}

static void drop_oldest(struct quality *quality, enum diagnostic_kind kind)
{
    guint i = 0;

    while (!is_of(quality->diagnostics->pdata[i], kind))
        i++;
    g_ptr_array_remove_index(quality->diagnostics, i);
}

/* `advice` may be NULL. */
static void add_new(struct quality *quality, enum diagnostic_kind kind, int pid,
                    const char *finding, const char *advice)
{
    g_autofree char *whole = g_strjoin("; ", finding, advice, NULL);
    g_autofree char *message = printable(whole);

    if (quality_count(quality, kind) >= MAX_OF_A_KIND)
        drop_oldest(quality, kind);

    struct diagnostic *added = quality_add(quality, kinds[kind].name, pid, message);

    added->traits = kinds[kind].traits;
    added->names_pid = pid && (strstr(message, "'allocprof ") || strstr(message, "'jcmd "));
}

/* Whatever advice follows it, as a view may have taken that away. */
static struct diagnostic *find(const struct quality *quality, const char *finding)
{
    size_t length = strlen(finding);

    FOR_EACH_POINTER (struct diagnostic, known, quality->diagnostics)
        if (strncmp(known->message, finding, length) == 0 &&
            (!known->message[length] || known->message[length] == ';'))
            return known;
    return NULL;
}

static G_GNUC_PRINTF(5, 0) void add_unless_known(struct quality *quality, enum diagnostic_kind kind,
                                                 int pid, const char *advice, const char *format,
                                                 va_list arguments)
{
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    g_autofree char *finding = printable(text);
    struct diagnostic *known = find(quality, finding);

    quality->estimated |= (kinds[kind].traits & ESTIMATE) != 0;
    if (!known)
        add_new(quality, kind, pid, finding, advice);
    else if (known->pid != pid && !known->names_pid)
        known->pid = 0;
}

void diagnose(struct quality *quality, enum diagnostic_kind kind, int pid, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    add_unless_known(quality, kind, pid, kinds[kind].advice, format, arguments);
    va_end(arguments);
}

void diagnose_with(struct quality *quality, enum diagnostic_kind kind, int pid, const char *advice,
                   const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    add_unless_known(quality, kind, pid, advice, format, arguments);
    va_end(arguments);
}

void quality_reword(struct quality *quality, guint index, const char *message)
{
    struct diagnostic *reworded =
        g_realloc(quality->diagnostics->pdata[index], sizeof(*reworded) + strlen(message) + 1);

    g_stpcpy(reworded->message, message);
    reworded->names_pid = false;
    quality->diagnostics->pdata[index] = reworded;
}

int quality_count(const struct quality *quality, enum diagnostic_kind kind)
{
    int count = 0;

    FOR_EACH_POINTER (const struct diagnostic, each, quality->diagnostics)
        count += is_of(each, kind);
    return count;
}

const struct diagnostic *quality_first(const struct quality *quality, enum diagnostic_kind kind)
{
    FOR_EACH_POINTER (const struct diagnostic, each, quality->diagnostics)
        if (is_of(each, kind))
            return each;
    return NULL;
}

void quality_drop(struct quality *quality, enum diagnostic_kind kind, int pid)
{
    for (guint i = quality->diagnostics->len; i-- > 0;) {
        const struct diagnostic *each = quality->diagnostics->pdata[i];

        if (is_of(each, kind) && (pid == ANY_PID || each->pid == pid))
            g_ptr_array_remove_index(quality->diagnostics, i);
    }
}

void quality_drop_advice(struct quality *quality, const char *advice)
{
    g_autofree char *ending = g_strconcat("; ", advice, NULL);

    FOR_EACH_POINTER (struct diagnostic, each, quality->diagnostics)
        if (g_str_has_suffix(each->message, ending))
            each->message[strlen(each->message) - strlen(ending)] = '\0';
}

void quality_begin_poll(struct quality *quality)
{
    for (guint i = quality->diagnostics->len; i-- > 0;)
        if (((struct diagnostic *)quality->diagnostics->pdata[i])->traits & PER_POLL)
            g_ptr_array_remove_index(quality->diagnostics, i);
}

void quality_say(const struct quality *quality, enum urgency urgency)
{
    FOR_EACH_POINTER (struct diagnostic, each, quality->diagnostics) {
        enum urgency due = !(each->traits & URGENT)  ? SAY_ALL
                           : each->traits & PER_POLL ? SAY_ALL_URGENT
                                                     : SAY_URGENT;

        if (!each->is_said && urgency >= due)
            say("warning: %s", each->message);
        each->is_said |= urgency >= due;
    }
}
