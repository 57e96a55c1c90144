"""The Python API's listener, which writes to the logger `slicebench`."""

import logging

from benchmarks.loop.progress import Progress

_LOGGER = logging.getLogger("slicebench")


class Logged(Progress):
    """By default Python shows a logger's warnings and hides the rest, so no warning goes unseen."""

    def say(self, message: str) -> None:
        _LOGGER.info("%s", message)

    def warn(self, message: str) -> None:
        _LOGGER.warning("Warning: %s", message)
