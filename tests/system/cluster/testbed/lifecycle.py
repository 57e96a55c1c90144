"""Bringing the cluster up and taking it down."""

import shutil
import time

from . import addons, control_plane, images, network, nodes, sandbox
from .host import HarnessError, as_root, locked, run, say, write
from .install import install_all
from .layout import CACHE, LOGS, RECORD, SHARED, STATE

_LOCK = CACHE / "lifecycle.lock"
_FAILED_LOGS = CACHE / "failed-start-logs"


def is_up() -> bool:
    return RECORD.exists() and sandbox.init_pid() is not None


def up() -> bool:
    """Start the cluster unless it is up, and return whether this call started it."""
    with locked(_LOCK):
        if is_up():
            return False
        mounts = images.host_mounts()
        install_all()
        _remove()  # What a crash or a reboot left.
        began = time.monotonic()
        try:
            STATE.mkdir()
            LOGS.mkdir()
            SHARED.mkdir()
            network.fence()
            sandbox.create()
            network.create()
            images.serve()
            control_plane.start()
            nodes.start(mounts)
            addons.start()
            nodes.wait_until_ready()
            write(RECORD, {"mounts": [str(path) for path in mounts]})
        except HarnessError as error:
            shutil.copytree(LOGS, _FAILED_LOGS, dirs_exist_ok=True)
            raise HarnessError(f"{error}\nThe logs of this start are in {_FAILED_LOGS}.") from None
        finally:
            if not RECORD.exists():
                _remove()
        say(f"up in {time.monotonic() - began:.0f} s")
        return True


def down() -> None:
    with locked(_LOCK):
        _remove()


def _remove() -> None:
    if not STATE.exists():
        return
    sandbox.destroy()
    network.wait_until_gone()
    nodes.remove_cgroups()
    run(*as_root("rm", "-rf", "--one-file-system", STATE))
