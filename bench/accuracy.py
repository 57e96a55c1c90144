"""`python -m bench.accuracy` prints the accuracy and constants tables of docs/estimates.md."""

import argparse
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import fields

from bench.calibration import FAMILIES, held_out_errors
from bench.published_runs import PublishedRun, published_runs
from benchmarks.cost_model.efficiencies import Efficiencies, efficiencies_of, error_band_of
from benchmarks.cost_model.training_estimate import estimate
from runner.hardware.chips import CHIPS

# Quoted, not recomputed: these are on GPU runs of the same kind, since neither tool has a TPU or Trainium.
PEERS = (
    ("llm-analysis, as recommended", "", "41%"),
    ("llm-analysis, FLOPs only", "", "15.8%"),
    ("Calculon", "3.65%", "13 to 18%"),
)


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, ["---"] * len(header), *rows))


def _error(run: PublishedRun) -> float:
    return estimate(run.training).step_time_s / run.step_time_s - 1


def accuracy_table(runs: Sequence[PublishedRun], held_out: dict[str, float]) -> str:
    groups = {"**all**": list(runs)}
    groups |= {family: [run for run in runs if run.training.chip.name in chips] for family, chips in FAMILIES.items()}
    groups["all GPUs"] = [run for run in runs if run.training.chip.platform == "gpu"]
    for run in runs:
        groups.setdefault(f"framework {run.framework}", []).append(run)
    rows = [
        (
            name,
            str(len(group)),
            f"{statistics.fmean(abs(_error(run)) for run in group):.1%}",
            f"{statistics.fmean(abs(held_out[run.id]) for run in group):.1%}",
        )
        for name, group in groups.items()
    ]
    rows += [(f"*peer: {name}*", "", own, others) for name, own, others in PEERS]
    return _table(("Runs", "Count", "Calibrated on them", "Left out"), rows)


def constants_table() -> str:
    constants = [efficiencies_of(CHIPS[chips[0]]) for chips in FAMILIES.values()]
    rows = [(f"`{f.name}`", *(f"{getattr(each, f.name):.3g}" for each in constants)) for f in fields(Efficiencies)]
    return _table(("Constant", *FAMILIES), rows)


def bands_table() -> str:
    bands: dict[float, list[str]] = {}
    for chip in CHIPS.values():
        bands.setdefault(error_band_of(chip), []).append(chip.name)
    return _table(("Chips", "Band"), [(", ".join(chips), f"{band:.0%}") for band, chips in sorted(bands.items())])


def runs_table(runs: Sequence[PublishedRun], held_out: dict[str, float]) -> str:
    rows = [(run.id, f"{run.step_time_s:.4g}", f"{_error(run):+.1%}", f"{held_out[run.id]:+.1%}") for run in runs]
    return _table(("Run", "Measured, s", "Error", "Error when left out"), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare estimates with published runs, recalibrating as needed.")
    parser.add_argument("--runs", action="store_true", help="also list every run")
    list_runs = parser.parse_args().runs
    runs = published_runs()
    held_out = held_out_errors(runs)
    print(accuracy_table(runs, held_out), bands_table(), constants_table(), sep="\n\n")
    if list_runs:
        print(f"\n{runs_table(runs, held_out)}")


if __name__ == "__main__":
    main()
