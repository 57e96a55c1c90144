"""Find which flags are at fault, and the smallest edit with which the compiler takes the rest."""

import itertools
from collections.abc import Sequence

from xla_flags.compilers import messages
from xla_flags.compilers.probing import Compiler, GivenFlag, Reply
from xla_flags.compilers.results import Finding, Fix, NotCheckedError
from xla_flags.shrink import shrink

Flags = tuple[GivenFlag, ...]

_NO_SUCH_FLAG = "--xla_slicebench_no_such_flag=1"


def diagnose(compiler: Compiler, flags: Sequence[GivenFlag]) -> tuple[tuple[Finding, ...], Fix | None]:
    """Return the findings about the flags, and an edit with which the compiler accepts them.

    If the check breaks off, the findings so far are kept, with a `not_checked` finding after them.
    """
    diagnosis = _Diagnosis(compiler)
    try:
        fix = diagnosis.mend(tuple(flags))
    except NotCheckedError as error:
        return (*diagnosis.findings, Finding("not_checked", str(error))), None
    return tuple(diagnosis.findings), fix


class _Diagnosis:
    def __init__(self, compiler: Compiler) -> None:
        self.findings: list[Finding] = []
        self._compiler = compiler
        self._replies: dict[Flags, Reply] = {}

    def mend(self, given: Flags) -> Fix | None:
        mended = self._without_errors(given)
        self._confirm_that_flags_are_read(mended)
        self.findings += messages.warnings(self._ask(mended), mended)
        if mended == given:
            return None
        return Fix(messages.texts(_without(given, mended)), messages.texts(_without(mended, given)))

    def _ask(self, flags: Flags) -> Reply:
        if flags not in self._replies:
            self._replies[flags] = self._compiler(flags)
        return self._replies[flags]

    def _without_errors(self, flags: Flags) -> Flags:
        """Remove the fewest flags that break every known cause. If the rest fails too, it holds another cause."""
        causes: list[Flags] = []
        rest = flags
        while not self._ask(rest).passed:
            unparsed = list(messages.parse_errors(self._ask(rest), rest))
            if unparsed:
                for finding, named in unparsed:
                    self.findings.append(finding)
                    flags = _without(flags, named)
            else:
                # With several causes, the flag that the compiler advises may mend them all at once.
                advised = self._as_advised(flags) if causes else None
                if advised:
                    return advised
                causes.append(self._cause(rest))
            rest = _without(flags, _fewest_that_break(causes))
        return rest

    def _as_advised(self, flags: Flags) -> Flags | None:
        """Return the flags with the one that the compiler asks for, if that alone makes them pass."""
        advice = messages.advised_flag(self._ask(flags))
        if advice is None:
            return None
        added = GivenFlag("LIBTPU_INIT_ARGS", advice)
        others = [flag for flag in flags if not flag.names & added.names]
        advised = (*others, added)
        return advised if self._ask(advised).passed else None

    def _cause(self, flags: Flags) -> Flags:
        """Find a smallest set of the flags that is refused in the same way, and add a finding for it."""
        bare = self._ask(())
        if not bare.passed:
            raise NotCheckedError(f"The compiler fails with no flags at all: {messages.reason(bare)}")
        refused = self._ask(flags)
        try:
            # A subset can fail for a reason of its own, when it lacks a flag that makes another one safe.
            culprits = shrink(flags, lambda subset: messages.fail_alike(self._ask(subset), refused)).culprits
            again = self._compiler(culprits)
        except NotCheckedError as error:
            if refused.error and not messages.blames_this_machine(refused):
                self.findings.append(messages.refusal(refused, ()))
            raise NotCheckedError(f"The search for the flags at fault broke off. {error}") from error
        named = " ".join(messages.texts(culprits))
        reason = messages.reason(self._ask(culprits))
        if again.passed:
            raise NotCheckedError(f"With {named} the compiler failed once and then passed: {reason}")
        if messages.blames_this_machine(again):
            raise NotCheckedError(f"{named} cannot be checked on this machine: {reason}")
        self.findings.append(messages.refusal(again, culprits))
        # Among equally small edits, prefer the flag that the compiler names.
        return tuple(sorted(culprits, key=lambda flag: not _is_named_in(reason, flag)))

    def _confirm_that_flags_are_read(self, flags: Flags) -> None:
        """A compiler that never saw the flags would pass them all."""
        for channel in sorted({flag.channel for flag in flags}):
            if self._ask((GivenFlag(channel, _NO_SUCH_FLAG),)).passed:
                raise NotCheckedError(f"The compiler takes a made-up flag in {channel}, so its answer proves nothing.")


def _is_named_in(reason: str, flag: GivenFlag) -> bool:
    return any(f"{name}=" in reason for name in flag.names)


def _fewest_that_break(causes: Sequence[Flags]) -> Flags:
    """Return a smallest set of flags that has a member of every cause."""
    # A cause of one flag leaves no choice, and would only multiply the combinations.
    forced = tuple(cause[0] for cause in causes if len(cause) == 1)
    open_causes = [cause for cause in causes if set(cause).isdisjoint(forced)]
    candidates = tuple(dict.fromkeys(itertools.chain(*open_causes)))
    for size in range(len(candidates)):
        for choice in itertools.combinations(candidates, size):
            if all(set(choice) & set(cause) for cause in open_causes):
                return forced + choice
    return forced + candidates


def _without(flags: Flags, removed: Flags) -> Flags:
    return tuple(flag for flag in flags if flag not in removed)
