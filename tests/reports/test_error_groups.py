"""Which failed trials count as having the same error."""

from types import SimpleNamespace

import pytest

from benchmarks.reports.failures import by_error
from benchmarks.store.records import Cause


@pytest.mark.parametrize(
    ("one", "other", "groups"),
    [
        ("upload 0b1c9e52-7d3a-4f60-9a11-c2d4e6f8a0b3", "upload f47ac10b-58cc-4372-a567-0e02b2c3d479", 1),
        ("no blob_9f3c2ab1.bin", "no blob_20481377.bin", 1),
        ("'/tmp/cache_k2_xqzvb/vocab'", "'/tmp/cache_wmrtplsa/vocab'", 1),
        ("'/scratch/tmpk2_xqzvb.npy'", "'/scratch/tmpwmrtplsa.npy'", 1),
        ("'/scratch/tmp.Xk29LqPzRw'", "'/scratch/tmp.mNb7TyuWqs'", 1),
        ("403 upload_id=ADPycdt-Xk29", "403 upload_id=ABg5Uz_wqLm7", 1),
        ("RequestId id: QX7PLM2KWZ", "RequestId id: 8HNT5RVYAC", 1),
        ("'/data/llama2_70b/vocab'", "'/data/gemma2_27b/vocab'", 2),
        ("no key 'temperature'", "no key 'template_name'", 2),
    ],
)
def test_ids_and_temporary_names_make_no_new_error(one, other, groups):
    causes = [Cause(kind="exit", message=f"OSError: {text}") for text in (one, other)]
    assert len(by_error(SimpleNamespace(state="failed", cause=cause) for cause in causes)) == groups
