"""make bench [ONLY=NAME]: runs each tests/bench/bench_NAME.py, and fails if a goal is missed."""
import importlib
import os
import platform
import sys
import tempfile
from pathlib import Path

from bench import figures
from support import processes

for variable in ("SUDO_UID", "SUDO_GID", "DEBUGINFOD_URLS"):
    os.environ.pop(variable, None)
names = [path.stem[len("bench_"):] for path in sorted(Path(__file__).parent.glob("bench_*.py"))]
print(f"Linux {platform.release()}, {os.cpu_count()} cores")
for name in sys.argv[1:] or names:
    if name not in names:
        sys.exit(f"no benchmark {name}; choose from {', '.join(names)}")
    print(f"\n== {name}")
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        try:
            importlib.import_module(f"bench.bench_{name}").run()
        finally:
            processes.end_all()
            os.chdir("/")
sys.exit(f"\nmissed: {'; '.join(figures.missed)}" if figures.missed else 0)
