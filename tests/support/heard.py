"""A listener that keeps what it hears."""

from benchmarks.loop.progress import Progress


class Heard(Progress):
    def __init__(self):
        self.messages = []

    def say(self, message):
        self.messages.append(message)
