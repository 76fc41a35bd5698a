"""
The only places where `allocprof -a` may run: a new PID namespace under a root of copied files, or
a QEMU guest. A uprobe belongs to an inode, so a box must share none with this machine, and nothing
may enter it from outside: nsenter would bring this machine's libc along.
"""
import itertools
import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from support.build import ALLOCPROF
from support.processes import TIMEOUT, output_of, read_line, start
from support.profiling import Profile

MUSL_LOADER = "/lib/ld-musl-x86_64.so.1"
PATIENT = "ALLOCPROF_PATIENT"


class Root:
    """A directory of real copies."""

    def __init__(self, path):
        self.path = Path(path)
        for name in ("bin", "proc", "sys", "dev", "tmp"):
            (self.path / name).mkdir(parents=True, exist_ok=True)
        self.copy("/bin/busybox")
        for applet in output_of(["/bin/busybox", "--list"]).split():
            if applet != "busybox":
                (self.path / "bin" / applet).symlink_to("busybox")

    def below(self, name):
        return Root(self.path / name)

    def copy(self, source, to=None):
        target = self.path / str(to or source).lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        shutil.copy(source, target)

    def write(self, name, text):
        target = self.path / name.lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(text)

    def copy_libraries_of(self, program):
        if MUSL_LOADER.encode() in Path(program).read_bytes()[:4096]:
            return self.copy(MUSL_LOADER)
        listing = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
        for library in re.findall(r"(/\S+) \(0x", listing):
            self.copy(library)

    def copy_what_it_uses(self, command, env):
        """Runs a command here, and copies each file that it looks at. Python checks their times."""
        log = self.path.with_suffix(".files")
        output_of(["strace", "-o", log, "-z", "-e", "%file", *command], env=env)
        for name in set(re.findall(r'"(/(?!proc|sys|dev)[^"]+)"', log.read_text())):
            if Path(name).is_file():
                self.copy(name)
                shutil.copystat(name, f"{self.path}{name}")

    def install(self, program, to=None):
        self.copy(program, to or f"/bin/{Path(program).name}")
        self.copy_libraries_of(program)


class Box:
    """A shell in a Root."""

    def __init__(self, root, process, timeout=TIMEOUT):
        self.root, self.process, self.timeout = root, process, timeout
        self._numbers = itertools.count()

    def sh(self, script, status=0):
        """Returns stdout and stderr together."""
        self.process.stdin.write(f"{{ {script}\n}} </dev/null 2>&1; echo \"@@ $?\"\n".encode())
        output = ""
        while not (end := re.search(r"@@ (\d+)\n$", output)):
            line = read_line(self.process.stdout, self.timeout, context=script + output)
            assert line, f"the box ended: {output}"
            output += line
        assert status is None or int(end[1]) == status, (script, output)
        return output[:end.start()]

    def new_path(self):
        return f"/tmp/{next(self._numbers)}"

    def spawn(self, command, until):
        """Starts COMMAND and waits for the output `until`. Returns its PID and its output file."""
        log = self.new_path()
        pid = self.sh(f": >{log}; {command} >>{log} 2>&1 & echo $!").strip()
        self.sh(f"until grep -q {shlex.quote(until)} {log}; do kill -0 {pid} || break; "
                f"sleep 0.05; done; cat {log}; grep -q {shlex.quote(until)} {log}")
        return int(pid), log

    def start_profiler(self, arguments, env=""):
        path = self.new_path() + ".json"
        pid, log = self.spawn(f"{env} /bin/allocprof -o {path} {arguments}", "allocprof: profiling")
        return BoxedProfiler(self, pid, log, path)

    def start_gated(self, command):
        """Returns the PID, a function that opens the gate, and the output file."""
        fifo = self.new_path()
        self.sh(f"mkfifo {fifo}")
        pid, log = self.spawn(f"{command} 0<>{fifo}", "ready")
        return pid, lambda: self.sh(f"echo >{fifo}"), log

    def profile_command(self, command, arguments="", env=""):
        path = self.new_path() + ".json"
        output = self.sh(f"{env} /bin/allocprof -o {path} {arguments} -- {command}")
        return self.read_profile(path), output

    def read_profile(self, path):
        return Profile(json.loads(self.sh(f"cat {path}")))


