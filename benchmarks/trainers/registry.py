from collections.abc import Mapping

from benchmarks.spec.variant import Variant
from benchmarks.trainers.axlearn import AXLearn
from benchmarks.trainers.base import Trainer
from benchmarks.trainers.builtin import Builtin
from benchmarks.trainers.command import Command
from benchmarks.trainers.maxtext.trainer import MaxText

TRAINERS: Mapping[str, Trainer] = {
    "axlearn": AXLearn(),
    "builtin": Builtin(),
    "command": Command(),
    "maxtext": MaxText(),
}


def trainer_of(variant: Variant) -> Trainer:
    return TRAINERS[variant.settings.trainer or "builtin"]


def is_only_on_paper(variant: Variant) -> bool:
    """The builtin trainer is the default, and trains no model but its own."""
    settings = variant.settings
    return bool(settings.estimate and settings.estimate.architecture) and settings.trainer == "builtin"
