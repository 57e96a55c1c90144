"""Snapshots of working trees. The same files always give the same tar, whose hash names it."""

import gzip
import hashlib
import io
import os
import re
import subprocess
import tarfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path, PurePosixPath

from benchmarks.errors import InputError
from benchmarks.planning.plan import Plan
from benchmarks.spec.keys.own_code import Source
from benchmarks.spec.secrets import is_secret

LARGEST = 500_000_000
_NEVER = (".git", "__pycache__")
_MARKS_A_VENV_OR_STORE = re.compile(r"(.+/)(pyvenv\.cfg|sources/[0-9a-f]{64}\.tar\.gz)")
_MOST_NAMED = 8
_MOST_ARGUMENTS = 500


@dataclass(frozen=True)
class Snapshot:
    tar: bytes
    diff: bytes

    @cached_property
    def compressed(self) -> bytes:
        return gzip.compress(self.tar, compresslevel=6, mtime=0)


TAKEN: dict[tuple[str | None, str | None], Snapshot] = {}
"""By hash and commit. They wait here for the store, so edits made after planning do not reach the run."""


def taken_archive(sha256: str) -> bytes:
    """For a back end that is used with no store."""
    return next(snapshot.compressed for key, snapshot in TAKEN.items() if key[0] == sha256)


def with_snapshots(plan: Plan) -> Plan:
    """Take a snapshot of each `source`, and return the plan with what was found in its variants."""
    taken: dict[Source, Source] = {}
    variants = []
    for variant in plan.variants:
        source = variant.settings.source
        if isinstance(source, Source):
            if source not in taken:
                taken[source] = take_snapshot(source)
            settings = variant.settings.model_copy(update={"source": taken[source]})
            variant = variant.model_copy(update={"settings": settings})
        variants.append(variant)
    return replace(plan, variants=variants)


def take_snapshot(source: Source) -> Source:
    """`source` with all that was found."""
    folder = Path(source.folder)
    if not os.path.isdir(folder):  # noqa: PTH112 (Path's raises for a name that is too long)
        raise InputError(f"source: there is no folder {folder}. A relative path starts from its recipe's file.")
    try:
        names = _kept(sorted(set(_files(folder))), source.exclude)
        _check_size(folder, names)
        _check_for_secrets(folder, names)
        tar = _tar(folder, names)
    except OSError as error:
        raise InputError(f"source: cannot read {error.filename or folder}: {error.strerror or error}.") from None
    sha256 = hashlib.sha256(tar).hexdigest()
    if not sha256.startswith(source.sha256 or ""):
        raise InputError(f"source: the files of {folder} have the hash {sha256}, not {source.sha256}.")
    commit = _git(folder, "rev-parse", "--verify", "HEAD").decode().strip() if _git(folder, "ls-files") else None
    summary, diff = _uncommitted(folder, names, source.exclude) if commit else (None, b"")
    TAKEN[sha256, commit or None] = Snapshot(tar, diff)
    found = {"sha256": sha256, "commit": commit or None, "uncommitted": summary, "size": len(tar)}
    return source.model_copy(update=found)


def _check_for_secrets(folder: Path, names: Sequence[str]) -> None:
    for name in (it for it in names if Path(it).name == ".env" and (folder / it).is_file()):
        for variable, value in re.findall(r"(\w+)=['\"]?([^\s'\"]*)", (folder / name).read_text(errors="replace")):
            if is_secret(variable, value):
                raise InputError(
                    f"source: {name} holds {variable}, and would go to the store and the cluster. Have git ignore it, "
                    "or name it in `source.exclude`."
                )


def _git(folder: Path, *args: str, is_needed: bool = False) -> bytes:
    """Nothing where git fails, unless it is needed."""
    env = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_INDEX_FILE")}
    try:
        done = subprocess.run(["git", "--no-optional-locks", *args], cwd=folder, env=env, capture_output=True)
    except FileNotFoundError:
        done = subprocess.CompletedProcess(args, 1, b"", b"It is not installed.")
    if done.returncode and is_needed:
        said = done.stderr.decode(errors="replace").strip()
        raise InputError(f"source: {folder} is in a checkout, and only git can say which files to leave out. {said}")
    return b"" if done.returncode else done.stdout


