"""Read profiles and HLO dumps from their addresses, with errors that name the file and the fix."""

import shlex
from collections.abc import Sequence
from urllib.parse import quote

from benchmarks.errors import InputError
from benchmarks.explaining.artifacts import PROFILE_SUFFIX
from benchmarks.profiles.reader import NotAProfileError, read_profile
from benchmarks.profiles.split import Breakdown, breakdown_of, combined
from benchmarks.profiles.timelines import Profile
from benchmarks.store.addresses import File, read_file

LARGEST_FILE = 10**9
"""A profile takes up to eight times its size in memory while it is read."""
_FOLDERS_OF_XPROF = "/plugins/profile/"
_XPROF_URL = "http://localhost:8791/"


def bytes_of(file: File) -> bytes:
    if file.size > LARGEST_FILE:
        raise InputError(
            f"{file.uri} has {file.size / 1e9:.2f} GB, and the limit is {LARGEST_FILE / 1e9:g} GB. "
            "Profile fewer steps, or open it in XProf."
        )
    data = read_file(file.uri)
    if data is None:
        raise InputError(f"{file.uri} is gone. The store keeps only the address of an artifact.")
    if len(data) != file.size:
        raise InputError(f"{file.uri} had {file.size:,} bytes and now has {len(data):,}, so it is not the same file.")
    return data


def breakdown_from(files: Sequence[File], logged_step_s: float | None = None) -> Breakdown:
    """Return one breakdown for the files of a trial's hosts. A file with no ops, as a Pathways client's, is passed."""
    breakdowns = []
    for file in files:
        profile = _profile_in(file)
        if profile.devices:
            breakdowns.append(breakdown_of(profile, logged_step_s))
    if not breakdowns:
        raise InputError(
            f"{files[0].uri} has no op of any device. Profile steps that run a compiled program, and wait for their "
            "results before the profiler stops."
        )
    platforms = sorted({breakdown.platform for breakdown in breakdowns})
    if len(platforms) > 1:
        # A host beside the chips may compile small programs for its CPU.
        breakdowns = [breakdown for breakdown in breakdowns if breakdown.platform == platforms[-1]]
    return combined(breakdowns)


def xprof_command(uri: str) -> tuple[str, str | None]:
    """Return the command that starts XProf for a profile, and the address to visit if it does not find it by itself."""
    folder = uri.rpartition("/")[0] or "/"
    log_folder, found, session = folder.rpartition(_FOLDERS_OF_XPROF)
    if found and "/" not in session:
        return shlex.join(["xprof", "--logdir", log_folder or "/"]), None
    return shlex.join(["xprof", "--logdir", folder]), f"{_XPROF_URL}?session_path={quote(folder, safe='/:')}"


def _profile_in(file: File) -> Profile:
    try:
        return read_profile(bytes_of(file))
    except NotAProfileError:
        if not file.size:
            raise InputError(f"{file.uri} is empty. Copy it again, or take the profile again.") from None
        if file.uri.endswith(PROFILE_SUFFIX):
            raise InputError(
                f"{file.uri} is cut short, damaged or no profile. Copy it again, or take the profile again."
            ) from None
        raise InputError(
            f"{file.uri} is not a whole profile. Give the file that ends in {PROFILE_SUFFIX}, unpacked. The profiler "
            "writes it below plugins/profile."
        ) from None
