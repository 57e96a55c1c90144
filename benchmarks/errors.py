"""The error for bad input, which the command line turns into exit status 2."""


class InputError(ValueError):
    """The input is bad. Each problem names its cause and the fix, and all that could be found are reported at once."""

    def __init__(self, *problems: str) -> None:
        self.problems = tuple(dict.fromkeys(problems))
        super().__init__("\n".join(self.problems))
