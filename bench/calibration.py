"""Fit the efficiency constants to published runs.

`python -m bench.calibration` rewrites calibrated.json.
There are few runs, so each constant starts from a prior and moves only as far as the runs require.
"""

import json
import math
import statistics
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from bench.published_runs import PublishedRun, published_runs
from benchmarks.cost_model.efficiencies import CALIBRATED, COUNTS, Efficiencies
from benchmarks.cost_model.step_time import step_time_of
from benchmarks.cost_model.step_work import work_of
from runner.hardware.chips import CHIPS

GPUS = ("ampere", "hopper", "blackwell")
TPUS = ("tpu-v4-v5", "tpu-v6", "tpu-7x")
TRAINIUM = ("trainium",)
ALL = (*GPUS, *TPUS, *TRAINIUM)
FAMILIES = {family: [name for name in CHIPS if CHIPS[name].efficiency_family == family] for family in ALL}
# Runs of one configuration differ by about this much between clusters and software versions.
RUN_SPREAD = 0.05
# A run whose settings had to be guessed says less about the hardware.
GUESSED_RUN_SPREAD = 0.10
# The model's form was chosen with the runs in view, so their misses understate the next one. A band holds nearly all.
BAND_COVERAGE = 0.95


class Prior(NamedTuple):
    constant: str
    families: tuple[str, ...]
    """These share one value."""
    value: float
    spread: float
    """A standard deviation, in log-odds (for a count, in logarithm). At 0 the value is fixed."""

    def moved(self, deviations: float) -> float:
        """Return the value that lies this many standard deviations from the prior."""
        factor = math.exp(self.spread * deviations)
        if self.constant in COUNTS:
            return self.value * factor
        return self.value * factor / (1 - self.value + self.value * factor)


PRIORS = (
    # GPUs start from their best single product (87, 80 and 78% of peak in stas00/ml-engineering, 744d01e).
    Prior("matmul", ("ampere",), 0.87, 0.4),
    Prior("matmul", ("hopper",), 0.80, 0.4),
    Prior("matmul", ("blackwell",), 0.78, 0.3),
    Prior("matmul", ("tpu-v4-v5",), 0.85, 0.5),
    Prior("matmul", ("tpu-v6",), 0.80, 0.5),
    Prior("matmul", ("tpu-7x",), 0.80, 0.5),
    Prior("matmul", TRAINIUM, 0.70, 1.2),
    # A tile takes a few hundred cycles to fill and to drain. GPUs also lose their last, partly filled wave of tiles.
    Prior("half_rate_depth", GPUS, 256, 1.0),
    Prior("half_rate_depth", (*TPUS, *TRAINIUM), 128, 1.0),
    # Matrix units have grown faster than the vector units that do the softmax, so newer GPUs start lower.
    Prior("attention", ("ampere",), 0.65, 0.3),
    Prior("attention", ("hopper", "blackwell"), 0.55, 0.3),
    Prior("attention", TPUS, 0.60, 0.3),
    Prior("attention", TRAINIUM, 0.50, 0.3),
    Prior("experts", ALL, 0.80, 0.5),
    # No run sorts its tokens, so these are assumed. A row is contiguous on a GPU. XLA's tiles interleave several rows.
    Prior("sorting", GPUS, 0.7, 0),
    Prior("sorting", (*TPUS, *TRAINIUM), 0.25, 0),
    # Casts count as memory traffic, so most of the extra rate is left for the products. Power limits a GPU sooner.
    Prior("low_precision", GPUS, 0.75, 0.5),
    Prior("low_precision", ("tpu-7x",), 0.90, 0.7),
    # No run has int8, which is all that the older TPUs gain from, or fp8 on Trainium.
    Prior("low_precision", ("tpu-v4-v5", "tpu-v6", *TRAINIUM), 0.50, 0),
    Prior("hbm", ALL, 0.85, 0),
    Prior("fusion", GPUS, 0.30, 0.6),
    Prior("fusion", ("tpu-v4-v5", "tpu-v6", *TRAINIUM), 0.60, 0.6),
    # TPU 7x has 4.5 times the bandwidth of v6e. Elementwise work is not expected to have become that much faster.
    Prior("fusion", ("tpu-7x",), 0.30, 0.8),
    Prior("link", GPUS, 0.75, 0.3),
    Prior("link", (*TPUS, *TRAINIUM), 0.85, 0.3),
    Prior("network", ALL, 0.80, 0.4),
    Prior("rail_hosts", ALL, 32, 0.7),
    Prior("activation_overlap", ("ampere", *TRAINIUM), 0.30, 0.8),
    # Software since Hopper splits tensor-parallel transfers, and runs the pieces beside their products.
    Prior("activation_overlap", ("hopper", "blackwell"), 0.60, 0.8),
    Prior("activation_overlap", TPUS, 0.50, 0.8),
    Prior("weight_overlap", (*GPUS, *TRAINIUM), 0.80, 0.6),
    Prior("weight_overlap", TPUS, 0.90, 0.6),
    Prior("lockstep", (*GPUS, *TRAINIUM), 0.993, 0.7),
    Prior("lockstep", TPUS, 0.997, 0.7),
)


