"""PYTHONPATH=tests python3 -m support.incidents NAME [COMMAND...]: stages one incident.

Runs the command with the word PID replaced. Without one, prints the PID and waits for Ctrl-C.
"""
import signal
import subprocess
import sys

from support.incidents import INCIDENTS

if len(sys.argv) < 2 or sys.argv[1] not in INCIDENTS:
    sys.exit(f"{__doc__}\nNames: {' '.join(INCIDENTS)}")
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda *_: sys.exit())
with INCIDENTS[sys.argv[1]].staged() as pid:
    if len(sys.argv) == 2:
        print(pid, flush=True)
        signal.pause()
    status = subprocess.call([str(pid) if word == "PID" else word for word in sys.argv[2:]])
sys.exit(status)
