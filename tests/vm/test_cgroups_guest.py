"""Pods under cgroup v1, whose hierarchies only a guest may mount."""
import pytest

from support.profiling import ledgers

TOP = "/sys/fs/cgroup"
SMALL = "--max-stacks 4096 --max-blocks 65536 --max-processes 1024"
UIDS = ["1b4e28ba-2fa1-41d2-883f-0016d3cca427", "6f1ed002-ab55-4c7e-9d1a-52b0c0ffee00"]
# The kubelet's cgroupfs driver with containerd, and its systemd driver with CRI-O.
PODS = [f"node/kubepods/burstable/pod{UIDS[0]}/{'a1' * 32}",
        f"node/kubepods.slice/kubepods-pod{UIDS[1].replace('-', '_')}.slice/crio-{'b2' * 32}.scope"]


def start_in(guest, memory, cpu, count):
    """In the two other hierarchies it stays in the group of the engine's service."""
    places = [f"{TOP}/memory/{memory}", f"{TOP}/cpu,cpuacct/{cpu}",
              *(f"{TOP}/{name}/system.slice/engine.service" for name in ("systemd", "unified"))]
    guest.sh(f"mkdir -p {' '.join(places)}")
    joining = "".join(f"echo $$ >{place}/cgroup.procs; " for place in places)
    return guest.start_gated(f"sh -c '{joining}exec lifecycle waits {count}'")


@pytest.mark.parametrize("guest", ["6.1"], indirect=True)
def test_pods_under_cgroup_v1(guest):
    guest.sh(f"mount -t tmpfs none {TOP} && cd {TOP} && "
             "mkdir memory cpu,cpuacct systemd unified && mount -t cgroup2 none unified && "
             "mount -t cgroup -o memory none memory && "
             "mount -t cgroup -o cpu,cpuacct none cpu,cpuacct && "
             "mount -t cgroup -o none,name=systemd none systemd && cd /")
    started = [start_in(guest, PODS[0], PODS[0], 30), start_in(guest, PODS[1], PODS[1], 50),
               start_in(guest, "elsewhere", "node", 70)]
    profiler = guest.start_profiler(
        f"-a --exact {SMALL} --by container --cgroup {TOP}/memory/node")
    truth = []
    for pid, open_gate, log in started:
        open_gate()
        truth.append(ledgers(guest.sh(f"wait {pid}; cat {log}"))[0]["total"]["allocs"])
    assert sorted((row["container"], row["pod_uid"], row["allocs"])
                  for row in profiler.stop()["rows"]) == [
        ("containerd:" + "a1" * 6, UIDS[0], truth[0]), ("crio:" + "b2" * 6, UIDS[1], truth[1])]
