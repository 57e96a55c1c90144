"""Choose the compiler that checks a variant, and say whether it is the one that the run would use."""

import re
from contextlib import suppress
from dataclasses import dataclass

from benchmarks.checks.compiler import runs_on_this_machine
from benchmarks.errors import InputError
from benchmarks.spec.variant import Variant, target_of
from benchmarks.store.runs import Store, StoredRun
from benchmarks.store.scan import scan
from xla_flags.compilers import libtpu_of_build

_MOST_RUNS = 50
_MOST_TRIALS = 10
_HOW_TO_CHOOSE = "Give the image's version with --libtpu"


@dataclass(frozen=True)
class Choice:
    libtpu: str | None
    why: str
    doubt: str | None = None
    """This says why it may not be the run's compiler."""
    jaxlib: str | None = None
    """The image logged this version. If this machine has the same one, there is no doubt."""


@dataclass(frozen=True)
class Logged:
    """An image logged these versions in an earlier run."""

    run: str
    versions: dict[str, str]


class Chooser:
    def __init__(self, libtpu: str | None, store: str | None) -> None:
        self._libtpu = libtpu
        self._store = store
        self._logged: dict[tuple[str, bool], Logged | None] = {}

    def choice(self, variant: Variant) -> Choice:
        if variant.accelerator.platform != "tpu":
            return self._jaxlib(variant)
        choice = self._for_tpu(variant)
        if target_of(variant.settings).pathways:
            return Choice(choice.libtpu, choice.why, "Pathways compiles with a build of its own, in its server images")
        return choice

    def _jaxlib(self, variant: Variant) -> Choice:
        if runs_on_this_machine(variant.settings):
            return Choice(None, "this machine's")
        logged = self._logged_by_image(variant)
        jaxlib = None
        if logged and not _tag_may_have_moved(variant):
            jaxlib = logged.versions.get("jaxlib")
        return Choice(None, "this machine's", f"The image has jaxlib {jaxlib or 'of a version not known here'}", jaxlib)

    def _for_tpu(self, variant: Variant) -> Choice:
        settings = variant.settings
        if self._libtpu:
            if settings.libtpu in (None, self._libtpu):
                return Choice(self._libtpu, "--libtpu")
            return Choice(self._libtpu, "--libtpu", f"The recipe installs libtpu {settings.libtpu}")
        if "TPU_LIBRARY_PATH" in settings.env_of("trainer"):
            return Choice(None, "a guess", "The recipe loads a libtpu of its own. Give a copy with --libtpu")
        if settings.libtpu:
            return Choice(settings.libtpu, "the recipe's")
        logged = self._logged_by_image(variant)
        hint = ""
        if logged:
            version = _libtpu_in(logged.versions)
            if version:
                doubt = f"The image's tag may have moved. {_HOW_TO_CHOOSE}" if _tag_may_have_moved(variant) else None
                return Choice(version, f"logged by the image in run {logged.run}", doubt)
            build = logged.versions.get("libtpu_build")
            if build:
                hint = f' In run {logged.run} it logged "{build}".'
        return Choice(None, "this machine's default", f"The image's libtpu is not known.{hint} {_HOW_TO_CHOOSE}")

    def _logged_by_image(self, variant: Variant) -> Logged | None:
        image = variant.settings.image
        if not image or variant.settings.setup:  # Setup commands may install anything.
            return None
        on_tpu = variant.accelerator.platform == "tpu"
        if (image, on_tpu) not in self._logged:
            wanted = {"libtpu", "libtpu_build"} if on_tpu else {"jaxlib"}
            self._logged[image, on_tpu] = _last_logged(Store(self._store), image, wanted)
        return self._logged[image, on_tpu]


def _libtpu_in(versions: dict[str, str]) -> str | None:
    # A log can hold any text, and libtpu may also be chosen by a path. So only a plain version is trusted.
    if re.fullmatch(r"\d+(\.\d+)+", versions.get("libtpu", ""), re.ASCII):
        return versions["libtpu"]
    known = libtpu_of_build(versions.get("libtpu_build", ""))
    return known.version if known else None


def _tag_may_have_moved(variant: Variant) -> bool:
    """A digest, a version and a date all have a digit. Tags that move, such as `latest` and `prod`, have none."""
    name = (variant.settings.image or "").rpartition("/")[2]
    return not re.search(r":.*\d", name)


def _last_logged(store: Store, image: str, wanted: set[str]) -> Logged | None:
    for run in _latest_cluster_runs(store):
        logged = _logged_in(run, image, wanted)
        if logged:
            return logged
    return None


def _latest_cluster_runs(store: Store) -> list[StoredRun]:
    """Return the newest runs first. A generated id holds its time, which saves reading the older runs."""
    times = {run_id: re.findall(r"\d{8}-\d{6}", run_id) for run_id in store.run_ids()}
    dated = [run_id for run_id in times if times[run_id]]
    undated = [run_id for run_id in times if not times[run_id]]
    dated.sort(key=lambda run_id: times[run_id])
    runs = scan(store, lambda run: run, [*dated[-_MOST_RUNS:], *undated]).found
    return [run for run in reversed(runs[-_MOST_RUNS:]) if not run.record.local]


def _logged_in(run: StoredRun, image: str, wanted: set[str]) -> Logged | None:
    variants = [variant for variant in run.record.variants if _uses_compiler_of(image, variant)]
    if not variants:
        return None
    prefixes = tuple(f"{variant.id}-r" for variant in variants)
    trial_ids = [trial_id for trial_id in run.trial_ids() if trial_id.startswith(prefixes)]
    for trial_id in trial_ids[:_MOST_TRIALS]:
        with suppress(InputError):
            summary = run.trial(trial_id).summary()
            if summary and wanted & summary.versions.keys():
                return Logged(run.record.id, summary.versions)
    return None


def _uses_compiler_of(image: str, variant: Variant) -> bool:
    settings = variant.settings
    if settings.image != image:
        return False
    may_bring_another = settings.libtpu or settings.setup or "TPU_LIBRARY_PATH" in settings.env_of("trainer")
    return not may_bring_another and not target_of(settings).pathways
