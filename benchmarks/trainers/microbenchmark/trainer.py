"""Plan and launch the microbenchmark. The recipe `microbenchmarks` has the metrics that read its lines."""

import re
from collections.abc import Iterable
from typing import Annotated, Literal, NamedTuple, get_args

from pydantic import AfterValidator, Field

from benchmarks.catalogue import Model
from benchmarks.errors import InputError
from benchmarks.spec.recipe import Settings
from benchmarks.spec.variant import Variant
from benchmarks.trainers.base import Resolution, Trainer, TrialContext
from benchmarks.trainers.own_programs import own_program
from runner.settings import Section, Text
from runner.workload import Program

Collective = Literal["all_reduce", "all_gather", "reduce_scatter", "all_to_all"]
_UNIT_BYTES = {"": 1, "B": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}


def _bytes_in(size: str) -> int:
    parts = re.fullmatch(r"([1-9][0-9]*)([A-Za-z]*)", size)
    if not parts or parts[2] not in _UNIT_BYTES:
        raise ValueError("A size is a whole number of B, KiB, MiB or GiB, such as 64MiB")
    return int(parts[1]) * _UNIT_BYTES[parts[2]]


def _checked_size(size: str) -> str:
    _bytes_in(size)
    return size


class MicrobenchmarkOptions(Section):
    collectives: tuple[Collective, ...] = get_args(Collective)
    """Each runs over all the devices, at each message size."""
    message_sizes: tuple[Annotated[Text, AfterValidator(_checked_size)], ...] | None = None
    """Sizes such as 64MiB. By default they go up to 4MiB on the CPU, and to 1GiB elsewhere."""
    matmul_sizes: tuple[Annotated[int, Field(ge=1)], ...] | None = None
    """The sides of square matrices. By default they go up to 512 on the CPU, and to 16384 elsewhere."""
    dtype: Literal["float32", "bfloat16"] | None = None
    """By default it is float32 on the CPU, and bfloat16 elsewhere."""
    calls: int = Field(default=30, ge=1)
    """The number of timed calls of each operation."""


class _Defaults(NamedTuple):
    message_sizes: tuple[str, ...]
    matmul_sizes: tuple[int, ...]
    dtype: str


_ON_CPU = _Defaults(("64KiB", "512KiB", "4MiB"), (128, 256, 512), "float32")
_ON_CHIPS = _Defaults(("1MiB", "16MiB", "256MiB", "1GiB"), (2048, 4096, 8192, 16384), "bfloat16")


class Microbenchmark(Trainer):
    options = MicrobenchmarkOptions
    default_steps = None
    is_part_of_slicebench = True

    def resolve(self, settings: Settings, model: Model | None) -> Resolution:
        if settings.params or settings.steps:
            raise InputError(
                "The microbenchmark takes no `params` and makes no `steps`. Its options are under `microbenchmark`, "
                "as in --set microbenchmark.calls=100."
            )
        if not settings.metrics:
            raise InputError("The microbenchmark is measured by `metrics`. Add `extends: microbenchmarks` to get them.")
        options: MicrobenchmarkOptions = settings.trainer_options
        if not _has_collectives(options) and options.matmul_sizes == ():
            raise InputError("The microbenchmark has nothing to time. Give it a collective and a size, or a matmul.")
        return super().resolve(settings, model)

    def program(self, variant: Variant, context: TrialContext) -> Program:
        options: MicrobenchmarkOptions = variant.settings.trainer_options
        defaults = _ON_CPU if variant.accelerator.platform == "cpu" else _ON_CHIPS
        chosen = defaults._asdict() | options.model_dump(exclude_none=True)
        message_sizes = chosen.pop("message_sizes")
        chosen["message_bytes"] = {size: _bytes_in(size) for size in message_sizes}
        return own_program("microbenchmark", chosen, variant, context)

    def blockers(self, variant: Variant) -> Iterable[str]:
        yield from super().blockers(variant)
        if variant.devices == 1 and _has_collectives(variant.settings.trainer_options):
            yield (
                "A collective needs two devices or more. To time only the matmuls, add "
                "--set 'microbenchmark.collectives=[]' --set compare_by=matmul."
            )


def _has_collectives(options: MicrobenchmarkOptions) -> bool:
    return bool(options.collectives) and options.message_sizes != ()
