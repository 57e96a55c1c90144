"""Find the user whose name a run and its workloads carry."""

import getpass
import os


def current_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user id may have no name.
        return f"uid{os.getuid()}"
