"""Real programs to attach to."""
import contextlib
import os
import shutil
import socket
from pathlib import Path

from support.build import BUILD, FIXTURES
from support.processes import output_of, run, start, wait_until
from support.runtimes import runtime
from support.serving import get

SQL = """create table t(a, b);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 20000)
insert into t select i, hex(i * i) from n;
create index by_b on t(b); select count(distinct upper(b)) from t;"""


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def redis_server():
    """As Debian's redis-server package has it, which would also start a service: a link."""
    folder = BUILD / "fixtures/redis"
    if not folder.exists():
        draft = folder.with_name(f"redis.{os.getpid()}")
        draft.mkdir(parents=True)
        shutil.copy("/usr/bin/redis-check-rdb", draft)
        (draft / "redis-server").symlink_to("redis-check-rdb")
        with contextlib.suppress(OSError):  # another test was first
            draft.rename(folder)
    return folder / "redis-server"


def start_redis(wrapper=(), env=None):
    """Returns the process and its loopback port."""
    port = free_port()
    server = start([*wrapper, redis_server(), "--bind", "127.0.0.1", "--port", port, "--save", "",
                    "--loglevel", "warning"], env=env)
    wait_until(lambda: "PONG" in run(["redis-cli", "-h", "127.0.0.1", "-p", port, "ping"]).stdout)
    return server, port


def load_redis(port, requests):
    output_of(["redis-benchmark", "-h", "127.0.0.1", "-p", port, "-n", requests, "-r", 100000, "-q",
               "-t", "set,get,lpush,hset"])


class Django:
    """The shop of tests/fixtures/python under gunicorn. A context manager."""

    def __init__(self, workers=1, launcher=None, env=None):
        self.port = free_port()
        self.folder = Path(f"django-{self.port}")
        shutil.copytree(FIXTURES / "python/shop", self.folder / "shop")
        launcher = launcher or [runtime("django") / "bin/gunicorn"]
        self.master = start([*launcher, "-w", workers, "--preload", "-b", f"127.0.0.1:{self.port}",
                             "--log-level", "warning", "shop.wsgi"],
                            env=env, cwd=self.folder)
        wait_until(lambda: len(self.workers()) == workers)

    def workers(self):
        pid = self.master.pid
        return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]

    def visit(self, rounds, views=("listing", "search", "cart", "checkout")):
        for i in range(rounds):
            for view in views:
                assert get(f"http://127.0.0.1:{self.port}/{view}/{i % 5}")[0] == 200

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.master.terminate()
        self.master.wait()
