"""Plain -a in a box that has the fixtures tides and phases: a quiet program, and a busy one."""
import json

from support.profiling import assert_matches

NEED_FREES = ("frees", "live", "live_bytes", "at_peak_bytes", "temporary")


class Machine:
    def __init__(self, box, options=""):
        self.box, self.turns = box, 0
        self.quiet, self.wake_quiet, self.quiet_log = box.start_gated("tides")
        self.busy, self.wake_busy, _ = box.start_gated("phases 1000000000 1000 10")
        self.profiler = box.start_profiler(f"-a {options}")

    def turn(self):
        """Returns the profile once the quiet program has had another line."""
        self.turns += 1
        self.wake_quiet()
        self.box.sh(f"until [ $(grep -c turned {self.quiet_log}) = {self.turns} ]; "
                    "do sleep 0.05; done")
        return self.profiler.so_far()

    def check_exact(self):
        for live in (8, 2):
            profile = self.turn()
            assert_matches(profile.row("rise"), {"allocs": 8, "bytes": 8192, "frees": 8 - live,
                                                 "live_bytes": 1024 * live, "peak_bytes": 8192})
            assert not profile["quality"]["estimated"] and profile["timeline"]

    def rush(self):
        """The busy program runs until allocprof has said that it pays too much."""
        self.wake_busy()
        self.profiler.wait_for(f"warning: phases ({self.busy}) paid about .*add --exact")
        self.box.sh(f"kill {self.busy}; wait {self.busy}", status=None)

    def stop(self):
        self.box.sh(f"kill {self.quiet}; wait {self.quiet}", status=None)
        return self.profiler.stop()


def check_no_frees(profile):
    assert profile["quality"]["method"] == "bursts"
    assert [each["kind"] for each in profile.diagnostics].count("over-budget") == 1
    assert not [name for name in NEED_FREES if f'"{name}":' in json.dumps(profile)]
    assert not profile["run"]["peak_bytes"] and "peak_bytes" not in profile["totals"]
    assert not any(profile.get(key) for key in ("timeline", "history", "calls"))
    assert not any(memory["older_frees"] for memory in profile["memory"])
