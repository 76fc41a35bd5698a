"""With debug data, a snapshot gives native blocks their types, and holders their members."""
import random
import re
import shutil
from pathlib import Path

import pytest

from support.build import FIXTURES, SANITIZED, fixture
from support.forms import long_form_only, short_form, sized
from support.processes import output_of, wait_until
from support.profiling import start_gated
from support.snapshots import is_at_gate, snapshot, summed

COUNT = 1500
HIDDEN = FIXTURES / "typed_heap_hidden.cc"
CXX_BUILDS = {
    "gcc": ["g++"], "gcc-dwarf4": ["g++", "-gdwarf-4", "-O0"], "clang": ["clang++"],
    "libc++": ["clang++", "-stdlib=libc++"], "type-units": ["g++", "-fdebug-types-section"],
    "no-rtti": ["g++", "-fno-rtti"], "lto": ["g++", "-flto"], "separate": ["g++"],
    "split": ["g++", "-gsplit-dwarf"], "clang-dwarf4": ["clang++", "-gdwarf-4", "-O0"],
    "jemalloc": ["g++", "-Wl,--no-as-needed", "-ljemalloc"]}


def snapshot_of(command, **options):
    target = start_gated([command])
    wait_until(lambda: is_at_gate(target.pid))
    return snapshot(target.pid, "--by", "holder,type", **options)


def holders(profile, name):
    return summed(profile.rows(type=name), "holder", "live")


def types(profile, holder):
    return summed(profile.rows(holder=holder), "type", "live")


def cxx_program(build):
    compiler, *flags = CXX_BUILDS[build]
    program = fixture("typed_heap.cc", "-std=c++17", HIDDEN, *flags, compiler=compiler)
    if build != "separate":
        return program
    output_of(["objcopy", "--only-keep-debug", program, "debug"])
    output_of(["objcopy", "--only-keep-debug", program, "other"])
    output_of(["dwz", "-m", Path("shared").resolve(), "debug", "other"])
    output_of(["objcopy", "-S", "--add-gnu-debuglink=debug", program, "typed_heap"])
    return "./typed_heap"


@short_form("gcc", "libc++")
@pytest.mark.parametrize("build", CXX_BUILDS)
def test_cxx_containers(build):
    profile = snapshot_of(cxx_program(build), program=SANITIZED)
    shop = "typed_heap:g_shop."
    kept = holders(profile, "Leaf")
    lost = {holder: kept.pop(holder) for holder in list(kept) if shop not in holder}
    assert kept == {shop + member: COUNT for member in (
        "vector deque list forward map set table hashed nested shared adopted shapes shared_shapes "
        "counted fixed optional.leaves variant erased.leaves inner.leaves hidden.leaves").split()}
    # A stale address may keep the last few rings.
    assert sum(lost.values()) == COUNT and lost["[unreachable]"] >= COUNT - 5
    assert holders(profile, "Ring")["[unreachable]"] >= COUNT - 5
    assert holders(profile, "art::Circle<unsigned long>") == {
        shop + "shapes": COUNT, shop + "shared_shapes": COUNT}
    assert types(profile, shop + "strings") == {"std::vector<std::string>": 1, "std::string": COUNT}
    assert types(profile, shop + "table") == {
        "std::unordered_map<long, std::unique_ptr<Leaf>>": COUNT + 1, "Leaf": COUNT}
    assert types(profile, shop + "counted") == {"Aligned[]": 1, "Leaf": COUNT}
    assert not [holder for holder in holders(profile, "[native]") if shop in holder]
    chains = {tuple(names[::-1]) for _, names, _ in profile.stacks()}
    assert ("typed_heap:g_shop", "shapes", "std::vector<std::unique_ptr<Shape>>",
            "art::Circle<unsigned long>", "leaf") in chains


@short_form("2")
@pytest.mark.parametrize("level", ["0", "2"])
def test_rust_containers(level):
    has_once_lock = int(output_of(["rustc", "-V"]).split(".")[1]) >= 70
    output_of(["rustc", "-g", f"-Copt-level={level}", FIXTURES / "typed_heap.rs",
               *["--cfg=has_once_lock"] * has_once_lock])
    profile = snapshot_of("./typed_heap", program=SANITIZED)

    def shop(member):
        return f"typed_heap:typed_heap::main (local shop.{member})"
    assert holders(profile, "typed_heap::Leaf") == {
        **{shop(member): COUNT for member in (
            "vector deque list table map slice shared shapes shared_shapes values chain optional "
            "cell locked").split()},
        **({"typed_heap:typed_heap::ONCE": COUNT} if has_once_lock else {})}
    assert holders(profile, "typed_heap::Circle") == {
        shop("shapes"): COUNT, shop("shared_shapes"): COUNT}
    assert types(profile, shop("strings")) == {"Vec<String>": 1, "String": COUNT}
    assert types(profile, shop("texts")) == {"Vec<Arc<str>>": 1, "Arc<str>": COUNT}
    assert types(profile, shop("values"))["String"] == COUNT
    assert types(profile, shop("table"))["HashMap<usize, Box<typed_heap::Leaf>>"] == 1
    assert not [holder for holder in holders(profile, "[native]") if "shop" in holder]


def test_c_structures():
    profile = snapshot_of(fixture("typed_heap.c"), program=SANITIZED)
    assert {row["holder"].partition("server.")[2]: types(profile, row["holder"])
            for row in profile["rows"] if ":server." in row["holder"]} == {
        "links": {"link": 20_000, "char[]": 20_000},
        "table.buckets": {"entry*[]": 1, "entry": 1000, "leaf_t": 1000},
        "bag.leaves": {"leaf_t": 1000}, "array": {"leaf_t[]": 1}, "opaque": {"[native]": 1},
        "bag": {"bag": 1}}


def test_a_stale_pointer_names_nothing():
    profile = snapshot_of(fixture("stale_pointers.cc", "-std=c++17", "-O0"))
    assert holders(profile, "Real") == {
        "stale_pointers:g_outer.owner.reals": 5 * 300 + 1,
        "stale_pointers:wait_with (local borrowed.reals)": 300}
    assert holders(profile, "Small") == {"stale_pointers:g_sized": 300}
    assert not [row for row in profile["rows"] if re.match("Alike|Large|Twin", row["type"])]


@long_form_only
def test_a_list_that_grows_at_its_head():
    target = start_gated([cxx_program("gcc"), "busy"])
    kept = holders(snapshot(target.pid, "--by", "holder,type"), "Leaf")
    assert kept["typed_heap:g_shop.list"] >= COUNT and kept["typed_heap:g_shop.forward"] >= COUNT


@pytest.mark.parametrize("seed", range(sized(3, 100)))
def test_damaged_debug_data_loses_no_block(seed):
    whole = cxx_program("gcc")
    output_of(["objcopy", "--dump-section", ".debug_info=info", whole, "unused"])
    info, chance = bytearray(Path("info").read_bytes()), random.Random(seed)
    for _ in range(10 << seed % 8):
        info[chance.randrange(12, len(info))] ^= 1 << chance.randrange(8)
    Path("info").write_bytes(info)
    shutil.copy(whole, "damaged")
    output_of(["objcopy", "--update-section", ".debug_info=info", "damaged"])
    assert (snapshot_of("./damaged", program=SANITIZED)["totals"]["live"] ==
            snapshot_of(whole)["totals"]["live"])
