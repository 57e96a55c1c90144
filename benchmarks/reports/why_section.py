"""This module gives a run's report its part on why, if the run has profiles or dumps."""

from collections.abc import Iterator

from benchmarks.errors import InputError
from benchmarks.explaining.artifacts import PROFILE_SUFFIX, all_files
from benchmarks.reports.blocks import Block, Code
from benchmarks.runs.result import RunResult
from benchmarks.store.runs import StoredRun
from runner.errors import Unreachable

_MOST_BYTES = 10**9
"""Profiles of this size take over a minute to read."""


def why_section(run: StoredRun, result: RunResult) -> Iterator[Block]:
    """Yield the explanations. Files that cannot be read cost the report only this part."""
    files = all_files(result)
    if not files:
        return
    from benchmarks.explaining.dumps import dumps_among
    from benchmarks.explaining.of_runs import why_run
    from benchmarks.reports.why import why_blocks

    profile_bytes = sum(file.size for file in files if file.uri.endswith(PROFILE_SUFFIX))
    has_programs_to_compare = len(result.variants) > 1 and dumps_among(files)
    if not (profile_bytes or has_programs_to_compare):
        return
    if profile_bytes > _MOST_BYTES:
        yield f"The run's profiles have {profile_bytes / 1e9:.1f} GB, which is too much to read for each report. Run:"
        yield Code(f"slicebench why {run.as_arguments} -o why.html")
        return
    try:
        yield from why_blocks(why_run(run, result), is_in_a_report=True)
    except (InputError, Unreachable) as error:
        yield str(error)
