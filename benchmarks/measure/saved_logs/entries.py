"""An entry is a line of a saved log, with what its file says about where and when it was printed."""

import re
from typing import NamedTuple

# A JobSet's pod is NAME-JOB-INDEX-RANDOM, an indexed Job's is NAME-INDEX-RANDOM, and any other Job's is NAME-RANDOM.
_END_OF_A_PODS_NAME = re.compile(r"-\d+-\d+(-\w+)?$|-\d+(-\w{5})?$|-\w{5}$")
REPLICATED_JOB = r"-(slice-job|slice|pathways-head)"
"""xpk and slicebench name a JobSet's Jobs with these words."""


class Origin(NamedTuple):
    """What printed a line. Each field is empty where the file does not say."""

    workload: str = ""
    pod: str = ""
    container: str = ""
    is_metrics_file: bool = False
    is_unordered: bool = False
    """Its entries are from Cloud Logging, which gives them in any order and may give one twice."""


class Entry(NamedTuple):
    origin: Origin
    text: str
    at: float | None = None
    """The time that kubectl or Cloud Logging put beside the line."""
    id: str = ""


def workload_of_pod(pod: str) -> str:
    """Return the likely name of a pod's workload."""
    return re.sub(f"{REPLICATED_JOB}$", "", _END_OF_A_PODS_NAME.sub("", pod))
