"""-a among 500 processes, in a PID namespace of copied files."""
import time

from bench.figures import show
from support import inspection
from support.box import namespace_box, new_root
from support.build import fixture_on

PROCESSES, IDLE_SECONDS = 500, 10


def run():
    box = namespace_box(new_root("root"))
    allocators = ["glibc", "glibc-static", "musl", "jemalloc", "tcmalloc"]
    box.sh("mkfifo /tmp/gate")
    for allocator in allocators:
        box.root.install(fixture_on(allocator, "pairs.c")[0], f"/bin/{allocator}")
        box.sh(f"for i in $(seq {PROCESSES // len(allocators)}); do "
               f"/bin/{allocator} 0<>/tmp/gate >>/tmp/ready & done")
    box.sh(f"until [ $(wc -l </tmp/ready) = {PROCESSES} ]; do sleep 0.1; done")
    for label, options in (("-a", ""), ("-a --exact", "--exact"),
                           ("-a --max-overhead 1", "--max-overhead 1")):
        began = time.monotonic()
        profiler = box.start_profiler(f"-a {options}")
        show(f"{label}: ready", time.monotonic() - began, "s", at_most=5)
        pid = inspection.outer_pid(box.process.pid, profiler.pid)
        before = inspection.cpu_seconds(pid)
        time.sleep(IDLE_SECONDS)
        show(f"{label}: idle", 100 * (inspection.cpu_seconds(pid) - before) / IDLE_SECONDS,
             "% core", at_most=2)
        show(f"{label}: peak resident set and maps",
             (inspection.status_bytes(pid, "VmHWM") + inspection.map_bytes(pid)) / 1e6, "MB")
        assert len(profiler.stop()["processes"]) >= PROCESSES
