"""The pprof paths, held to the rules of Alloy, Pyroscope and Parca in support/scrapers.py."""
import re
import shutil
import time

import pytest

from support.build import REPOSITORY, SANITIZED, fixture
from support.processes import output_of, read_line
from support.profiling import ledgers, open_gate, start_gated
from support.pythons import python
from support.saved import pprof_totals
from support.scrapers import (GO_TYPES, Alloy, check_for_parca, check_for_pyroscope,
                              is_a_change_to_parca, scrape)
from support.serving import Launcher, Server, get
from support.shop import one_round, start_shop

EXAMPLES = REPOSITORY / "examples/fleet"


def alloy_paths():
    """As internal/component/pyroscope/scrape/target.go joins them: a "?" in a path is escaped."""
    settings = (EXAMPLES / "pyroscope.alloy").read_text()
    query = "=".join(re.search(r'params += \{"(\w+)" = \["(\w+)"\]\}', settings).groups())
    return [f"{path}?{query}" for path in re.findall(r'path += "([\w/]+)"', settings)]


def parca_paths():
    return re.findall(r"path: ([\w/]+)[\n}]", (EXAMPLES / "parca.yaml").read_text())


def alloy_for(server):
    return Alloy(server.url + alloy_paths()[0])


def test_alloy_charges_each_function_with_what_it_allocated_since():
    shop = start_shop()
    server = Server("-p", shop.pid, program=SANITIZED)
    before = one_round(shop)
    alloy = alloy_for(server)
    for _ in range(2):
        ledger = one_round(shop)
        profile, samples = alloy.push()
        assert profile.types == GO_TYPES
        assert profile.sums(samples, "inuse_space") == {"keep": ledger["keep"]["live_bytes"]}
        assert alloy.allocated["alloc_space"] == {
            name: ledger[name]["bytes"] - before[name]["bytes"] for name in ("keep", "churn")}
    kept = [sample for sample in samples if sample.locations[0].function.name == "keep"]
    assert profile.sums(kept, "alloc_objects", lambda each: each.locations[1].function.name) == {
        "login": 3, "checkout": 1}
    for path in ("allocs", "heap"):
        assert pprof_totals(f"{server.url}/debug/pprof/{path}?types=go") == {
            name: ledger["total"][name] for name in ("allocs", "bytes", "live", "live_bytes")}
    server.stop()


def test_a_frame_has_the_same_address_in_every_run_and_no_other_has_it():
    script = ("import sys\ndef f(): return [0] * 999\ndef g(): return [0] * 999\nprint('ready')\n"
              "for line in sys.stdin: kept = [eval(name)() for name in line.split()]; print()")
    runs = []
    for order in (b"f g\n", b"g f\n"):
        target = start_gated([python("3.11"), "-uSc", script])
        server = Server("-p", target.pid)
        target.stdin.write(order)
        read_line(target.stdout)
        locations = scrape(f"{server.url}/debug/pprof/allocs").locations
        assert len({each.address for each in locations} - {0}) == len(locations)
        # pprof's profile.proto.
        assert all(each.mapping.start <= each.address < each.mapping.limit
                   for each in locations if each.mapping)
        runs.append({(each.function[1:4], each.line): each.address for each in locations})
        server.stop()
    shared = runs[0].keys() & runs[1].keys()
    assert {"f", "g"} < {re.split("[.:]", function[0])[-1] for function, _ in shared}
    assert all(runs[0][frame] == runs[1][frame] for frame in shared)


def test_two_builds_of_one_file_are_two_functions_and_one_row():
    builds = [fixture("shop.c"), fixture("shop.c", "-Wl,--build-id=md5")]
    shops = [start_shop(build) for build in builds]
    server = Server("-p", shops[0].pid, shops[1].pid, "--by", "region")
    one_round(shops[1])
    truth = {re.search(r"Build ID: (\w+)", output_of(["readelf", "-n", build]))[1]:
             one_round(shop)["keep"]["bytes"] for build, shop in zip(builds, shops)}
    for query in ("", "?types=go"):
        profile = scrape(f"{server.url}/debug/pprof/heap{query}")
        assert profile.sums(profile.samples, "inuse_space",
                            lambda each: each.locations[0].mapping.build_id) == truth
        kept = [each for each in profile.locations if each.function.name == "keep"]
        assert len({each.address for each in kept}) == len({each.function for each in kept}) == 2
    assert server.stop().row("keep")["bytes"] == sum(truth.values())


