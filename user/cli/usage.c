#include "cli/options.h"

#define VERSION "0.1.0"

const char usage[] =
    "Usage: allocprof [OPTIONS] -p PID[,PID...]      attach to running processes\n"
    "       allocprof [OPTIONS] -a                   all in this PID namespace\n"
    "       allocprof [OPTIONS] -- COMMAND [ARG...]  start a command and follow it\n"
    "       allocprof report [OPTIONS] FILE          show a saved JSON profile again\n"
    "       allocprof diff [OPTIONS] OLD NEW         what grew and shrank between two\n"
    "       allocprof doctor [-p PID]                what works here, and the fixes\n"
    "\n"
    "When:\n"
    "  -d, --duration TIME  stop after 10, 500ms or 2m (default: Ctrl-C or exit)\n"
    "  -i, --interval TIME  also print the table so far at this interval\n"
    "\n"
    "Report:\n"
    "      --by KEY,...     region (default), type, line, module, thread, process,\n"
    "                       container, size\n"
    "  -m, --metric NAME    sort key and weight: bytes (default), allocs, frees,\n"
    "                       live, live-bytes, peak-bytes, temporary, retains,\n"
    "                       releases, tasks, balance\n"
    "  -n, --top N          rows in a table (default 20, 0 for all)\n"
    "      --cumulative     a region includes its callees\n"
    "      --skip GLOB      charge matching functions' allocations to their callers\n"
    "  -f, --format NAME    table (default), folded, json, csv, pprof, html\n"
    "  -o, --output FILE    repeatable; FILE ends in .txt, .folded, .json, .csv,\n"
    "                       .pb.gz or .html, or use -f; a further .gz compresses\n"
    "      --listen [HOST:]PORT  serve pprof profiles and Prometheus metrics;\n"
    "                       HOST is 127.0.0.1 unless given\n"
    "  On a terminal, -p and -a without -d, -i, -f or -o open the live view.\n"
    "\n"
    "What:\n"
    "      --no-frees       entry probes only: cheaper, with no live or peak figures\n"
    "      --no-follow      leave the target's children alone\n"
    "      --gc-only        a runtime's GC figures, with no allocation probes\n"
    "      --runtime LIST   auto (default), or some of native,python,swift,julia\n"
    "      --comm GLOB      with -a: only processes of this name\n"
    "      --cgroup PATH    with -a: only processes in or below this control group\n"
    "      --as-root        under sudo, run COMMAND as root and not as you\n"
    "      --force-frees    use return probes even in Julia, or where seccomp makes them fatal\n"
    "\n"
    "Per call:\n"
    "      --region FUNCTION  percentiles over the calls of a function; repeatable\n"
    "      --limit REGION:METRIC:PERCENTILE=MAX  like parse:allocs:p99=3; repeatable\n"
    "\n"
    "Cheaper, with estimates:\n"
    "      --max-overhead PERCENT  probe in bursts, within this share of CPU time\n"
    "      --sample BYTES   sample inside the target, once in so many bytes (512K)\n"
    "\n"
    "Capacity:\n"
    "      --max-blocks N     live blocks (default 3145728)\n"
    "      --max-stacks N     stacks of running processes (default 131072)\n"
    "      --max-processes N  running processes (default 32768)\n"
    "      --max-rows N       stacks kept of ended processes (default 100000)\n"
    "\n"
    "  -h, --help, --version\n"
    "\n"
    "Exit status: 0 success, 1 failure, 2 usage, 3 a limit exceeded; or that of a\n"
    "COMMAND that failed.\n";

bool answer_inquiry(const struct options *options)
{
    if (options->help)
        fputs(usage, stdout);
    else if (options->version)
        puts("allocprof " VERSION);
    return options->help || options->version;
}
