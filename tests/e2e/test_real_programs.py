"""Debian's own binaries: stripped, and without frame pointers."""
import json
from pathlib import Path

import pytest

from support.forms import long_form_only
from support.processes import output_of
from support.profiling import Profiler, profile_command
from support.services import SQL, load_redis, start_redis
from support.valgrind import valgrind_allocs

FLAMEGRAPH = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"


@pytest.mark.parametrize("command", [
    ["/usr/bin/sqlite3", ":memory:", SQL],
    ["/usr/bin/jq", "-c", "map({key: .name, value: .tags}) | from_entries | length", "in.json"],
], ids=["sqlite3", "jq"])
def test_count_matches_valgrind(command):
    records = [{"name": f"n{i}", "tags": [i, "x"]} for i in range(5000)]
    Path("in.json").write_text(json.dumps(records))
    truth, = valgrind_allocs(command)
    profile, output = profile_command(command)
    assert output == output_of(command)
    allocs = profile["totals"]["allocs"]
    assert truth > 10000 and allocs == pytest.approx(truth, rel=0.001)
    whole = sum(sample["allocs"] for sample, names, cut in profile.stacks()
                if not cut and names[-2].startswith("__libc_start_main"))
    assert whole >= 0.99 * allocs


def test_redis_rows_are_its_real_callers_and_draw_as_a_flame_graph():
    server, port = start_redis()
    profiler = Profiler("-p", server.pid, "-m", "allocs", "-o", "redis.folded")
    load_redis(port, 3000)
    profile = profiler.stop()
    top = [row["region"] for row in profile["rows"][:5]]
    assert "redis-server:createEmbeddedStringObject" in top
    assert not [region for region in top if "alloc" in region]
    assert profile["quality"]["truncated_stacks"] == 0
    lines = Path("redis.folded").read_text().splitlines()
    assert sum(int(line.rpartition(" ")[2]) for line in lines) == profile["totals"]["allocs"]
    picture = output_of(["perl", FLAMEGRAPH, "redis.folded"])
    assert "<svg" in picture and "aeMain" in picture and "zmalloc" in picture


@long_form_only
def test_parallel_build_matches_valgrind():
    for name in "abc":
        Path(f"{name}.c").write_text(f"int {name}(int x) {{ return x * {ord(name)}; }}\n")
    Path("main.c").write_text("int a(int), b(int); int main(void) { return a(0) + b(0); }\n")
    Path("Makefile").write_text("app: main.o a.o b.o c.o\n\tgcc -o $@ $^\n%.o: %.c\n\tgcc -c $<\n")
    command = ["/usr/bin/make", "-B", "-j2"]
    env = {"MAKEFLAGS": "", "MAKELEVEL": "0"}
    truth = valgrind_allocs(command, env=env)
    profile, _ = profile_command(command, "--by", "process", env=env)
    assert len(profile.rows(process="cc1")) == len(profile.rows(process="as")) == 4
    assert profile["totals"]["allocs"] == pytest.approx(sum(truth), rel=0.01)
    assert profile["rows"] and profile.warnings_but("missing-symbols") == []
    largest = sorted((row["allocs"] for row in profile["rows"]), reverse=True)[:5]
    assert largest == pytest.approx(sorted(truth, reverse=True)[:5], rel=0.01)