def test_without_seconds_it_is_how_things_stand_now():
    shop = start_shop()
    server = Server("-p", shop.pid)
    one_round(shop)
    for path in ("allocs", "heap", "allocs?types=go", "heap?types=go"):
        asked = time.time_ns() // 1000 * 1000
        profile = scrape(f"{server.url}/debug/pprof/{path}")
        assert asked <= profile.times[0] <= time.time_ns() and not is_a_change_to_parca(profile)
        assert profile.samples
        check_for_parca(profile)
        check_for_pyroscope(profile, profile.samples)

    asked = time.time_ns()
    change = scrape(f"{server.url}/debug/pprof/allocs?seconds=1&types=go")
    assert is_a_change_to_parca(change) and change.types == GO_TYPES and not change.samples
    assert asked < change.times[0] + change.durations[0] <= time.time_ns()
    assert get(f"{server.url}/debug/pprof/allocs?types=rust") == (
        400, b"types must be go; leave it out for all of them\n")


@pytest.mark.parametrize("rows, loses_names", [(12, False), (3, True)])
def test_what_ended_processes_allocated_is_counted_once(rows, loses_names):
    launcher = Launcher("--max-rows", rows, program=SANITIZED)
    alloy, truth = alloy_for(launcher), 0
    for name in "aabacbdeaab":
        shutil.copy(fixture("many.c"), name)
        truth += ledgers(launcher.run(f"{name} 3 5"))[0]["total"]["allocs"]
        for _ in range(2):
            alloy.push()
            assert alloy.allocated["alloc_objects"].total() == truth
    # Parca does not subtract, so its totals must be whole.
    assert pprof_totals(f"{launcher.url}/debug/pprof/allocs")["allocs"] == truth
    profile = launcher.wait()
    assert len(profile["samples"]) <= rows + 1
    assert bool(profile.rows(region="[other]")) == loses_names


def test_a_new_run_is_not_subtracted_from_the_last():
    shop = start_shop()
    server = Server("-p", shop.pid)
    alloy = alloy_for(server)
    one_round(shop)
    alloy.push()
    server.stop()
    Server("-p", shop.pid, listen=server.address[1])
    ledger = one_round(shop)
    alloy.push()
    assert alloy.allocated["alloc_objects"].total() == ledger["total"]["allocs"]


@pytest.mark.parametrize("bits, padding", [(14, 0), (13, 170)], ids=["samples", "bytes"])
def test_more_stacks_than_pyroscope_takes(bits, padding):
    target = start_gated([fixture("many.c", f"-DPADDING={padding}"), bits, 1])
    server = Server("-p", target.pid)
    alloy = alloy_for(server)
    open_gate(target)
    truth = ledgers(read_line(target.stdout))[0]["total"]
    profile, samples = alloy.push()
    for type, counter in (("alloc_space", "bytes"), ("inuse_objects", "live")):
        sums = profile.sums(samples, type)
        assert sums.total() == truth[counter] and 0 < sums["[other]"] < sums["leaf"]


def test_the_example_settings_with_a_budget_and_pages():
    target = start_gated([fixture("many.c"), 1, 100000])
    server = Server("-p", target.pid, "--max-overhead", 1, "--pages")
    alloy = alloy_for(server)
    open_gate(target)
    read_line(target.stdout)
    assert alloy.push()[0].types == GO_TYPES[:2]

    # Alloy passes a custom profile on as it is.
    pages = scrape(server.url + alloy_paths()[1])
    check_for_pyroscope(pages, pages.samples)
    assert pages.types == [("resident_bytes", "bytes")]
    # glibc takes 32 bytes for a block of 16.
    assert pages.sums(pages.samples, "resident_bytes").total() == pytest.approx(
        2 * 100000 * 32, rel=0.05)
    assert len(parca_paths()) == 2
    for path in parca_paths():
        check_for_parca(scrape(server.url + path))
