"""Step time, memory and cost of a training, on paper. docs/estimates.md describes the model."""

from benchmarks.cost_model.architecture import Architecture, LatentAttention
from benchmarks.cost_model.architectures import ARCHITECTURES, find_architecture
from benchmarks.cost_model.blanks import Sketch, complete
from benchmarks.cost_model.efficiencies import IDEAL, Efficiencies, efficiencies_of
from benchmarks.cost_model.errors import EstimateError
from benchmarks.cost_model.estimates import Budget, Estimate, estimate
from benchmarks.cost_model.hardware import find_chip
from benchmarks.cost_model.memory import Memory
from benchmarks.cost_model.ranking import search
from benchmarks.cost_model.remat import Remat, find_remat
from benchmarks.cost_model.step_time import StepTime
from benchmarks.cost_model.training import Layout, Numerics, Training

__all__ = [
    "ARCHITECTURES",
    "IDEAL",
    "Architecture",
    "Budget",
    "Efficiencies",
    "Estimate",
    "EstimateError",
    "LatentAttention",
    "Layout",
    "Memory",
    "Numerics",
    "Remat",
    "Sketch",
    "StepTime",
    "Training",
    "complete",
    "efficiencies_of",
    "estimate",
    "find_architecture",
    "find_chip",
    "find_remat",
    "search",
]
