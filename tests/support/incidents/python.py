"""Incidents in Python."""
from support.build import fixture
from support.incidents.incident import Incident, functions
from support.incidents.memory import descendants
from support.incidents.stage import SOURCES
from support.processes import wait_until
from support.pythons import prefix, python
from support.runtimes import runtime
from support.services import free_port


def script(version, name):
    return lambda stage: stage.start_warm([python(version), SOURCES / name]).pid


def etl(stage):
    return stage.start_warm([runtime("pandas") / "bin/python", SOURCES / "etl.py"]).pid


def exporter(stage):
    extension = fixture("incidents/codec.c", f"-I{prefix('3.11')}/include/python3.11", "-shared",
                        "-fPIC", name="codec.so")
    return stage.start_warm([python("3.11"), SOURCES / "exporter.py"],
                            env={"PYTHONPATH": str(extension.parent)}).pid


def translator(stage):
    return stage.start_warm([python("3.11"), SOURCES / "translator.py", stage.seconds / 3]).pid


def start_gunicorn(stage, module, *options):
    """Returns the master's PID and the port."""
    port = free_port()
    # Newer versions put a control socket under one of these.
    env = {"PYTHONPATH": str(SOURCES), "HOME": str(stage.folder),
           "XDG_RUNTIME_DIR": str(stage.folder)}
    master = stage.start_server([runtime("django") / "bin/gunicorn", *options,
                                 "-b", f"127.0.0.1:{port}", module], port, env=env)
    wait_until(lambda: len(descendants(master.pid)) > 1)
    return master.pid, port


def site(module, *options):
    def start(stage):
        pid, port = start_gunicorn(stage, module, *options)
        stage.start_load(module, port)
        return pid
    return start


INCIDENTS = [
    # Not preloaded, or its cache would truly grow, as the worker replaces the master's pages.
    Incident("django", site("storefront"), ("growing",), r"storefront\.RECENTLY_VIEWED$",
             functions("remember_visit")),
    # The tasks keep their messages, RECEIPTS keeps the tasks, and asyncio lists them weakly.
    Incident("asyncio-tasks", script("3.13", "notifier.py"), ("tasks",),
             r":await_receipt \(|\.RECEIPTS$|asyncio\b.*\._(all|scheduled)_tasks",
             r"\b(notify|await_receipt)\b", says=(r"\bnotify\b", r"\bawait_receipt\b"), light=True),
    # On huge pages, Arrow's allocator takes nearly twice what pyarrow says is allocated.
    Incident("pandas-arrow", etl, ("growing",), r"\.HISTORY$", functions("load_batch"),
             side_effect=r"^\[free in malloc\]$"),
    Incident("c-extension", exporter, ("leaked",), r"^\[unreachable\]$",
             functions("codec_pack", "export_row"), light=True),
    Incident("method-cache", script("3.11", "quotes.py"), ("growing",), r"\.Quote\.schedule$",
             functions("schedule"), light=True),
    Incident("gc-disabled", script("3.12", "crawler.py"), ("garbage",), r"^\[garbage\]$",
             functions("parse_page"), light=True),
    Incident("large-table", script("3.14", "geocoder.py"), ("large",), r"\.ADDRESSES$"),
    Incident("preloaded-workers", site("ranker", "--preload", "-w", 4), ("copied",),
             r"ranker\.MODEL$"),
    Incident("healthy-lru", script("3.11", "thumbnails.py"), light=True),
    Incident("healthy-warm-up", translator, light=True),
]