def _efficiencies(deviations: Sequence[float]) -> dict[str, Efficiencies]:
    values: dict[str, dict[str, float]] = {family: {} for family in FAMILIES}
    for prior, deviation in zip(PRIORS, deviations, strict=True):
        for family in prior.families:
            values[family][prior.constant] = prior.moved(float(deviation))
    return {family: Efficiencies(**constants) for family, constants in values.items()}


def calibrate(runs: Sequence[PublishedRun]) -> dict[str, Efficiencies]:
    """Return the most probable constants of each family, given the priors and these runs."""
    from scipy.optimize import least_squares

    cases = [(work_of(run.training), run.training.chip.efficiency_family, run) for run in runs]

    def residuals(deviations: Sequence[float]) -> list[float]:
        constants = _efficiencies(deviations)
        softened_misses = []
        for work, family, run in cases:
            spread = RUN_SPREAD if run.fully_described else GUESSED_RUN_SPREAD
            miss = math.log(step_time_of(work, constants[family]).total / run.step_time_s) / spread
            # The square of this grows only linearly with a large miss, so one odd run cannot drag the constants.
            softened_misses.append(miss * math.sqrt(2 / (1 + math.hypot(1, miss))))
        return [*softened_misses, *deviations]

    return _efficiencies(least_squares(residuals, [0.0] * len(PRIORS), ftol=1e-10).x)


def error_of(run: PublishedRun, constants: dict[str, Efficiencies]) -> float:
    """Return the estimate's error as a fraction of the measured step time."""
    achieved = constants[run.training.chip.efficiency_family]
    return step_time_of(work_of(run.training), achieved).total / run.step_time_s - 1


def held_out_errors(runs: Sequence[PublishedRun]) -> dict[str, float]:
    """Return each run's error under constants that were calibrated without any run of its framework."""
    errors: dict[str, float] = {}
    for framework in dict.fromkeys(run.framework for run in runs):
        constants = calibrate([run for run in runs if run.framework != framework])
        errors |= {run.id: error_of(run, constants) for run in runs if run.framework == framework}
    return errors


def newer_errors(runs: Sequence[PublishedRun]) -> dict[str, float]:
    """Return each newer run's error under constants that were calibrated on all the other runs."""
    errors = {}
    for run in runs:
        if run.is_newer:
            errors[run.id] = error_of(run, calibrate([other for other in runs if other is not run]))
    return errors


def error_bands(runs: Sequence[PublishedRun], held_out: dict[str, float]) -> dict[str, float]:
    """Return each chip's band: the one that holds most left-out runs, or its family's mean miss if that is wider."""
    misses = {}
    for run in runs:
        ratio = 1 + held_out[run.id]
        misses[run.id] = max(ratio, 1 / ratio) - 1
    overall = sorted(misses.values())[math.ceil(BAND_COVERAGE * len(runs)) - 1]
    measured_chips = {run.training.chip.name for run in runs if run.fully_described}
    bands: dict[str, float] = {}
    for chips in FAMILIES.values():
        family_misses = [misses[run.id] for run in runs if run.training.chip.name in chips]
        family_mean = statistics.fmean(family_misses or [0])
        for chip in chips:
            # A chip with no fully described run has constants that were borrowed or rest on guesses.
            band = overall if chip in measured_chips else 2 * overall
            bands[chip] = max(family_mean, band)
    return bands


def calibrated(runs: Sequence[PublishedRun], held_out: dict[str, float]) -> dict[str, Any]:
    """Return the content of calibrated.json."""
    efficiencies = {}
    for family, constants in calibrate(runs).items():
        efficiencies[family] = {name: float(f"{value:.4g}") for name, value in asdict(constants).items()}
    bands = {chip: round(band, 2) for chip, band in error_bands(runs, held_out).items()}
    return {"efficiencies": efficiencies, "error_bands": bands}


def main() -> None:
    runs = published_runs()
    CALIBRATED.write_text(json.dumps(calibrated(runs, held_out_errors(runs)), indent=2) + "\n", encoding="utf-8")
    print(f"wrote {CALIBRATED}")


if __name__ == "__main__":
    main()
