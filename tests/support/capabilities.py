"""Running in a box as another user, with some capabilities."""

SETPRIV = "/usr/bin/setpriv"  # busybox's cannot change the user
OTHER, OURS = 1000, 2000
LOADING = ["bpf", "perfmon"]
READING = ["sys_ptrace", "dac_read_search"]


def as_user(uid, capabilities=()):
    """The words that go before a command."""
    names = ",".join(["-all", *(f"+{name}" for name in capabilities)])
    return (f"{SETPRIV} --reuid {uid} --regid {uid} --clear-groups --inh-caps={names} "
            f"--ambient-caps={names} --bounding-set={names}")


def admit_users(root):
    root.install(SETPRIV, SETPRIV)
    (root.path / "tmp").chmod(0o1777)
