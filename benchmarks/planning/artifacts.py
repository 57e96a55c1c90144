"""Work out which files a variant's trials write, and whether their folder can be seen from outside the trial."""

from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from benchmarks.planning.compile_cache import volume_holding
from benchmarks.spec.recipe import Settings
from benchmarks.spec.variant import Variant
from benchmarks.trainers.files import HLO, HLO_GLOB, OUTPUT_DIR, RUN_NAME, Files
from benchmarks.trainers.registry import trainer_of
from xla_flags import FlagError
from xla_flags.parsing import parse_flags

Storage = Literal["bucket", "this_machine", "pod", "volume", "other"]
"""`volume` outlives the pod, and `other` is an object store other than Google's. A client can list neither."""


class Place(NamedTuple):
    storage: Storage
    address: str
    """On a mounted bucket, this is the address in the bucket. Otherwise it is the folder as the trainer sees it."""


def named_files(variant: Variant) -> dict[str, Files]:
    """Return the files of each artifact by its name. The recipe's `artifacts` win over those that we name."""
    files = {}
    dump_folder = _dump_folder(variant)
    if dump_folder:
        files[HLO] = Files(dump_folder, HLO_GLOB)
    files.update(trainer_of(variant).artifacts(variant))
    for name, glob in variant.settings.artifacts.items():
        if glob is None:
            files.pop(name, None)
        else:
            files[name] = Files(OUTPUT_DIR, glob)
    return files


def is_shared_by_trials(files: Files, settings: Settings) -> bool:
    """Return whether other trials write to the same folder, so that nothing tells whose a file is."""
    if OUTPUT_DIR in files.folder:
        return False
    return RUN_NAME not in files.folder or bool(settings.workload_name)  # Another run may have that name too.


def place_of(folder: str, settings: Settings, is_local: bool) -> Place:
    """Return where a folder that the trainer writes to really is."""
    if "://" in folder:
        return Place("bucket" if folder.startswith("gs://") else "other", folder)
    if is_local:
        return Place("this_machine", folder)
    volume = volume_holding(folder, settings)
    if volume is None:
        return Place("pod", folder)
    if not volume.bucket:
        return Place("volume", folder)
    bucket = volume.bucket.removeprefix("gs://").rstrip("/")
    below_the_mount = PurePosixPath(folder).relative_to(volume.path).parts
    return Place("bucket", "/".join([f"gs://{bucket}", *below_the_mount]))


def _dump_folder(variant: Variant) -> str | None:
    """Return the folder of --xla_dump_to, if it is the trial's output folder or lies below it."""
    for flag in variant.flags.flags:
        if flag.name != "xla_dump_to":
            continue
        folder = PurePosixPath(_value_of(flag.text))
        if folder.is_relative_to(OUTPUT_DIR) and ".." not in folder.parts:
            return str(folder)
    return None


def _value_of(flag: str) -> str:
    try:
        return parse_flags(flag)[0].value or ""
    except FlagError:  # Its value has a lone quote, which was itself quoted where it was written.
        return flag.partition("=")[2]
