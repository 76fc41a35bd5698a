"""bpftrace, doing the least that a heap profiler must."""
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path

from support import inspection
from support.build import LIBRARIES
from support.processes import start, wait_until

SCRIPT = """
uprobe:LIBRARY:malloc { @size[tid] = arg0; }
uretprobe:LIBRARY:malloc { @bytes[ustack] = sum(@size[tid]); @live[retval] = @size[tid]; }
uprobe:LIBRARY:free { delete(@live[arg0]); }
"""


def private_copy(name):
    """bpftrace probes every process that maps a file, so its target gets one of its own."""
    copy = Path("private", name).resolve()
    copy.parent.mkdir(exist_ok=True)
    copy.unlink(missing_ok=True)
    shutil.copy(LIBRARIES / name, copy)
    return copy, {"LD_LIBRARY_PATH": str(copy.parent)}


@contextmanager
def bpftrace(library, pid):
    tracer = start(["bpftrace", "-o", "/dev/null", "-e", SCRIPT.replace("LIBRARY", str(library))])
    wait_until(lambda: inspection.patched_bytes(pid) >= 2 or tracer.poll() is not None)
    assert tracer.poll() is None, tracer.communicate()
    yield
    tracer.send_signal(signal.SIGINT)
    tracer.communicate()
