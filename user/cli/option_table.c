#include "cli/option_table.h"

#include "cli/options.h"

#define AT(field) offsetof(struct options, field)

/* clang-format off */
const struct option_spec option_table[] = {
    {.help = "Target"},
    {"pid", 'p', "PID,...", parse_pids, AT(request.pids), FOR_PROFILE | FOR_SNAPSHOT | FOR_WHY,
     "attach to running processes, and follow their new children", .complete = "_allocprof_pids"},
    {"all", 'a', NULL, set_flag, AT(request.all), FOR_PROFILE,
     "profile every process in this PID namespace",
     .details = "Every process that maps a probed file pays for the probes, reported or not. "
                "Once one pays over a tenth of its CPU time, the run goes on in bursts, without frees."},
    {"exact", 0, NULL, set_flag, AT(wishes.exact), FOR_PROFILE,
     "with -a: no budget, whatever it costs the machine",
     .details = "A metric that needs frees, --by holder, --last, --limit, --region and --oom-dir imply it."},
    {"comm", 0, "GLOB", set_text, AT(request.comm), FOR_PROFILE,
     .help = "with -a: report only processes of this name"},
    {"cgroup", 0, "PATH", set_text, AT(request.cgroup), FOR_PROFILE,
     "with -a: report only processes in or below this control group",
     .details = "PATH may also be a container's ID, a Kubernetes pod's UID or a systemd unit.", .complete = "_filedir -d"},
    {"as-root", 0, NULL, set_flag, AT(request.as_root), FOR_PROFILE,
     .help = "under sudo, run COMMAND as root and not as you"},
    {"children", 0, NULL, set_flag, AT(request.children), FOR_PROFILE | FOR_SNAPSHOT | FOR_WHY,
     "with -p, also the children that run already; with COMMAND, go on until its last has ended",
     .details = "Use it for the master of a server, and for a daemon."},
    {"no-follow", 0, NULL, clear_flag, AT(request.follow), FOR_PROFILE | FOR_WHY,
     .help = "leave the target's children alone"},
    {"runtime", 0, "NAME,...", parse_runtimes, AT(wishes.runtimes), FOR_PROFILE,
     "what to probe (default auto)", .words = runtime_words},

    {.help = "Time"},
    {"duration", 'd', "TIME", parse_time, AT(request.duration_us), FOR_PROFILE | FOR_WHY,
     "stop after 10, 500ms or 1m30s (default: at Ctrl-C or exit)",
     .details = "why watches for 30s by default, and takes one look with -d 0."},
    {"interval", 'i', "TIME", parse_time, AT(request.interval_us), FOR_PROFILE,
     "also print the table so far at this interval", .details = "The files of -o are written then too, as they are at SIGUSR1. jsonl gets one more line."},

    {.help = "Report"},
    {"by", 0, "KEY,...", parse_keys, AT(view), FOR_ALL, "what a row is (default region)",
     "With -a or several PIDs the default is process,region. Threads and sizes are recorded only "
     "if they are named here. So are holders, by a scan of the target's memory when profiling "
     "ends. A snapshot's default is type.", .words = key_words},
    {"metric", 'm', "NAME", parse_metric, 0, FOR_ALL,
     "the counter that sorts rows and weighs stacks (default bytes)", .words = metric_words},
    {"top", 'n', "N", parse_count, AT(view.top), FOR_ALL | FOR_WHY, "rows in a table (default 20, 0 for all)",
     .details = "It limits /metrics and jsonl too. Other files hold every row."},
    {"cumulative", 0, NULL, set_flag, AT(view.cumulative), FOR_ALL,
     "a region includes its callees", .details = "Recursion counts once."},
    {"skip", 0, "GLOB", add_text, AT(view.skip), FOR_ALL | FOR_WHY,
     .help = "charge matching functions' allocations to their callers; repeatable"},
    {"own-code", 0, NULL, set_flag, AT(view.own_code), FOR_ALL,
     "charge installed libraries and packages to the code that calls them",
     .details = "An event with no other frame stays where it is."},
    {"debug-dir", 0, "DIR", add_text, AT(debug_dirs), FOR_ALL | FOR_WHY,
     "also look for debug files anywhere below DIR; repeatable",
     .details = "They are matched by build ID, and may be unstripped copies. The servers in "
                "DEBUGINFOD_URLS are asked too, if that is set.", .complete = "_filedir -d"},
    {"running", 0, NULL, set_flag, AT(view.running), FOR_ALL,
     .help = "leave out processes that have ended"},
    {"last", 0, "TIME", parse_time, AT(view.last_us), FOR_ALL & ~FOR_SNAPSHOT,
     "live and resident bytes become their change over the final TIME", .details = "They are then the default metric."},
    {"format", 'f', "NAME", parse_format, AT(format), FOR_ALL | FOR_WHY,
     "the report's format (default table)", .words = format_words},
    {"output", 'o', "FILE", add_output, AT(outputs), FOR_ALL | FOR_WHY,
     "write a report to FILE; repeatable. Without -f, FILE ends in .txt, .folded, .json, .jsonl, .csv, "
     ".pb.gz or .html; a further .gz compresses",
     "It is written whole or not at all. Under sudo it belongs to the calling user. One that "
     "replaces a file keeps that file's mode.", .complete = "_filedir"},
    {"oom-dir", 0, "DIR", set_text, AT(oom_dir), FOR_PROFILE,
     "save a profile there of each process that the kernel kills for want of memory",
     .details = "Open one with 'allocprof report --last 10s FILE'.", .complete = "_filedir -d"},
    {"listen", 0, "[HOST:]PORT", parse_address, AT(listen), FOR_PROFILE,
     "serve pprof profiles and Prometheus metrics; HOST is 127.0.0.1 unless given",
     .details = "The routes are /debug/pprof/allocs, /debug/pprof/heap and /debug/pprof/resident, "
                "each with an optional ?seconds=N, and /metrics. There is no authentication and no encryption."},

    {.help = "Calls and limits"},
    {"region", 0, "FUNCTION", add_region, AT(request.regions), FOR_PROFILE,
     "percentiles over the calls of a native function; repeatable",
     .details = "Regions that a program marks itself are measured without it."},
    {"limit", 0, "[GLOB:]METRIC[:PERCENTILE]=MAX", add_limit, AT(limits), FOR_ALL | FOR_WHY,
     "exit with status 3 if the total, the matching rows or a region's calls are over it, as in "
     "live-bytes=10M or parse:allocs:p99=3; repeatable",
     .details = "Percentiles are by nearest rank. In diff it limits growth, as in bytes=+1M or "
                "bytes=+10%."},
    {"excuse", 0, "GLOB", add_text, AT(view.excuses), FOR_ALL,
     "leave known leaks out of leaked-bytes: those with a matching function in their stack; "
     "repeatable", .details = "GLOB may also match a type."},

    {.help = "Lower cost"},
    {"no-frees", 0, NULL, clear_flag, AT(wishes.frees), FOR_PROFILE,
     "entry probes only, with no live or peak figures", .details = "Failed requests count too."},
    {"max-overhead", 0, "PERCENT", parse_percent, AT(wishes.max_overhead), FOR_PROFILE,
     "estimate from bursts of probing, within this share of the target's CPU time",
     .details = "Counters that need frees are left out."},
    {"sample", 0, "BYTES", parse_sample_size, AT(wishes.sample_bytes), FOR_PROFILE,
     "estimate by sampling inside the target, once in so many bytes, such as 512K",
     .details = "It sees native and Python allocations, live ones included."},
    {"inject", 0, NULL, set_flag, AT(wishes.inject), FOR_PROFILE,
     "with --sample and -p: load the sampler into a process that lacks it",
     .details = "The next thread that allocates is held for a few milliseconds, and the library stays in the "
                "process, idle, afterwards."},
    {"pages", 0, NULL, set_flag, AT(wishes.pages), FOR_PROFILE,
     "resident memory by the stack that first touched it, in any program",
     .details = "Alone it uses no uprobe. With --sample or --max-overhead, both run."},
    {"gc-only", 0, NULL, set_flag, AT(wishes.gc_only), FOR_PROFILE,
     .help = "a runtime's GC figures, with no allocation probes"},

    {.help = "Capacity"},
    {"max-blocks", 0, "N", parse_capacity, AT(request.capacity.blocks), FOR_PROFILE,
     "live blocks (default " G_STRINGIFY(DEFAULT_BLOCKS) ")",
     .details = "Under --pages, each 2 KiB of memory counts as one; past that, pages are sampled."},
    {"max-stacks", 0, "N", parse_capacity, AT(request.capacity.stacks), FOR_PROFILE,
     .help = "whole stacks of running processes (default " G_STRINGIFY(DEFAULT_STACKS) ")"},
    {"max-processes", 0, "N", parse_capacity, AT(request.capacity.processes), FOR_PROFILE,
     .help = "running processes (default " G_STRINGIFY(DEFAULT_PROCESSES) ")"},
    {"max-rows", 0, "N", parse_count, AT(request.max_rows), FOR_PROFILE,
     .help = "stacks kept of ended processes (default " G_STRINGIFY(DEFAULT_ROWS) ")"},
    {"max-oom-files", 0, "N", parse_count, AT(max_oom_files), FOR_PROFILE,
     .help = "the newest profiles that --oom-dir keeps (default " G_STRINGIFY(DEFAULT_OOM_FILES) ", 0 for all)"},

    {.help = "Other"},
    {"force-frees", 0, NULL, set_flag, AT(request.force_frees), FOR_PROFILE,
     .help = "where an allocator needs a return probe, use one even if that may harm the target"},
    {"help", 'h', NULL, set_flag, AT(help), FOR_ALL | FOR_WHY, .help = "print a summary of the options"},
    {"version", 0, NULL, set_flag, AT(version), FOR_ALL | FOR_WHY, .help = "print the version"},
    {0},
};
/* clang-format on */

char *option_help(const struct option_spec *option)
{
    g_autofree char *words = option->words ? join_words(option->words, ", ", ", ") : NULL;

    return g_strjoin(": ", option->help, words, NULL);
}
