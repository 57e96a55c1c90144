"""A snapshot of a working tree. The same files always give the same tar, and its hash names the snapshot."""

import gzip
import hashlib
import io
import os
import re
import subprocess
import tarfile
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path, PurePosixPath

from benchmarks.errors import InputError
from benchmarks.runs.source_secrets import SecretSearch
from benchmarks.spec.keys.own_code import Source
from benchmarks.spec.secrets import Secrets

LARGEST = 500_000_000
_ALWAYS_EXCLUDED = (".git", "__pycache__")
_MARKS_A_VENV_OR_STORE = re.compile(r"(.+/)(pyvenv\.cfg|sources/[0-9a-f]{64}\.tar\.gz)")
_DIFF_AGAINST_HEAD = (
    "--literal-pathspecs",
    "diff",
    "--relative",
    "--no-renames",
    "--no-ext-diff",
    "--no-color",
    "HEAD",
)
_MOST_CHANGES_NAMED = 8
_MOST_ARGUMENTS = 500
_FIXED_MTIME = 946_684_800
"""This is the year 2000. An earlier time makes tar or zip complain."""

StoredHashes = Callable[[], Collection[str | None]]
"""This returns the hashes of the snapshots that the run has, if it is in the store already."""


@dataclass(frozen=True)
class Snapshot:
    source: Source
    """The source that was asked for, with its hash, commit, edits and size filled in."""
    tar: bytes
    diff: bytes
    left_out: Sequence[str] = ()
    """The recipe's own files that hold a secret."""

    @cached_property
    def compressed(self) -> bytes:
        return gzip.compress(self.tar, compresslevel=6, mtime=0)


def take_snapshot(source: Source, search: SecretSearch | None = None, stored_hashes: StoredHashes = tuple) -> Snapshot:
    search = search or SecretSearch(Secrets(), ())
    folder = Path(source.folder)
    if not os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir raises for a name that is too long.)
        raise InputError(f"source: there is no folder {folder}. A relative path starts from its recipe's file.")
    try:
        names = names_in(source)
        _check_size(folder, names)
        tar, left_out = _tar_without_secrets(folder, names, search, stored_hashes)
    except OSError as error:
        raise InputError(f"source: cannot read {error.filename or folder}: {error.strerror or error}.") from None
    sha256 = hashlib.sha256(tar).hexdigest()
    if not sha256.startswith(source.sha256 or ""):
        raise InputError(f"source: the files of {folder} have the hash {sha256}, not {source.sha256}.")

    commit = _head_commit(folder)
    summary = None
    diff = b""
    if commit:
        summary, diff = _uncommitted_edits(folder, names, source.exclude, left_out)
    found = {"sha256": sha256, "commit": commit, "uncommitted": summary, "size": len(tar)}
    return Snapshot(source.model_copy(update=found), tar, search.masked_diff(diff), left_out)


def names_in(source: Source) -> list[str]:
    """Return the files that a snapshot of the source would hold."""
    return _without_excluded(sorted(set(_files(Path(source.folder)))), source.exclude)


def ignored_by_git(folder: Path) -> list[str]:
    """Return the files and the whole folders that a snapshot lacks because git ignores them."""
    if not _listed_by_git(folder, "--cached", "--others"):
        return []  # Git knows nothing here, so a snapshot takes every file.
    return _listed_by_git(folder, "--others", "--ignored", "--directory")


def _head_commit(folder: Path) -> str | None:
    if not _git(folder, "ls-files"):
        return None
    return _git(folder, "rev-parse", "--verify", "HEAD").decode().strip() or None


def _tar_without_secrets(
    folder: Path, names: Sequence[str], search: SecretSearch, stored_hashes: StoredHashes
) -> tuple[bytes, list[str]]:
    """Return the tar, and the recipes that it leaves out. Any other file with a secret is refused."""
    findings = search.findings(folder, names)
    hashes = stored_hashes() if findings.recipes or findings.problems else ()
    if hashes:
        # An earlier release began this run with these very files. It goes on with the snapshot that the store has.
        whole = _tar(folder, names)
        if hashlib.sha256(whole).hexdigest() in hashes:
            return whole, []
    if findings.problems:
        raise InputError(*findings.problems)
    return _tar(folder, [name for name in names if name not in findings.recipes]), findings.recipes


def _git(folder: Path, *args: str, must_succeed: bool = False) -> bytes:
    """Return what git prints. Where git fails, that is nothing, unless it must succeed."""
    env = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_INDEX_FILE")}
    try:
        done = subprocess.run(["git", "--no-optional-locks", *args], cwd=folder, env=env, capture_output=True)
    except FileNotFoundError:
        done = subprocess.CompletedProcess(args, 1, b"", b"It is not installed.")
    if done.returncode == 0:
        return done.stdout
    if must_succeed:
        reason = done.stderr.decode(errors="replace").strip()
        raise InputError(f"source: {folder} is in a checkout, and only git can say which files to leave out. {reason}")
    return b""


