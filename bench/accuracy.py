"""`python -m bench.accuracy` prints the accuracy and constants tables of docs/estimate-accuracy.md."""

import argparse
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import fields

from bench.calibration import FAMILIES, calibrate, error_of, held_out_errors, newer_errors
from bench.published_runs import PublishedRun, published_runs
from benchmarks.cost_model.efficiencies import Efficiencies, efficiencies_of, error_band_of, is_calibrated
from benchmarks.cost_model.training_estimate import estimate
from runner.hardware.chips import CHIPS

# These figures are quoted, not recomputed. They are for GPU runs of the same kind, as neither tool knows other chips.
# Each row has the tool, its error on runs that it was not calibrated on, and its error on its own runs.
PEERS = (
    ("llm-analysis, as recommended", "41%", ""),
    ("llm-analysis, FLOPs only", "15.8%", ""),
    ("Calculon", "13 to 18%", "3.65%"),
)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = ["---"] * len(header)
    lines = [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]
    return "\n".join(lines)


def _rounded(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def _error(run: PublishedRun) -> float:
    return estimate(run.training).step_time_s / run.step_time_s - 1


def _groups(runs: Sequence[PublishedRun]) -> dict[str, list[PublishedRun]]:
    groups = {"**all**": list(runs)}
    groups["older"] = [run for run in runs if not run.is_newer]
    groups["newer"] = [run for run in runs if run.is_newer]
    for family, chips in FAMILIES.items():
        groups[family] = [run for run in runs if run.training.chip.name in chips]
    groups["all GPUs"] = [run for run in runs if run.training.chip.platform == "gpu"]
    for run in runs:
        groups.setdefault(f"framework {run.framework}", []).append(run)
    return groups


def accuracy_table(runs: Sequence[PublishedRun], held_out: dict[str, float]) -> str:
    """Return a table of the mean absolute error, by family of chips and by framework."""
    rows = []
    for name, group in _groups(runs).items():
        left_out_error = statistics.fmean(abs(held_out[run.id]) for run in group)
        calibrated_error = statistics.fmean(abs(_error(run)) for run in group)
        rows.append((name, str(len(group)), f"{left_out_error:.1%}", f"{calibrated_error:.1%}"))
    for name, on_other_runs, on_own_runs in PEERS:
        rows.append((f"*peer: {name}*", "", on_other_runs, on_own_runs))
    return _table(("Runs", "Count", "Left out", "Calibrated on them"), rows)


def newer_table(runs: Sequence[PublishedRun], alone: dict[str, float]) -> str:
    """Return a table of each newer run's error when it is left out of the calibration, and when all of them are."""
    from_older = calibrate([run for run in runs if not run.is_newer])
    together = {run.id: error_of(run, from_older) for run in runs if run.is_newer}
    rows = [[name, f"{alone[name]:+.1%}", f"{together[name]:+.1%}"] for name in alone]
    means = [statistics.fmean(map(abs, errors.values())) for errors in (alone, together)]
    rows.append(["**mean absolute error**", *(f"{mean:.1%}" for mean in means)])
    return _table(("Run", "This run left out", "All newer runs left out"), rows)


def constants_table() -> str:
    """Return a table of the calibrated constants, with a column for each family of chips."""
    by_family = [efficiencies_of(CHIPS[chips[0]]) for chips in FAMILIES.values()]
    rows = []
    for constant in fields(Efficiencies):
        values = [_rounded(getattr(efficiencies, constant.name)) for efficiencies in by_family]
        rows.append([f"`{constant.name}`", *values])
    return _table(("Constant", *FAMILIES), rows)


def bands_table() -> str:
    """Return a table of the chips that have each error band."""
    bands: dict[float, list[str]] = {}
    for chip in CHIPS.values():
        if is_calibrated(chip):
            bands.setdefault(error_band_of(chip), []).append(chip.name)
    rows = [(", ".join(chips), f"{band:.0%}") for band, chips in sorted(bands.items())]
    return _table(("Chips", "Band"), rows)


def runs_table(runs: Sequence[PublishedRun], held_out: dict[str, float]) -> str:
    """Return a table of each run's errors."""
    rows = [(run.id, f"{run.step_time_s:.4g}", f"{_error(run):+.1%}", f"{held_out[run.id]:+.1%}") for run in runs]
    return _table(("Run", "Measured, s", "Error", "Error when left out"), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare estimates with published runs, recalibrating as needed.")
    parser.add_argument("--runs", action="store_true", help="also list every run")
    list_runs = parser.parse_args().runs
    runs = published_runs()
    held_out = held_out_errors(runs)
    newer = newer_table(runs, newer_errors(runs))
    print(accuracy_table(runs, held_out), newer, bands_table(), constants_table(), sep="\n\n")
    if list_runs:
        print(f"\n{runs_table(runs, held_out)}")


if __name__ == "__main__":
    main()
