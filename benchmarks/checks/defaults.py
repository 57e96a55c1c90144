"""Note the flags of a variant that equal the compiler's default. A wrong note is worse than none."""

from collections import Counter
from typing import NamedTuple

from benchmarks.checks.compiler import python_with_jaxlib, smallest_topology
from benchmarks.checks.flags import Answer
from benchmarks.record import Record
from benchmarks.spec.variant import Variant, target_of
from benchmarks.trainers.registry import trainer_of
from xla_flags import FlagError
from xla_flags.compilers import NotCheckedError, find_libtpu
from xla_flags.compilers.flag_lists.set_by_jax import SET_BY_JAX
from xla_flags.compilers.pythons import find_python
from xla_flags.parsing import name_and_value

_MOST_NAMED = 4


class DefaultFlags(Record):
    compiler: str | None = None
    """This is the version whose defaults were read. It is None if they could not be."""
    flags: tuple[str, ...] = ()
    """These equal their default in that version. They are written as they were given."""
    doubt: str | None = None
    """This says why that may not be the compiler that the variant runs with."""
    note: str | None = None
    """This is what `check` prints, if anything."""


class _Question(NamedTuple):
    given: tuple[str, ...]
    candidates: tuple[str, ...]
    python: str | None
    libtpu: str | None
    topology: str | None
    doubt: str | None


class DefaultsFinder:
    """Variants with the same flags and compiler share one answer."""

    def __init__(self) -> None:
        self._answers: dict[_Question, DefaultFlags] = {}

    def find(self, variant: Variant, answer: Answer) -> DefaultFlags | None:
        """Compare flags that the compiler accepted with its defaults. Return None if none can be compared."""
        candidates = _candidates(variant)
        if not candidates:
            return None
        question = _Question(
            given=tuple(flag.text for flag in variant.flags.flags),
            candidates=candidates,
            python=python_with_jaxlib(variant.settings),
            libtpu=answer.choice.libtpu,
            topology=smallest_topology(variant),
            doubt=answer.doubt,
        )
        if question not in self._answers:
            self._answers[question] = _answered(question)
        return self._answers[question]


def _candidates(variant: Variant) -> tuple[str, ...]:
    """Return the flags that would have the compiler's default if they were left out."""
    channel = _channel_with_known_defaults(variant)
    own_flags = trainer_of(variant).own_flags(variant.settings)
    set_elsewhere = {name_and_value(flag)[0] for flag in own_flags} | SET_BY_JAX.keys()
    places = Counter(flag.name for flag in variant.flags.flags)
    if "flagfile" in places:
        return ()  # That file may set any flag to any value.
    candidates = []
    for flag in variant.flags.flags:
        undoes_another = flag.overrode or flag.name in set_elsewhere or places[flag.name] > 1
        if flag.channel == channel and not undoes_another:
            candidates.append(flag.text)
    return tuple(candidates)


def _channel_with_known_defaults(variant: Variant) -> str | None:
    """Pathways' servers are builds of their own, and libtpu's flag file is only about its own variable."""
    target = target_of(variant.settings)
    if target.platform in ("cpu", "gpu"):
        return "XLA_FLAGS"
    if smallest_topology(variant) and not target.pathways:
        return "LIBTPU_INIT_ARGS"
    return None


def _answered(question: _Question) -> DefaultFlags:
    try:
        if question.topology:
            compiler, flags = _defaults_in_libtpu(question, question.topology)
        else:
            compiler, flags = _defaults_in_jaxlib(question)
    except (NotCheckedError, FlagError) as error:
        return DefaultFlags(note=f"The flags were not compared with their defaults. {error}")
    note = _note(compiler, flags, question.doubt) if flags else None
    return DefaultFlags(compiler=compiler, flags=flags, doubt=question.doubt, note=note)


def _defaults_in_jaxlib(question: _Question) -> tuple[str, tuple[str, ...]]:
    from xla_flags.compilers.flag_lists.of_jaxlib import defaults_among  # It imports protobuf, which is slow.
    from xla_flags.compilers.jaxlibs import find_jaxlib

    jaxlib = find_jaxlib(python=question.python)
    return str(jaxlib), defaults_among(jaxlib, question.given, question.candidates)


def _defaults_in_libtpu(question: _Question, topology: str) -> tuple[str, tuple[str, ...]]:
    from xla_flags.compilers.flag_lists.of_libtpu import libtpu_flags

    listed = libtpu_flags(find_libtpu(question.libtpu), find_python(None), topology)
    return listed.compiler, tuple(flag for flag in question.candidates if listed.is_default(flag))


def _note(compiler: str, flags: tuple[str, ...], doubt: str | None) -> str:
    if len(flags) == 1:
        heading = f"1 flag equals its default in {compiler}"
    else:
        heading = f"{len(flags)} flags equal their default in {compiler}"
    if doubt:
        heading += ", which may not be the image's compiler"
    lines = [f"{heading}. Other versions may have other defaults.", *flags[:_MOST_NAMED]]
    if len(flags) > _MOST_NAMED:
        lines.append(f"and {len(flags) - _MOST_NAMED} more, which --json lists")
    return "\n".join(lines)
