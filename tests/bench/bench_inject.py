"""A thousand injections into busy targets. allocprof is killed in half of them."""
import os
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from bench.figures import show
from support import processes
from support.injecting import trial

TRIALS = 1000


def fails(seed):
    folder = Path(str(seed)).resolve()
    folder.mkdir()
    os.chdir(folder)
    try:
        trial(seed)
    except Exception:
        print(f"seed {seed}: {traceback.format_exc()}", flush=True)
        return True
    finally:
        processes.end_all()
        os.chdir(folder.parent)
    return False


def run():
    with ProcessPoolExecutor(2) as workers:
        show(f"injections that failed or did harm, of {TRIALS}",
             sum(workers.map(fails, range(TRIALS))), "", at_most=0)
