/* allocprof doctor: what works on this kernel and for a process, and the fix for what does not. */
#include <inttypes.h>
#include <sys/utsname.h>

#include "cli/commands.h"
#include "cli/options.h"
#include "cli/values.h"
#include "probe/bell.h"
#include "probe/capabilities.h"
#include "probe/meters.h"
#include "probe/support.h"
#include "probe/thread_list.h"
#include "probe/trial.h"
#include "runtime/language.h"

static void finding(const char *verdict, const char *format, ...) G_GNUC_PRINTF(2, 3);

static void finding(const char *verdict, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    g_autofree char *safe = printable(text);
    va_end(arguments);
    printf("%-4s  %s\n", verdict, safe);
}

static bool check_machine(void)
{
    static const struct {
        bool (*check)(GError **error);
        const char *success;
    } checks[] = {
        {check_privilege, "running with the privilege that probes need"},
        {check_btf, "the kernel has BTF"},
        {check_uprobes, "the kernel has uprobes"},
        {check_proc, "/proc shows this PID namespace"},
    };
    bool healthy = true;

    for (size_t i = 0; i < G_N_ELEMENTS(checks); i++) {
        g_autoptr(GError) error = NULL;

        healthy &= checks[i].check(&error);
        finding(error ? "FAIL" : "ok", "%s", error ? error->message : checks[i].success);
    }
    g_autoptr(GPtrArray) losses = missing_abilities();

    FOR_EACH_POINTER (const char, loss, losses)
        finding("note", "%s", loss);
    return healthy;
}

static bool check_code(struct kernel *kernel, const struct bpf_code *code)
{
    g_autoptr(GError) error = NULL;

    if (kernel_load(kernel, code, &error))
        finding("ok", "the %s programs load", code->name);
    else
        finding("FAIL", "%s", error->message);
    return !error;
}

static bool check_thread_lister(void)
{
    struct thread_lister *lister = thread_lister_new();
    bool loads = lister != NULL;

    finding(loads ? "ok" : "FAIL",
            loads ? "the threads programs load"
                  : "the threads programs do not load, so a scan for holders lacks "
                    "registers; ALLOCPROF_DEBUG=1 shows why");
    thread_lister_free(lister);
    return loads;
}

static bool check_programs(struct kernel *kernel)
{
    bool healthy = check_code(kernel, &clock_code);

    healthy &= check_code(kernel, &bell_code);
    healthy &= check_thread_lister();
    for (const struct source *const *source = all_sources; *source; source++)
        healthy &= check_code(kernel, (*source)->code);
    for (const struct language *const *language = languages; *language; language++)
        healthy &= !(*language)->source.code || check_code(kernel, (*language)->source.code);
    return healthy;
}

static bool check_probes(void)
{
    g_autoptr(GError) error = NULL;
    /* With every setting on, the verifier has to check all of each program. */
    struct config config = {
        .all = true,
        .follow = true,
        .by_thread = true,
        .by_size = true,
        .frees_may_end = true,
        .loads_all = true,
        .parts = {.pages = {.max_spans = 1, .announces_code = true}, .budget.is_metered = true}};
    struct kernel *kernel = kernel_open((struct capacity){1, 1, 1}, config, NULL, &error);
    struct trial trial;

    if (!kernel || !run_trial(kernel, false, &trial, &error)) {
        finding("FAIL", "%s", error->message);
        kernel_free(kernel);
        return false;
    }
    finding("ok", "an empty probe costs %.0f ns, or %.0f ns where it must be single-stepped",
            trial.emulated_ns, trial.stepped_ns);
    if (kernel_has_multi_links(kernel))
        finding("ok", "the kernel has multi-links");
    else
        finding("note", "no sound multi-links: each probe takes about 0.1 s to remove; Linux 6.10 "
                        "and later are faster");
    if (trial.returns_kill_under_seccomp)
        finding("note", "return probes kill processes under seccomp, so the few allocators that "
                        "need one go without; upgrade the kernel, or use --force-frees");
    else
        finding("ok", "return probes are safe under seccomp");
    bool healthy = check_programs(kernel);

    kernel_free(kernel);
    return healthy;
}

