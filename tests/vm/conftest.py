import shutil

import pytest

from support import processes
from support.box import guest_box, new_root
from support.build import SAMPLER, fixture, fixture_on
from support.capabilities import admit_users
from support.hazards import install_hazards
from support.lifecycles import lifecycle
from support.runtimes import runtime


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The tests that share a guest go to one worker, in their order."""
    for item in items:
        if "guest" in item.fixturenames:
            kernel = item.callspec.params["guest"] if hasattr(item, "callspec") else ""
            item.add_marker(pytest.mark.xdist_group(f"{item.path.stem}-{kernel}"))


@pytest.fixture(scope="module", params=["6.1", "6.12"])
def guest(request, tmp_path_factory):
    """One boot for all of a file's tests."""
    kernel = runtime(f"kernel-{request.param}") / "vmlinuz"
    root = new_root(tmp_path_factory.mktemp("guest") / "root")
    for program in (lifecycle(), fixture("heap.c"), fixture("pairs.c"), fixture("lost.c"),
                    fixture("heap_shapes.c"), fixture("touches.c"), fixture("locked_mappings.c"),
                    fixture("tuned_heap.c"), fixture("odd_memory.c"), fixture("page_ends.c"),
                    fixture("forked_pages.c"), fixture("kill_at.c"), fixture("reused_addresses.c"),
                    fixture("tides.c")):
        root.install(program)
    root.install(fixture("forked_pages.c", "-DMUCH_DWARF", "-gz", name="much_dwarf"))
    root.install(fixture_on("jemalloc", "unusual_exits.cc")[0])
    root.copy(SAMPLER, f"/bin/{SAMPLER.name}")
    root.copy_libraries_of(SAMPLER)
    install_hazards(root)
    root.install(fixture("phases.c", "-static"))
    admit_users(root)
    box = guest_box(root, kernel, disk_mib=32)
    processes.keep(box.process)
    assert box.sh("uname -r").startswith(request.param + ".")
    yield box
    box.process.kill()
    box.process.communicate()
    shutil.rmtree(root.path.parent)
