"""The recipe keys that relax `slicebench check`. They do not change what runs, so no variant holds them."""

from benchmarks.spec.keys.values import Words
from runner.settings import Section, Switch


class Checks(Section):
    params: Switch = True
    """With false, the trainer's params are not checked against its known names and values."""
    extra_params: Words = ()
    """Names or globs of params to leave unchecked, such as those of your fork of the trainer."""
    memory: Switch = True
    """With false, an estimate of more than twice the chip's memory is only a warning."""
