"""This recipe key names a published result, which is shown beside the measured one."""

from typing import Annotated

from pydantic import Field, field_validator

from benchmarks.spec.secrets_in_text import secrets_in
from runner.settings import Section, Text

Figure = Annotated[float, Field(ge=1e-9, le=1e15, strict=True)]
FIGURES = ("step_time_s", "tokens_per_s_per_chip", "tflops_per_chip", "mfu")
"""A variant's result has a figure under each of these names."""
_HIGHEST_MFU = 2
"""MFU is against the bf16 peak, so a run in 8 bits can reach twice that."""


class Reference(Section):
    """Published figures for the same training."""

    step_time_s: Figure | None = None
    """The seconds of one step. It is held against the median step."""
    tokens_per_s_per_chip: Figure | None = None
    """The tokens per second of one chip. An Ironwood chip is two JAX devices."""
    tflops_per_chip: Figure | None = None
    """The TFLOP/s of one chip."""
    mfu: Figure | None = None
    """The MFU as a fraction, such as 0.45."""
    source: Text | None = None
    """Where the figures were published, such as a URL."""

    @field_validator("mfu")
    @classmethod
    def _is_a_fraction(cls, mfu: float | None) -> float | None:
        if mfu and mfu > _HIGHEST_MFU:
            raise ValueError(f"It is a fraction. For {mfu:g}%, write {mfu / 100:g}")
        return mfu

    @field_validator("source")
    @classmethod
    def _has_no_secret(cls, source: str | None) -> str | None:
        if source and secrets_in(source):
            raise ValueError("It seems to hold a password or a token, and reports show it. Take that part out")
        return source


class ReferenceKeys(Section):
    reference: Reference | None = None
    """Published figures, which results show beside the measured ones. They give no verdict."""
