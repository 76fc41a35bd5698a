"""heap_service.cc on each allocator."""
import json

from support.build import ALLOCATORS as LINK_FLAGS, LIBRARIES, fixture
from support.processes import read_line
from support.profiling import start_gated
from support.runtimes import runtime
from support.snapshots import without_huge_pages

ALLOCATORS = ["glibc", "jemalloc", "tcmalloc", "mimalloc", "mimalloc3"]
LINKAGES = [*(name for name in LINK_FLAGS if not name.startswith("musl")), "mimalloc3",
            "tcmalloc-newest", "tcmalloc-newest-static"]
LOST_PARTS = ("Session", "Connection")


def linkage(allocator):
    """Returns the flags that link a program, and the environment that it needs."""
    if allocator == "mimalloc3":
        # That build leaves malloc to glibc, and its header defines new and delete.
        prefix = runtime("mimalloc-3")
        header, = prefix.glob("include/**/mimalloc-new-delete.h")
        return [f"-I{header.parent}", "-xc++", header, "-xnone", f"-L{prefix}/lib",
                f"-Wl,-rpath,{prefix}/lib", "-lmimalloc"], {}
    if allocator.startswith("tcmalloc-newest"):
        folder = runtime("gperftools") / "lib"
        library = "tcmalloc-static" if allocator.endswith("static") else "tcmalloc"
        return [f"-L{folder}", f"-Wl,-rpath,{folder}", *LINK_FLAGS[library][1]], {}
    if allocator == "mimalloc-static":
        runtime("mimalloc")
    _, flags, preload = LINK_FLAGS[allocator]
    return flags, {"LD_PRELOAD": str(LIBRARIES / preload)} if preload else {}


def service_program(allocator, local=False, stripped=False):
    """Returns the program and its environment. The source is compiled once for all allocators."""
    compiled = fixture("heap_service.cc", "-c", *["-DLOCAL"] * local, name="heap_service.o")
    flags, env = linkage(allocator)
    return fixture(compiled, *flags, *["-s"] * stripped, compiler="g++"), env


class Service:
    """A running heap_service.cc, idle at first. Its source lists the orders."""

    def __init__(self, allocator, mib=32, workers=4, env=None, **build):
        self.program, needed = service_program(allocator, **build)
        self.allocator = allocator
        self.process = start_gated([self.program, mib, workers], env={**needed, **(env or {})},
                                   preexec_fn=without_huge_pages)
        self.pid = self.process.pid

    def ask(self, order):
        self.process.stdin.write(f"{order}\n".encode())
        return read_line(self.process.stdout)

    def tell(self, order):
        assert self.ask(order) == "ready\n"

    def ledger(self):
        """{part: {"blocks": N, "bytes": N}}, in usable bytes."""
        return json.loads(self.ask("ledger"))

    def in_use(self):
        """By the allocator's own statistics. Ask after a snapshot, as mimalloc tidies up for it."""
        statistics = json.loads(self.ask("stats"))
        assert self.allocator.startswith(statistics["allocator"]), statistics
        return statistics["in_use"]
