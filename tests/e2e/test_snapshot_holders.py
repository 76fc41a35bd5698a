"""Holders beyond a module's variables, and what each keeps alone."""
import json

import pytest

from support.build import SANITIZED, fixture
from support.forms import short_form
from support.processes import read_line, start, wait_until
from support.pythons import SCRIPTS, STEADY, VERSIONS, python
from support.runtimes import runtime
from support.snapshots import MIB, holders_of, is_at_gate, snapshot, summed

COUNT = 400
CHUNK_HEADER = 8

# The classes of registered.py that have COUNT instances, and what keeps those.
REGISTERED = {
    **dict.fromkeys(("InExitFunction", "InExitArguments", "InExitKeywords", "InExitMethod"),
                    "atexit (callbacks)"),
    "InSignal": "signal (handlers)", "InFork": "os.register_at_fork (callbacks)",
    "InCodecSearch": "codecs (registry)", "InCodecErrors": "codecs (registry)",
    "InAudit": "sys.addaudithook (hooks)", "InException": "sys.exc_info (exception)",
    "InProfiler": "sys.setprofile (function)", "InTracer": "sys.settrace (function)",
    "InLogging": "logging.root.filters", "InModules": "sys.modules",
    "InWeakCallback": "__main__.watched", "InFinalizer": "weakref.finalize._registry",
    "InContext": "__main__.REQUEST", "InThreadLocal": "__main__.tls",
    "InKey": '__main__.STATE["jobs"]', "InNestedKey": '__main__.STATE["nested"]["by user"]',
    "InLocalKey": '__main__:main (local state)["waiting"]',
    "InMapping": '__main__.mapping["pool"]', "InProxy": "__main__.proxy.sessions",
    "InOtherDict": '__main__.proxy._other["spare"]'}


def look_at(*command, by="holder", **options):
    """Returns a snapshot of the command at its gate, and what it told on the way."""
    target, told = start(command, env=STEADY), {}
    while (line := read_line(target.stdout)) != "ready\n":
        assert line, target.communicate()
        told = json.loads(line)
    wait_until(lambda: is_at_gate(target.pid))
    return snapshot(target.pid, "--by", by, **options), told


def about(size):
    return pytest.approx(size, rel=0.03)


def sizes(profile, *holders):
    """Their live and their retained bytes."""
    return tuple(sum(row[counter] for row in profile["rows"] if row["holder"] in holders)
                 for counter in ("live_bytes", "retained_bytes"))


@short_form(*VERSIONS)
@pytest.mark.parametrize("version", [*VERSIONS, "3.13.0"])
def test_registries_contexts_and_keys_are_holders(version):
    interpreter = runtime("python-3.13.0") / "bin/python" if version == "3.13.0" else \
        python(version)
    profile, _ = look_at(interpreter, SCRIPTS / "registered.py", COUNT, by="holder,type",
                         program=SANITIZED)
    assert {name: dict(holders_of(profile, name)) for name in REGISTERED} == {
        name: {holder: COUNT} for name, holder in REGISTERED.items()}
    assert holders_of(profile, "InMonitor") == (
        {} if version == "3.11" else {"sys.monitoring (callbacks)": COUNT})
    rows = {name: profile.row(type=f"__main__.{name}") for name in (*REGISTERED, "InLoop")}
    assert rows["InLoop"]["holder"].startswith("asyncio.")
    assert {name: row["retained_bytes"] for name, row in rows.items()} == {
        name: about(row["live_bytes"]) for name, row in rows.items()}
    assert profile.row(holder='registered_pools.POOLS["read-only"]', type="str")["live"] == 500


@short_form("3.13")
@pytest.mark.parametrize("version", VERSIONS)
def test_a_list_that_was_once_spare_is_not_the_interpreter_s(version):
    profile, _ = look_at(python(version), "-c", """if True:
        def parts():
            yield from (bytes(10_000) for _ in range(400))
            input("ready\\n")
        len([[] for _ in range(60)])
        b"".join(parts())""")
    top = profile["rows"][0]
    assert top["holder"].startswith("[thread ") and top["live_bytes"] > 3_000_000


@short_form("3.14")
@pytest.mark.parametrize("version", ["3.14", "3.15"])
def test_the_words_that_code_and_functions_leave_unset_hold_nothing(version):
    profile, _ = look_at(python(version), "-c", """if True:
        import ctypes, json
        KEPT = [[bytes(10_000) for _ in range(400)]]
        unique_id = id(json.dumps.__code__) + type(json.dumps.__code__).__basicsize__ - 24
        version = id(json.dumps) + type(json.dumps).__basicsize__ - 8
        for word in (unique_id, version):
            ctypes.c_void_p.from_address(word).value = id(KEPT[0])
        input("ready\\n")""")
    assert sizes(profile, "__main__.KEPT") == (about(4_000_000),) * 2


