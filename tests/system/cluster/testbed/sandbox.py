"""The process, mount and network namespaces that hold the whole cluster.

When their first process dies, the kernel ends every daemon and container and drops every mount and link.
"""

import subprocess
from pathlib import Path

from .host import HarnessError, Word, as_root, run, wait_for
from .layout import LOGS, STATE, Node

_INIT_NAME = "slicebench-testbed-init"
_INIT_PID = STATE / "init.pid"
_CLEAN_ENVIRONMENT = ("env", "-i", "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")

# The daemons write to fixed paths under /run, /etc and /var, so they get private copies of those.
_INIT = """
set -e
read -r host_pid _ </proc/self/stat
mount -t proc proc /proc
mount -t tmpfs tmpfs /run
for folder in /etc /var/lib /var/log; do
  mkdir -p /run/upper$folder /run/work$folder
  mount -t overlay -o lowerdir=$folder,upperdir=/run/upper$folder,workdir=/run/work$folder overlay $folder
done
echo $host_pid >"$1"
while :; do sleep 86400 & wait; done  # Waiting also reaps orphans.
"""


def create() -> None:
    namespaces = ("--pid", "--fork", "--mount", "--net", "--uts", "--ipc")
    _detach("init", [], ["unshare", *namespaces, "sh", "-c", _INIT, _INIT_NAME, _INIT_PID])
    wait_for("the cluster's namespaces", init_pid, seconds=30)


def init_pid() -> int | None:
    """The first process as the host numbers it, or None. The name guards against a reused number."""
    try:
        pid = int(_INIT_PID.read_text())
        return pid if _INIT_NAME in Path(f"/proc/{pid}/cmdline").read_text().split("\0") else None
    except (OSError, ValueError):
        return None


def destroy() -> None:
    if pid := init_pid():
        run(*as_root("sh", "-c", f"kill -KILL {pid}"))
        wait_for("the cluster's processes to end", lambda: _has_ended(pid))


def _has_ended(pid: int) -> bool:
    try:
        return "\nState:\tZ" in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return True


def shell(script: str, node: Node | None = None) -> str:
    """Run a script as root inside, on a node's network or else the hub's."""
    return run(*as_root(*_enter(node), *_CLEAN_ENVIRONMENT, "sh", "-ec", script))


def start(name: str, *command: Word, node: Node | None = None) -> None:
    """Start a daemon inside. It outlives this process and logs to LOGS/NAME.log."""
    _detach(name, _enter(node), ["sh", "-c", 'echo $$ >"$0" && exec "$@"', f"/run/{name}.pid", *command])


def kill(name: str) -> None:
    shell(f"pid=$(cat /run/{name}.pid); kill -KILL $pid; while [ -e /proc/$pid ]; do sleep 0.1; done")


def _enter(node: Node | None) -> list[Word]:
    pid = init_pid()
    if pid is None:
        raise HarnessError("The test cluster is not running.")
    hub: list[Word] = ["nsenter", f"--target={pid}", "--pid", "--mount", "--net", "--uts", "--ipc"]
    return [*hub, "nsenter", f"--net=/run/netns/{node.name}"] if node else hub


def _detach(name: str, enter: list[Word], command: list[Word]) -> None:
    with (LOGS / f"{name}.log").open("a") as log:
        words = as_root(*enter, *_CLEAN_ENVIRONMENT, "setsid", "--fork", *command)
        if subprocess.call(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd="/"):
            raise HarnessError(f"{name} did not start.")
