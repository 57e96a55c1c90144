"""This module shows the files that a run's trials wrote: in brief for the terminal, and as links for a report."""

from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import quote

from benchmarks.reports.blocks import Block, Link, LinkGroup, Links, Notes
from benchmarks.runs.result import RunResult
from benchmarks.store.artifact import Artifact
from benchmarks.store.records import Summary
from benchmarks.text import counted

_MOST_LINES = 8
_MOST_TRIALS = 200
_MOST_LINKS_OF_A_NAME = 20
_BUCKETS_IN_A_BROWSER = "https://storage.cloud.google.com/"


def artifact_lines(result: RunResult) -> Notes:
    """Return a line for each artifact of each variant, with the address of its largest file in its first trial."""
    lines = []
    for variant in result.variants:
        all_files = [file for trial in variant.trials for file in trial.artifacts]
        examples: dict[str, Artifact] = {}
        for trial in variant.trials:
            for name, files in _by_name(trial.artifacts).items():
                examples.setdefault(name, max(files, key=lambda file: file.size))
        for name, files in _by_name(all_files).items():
            lead_in = ":" if len(files) == 1 else ", such as"
            lines.append(f"{name} of {variant.name} ({_amount(files)}){lead_in} {examples[name].uri}")
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"And {len(lines) - _MOST_LINES:,} more. --json lists every file."]
    return Notes.of(lines)


def artifact_links(result: RunResult) -> Iterator[Block]:
    """Yield the links to each trial's files. Those of a variant's first trial are in view from the start."""
    groups = []
    for variant in result.variants:
        tries = [each_try for trial in variant.trials for each_try in (trial, *trial.earlier_tries)]
        with_files = [each_try for each_try in tries if each_try.artifacts]
        for position, each_try in enumerate(with_files):
            groups.append(_group(each_try, is_open=position == 0))
    if groups:
        yield Links(groups[:_MOST_TRIALS])
    if len(groups) > _MOST_TRIALS:
        yield f"And the files of {counted(len(groups) - _MOST_TRIALS, 'more trial')}. show --json lists every file."


def url_of(uri: str) -> str | None:
    """Return what a browser opens for a stored address. It holds no character that HTML or Markdown acts on."""
    if uri.startswith("gs://"):
        return _BUCKETS_IN_A_BROWSER + quote(uri.removeprefix("gs://"))
    if uri.startswith("/"):
        return "file:///" + quote(uri.lstrip("/"))
    return None


def _group(trial: Summary, is_open: bool) -> LinkGroup:
    title = f"{trial.variant}, round {trial.round}"
    if trial.retry:
        title += f", retry {trial.retry}"
    if trial.state != "succeeded":
        title += f" ({trial.state})"
    folder = _common_folder(trial.artifacts)
    amounts = []
    links = []
    for name, files in _by_name(trial.artifacts).items():
        amounts.append(f"{name} ({_amount(files)})")
        for file in files[:_MOST_LINKS_OF_A_NAME]:
            links.append(Link(file.uri.removeprefix(folder), url_of(file.uri), f"{name}, {_size(file.size)}"))
    return LinkGroup(f"{title}: {', '.join(amounts)}", folder, links, len(trial.artifacts) - len(links), is_open)


def _common_folder(files: Sequence[Artifact]) -> str:
    """Return the deepest folder that holds all the files, with a slash at its end, or else the empty text."""
    parts = files[0].uri.split("/")[:-1]
    while parts:
        folder = "/".join(parts) + "/"
        if all(file.uri.startswith(folder) for file in files):
            return folder
        parts.pop()
    return ""


def _by_name(artifacts: Iterable[Artifact]) -> dict[str, list[Artifact]]:
    by_name: dict[str, list[Artifact]] = {}
    for artifact in artifacts:
        by_name.setdefault(artifact.name, []).append(artifact)
    return by_name


def _amount(files: Sequence[Artifact]) -> str:
    return f"{counted(len(files), 'file')}, {_size(sum(file.size for file in files))}"


def _size(size: int) -> str:
    from rich.filesize import decimal

    return decimal(size)
