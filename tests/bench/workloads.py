"""Real programs that do the same unit of work again and again, on request."""
import statistics
import time
from functools import cached_property
from pathlib import Path

from support import services
from support.build import FIXTURES
from support.processes import output_of, read_line, start
from support.runtimes import runtime
from support.services import start_redis

SQL = """create table t(a, b);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 5000)
insert into t select i, hex(i * i) from n;
create index by_b on t(b); select count(distinct upper(b)) from t;
drop table t;
"""


class Workload:
    """`wrapper` is a command that starts it, such as another profiler."""

    def cpu_seconds(self):
        tasks = Path(f"/proc/{self.pid}/task").iterdir()
        return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9

    def cost(self, units):
        """The CPU seconds of one unit."""
        before = self.cpu_seconds()
        self.work(units)
        time.sleep(0.01)  # the figure is brought up to date as it goes to sleep
        return (self.cpu_seconds() - before) / units

    @cached_property
    def unit_seconds(self):
        return statistics.median(self.cost(5) for _ in range(5))

    def units_in(self, seconds):
        return max(1, round(seconds / self.unit_seconds))

    def settle(self, program):
        """Finds the program below its wrapper, and warms it up."""
        self.work(3)
        pending = [self.process.pid]
        while Path(f"/proc/{pending[0]}/comm").read_text().strip() != program:
            pid = pending.pop(0)
            pending += map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
        self.pid = pending[0]

    def stop(self):
        self.process.communicate()


class Redis(Workload):
    name, allocator, requests = "redis", "libjemalloc.so.2", 4000

    def __init__(self, wrapper=(), env=None):
        self.process, self.port = start_redis(wrapper, env)
        self.settle("redis-server")

    def client(self, program, *arguments):
        return output_of([program, "-h", "127.0.0.1", "-p", self.port, *arguments])

    def work(self, units):
        for _ in range(units):
            self.client("redis-benchmark", "-n", self.requests, "-r", 500, "-q",
                        "-t", "set,get,lpush,lpop")

    def stop(self):
        self.client("redis-cli", "shutdown")
        super().stop()


class SmallRedis(Redis):
    """Its unit is as short as those of the others."""
    requests = 500


class Piped(Workload):
    def work(self, units):
        for _ in range(units):
            self.process.stdin.write(self.request)
            while (line := read_line(self.process.stdout)) != "done\n":
                assert line, self.process.communicate()


class Sqlite(Piped):
    name, allocator = "sqlite3", "libc.so.6"
    request = f"{SQL}select 'done';\n".encode()

    def __init__(self, wrapper=(), env=None):
        self.process = start([*wrapper, "sqlite3", ":memory:"], env=env)
        self.settle("sqlite3")


class Python(Piped):
    name, allocator = "Python", None
    request = b"\n"

    def __init__(self, wrapper=(), env=None):
        command = [runtime("memray") / "bin/python", "-B", *wrapper, FIXTURES / "service.py"]
        self.process = start(command, env={"PYTHONHASHSEED": "0", **(env or {})})
        self.settle("python")


class Django(Workload):
    """The worker of gunicorn."""
    name, allocator = "Django", None

    def __init__(self, wrapper=()):
        """`wrapper` is options for Python."""
        site = next(runtime("django").glob("lib/python*/site-packages"))
        python = [runtime("memray") / "bin/python", *wrapper, "-m", "gunicorn"]
        self.shop = services.Django(launcher=python, env={"PYTHONPATH": str(site)})
        self.pid, = self.shop.workers()
        self.work(20)

    def work(self, units):
        # Not checkout, which takes longer with each receiver that it leaks.
        self.shop.visit(5 * units, ("listing", "search", "cart"))

    def stop(self):
        self.shop.__exit__()


class Waking(Piped):
    """Four equal functions after each sleep."""
    name, request = "waking", b"\n"

    def __init__(self):
        self.process = start(["/usr/bin/python3", "-B", FIXTURES / "python/waking.py"])
        self.settle("python3")


WORKLOADS = [Redis, Sqlite, Python, Django]
