"""Where things are, and fixtures compiled on demand."""
import contextlib
import hashlib
import os
from pathlib import Path

from support.processes import output_of
from support.runtimes import CACHE, runtime

REPOSITORY = Path(__file__).resolve().parents[2]
FIXTURES = REPOSITORY / "tests/fixtures"
BUILD = Path(os.environ.get("ALLOCPROF_BUILD", REPOSITORY / "build"))
ALLOCPROF = BUILD / "allocprof"
SANITIZED = BUILD / "sanitized/allocprof"
SWITCHABLE = BUILD / "bench/allocprof"
SAMPLER = BUILD / "liballocprof-sample.so"
INJECTED_SAMPLER = BUILD / "liballocprof-inject.so"
LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")

# Without frame pointers, as distributions build; and with every call left in.
FLAGS = ["-O2", "-g", "-fomit-frame-pointer", "-fno-builtin", "-fno-optimize-sibling-calls",
         "-pthread", "-D_GNU_SOURCE"]

_STATIC_CXX = ["-Wl,-Bdynamic", "-lstdc++", "-lm"]
_KERNEL_HEADERS = ["-idirafter/usr/include", "-idirafter/usr/include/x86_64-linux-gnu"]
# name: (compiler for C, link flags, preloaded library)
ALLOCATORS = {
    "glibc": ("gcc", [], None),
    "glibc-static": ("gcc", ["-static"], None),
    "musl": ("musl-gcc", _KERNEL_HEADERS, None),
    "musl-static": ("musl-gcc", ["-static", *_KERNEL_HEADERS], None),
    "jemalloc": ("gcc", ["-ljemalloc"], None),
    "jemalloc-preloaded": ("gcc", [], "libjemalloc.so.2"),
    "jemalloc-static": ("gcc", ["-u", "malloc", "-l:libjemalloc_pic.a", *_STATIC_CXX], None),
    "tcmalloc": ("gcc", ["-ltcmalloc"], None),
    "tcmalloc-preloaded": ("gcc", [], "libtcmalloc_minimal.so.4"),
    "tcmalloc-static": ("gcc", ["-u", "malloc", "-l:libtcmalloc_minimal.a", *_STATIC_CXX], None),
    "mimalloc": ("gcc", ["-Wl,--no-as-needed", "-lmimalloc"], None),
    "mimalloc-preloaded": ("gcc", [], "libmimalloc.so.2"),
    "mimalloc-static": ("gcc", [CACHE / "mimalloc/static.o"], None),
}


def fixture(source, *flags, compiler=None, name=None):
    """Compiles tests/fixtures/SOURCE, unless that was done before with the same inputs."""
    source = FIXTURES / source
    command = [compiler or ("g++" if source.suffix == ".cc" else "gcc"), *FLAGS, source, *flags]
    inputs = [source, *sorted(FIXTURES.glob("*.h")), *sorted(REPOSITORY.glob("user/lib/**/*.h"))]
    digest = hashlib.sha1(repr(command).encode() + b"".join(p.read_bytes() for p in inputs))
    program = BUILD / "fixtures" / digest.hexdigest()[:12] / (name or source.stem)
    if not program.exists():
        program.parent.mkdir(parents=True, exist_ok=True)
        # Tests run side by side, and none may start a file that another is writing.
        draft = program.with_name(f"{program.name}.{os.getpid()}")
        output_of([*command, "-o", draft])
        with contextlib.suppress(FileExistsError):
            os.link(draft, program)
        draft.unlink()
    return program


def fixture_on(allocator, source, *more_flags):
    """Returns the program and the environment that it needs."""
    compiler, flags, preload = ALLOCATORS[allocator]
    if allocator == "mimalloc-static":
        runtime("mimalloc")
    program = fixture(source, *flags, *more_flags,
                      compiler=None if source.endswith(".cc") else compiler)
    return program, {"LD_PRELOAD": str(LIBRARIES / preload)} if preload else {}


def rust_keeper(allocator):
    """global_mimalloc.rs, on "mimalloc" or on "malloc"."""
    flags = ["--cfg", "on_malloc"]
    if allocator == "mimalloc":
        source = runtime("mimalloc")
        output_of(["gcc", "-O2", "-DNDEBUG", "-fPIC", f"-I{source}/include", "-c",
                   source / "src/static.c"])
        flags = ["-Clink-arg=static.o", "-Clink-arg=-lc"]
    output_of(["rustc", "-O", "-g", *flags, FIXTURES / "global_mimalloc.rs"])
    return Path("global_mimalloc").resolve()


def go_program(name, sources, *flags, cgo=False, release=None, compiler="gcc"):
    """`release` names a runtime, whose cache has the standard library compiled."""
    program = Path(name).resolve()
    go, cache = ((runtime(release) / "bin/go", runtime(release) / "cache") if release
                 else ("go", BUILD / "fixtures/go-cache"))
    output_of([go, "build", "-buildvcs=false", *flags, "-o", program,
               *(FIXTURES / "go" / source for source in sources)],
              env={"CGO_ENABLED": str(int(cgo)), "CC": compiler, "GOCACHE": str(cache)})
    return program


def go_fixture(cgo):
    return go_program("go-cgo" if cgo else "go-pure", ["main.go", "cgo.go" if cgo else "pure.go"],
                      cgo=cgo)
