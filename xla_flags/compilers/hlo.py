"""Lower a program once, and take a digest of its optimised HLO under each of many sets of flags.

Different digests show that the flags change the program. Equal ones prove nothing: a flag may act after the HLO stage.
"""

import json
import math
import os
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from xla_flags.compilers import messages
from xla_flags.compilers.checks import TIME_LIMIT_S
from xla_flags.compilers.environment import compile_environment, flag_variables
from xla_flags.compilers.libtpu import Libtpu
from xla_flags.compilers.probing import Reply, text_of
from xla_flags.compilers.results import NotCheckedError

_MOST_AT_ONCE = 4
"""The HLO stage of a large model takes about half a GB."""


class CompileFlags(NamedTuple):
    """The flags of one compile, each as `--name=value`."""

    libtpu: tuple[str, ...] = ()
    xla: tuple[str, ...] = ()

    def without_dumps(self) -> "CompileFlags":
        """Leave out the flags that ask for dumps. They change no program, but could move or reshape our own dump."""
        libtpu = tuple(flag for flag in self.libtpu if not _is_about_dumps(flag))
        xla = tuple(flag for flag in self.xla if not _is_about_dumps(flag))
        return CompileFlags(libtpu, xla)


class HloCompiler:
    """Call `lower` once, and then `digests`. One time limit covers both."""

    def __init__(self, python: str, environment: Mapping[str, str], time_limit_s: float) -> None:
        self.scratch = Path(environment["TPU_LOG_DIR"])
        """The program may write here."""
        self.ran_out_of_time = False
        self._python = python
        self._environment = environment
        self._time_limit_s = time_limit_s
        self._deadline = time.monotonic() + time_limit_s
        self._saved = self.scratch / "lowered"

    def lower(self, arguments: Sequence[str], variables: Mapping[str, str], flags: CompileFlags) -> None:
        """Run `python ARGUMENTS...` until it compiles ahead of time. Raises NotCheckedError if it does not."""
        self._saved.mkdir()
        flags = flags.without_dumps()
        variables = {**variables, **flag_variables(flags.libtpu, flags.xla, self.scratch)}
        own_arguments = [str(self._saved), str(self._alarm_s())]
        status = self._run("hlo_lower.py", [*own_arguments, *arguments], variables, self._saved / "output")
        if not (self._saved / "facts.json").exists():
            raise NotCheckedError(self._reason(self._saved, status))

    def digests(self, reference: CompileFlags, others: Sequence[CompileFlags]) -> dict[CompileFlags, str]:
        """Return a digest for each set of flags, the reference's among them, that came through the HLO stage in time.

        Raises NotCheckedError if the reference has no digest, or not the same one in two processes.
        """
        distinct = dict.fromkeys(flags.without_dumps() for flags in (reference, *others))
        compiles = [reference.without_dumps(), *distinct]
        folders = [self.scratch / f"compile-{number}" for number in range(len(compiles))]
        work = {
            "saved": str(self._saved),
            "requests": [self._request(flags, folder) for flags, folder in zip(compiles, folders, strict=True)],
            "at_once": min(os.cpu_count() or 1, _MOST_AT_ONCE),
            "alarm_s": self._alarm_s(),
            "alarm_of_one_s": math.ceil(TIME_LIMIT_S),
        }
        work_file = self.scratch / "work.json"
        work_file.write_text(json.dumps(work))
        status = self._run("hlo_replay.py", [str(work_file)], {}, self.scratch / "output")

        found = [text_of(folder / "digest") for folder in folders]
        if status and not all(found[:2]):
            raise NotCheckedError(self._reason(self.scratch, status))
        for digest, folder in zip(found[:2], folders, strict=False):
            if not digest:
                raise NotCheckedError(self._reason(folder, int(text_of(folder / "status"))))
        if found[0] != found[1]:
            raise NotCheckedError("Two compiles with the same flags gave different HLO.")
        by_flags = dict(zip(compiles, found, strict=True))
        given = {flags: by_flags[flags.without_dumps()] for flags in (reference, *others)}
        return {flags: digest for flags, digest in given.items() if digest}

    def _request(self, flags: CompileFlags, folder: Path) -> dict[str, object]:
        folder.mkdir()
        module_name = json.loads((self._saved / "facts.json").read_text())["name"]
        dump_flags = (
            f"--xla_dump_to={folder / 'dump'}",
            f"--xla_dump_hlo_module_re={module_name}",
            "--xla_dump_hlo_as_text=true",
            "--xla_dump_disable_metadata=true",
        )
        return {"folder": str(folder), "variables": flag_variables(flags.libtpu, (*flags.xla, *dump_flags), folder)}

    def _alarm_s(self) -> int:
        return max(math.ceil(self._deadline - time.monotonic()), 0) + 1

    def _run(self, program: str, arguments: Sequence[str], variables: Mapping[str, str], output: Path) -> int:
        """Run one of the two programs beside this file, and return its exit status. None of its children is left."""
        with output.open("w") as output_file:
            process = subprocess.Popen(
                [self._python, "-c", Path(__file__).with_name(program).read_text(), *arguments],
                env={**self._environment, **variables},
                cwd=self.scratch,
                stdin=subprocess.DEVNULL,
                stdout=output_file,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        with process:
            try:
                process.wait(max(self._deadline - time.monotonic(), 0))
            except subprocess.TimeoutExpired:
                self.ran_out_of_time = True
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
        return process.returncode

    def _reason(self, folder: Path, status: int) -> str:
        if self.ran_out_of_time:
            return f"The compiler took over {self._time_limit_s:g} s."
        if status == -signal.SIGALRM:
            return f"The compiler took over {TIME_LIMIT_S:g} s for one set of flags."
        output = text_of(folder / "output")
        error = text_of(folder / "error")
        if not (status or error):
            return "It ended with no error, and gave no HLO."
        return messages.reason(Reply(False, output, error, status))


@contextmanager
def hlo_compiler(python: str, libtpu: Libtpu | None, time_limit_s: float) -> Iterator[HloCompiler]:
    """Yield a compiler that reads no persistent cache, and whose files are removed at the end of the block."""
    with compile_environment(libtpu) as environment:
        yield HloCompiler(python, environment, time_limit_s)


def _is_about_dumps(flag: str) -> bool:
    return "_dump" in flag.partition("=")[0]