def _listed(folder: Path, *which: str) -> list[str]:
    marks = (it / ".git" for it in (folder.resolve(), *folder.resolve().parents))
    in_checkout = any(mark.is_file() or (mark / "HEAD").exists() for mark in marks)
    return _names(_git(folder, "ls-files", "-z", "--exclude-standard", *which, is_needed=in_checkout))


def _names(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def _files(folder: Path) -> Iterator[str]:
    if not (listed := _listed(folder, "--cached", "--others")):
        yield from _walk(folder)
    for name in listed:
        path = folder / name
        if path.is_symlink() or path.is_file():
            yield name
        elif path.is_dir() and (path / ".git").exists():  # a submodule
            yield from (f"{name.rstrip('/')}/{inner}" for inner in _files(path))


def _walk(folder: Path) -> Iterator[str]:
    for path in folder.iterdir():
        if path.is_symlink() or path.is_file():
            yield path.name
        elif path.is_dir() and path.name not in _NEVER and not (path / "pyvenv.cfg").exists():
            yield from (f"{path.name}/{inner}" for inner in _walk(path))


def _kept(names: Sequence[str], exclude: Sequence[str]) -> list[str]:
    """A pattern matches the name of a file or folder, or with a slash its path from the top."""
    patterns = [pattern.removeprefix("./").rstrip("/") for pattern in (*_NEVER, *exclude)]
    foreign = tuple({match[1] for match in map(_MARKS_A_VENV_OR_STORE.fullmatch, names) if match})

    def is_excluded(name: str) -> bool:
        path = PurePosixPath(name)
        forms = (*path.parts, *(f"/{it}" for it in (path, *path.parents)), *map(str, (path, *path.parents[:-1])))
        return name.startswith(foreign) or any(fnmatchcase(form, pattern) for pattern in patterns for form in forms)

    return [name for name in names if not is_excluded(name)]


def _check_size(folder: Path, names: Sequence[str]) -> None:
    if not names:
        raise InputError(f"source: {folder} has no files, once those that are ignored or excluded are left out.")
    sizes = {name: (folder / name).lstat().st_size for name in names}
    if sum(sizes.values()) > LARGEST:
        largest = ", ".join(sorted(sizes, key=sizes.__getitem__, reverse=True)[:3])
        raise InputError(
            f"source: {folder} holds {sum(sizes.values()) / 1e6:.0f} MB, and the limit is {LARGEST / 1e6:g} MB. The "
            f"largest files are {largest}. Leave some out with `source: {{folder: ..., exclude: [...]}}`."
        )


def _tar(folder: Path, names: Sequence[str]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as tar:
        for name in names:
            path, entry = folder / name, tarfile.TarInfo(name)
            entry.mtime = 946_684_800  # fixed, and not so early that tar or zip complain
            if path.is_symlink():
                entry.type, entry.linkname = tarfile.SYMTYPE, str(path.readlink())
                tar.addfile(entry)
            else:
                content = path.read_bytes()
                entry.size, entry.mode = len(content), 0o755 if path.stat().st_mode & 0o100 else 0o644
                tar.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def _uncommitted(folder: Path, names: Sequence[str], exclude: Sequence[str]) -> tuple[str | None, bytes]:
    """A summary, and the diff. New files are only named, as the snapshot holds them."""
    against = ("--literal-pathspecs", "diff", "--relative", "--no-renames", "--no-ext-diff", "--no-color", "HEAD")
    changed = _kept(_names(_git(folder, *against, "--name-only", "-z")), exclude)
    batches = [changed[start : start + _MOST_ARGUMENTS] for start in range(0, len(changed), _MOST_ARGUMENTS)]

    def of_changed(*options: str) -> bytes:
        return b"".join(_git(folder, *against, *options, "--", *batch) for batch in batches)

    counts = (it.split("\t", 2) for it in of_changed("--numstat", "-z").decode(errors="replace").split("\0"))
    new = [ascii(name)[1:-1] for name in sorted(set(_listed(folder, "--others")).intersection(names))]
    changes = [*(f"{it[2]} +{it[0]} -{it[1]}" for it in counts if len(it) == 3), *(f"{name} (new)" for name in new)]
    more = f", and {len(changes) - _MOST_NAMED} more" if len(changes) > _MOST_NAMED else ""
    diff = "".join(f"New file: {name}\n" for name in new).encode() + of_changed()
    return ", ".join(changes[:_MOST_NAMED]) + more or None, diff
