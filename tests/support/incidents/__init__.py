"""Memory incidents with known causes, on which `allocprof why` is judged.

    with INCIDENTS["c-leak"].staged(seconds=4) as pid: ...
    outcome = investigate(INCIDENTS["c-leak"], seconds=4)
"""
from support.incidents import collected, native, python, servers
from support.incidents.watch import investigate

__all__ = ["INCIDENTS", "investigate"]

INCIDENTS = {incident.name: incident for module in (servers, native, python, collected)
             for incident in module.INCIDENTS}
