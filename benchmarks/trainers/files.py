"""How a trainer says where its trials write files."""

from typing import NamedTuple

OUTPUT_DIR = "{output_dir}"
"""In a flag, a variable or a param, this stands for the trial's own output folder."""
RUN_NAME = "{run_name}"
"""In the folder of `Files`, this stands for `TrialContext.run_name`."""

PROFILE = "profile"
HLO = "hlo"
"""These two are the names of the artifacts that need no entry in `artifacts`."""
PROFILE_GLOB = "**/*.xplane.pb"
HLO_GLOB = "**/*after_optimizations{,_before_buffer_assignment,-memory-usage-report}.txt"


class Files(NamedTuple):
    """Where a trial writes the files of one artifact."""

    folder: str
    """The folder as the trainer sees it. Unless it holds {output_dir} or {run_name}, all trials share it."""
    glob: str
    is_asked_for: bool = True
    """If false, the trainer writes them unasked, and nobody is warned that they will be out of reach."""
