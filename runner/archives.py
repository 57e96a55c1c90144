"""An archive is a folder that a back end delivers to the trainer, as a gzipped tar."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from runner.errors import WorkloadError

LARGEST_ON_A_CLUSTER = 32_000_000
"""This counts compressed bytes. Each JobSet has a copy of its own, and etcd holds them all."""
_LARGEST_PART = 1_000_000  # A ConfigMap holds 1 MiB.

ReadArchive = Callable[[str], bytes]
"""It takes an archive's hash, and returns the compressed bytes."""


@dataclass(frozen=True)
class Archive:
    sha256: str
    size: int
    """This is the size before compression, so that a dry run need not compress."""
    folder_in_pod: str | None = None
    """In a pod, it is unpacked over this folder of the image. By default it gets a new folder."""

    @property
    def parts(self) -> int:
        return math.ceil(min(self.size, LARGEST_ON_A_CLUSTER) / _LARGEST_PART)

    def split(self, compressed: bytes) -> list[bytes]:
        length = math.ceil(len(compressed) / self.parts)
        return [compressed[part * length : (part + 1) * length] for part in range(self.parts)]


def no_archives(sha256: str) -> bytes:
    raise WorkloadError(f"This back end was opened without the archive {sha256}.")
