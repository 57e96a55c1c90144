"""Decide which files, and which of their workloads, belong to each variant. What is ambiguous is refused."""

import glob
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from benchmarks.errors import InputError
from benchmarks.spec.variant import Variant
from xla_flags.spelling import did_you_mean

_STANDARD_INPUT = "-"
_MOST_WORKLOADS_NAMED = 40


class Given(NamedTuple):
    """A file or a pattern as the user gave it."""

    text: str
    variant: str | None = None
    """If this is None, `text` may start with `VARIANT=`."""


@dataclass(frozen=True)
class Choice:
    """Says what one variant's trials are looked for in."""

    variant: Variant
    files: list[Path]
    workloads: list[str]
    """Patterns for the names of workloads. With none, each file must hold only one workload."""

    def chosen_workloads(self, file: Path, names: Sequence[str]) -> list[str]:
        """Return those of a file's workloads that are the variant's."""
        if self.workloads:
            return [name for name in names if any(fnmatchcase(name, pattern) for pattern in self.workloads)]
        named = [name for name in names if name]
        if len(named) > 1:
            shown = ", ".join(sorted(named)[:_MOST_WORKLOADS_NAMED])
            if len(named) > _MOST_WORKLOADS_NAMED:
                shown += " and more"
            raise InputError(
                f"{file} holds {len(named):,} workloads: {shown}. Choose with --workload NAME or "
                "--workload VARIANT=NAME, where NAME may be a pattern. With --workload '*', each is a trial."
            )
        return list(names)


def choices(variants: Sequence[Variant], files: Sequence[Given], workloads: Sequence[Given]) -> list[Choice]:
    """Return a choice for each variant that has files, in the recipe's order."""
    if not files:
        raise InputError("There is nothing to import. Name at least one file.")
    by_name = {variant.name: variant for variant in variants}
    patterns: dict[str | None, list[str]] = {}
    for given in workloads:
        name, pattern = _variant_and_rest(given, by_name)
        patterns.setdefault(name, []).append(pattern)
    # A file that names no variant is searched for the workloads of those that --workload names.
    default_names = [name for name in patterns if name]
    if len(by_name) == 1:
        default_names = list(by_name)

    paths: dict[str, list[Path]] = {name: [] for name in by_name}
    for given in files:
        name, text = (None, given.text) if _is_a_whole_path(given) else _variant_and_rest(given, by_name)
        found = _paths(text)
        if not (name or default_names):
            example = shlex.quote(f"{variants[0].name}={text}")
            raise InputError(
                f"The recipe has {len(by_name):,} variants, and {text} names none. Write VARIANT=FILE, as in "
                f"{example}, or give --variant or --workload VARIANT=NAME. The variants are {'; '.join(by_name)}."
            )
        for its_name in [name] if name else default_names:
            paths[its_name] += found
    return [
        Choice(by_name[name], its_paths, [*patterns.get(name, ()), *patterns.get(None, ())])
        for name, its_paths in paths.items()
        if its_paths
    ]


def _is_a_whole_path(given: Given) -> bool:
    """A file's own name may have an equals sign."""
    return given.variant is None and _exists(given.text)


def _variant_and_rest(given: Given, variants: Mapping[str, Variant]) -> tuple[str | None, str]:
    """Split `VARIANT=TEXT`. A variant's name may have equals signs too, so the longest name that fits counts."""
    if given.variant is not None:
        if given.variant not in variants:
            raise InputError(_no_such_variant(given.variant, variants))
        return given.variant, given.text
    names = [name for name in variants if given.text.startswith(f"{name}=")]
    if names:
        name = max(names, key=len)
        return name, given.text.removeprefix(f"{name}=")
    name = given.text.rpartition("=")[0]
    if name and "/" not in name and not glob.glob(given.text):  # noqa: PTH207
        raise InputError(f"{given.text}: {_no_such_variant(name, variants)}")
    return None, given.text


def _no_such_variant(name: str, variants: Mapping[str, Variant]) -> str:
    return f"The recipe has no variant {name}.{did_you_mean(name, variants)} It has {'; '.join(variants)}."


def _paths(text: str) -> list[Path]:
    """Return the files that a path, a folder or a pattern stands for. A shell expands no pattern after `VARIANT=`."""
    if text == _STANDARD_INPUT:
        return [Path("/dev/stdin")]
    if "://" in text:
        raise InputError(f"{text} is not on this machine. Copy it here first, as with `gcloud storage cp -r`.")
    if not text:
        raise InputError("A file's name is empty. Is a variable of your shell unset?")
    expanded = str(Path(text).expanduser()) if text.startswith("~/") else text
    matches = [expanded] if _exists(expanded) else sorted(glob.glob(expanded))  # noqa: PTH207
    paths = []
    for match in map(Path, matches):
        if match.is_dir():
            paths += sorted(path for path in match.rglob("[!.]*") if path.is_file())
        else:
            paths.append(match)
    if not paths:
        raise InputError(f"There is no file {'in' if matches else 'named'} {text}.")
    return paths


def _exists(text: str) -> bool:
    try:
        return Path(text).exists()
    except (OSError, ValueError):  # The text is too long for a path, or has a zero byte.
        return False