@short_form("STALE-args[0]-3.11", "ctypes.stale-args[0]-3.14", "ctypes.stale-args-3.14")
@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("where, target", [
    ("STALE", "args[0]"), ("ctypes.stale", "args[0]"), ("ctypes.stale", "args")])
def test_a_stale_word_in_an_object_neither_takes_nor_shares(version, where, target):
    profile, _ = look_at(python(version), "-c", f"""if True:
        import ctypes, sys
        try:
            raise ValueError([bytes(10_000) for _ in range(400)])
        except ValueError:
            {where} = [[[[ctypes.c_void_p(id(sys.exception().{target}))]]]]
            input("ready\\n")""")
    assert sizes(profile, "sys.exc_info (exception)") == (about(4_000_000),) * 2


@short_form("3.11", "3.13")
@pytest.mark.parametrize("version", VERSIONS)
def test_a_stale_slot_above_a_frame_s_stack_holds_nothing(version):
    profile, _ = look_at(python(version), "-c", """if True:
        import atexit
        atexit.register(print, 1, 2, 3, [bytes(10_000) for _ in range(400)])
        input("ready\\n")""")
    assert sizes(profile, "atexit (callbacks)") == (about(4_000_000),) * 2


# conda-forge has no greenlet for the newest version yet.
@short_form("3.11", "3.14")
@pytest.mark.parametrize("version", VERSIONS[:-1])
def test_a_suspended_greenlet_s_locals_are_holders(version):
    profile, told = look_at(runtime(f"greenlet-{version}") / "bin/python",
                            SCRIPTS / "greenlets.py", 50)
    assert sizes(profile, "__main__:long_poll (local rows)") == (about(told["bytes"]),) * 2
    for holder in ("__main__:main (local outer)", "__main__:current (local held)",
                   "__main__.RESULTS"):
        assert sizes(profile, holder) == (about(told["bytes"] / 50),) * 2


def test_each_part_of_a_web_application_s_state_is_a_holder():
    profile, _ = look_at(runtime("frameworks") / "bin/python", SCRIPTS / "web_state.py")
    for count, name in enumerate(
            ("api.state.sessions", "api.state.models", 'app["pool"]', "app[CACHE_KEY]"), 1):
        assert sizes(profile, f"__main__.{name}") == (about(count * MIB),) * 2


def test_a_tree_that_an_iterator_keeps_too_has_one_holder_and_is_not_retained():
    profile, told = look_at(runtime("frameworks") / "bin/python", SCRIPTS / "parsed_tree.py")
    top = profile["rows"][0]
    assert top["holder"] in ("__main__:load (local element)", "__main__:load (temporary)")
    assert top["live_bytes"] + CHUNK_HEADER * top["live"] == about(told["bytes"])
    assert top["retained_bytes"] < 0.03 * told["bytes"]


def test_arrow_s_buffers_belong_to_their_frames():
    profile, told = look_at(runtime("pandas") / "bin/python", SCRIPTS / "arrow_shared.py",
                            by="holder,type")
    assert sizes(profile, "__main__.CACHE") == (about(told["frames"]),) * 2
    live, retained = sizes(profile, "__main__.HEADS", "__main__.TAILS")
    assert live == about(told["views"]) and retained < 0.03 * live
    assert summed(profile["rows"], "type", "live_bytes")["arrow::Buffer"] == about(
        told["frames"] + told["views"])


def test_a_library_s_registry_is_not_charged_to_an_object_that_points_into_it():
    library = fixture("python/registry.c", "-shared", "-fPIC", name="libregistry.so")
    profile, _ = look_at(python("3.13"), "-c", f"""if True:
        import ctypes, json
        register_all = ctypes.CDLL("{library}").register_all
        register_all.restype = ctypes.c_void_p
        json.operator = ctypes.c_void_p(register_all(1000, 4000))
        input("ready\\n")""")
    assert sizes(profile, "libregistry.so:registry") == (about(4_000_000),) * 2


@short_form("-g0")
@pytest.mark.parametrize("debug", ["-g0", "-g"])
def test_native_blocks_that_two_holders_keep_are_not_retained(debug):
    profile, _ = look_at(fixture("sharing.cc", debug))
    for row in profile["rows"]:
        row["variable"] = row["holder"].removeprefix("sharing:").partition(".")[0]
    live, retained = (summed(profile["rows"], "variable", counter)
                      for counter in ("live_bytes", "retained_bytes"))
    for pair in (("by_id", "by_name"), *((name, f"{name}_too") for name in (
            "slots", "made", "given", "documents", "arcs"))):
        assert sum(live[name] for name in pair) == about(2_000_000), pair
        assert sum(retained[name] for name in pair) < 0.03 * 2_000_000, pair
    # No stale pointer, back pointer or weak_ptr shares a structure.
    for name in ("shards", "models", "server", "watched", "store", "buffer"):
        assert (live[name], retained[name]) == (about(2_000_000),) * 2, name
