"""Explain profiles that were made anywhere. A side is one file, or a folder of them."""

from collections import defaultdict
from pathlib import Path

from benchmarks.errors import InputError
from benchmarks.explaining.answers import explained, result_from
from benchmarks.explaining.artifacts import PROFILE_SUFFIX
from benchmarks.explaining.changes import Pair
from benchmarks.explaining.dumps import DUMP_GLOB, dumps_among
from benchmarks.explaining.files import breakdown_from
from benchmarks.explaining.result import Explanation, WhyResult
from benchmarks.explaining.sides import Side
from benchmarks.store.addresses import File, file_at, files_matching, is_in_a_bucket
from benchmarks.verdicts.intervals import FALSE_VERDICT_RATE

_LONGEST_NAME = 40


def why_profile(address: str) -> WhyResult:
    """Return where the time goes in one profile."""
    side = _side_at(address, _short_name(address))
    if not side.breakdowns:
        raise InputError(f"{address} has HLO and no profile. To compare its program, give a second folder.")
    return result_from([side], [], notes=_notes([side]))


def why_profiles(baseline_address: str, address: str) -> WhyResult:
    """Return where the second profile differs from the first."""
    baseline_name, name = _distinct_names(baseline_address, address)
    baseline = _side_at(baseline_address, baseline_name)
    side = _side_at(address, name)
    pair = None
    if side.breakdowns and baseline.breakdowns:
        pair = Pair.of(side, baseline, FALSE_VERDICT_RATE, shares_rounds=False)
    explanation = explained(Explanation(name=name, baseline=baseline_name), side, baseline, pair)
    if not (pair or explanation.program):
        raise InputError(explanation.answer, *(caveat.message for caveat in explanation.caveats))
    notes = _notes([baseline, side])
    if name != address or baseline_name != baseline_address:
        notes.insert(0, f"{baseline_name} is {baseline_address}, and {name} is {address}.")
    return result_from([baseline, side], [explanation], notes=notes)


def _side_at(address: str, name: str) -> Side:
    """The profiler writes the files of all hosts into one folder, so each such folder counts as one trial."""
    place = _absolute(address)
    file = file_at(place)
    if file:
        return Side(name, {1: breakdown_from([file])}, [file])
    profiles = files_matching(place, f"**/*{PROFILE_SUFFIX}")
    dumps = dumps_among(files_matching(place, DUMP_GLOB))
    if not (profiles or dumps):
        if is_in_a_bucket(place) or not Path(place).exists():
            raise InputError(f"There is no file {address}, and no folder of that name with a profile. Check the path.")
        raise InputError(f"There is no file that ends in {PROFILE_SUFFIX} below {address}. Check the path.")
    trials = enumerate(_by_folder(profiles), start=1)
    return Side(name, {number: breakdown_from(files) for number, files in trials}, profiles, _by_folder(dumps))


def _absolute(address: str) -> str:
    if is_in_a_bucket(address):
        return address
    if "://" in address:
        raise InputError(f"{address} cannot be read. Give a path on this machine, or gs://bucket/path.")
    return str(Path(address).expanduser().absolute())


def _by_folder(files: list[File]) -> list[list[File]]:
    by_folder: defaultdict[str, list[File]] = defaultdict(list)
    for file in files:
        by_folder[file.uri.rpartition("/")[0]].append(file)
    return list(by_folder.values())


def _notes(sides: list[Side]) -> list[str]:
    notes = []
    for side in sides:
        trials = len(side.breakdowns)
        if trials > 1:
            notes.append(f"{side.name} has {trials} folders with a profile, and each is taken for a run of its own.")
        elif len(side.profiles) > 1:
            notes.append(f"The {len(side.profiles)} files of {side.name} share a folder, so they are taken for hosts.")
        outside_s = sum(breakdown.outside_programs_s for breakdown in side.breakdowns.values())
        if outside_s and len(sides) == 1:
            notes.append(f"The categories lack {outside_s:.3g} s of kernels and copies that belong to no program.")
    return notes


def _short_name(address: str) -> str:
    return address if len(address) <= _LONGEST_NAME else address.rstrip("/").rpartition("/")[2]


def _distinct_names(baseline_address: str, address: str) -> tuple[str, str]:
    names = _short_name(baseline_address), _short_name(address)
    if names[0] == names[1] or max(map(len, names)) > _LONGEST_NAME:
        return "the first", "the second"
    return names
