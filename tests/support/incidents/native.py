"""Incidents in C, C++ and Rust."""
from support.build import fixture
from support.heaps import linkage
from support.incidents.incident import Incident, functions
from support.incidents.stage import SOURCES
from support.processes import output_of


def c_program(source, env=None):
    return lambda stage: stage.start_warm([fixture(f"incidents/{source}")], env=env).pid


def gateway(allocator, fault):
    def start(stage):
        flags, env = linkage(allocator)
        compiled = fixture("incidents/gateway.cc", "-c", name="gateway.o")
        # The watch of a batch begins in a trough and ends near a peak, so its ends show growth.
        period = max(stage.seconds, 1) / 3.8
        return stage.start_warm([fixture(compiled, *flags, compiler="g++"), fault, period],
                                env=env).pid
    return start


def broker(stage):
    output_of(["rustc", "-O", "-g", "--out-dir", stage.folder, SOURCES / "broker.rs"])
    return stage.start_warm([stage.folder / "broker"]).pid


INCIDENTS = [
    Incident("cxx-glibc", gateway("glibc", "audit"), ("growing",), r":g_gateway\.audit_$",
             functions("record_login")),
    Incident("cxx-jemalloc", gateway("jemalloc", "sessions"), ("growing",),
             r":g_gateway\.sessions_$", functions("open_session")),
    Incident("cxx-tcmalloc", gateway("tcmalloc", "peers"), ("leaked",), r"^\[unreachable\]$",
             functions("greet_peer")),
    Incident("cxx-mimalloc", gateway("mimalloc", "outbox"), ("growing",), r":g_gateway\.outbox_$",
             functions("queue_mail")),
    Incident("rust", broker, ("growing",), r"main \(local broker\.seen\)$", functions("remember")),
    Incident("c-leak", c_program("resolver.c"), ("leaked",), r"^\[unreachable\]$",
             functions("parse_query"), light=True),
    # One function maps the pages, and the other touches them first.
    Incident("mmap-pool", c_program("recorder.c"), ("growing",), r"^\[anonymous\]$",
             functions("pool_take", "record_frame"), light=True),
    # The limit is the default of two cores; it is set so that all machines agree.
    Incident("arena-bloat", c_program("importer.c", {"MALLOC_ARENA_MAX": "16"}), ("free",),
             r"^\[free in malloc\]$", says=("malloc_trim|MALLOC_ARENA_MAX",), light=True),
    Incident("healthy-saw-tooth", gateway("glibc", "batch")),
]