static bool has_section(const struct binary *binary, const char *name)
{
    return binary_section(binary, name, NULL) ||
           (binary->debug && binary_section(binary->debug, name, NULL));
}

static bool has_unwind_data(const struct binary *binary)
{
    uint64_t covered = 0;
    GElf_Shdr text;

    FOR_EACH (const struct range, function, binary->functions)
        covered += function->end - function->start;
    return binary_section(binary, ".text", &text) ? covered > text.sh_size / 4 : covered > 0;
}

static void describe_file(const struct module *module)
{
    guint stepped = 0;

    if (!module->probes)
        return;
    FOR_EACH (const struct probe, probe, module->probes) {
        stepped += probe->cookie.flags / SITE_STEPPED;
        if (probe->on_return)
            finding("note",
                    "%s: %s jumps to code that cannot be followed, and has a return probe there",
                    module->name, probe->on_return);
        if (getenv("ALLOCPROF_DEBUG"))
            fprintf(stderr, "%s+0x%" PRIx64 ": %s program %zu, cookie %016llx\n", module->name,
                    probe->offset, probe->program.code->name, probe->program.member,
                    probe->cookie.bits);
    }
    if (module->counts_events)
        finding("ok", "%s: %u probes, %u of them single-stepped", module->name, module->probes->len,
                stepped);
    if (!has_unwind_data(module->binary))
        finding("note",
                "%s has little or no .eh_frame, so stacks may end in it; build it with "
                "-fasynchronous-unwind-tables",
                module->name);
    /* Most libraries are in no row, and a profile names the one whose lack of names matters. */
    if (!strstr(module->name, ".so") && !module->skips_dwarf &&
        !has_section(module->binary, ".debug_line"))
        finding("note", "%s has %s; install its debug symbols", module->name,
                has_section(module->binary, ".symtab") ? "no line numbers"
                                                       : "names only for exported functions");
}

static bool check_process(GArray *pids)
{
    struct request request = {.pids = pids,
                              .plan = plan_resolve(&DEFAULT_WISHES),
                              .follow = true,
                              .capacity = {1, 1, DEFAULT_PROCESSES},
                              .only_inspect = describe_file};
    struct outcome outcome = {0};
    g_autoptr(GError) error = NULL;

    if (!collect(&request, &outcome, &error)) {
        finding("FAIL", "%s", error->message);
        return false;
    }
    FOR_EACH_POINTER (const struct diagnostic, each, outcome.profile->quality.diagnostics)
        finding("note", "%s", each->message);
    finding("note", "probes can leave a page named [uprobes] until the process execs; CRIU cannot "
                    "checkpoint a process that has one");
    profile_free(outcome.profile);
    return true;
}

int run_doctor(int argc, char **argv, GError **error)
{
    g_autoptr(GArray) pids = ARRAY_OF(pid_t);
    struct utsname system;

    if (argc == 2 && (g_str_equal(argv[1], "-h") || g_str_equal(argv[1], "--help")))
        return !answer_inquiry(&(struct options){.help = true});
    if (argc != 1 && (argc < 3 || !(g_str_equal(argv[1], "-p") || g_str_equal(argv[1], "--pid"))))
        return fail_usage(error, "doctor takes only -p PID; see --help");
    for (int i = 2; i < argc; i++)
        if (!parse_pids("-p", argv[i], &pids, error))
            return STATUS_USAGE;
    uname(&system);
    printf("Linux %s on %s\n", system.release, system.machine);
    return check_machine() && check_probes() && (pids->len == 0 || check_process(pids))
               ? STATUS_OK
               : STATUS_FAILURE;
}
