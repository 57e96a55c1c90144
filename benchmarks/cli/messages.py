"""Prints a listener's messages."""

from benchmarks.cli.base import say
from benchmarks.listener import Listener


class Terminal(Listener):
    def warn(self, message: str) -> None:
        say(f"Warning: {message}")

    def say(self, message: str) -> None:
        say(message)
