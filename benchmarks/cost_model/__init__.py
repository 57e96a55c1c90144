"""Estimate the step time, memory and cost of a training on paper. docs/estimates.md describes the model."""

from benchmarks.cost_model.architecture import Architecture
from benchmarks.cost_model.architecture_names import find_architecture
from benchmarks.cost_model.attention import LatentAttention
from benchmarks.cost_model.efficiencies import IDEAL, Efficiencies, efficiencies_of
from benchmarks.cost_model.errors import EstimateError
from benchmarks.cost_model.hardware import find_chip
from benchmarks.cost_model.layout_ranking import search
from benchmarks.cost_model.memory import Memory
from benchmarks.cost_model.named_architectures import ARCHITECTURES
from benchmarks.cost_model.remat import Remat
from benchmarks.cost_model.sketch import Sketch, complete
from benchmarks.cost_model.step_time import StepTime
from benchmarks.cost_model.training import Layout, Numerics, Training
from benchmarks.cost_model.training_estimate import Budget, Estimate, estimate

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
    "search",
]
