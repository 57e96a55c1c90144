"""This is the error that bad flags raise."""


class FlagError(ValueError):
    """A flag, a bundle or an edit cannot be used. The message names the fix."""
