class FlagError(ValueError):
    """A flag, bundle or edit that cannot be used. The message names the fix."""