def _is_in_a_checkout(folder: Path) -> bool:
    resolved = folder.resolve()
    for parent in (resolved, *resolved.parents):
        git_path = parent / ".git"
        if git_path.is_file() or (git_path / "HEAD").exists():
            return True
    return False


def _listed_by_git(folder: Path, *kinds: str) -> list[str]:
    output = _git(folder, "ls-files", "-z", "--exclude-standard", *kinds, must_succeed=_is_in_a_checkout(folder))
    return _split_names(output)


def _split_names(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def _files(folder: Path) -> Iterator[str]:
    listed = _listed_by_git(folder, "--cached", "--others")
    if not listed:
        yield from _walk(folder)
    for name in listed:
        path = folder / name
        if path.is_symlink() or path.is_file():
            yield name
        elif path.is_dir() and (path / ".git").exists():  # It is a submodule.
            for inner in _files(path):
                yield f"{name.rstrip('/')}/{inner}"


def _walk(folder: Path) -> Iterator[str]:
    for path in folder.iterdir():
        if path.is_symlink() or path.is_file():
            yield path.name
        elif path.is_dir() and path.name not in _ALWAYS_EXCLUDED and not (path / "pyvenv.cfg").exists():
            for inner in _walk(path):
                yield f"{path.name}/{inner}"


def _without_excluded(names: Sequence[str], exclude: Sequence[str]) -> list[str]:
    """Leave out virtual environments, stores, and whatever a pattern matches."""
    patterns = [pattern.removeprefix("./").rstrip("/") for pattern in (*_ALWAYS_EXCLUDED, *exclude)]
    venvs_and_stores = tuple({match[1] for match in map(_MARKS_A_VENV_OR_STORE.fullmatch, names) if match})
    return [name for name in names if not (name.startswith(venvs_and_stores) or _matches(name, patterns))]


def _matches(name: str, patterns: Sequence[str]) -> bool:
    """A pattern matches the name of a file or of a folder above it. With a slash, it matches a path from the top."""
    path = PurePosixPath(name)
    spellings = list(path.parts)
    spellings += [f"/{prefix}" for prefix in (path, *path.parents)]
    spellings += [str(prefix) for prefix in (path, *path.parents[:-1])]
    return any(fnmatchcase(spelling, pattern) for pattern in patterns for spelling in spellings)


def _check_size(folder: Path, names: Sequence[str]) -> None:
    if not names:
        raise InputError(f"source: {folder} has no files, once those that are ignored or excluded are left out.")
    sizes = {name: (folder / name).lstat().st_size for name in names}
    total = sum(sizes.values())
    if total > LARGEST:
        largest = ", ".join(sorted(sizes, key=sizes.__getitem__, reverse=True)[:3])
        raise InputError(
            f"source: {folder} holds {total / 1e6:.0f} MB, and the limit is {LARGEST / 1e6:g} MB. The "
            f"largest files are {largest}. Leave some out with `source: {{folder: ..., exclude: [...]}}`."
        )


def _tar(folder: Path, names: Sequence[str]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as tar:
        for name in names:
            path = folder / name
            entry = tarfile.TarInfo(name)
            entry.mtime = _FIXED_MTIME
            if path.is_symlink():
                entry.type = tarfile.SYMTYPE
                entry.linkname = str(path.readlink())
                tar.addfile(entry)
                continue
            content = path.read_bytes()
            is_executable = path.stat().st_mode & 0o100
            entry.size = len(content)
            entry.mode = 0o755 if is_executable else 0o644
            tar.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def _uncommitted_edits(
    folder: Path, names: Sequence[str], exclude: Sequence[str], left_out: Sequence[str]
) -> tuple[str | None, bytes]:
    """Return a summary of the edits, and their diff. New files are only named, since the snapshot holds them."""
    changed = _split_names(_git(folder, *_DIFF_AGAINST_HEAD, "--name-only", "-z"))
    changed = [name for name in _without_excluded(changed, exclude) if name not in left_out]
    untracked = set(_listed_by_git(folder, "--others")) - set(left_out)
    new_files = [ascii(name)[1:-1] for name in sorted(untracked.intersection(names))]

    changes = []
    for line in _diff(folder, changed, "--numstat", "-z").decode(errors="replace").split("\0"):
        fields = line.split("\t", 2)
        if len(fields) == 3:
            added, removed, name = fields
            changes.append(f"{name} +{added} -{removed}")
    changes += [f"{name} (new)" for name in new_files]
    summary = ", ".join(changes[:_MOST_CHANGES_NAMED])
    if len(changes) > _MOST_CHANGES_NAMED:
        summary += f", and {len(changes) - _MOST_CHANGES_NAMED} more"

    header = "".join(f"New file: {name}\n" for name in new_files)
    return summary or None, header.encode() + _diff(folder, changed)


def _diff(folder: Path, names: Sequence[str], *options: str) -> bytes:
    output = b""
    for start in range(0, len(names), _MOST_ARGUMENTS):
        output += _git(folder, *_DIFF_AGAINST_HEAD, *options, "--", *names[start : start + _MOST_ARGUMENTS])
    return output
