"""Why a trial failed, in a sentence that names the flag or the limit where it can."""

import re
import signal

from benchmarks.spec.variant import Variant
from benchmarks.store.records import Cause
from runner.events import Exited
from xla_flags.complaints import complaints

_OUT_OF_MEMORY = re.compile(r"RESOURCE_EXHAUSTED|out of memory|\bMemoryError|std::bad_alloc", re.IGNORECASE)
_WORDING = {"unknown_flag": "Unknown flag", "bad_flag_value": "Bad value in", "refused_flags": "The compiler refuses"}


def cause_of(exited: Exited, variant: Variant) -> Cause:
    code = exited.exit_code
    if found := complaints(exited.tail):
        sources = {flag.name: f"{flag.text}, set by {flag.source}" for flag in variant.flags.flags}
        parts = (f"{_WORDING[it.kind]} {sources.get(name, f'--{name}')}." for it in found for name in it.names)
        detail = f" {found[0].line}" if found[0].kind == "refused_flags" else ""
        return Cause(kind=found[0].kind, message=" ".join(dict.fromkeys(parts)) + detail, exit_code=code)
    line = next((line for line in exited.tail if _OUT_OF_MEMORY.search(line)), None)
    if line or exited.reason == "OOMKilled":
        detail = line.strip()[:300] if line else "its container passed its memory limit."
        return Cause(kind="out_of_memory", message=f"{exited.source} ran out of memory: {detail}", exit_code=code)
    if code is None:
        return Cause(kind="pod_lost", message=f"The pod of {exited.source} was taken away: {exited.reason}.")
    named = f" ({signal.Signals(code - 128).name})" if code - 128 in set(signal.Signals) else ""
    reason = f" {exited.reason}." if exited.reason not in ("", "Error") else ""
    return Cause(kind="exit", message=f"{exited.source} ended with exit status {code}{named}.{reason}", exit_code=code)
