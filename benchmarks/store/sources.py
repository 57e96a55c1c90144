"""The keys of the snapshots of `source`, which runs and schedules share, and the reading of one."""

import contextlib
import gzip
import hashlib
import zlib

from benchmarks.spec.keys.own_code import Source
from benchmarks.store.folders import Damaged
from benchmarks.store.objects import Objects


def read_source(objects: Objects, sha256: str) -> bytes:
    """Return a compressed snapshot. Raises Damaged if it is missing or does not match its hash."""
    compressed = objects.read(source_key(sha256))
    with contextlib.suppress(OSError, EOFError, zlib.error):
        if compressed and hashlib.sha256(gzip.decompress(compressed)).hexdigest() == sha256:
            return compressed
    raise Damaged(f"The snapshot {objects.place}/{source_key(sha256)} is missing or damaged.")


def source_key(sha256: str | None) -> str:
    return f"sources/{sha256}.tar.gz"


def diff_key(source: Source) -> str:
    return f"sources/{source.sha256}-{source.commit}.diff"
