"""Where messages for the user go. The command line prints them, and the Python API logs them."""


class Listener:
    """This one drops every message. A subclass overrides `say` to show them."""

    def say(self, message: str) -> None:
        """Report progress."""

    def note(self, message: str) -> None:
        """Report something that the user may not expect, but that does no harm."""
        self.say(f"Note: {message}")

    def warn(self, message: str) -> None:
        """Report something that may cost the user chips or make a result wrong."""
        self.say(f"Warning: {message}")
