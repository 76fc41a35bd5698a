"""Incidents in heaps that only their own runtime can list."""
from support.incidents.incident import Incident
from support.incidents.stage import SOURCES
from support.processes import output_of
from support.runtimes import runtime


def jvm(stage):
    tools = runtime("java") / "bin"
    output_of([tools / "javac", "-d", stage.folder, SOURCES / "Carts.java"])
    return stage.start_warm([tools / "java", f"-Xmx{200 + 2 * int(stage.seconds)}m", "Carts"]).pid


def node(stage):
    return stage.start_warm([runtime("node") / "bin/node", SOURCES / "feed.js"]).pid


INCIDENTS = [
    Incident("jvm", jvm, ("opaque",), r"^\[java heap\]$", says=("jcmd|jmap",), readable=False),
    Incident("node", node, ("opaque",), r"^\[v8 heap\]$", says=("(?i)heap.?snapshot",),
             readable=False),
]
