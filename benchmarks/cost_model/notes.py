"""An estimate's notes say what was assumed, chosen or left out."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Choice:
    """A value that was chosen because the user gave none."""

    name: str
    value: str

    def __str__(self) -> str:
        return f"{self.name} not given: chose {self.value}"


Note = Choice | str