class BoxedProfiler:
    def __init__(self, box, pid, log, path):
        self.box, self.pid, self.log, self.path = box, pid, log, path

    def wait_for(self, text, count=1):
        """Until so many lines of its output have `text`."""
        self.box.sh(f"until [ $(grep -c {shlex.quote(text)} {self.log}) -ge {count} ]; do "
                    f"kill -0 {self.pid} || break; sleep 0.05; done; kill -0 {self.pid}")

    def so_far(self):
        saves = self.box.sh(f"cat {self.log}; kill -USR1 {self.pid}").count("allocprof: saved")
        self.wait_for("allocprof: saved", saves + 1)
        return self.box.read_profile(self.path)

    def wait(self):
        self.stderr = self.box.sh(f"wait {self.pid}; s=$?; cat {self.log}; [ $s = 0 ]")
        return self.box.read_profile(self.path)

    def stop(self):
        self.box.sh(f"kill -TERM {self.pid}")
        return self.wait()


def new_root(path):
    root = Root(path)
    root.install(ALLOCPROF)
    return root


def _shell():
    return f"env -i PATH=/bin {f'{PATIENT}=1' if PATIENT in os.environ else ''} sh"


def namespace_box(root):
    """Files may still be added to `root` afterwards."""
    setup = ("mount -t proc proc /proc && mount -t sysfs sysfs /sys && mount -t tmpfs dev /dev && "
             "mknod -m 666 /dev/null c 1 3 && mknod -m 666 /dev/urandom c 1 9 && "
             f"exec {_shell()}")
    return Box(root, start(["unshare", "--pid", "--fork", "--kill-child", "--mount", "--net",
                            "chroot", root.path, "/bin/sh", "-c", setup], stderr=subprocess.STDOUT))


def guest_box(root, kernel, disk_mib=0, manager=None, parameters="", memory_mib=1024):
    """
    Boots `root` as an initial RAM disk, by software emulation and with no network. `manager` is a
    command that becomes PID 1 beside the shell.
    """
    shell = (f"{{ stty raw -echo; echo booted; dd bs=512 | {_shell()}; }} "
             "</dev/ttyS1 >/dev/ttyS1 2>&1")
    # Left awake, khugepaged adds up to 2 MiB to an idle process between two readings of its size.
    rest = "echo 4000000000 >/sys/kernel/mm/transparent_hugepage/khugepaged/scan_sleep_millisecs\n"
    init = root.path / "init"
    init.write_text("#!/bin/sh\nmount -t proc proc /proc\nmount -t sysfs sysfs /sys\n"
                    "mount -t devtmpfs dev /dev\n" + rest +
                    (f"{shell} &\nexec {manager}\n" if manager else f"{shell}\n"))
    init.chmod(0o755)
    image, console = root.path.with_suffix(".cpio"), root.path.with_suffix(".console")
    output_of(["sh", "-c", f"find . | cpio -o -H newc --quiet >{image}"], cwd=root.path)
    disk = root.path.with_suffix(".disk")
    disk.write_bytes(bytes(disk_mib << 20))
    # NVMe, as Debian's kernel has no other driver built in.
    drive = ["-drive", f"file={disk},if=none,id=disk,format=raw", "-device",
             "nvme,serial=1,drive=disk"] if disk_mib else []
    # With a thread for each CPU, QEMU before 8.1 may run stale code after the kernel patched it.
    guest = start(["qemu-system-x86_64", "-accel", "tcg,thread=single",
                   "-cpu", "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt",
                   "-smp", "2", "-m", memory_mib, "-nodefaults", "-nic", "none", "-display", "none",
                   "-no-reboot", "-kernel", kernel, "-initrd", image, *drive,
                   "-append", f"console=ttyS0 panic=-1 quiet mitigations=off {parameters}",
                   "-serial", f"file:{console}", "-serial", "stdio"])
    assert read_line(guest.stdout) == "booted\n", console.read_text()
    return Box(root, guest, timeout=300)
