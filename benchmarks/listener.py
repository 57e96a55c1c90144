"""Where messages for the user go. The command line prints them, and the Python API logs them."""


class Listener:
    """This one drops every message. Subclasses show them."""

    def warn(self, message: str) -> None:
        """Report something that may cost the user chips or make a result wrong."""

    def note(self, message: str) -> None:
        """Report something that the user may not expect, but that does no harm."""

    def say(self, message: str) -> None:
        """Report progress."""
