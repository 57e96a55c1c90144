"""The command line: python -m tests.system.cluster.testbed install | up | down | run -- COMMAND."""

import os
import shlex
import signal
import subprocess
import sys

import click

from . import lifecycle
from .host import HarnessError, say
from .install import BIN, GO_TOOLS, install_all
from .kubectl import environment
from .layout import KUBECONFIG, NETWORK, STATE

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@click.group()
def cli() -> None:
    """A real Kubernetes cluster for tests. It changes this machine as root.

    Containers see this checkout and this Python, read-only. SLICEBENCH_TESTBED_MOUNTS names more folders for them,
    separated by colons, when the cluster starts.
    """


@cli.command()
@click.argument("tool", required=False, type=click.Choice(list(GO_TOOLS)))
def install(tool: str | None) -> None:
    """Install what the cluster needs. With TOOL, build only that, without root, and print its path."""
    if tool:
        print(GO_TOOLS[tool].install())
    else:
        say("this changes the machine as root: it installs any missing system packages")
        install_all()


@cli.command()
def up() -> None:
    """Start the cluster and leave it running. Prints the shell line that points kubectl at it."""
    _up()
    print(f'export KUBECONFIG={KUBECONFIG} PATH={shlex.quote(str(BIN))}:"$PATH"')


@cli.command()
def down() -> None:
    """Remove the cluster. Installed programs stay, as does the route that keeps its addresses on this machine."""
    say(f"this changes the machine as root: it ends the cluster's processes and removes {STATE}")
    lifecycle.down()


@cli.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True)
def run(command: tuple[str, ...]) -> None:
    """Run COMMAND against the cluster. A cluster that had to be started for it is removed afterwards."""
    started = _up()
    try:
        sys.exit(_call(command))
    finally:
        if started:
            for number in _STOP_SIGNALS:
                signal.signal(number, signal.SIG_IGN)  # A second Ctrl-C must not leave half a cluster.
            lifecycle.down()


def _up() -> bool:
    if lifecycle.is_up():
        say("using the cluster that is already up")
    else:
        say(
            "this changes the machine as root: it installs packages, runs Kubernetes and its containers, "
            f"writes to {STATE}, and adds a lasting route that keeps {NETWORK} from leaving the machine"
        )
    return lifecycle.up()


def _call(command: tuple[str, ...]) -> int:
    try:
        child = subprocess.Popen(command, env={**os.environ, **environment()})
    except OSError as error:
        raise HarnessError(f"Cannot run {command[0]}: {error.strerror}.") from None
    try:
        status = child.wait()
    except KeyboardInterrupt:
        try:
            child.wait(timeout=5)  # Ctrl-C reached it too; let it report.
        except subprocess.TimeoutExpired:
            child.terminate()
        return 128 + signal.SIGINT
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        cli(prog_name="python -m tests.system.cluster.testbed")
    except HarnessError as failure:
        say(str(failure))
        sys.exit(1)
