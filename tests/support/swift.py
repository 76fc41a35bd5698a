"""Swift programs, compiled in the Debian 13 root and linked so that they run outside it too."""
import fcntl
import hashlib
import re
import shutil

from support.build import BUILD, FIXTURES, fixture
from support.processes import output_of
from support.profiling import assert_matches
from support.runtimes import runtime

WORK = BUILD / "fixtures/swift"
LEAKS = 37
RING, HELD = "Shop.Ring", "Shop.Holder<Shop.Item>"
_ENTER = ('mount -t proc proc "$0/proc" && mount --bind "$1" "$0/mnt" && shift && '
          'exec chroot "$0" env -i -C /mnt PATH=/usr/bin TMPDIR=/mnt "$@"')


def in_root(directory, *command):
    """A command line that runs in the root, with `directory` as /mnt. Its mounts are its own."""
    return ["unshare", "--mount", "--propagation", "private", "sh", "-c", _ENTER,
            runtime("debian-13"), directory, *command]


def _to_run_outside(static):
    root = runtime("debian-13")
    system = root / "usr/lib/x86_64-linux-gnu"
    # Each library is named here, since the Swift runtime's own search would find this machine's.
    words = [f"--dynamic-linker={system}/ld-linux-x86-64.so.2", "-rpath", system, "-rpath",
             BUILD / "lib", "--no-as-needed", "-lstdc++", "-lm", "-lgcc_s"]
    if not static:
        words += ["-rpath", root / "usr/libexec/swift/lib/swift/linux"]
    return [word for each in words for word in ("-Xlinker", each)]


def swift_fixture(source, *flags, marked=True, outside=True):
    """Compiles `source`, unless that was done before with the same inputs."""
    source = FIXTURES / "swift" / source
    inputs = [source, *([BUILD / "swift/Allocprof.swift"] if marked else []),
              fixture("swift/quiet.c", "-c", "-fPIC", name="quiet.o")]
    command = ["swiftc", "-g", "-parse-as-library", "-module-name", "Shop", "-module-cache-path",
               "/mnt/modules", *flags, *(["-L.", "-lallocprof"] if marked else []),
               *(_to_run_outside("-static-stdlib" in flags) if outside else [])]
    digest = hashlib.sha1(repr(command).encode() + b"".join(p.read_bytes() for p in inputs))
    directory = WORK / digest.hexdigest()[:12]
    directory.mkdir(parents=True, exist_ok=True)
    with open(directory / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (directory / source.stem).exists():
            for path in (*inputs, BUILD / "lib/liballocprof.so"):
                shutil.copy(path, directory)
            output_of(in_root(WORK, "env", "-C", directory.name, *command,
                              *(path.name for path in inputs), "-o", "draft"), timeout=600)
            (directory / "draft").rename(directory / source.stem)
    return directory / source.stem


def copy_into(root, program):
    """Puts a program and the Debian 13 libraries that it needs into a box's root."""
    loader = runtime("debian-13") / "usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2"
    root.copy(program, f"/bin/{program.name}")
    for library in re.findall(r"(/\S+) \(0x", output_of([loader, "--list", program])):
        root.copy(library)


def objects(*flags, **options):
    return [swift_fixture("objects.swift", *(flags or ["-O"]), marked=False, **options), LEAKS]


def total(rows, counter):
    return sum(row.get(counter, 0) for row in rows)


def check_leaks(profile):
    for function, kind, count in (("Shop.leakCycles(_:)", RING, LEAKS),
                                  ("Shop.leakByRetain(_:)", HELD, LEAKS + 1)):
        assert_matches(profile.row(function, type=kind),
                       {"allocs": count, "frees": 0, "live": count, "live_bytes": 24 * count})
        assert total(profile.rows(type=kind), "balance") == count
    leaking = {row["type"] for row in profile["rows"]
               if "Shop." in row["type"] and total(profile.rows(type=row["type"]), "balance")}
    assert leaking == {RING, HELD}
