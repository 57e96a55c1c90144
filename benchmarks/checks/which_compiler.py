"""Which compiler checks a variant, and whether it is the one that the run would use."""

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
    """Why it may not be the run's compiler."""
    jaxlib: str | None = None
    """The version that the image logged, which ends the doubt if it is the one here."""


@dataclass(frozen=True)
class Logged:
    run: str
    versions: dict[str, str]


class Chooser:
    def __init__(self, libtpu: str | None, store: str | None) -> None:
        self._libtpu, self._store = libtpu, store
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
        jaxlib = logged.versions.get("jaxlib") if logged and not _may_have_moved(variant) else None
        return Choice(None, "this machine's", f"The image has jaxlib {jaxlib or 'of a version not known here'}", jaxlib)

    def _for_tpu(self, variant: Variant) -> Choice:
        settings = variant.settings
        if self._libtpu:
            differs = settings.libtpu not in (None, self._libtpu)
            return Choice(
                self._libtpu, "--libtpu", f"The recipe installs libtpu {settings.libtpu}" if differs else None
            )
        if "TPU_LIBRARY_PATH" in settings.env_of("trainer"):
            return Choice(None, "a guess", "The recipe loads a libtpu of its own. Give a copy with --libtpu")
        if settings.libtpu:
            return Choice(settings.libtpu, "the recipe's")
        logged = self._logged_by_image(variant)
        version = logged and _libtpu_in(logged.versions)
        if logged and version:
            doubt = f"The image's tag may have moved. {_HOW_TO_CHOOSE}" if _may_have_moved(variant) else None
            return Choice(version, f"logged by the image in run {logged.run}", doubt)
        build = logged and logged.versions.get("libtpu_build")
        hint = f' In run {logged.run} it logged "{build}".' if logged and build else ""
        return Choice(None, "this machine's default", f"The image's libtpu is not known.{hint} {_HOW_TO_CHOOSE}")

    def _logged_by_image(self, variant: Variant) -> Logged | None:
        image, on_tpu = variant.settings.image, variant.accelerator.platform == "tpu"
        if not image or variant.settings.setup:  # setup commands may install anything
            return None
        if (image, on_tpu) not in self._logged:
            wanted = {"libtpu", "libtpu_build"} if on_tpu else {"jaxlib"}
            found = (_logged_in(run, image, wanted) for run in _latest_runs(Store(self._store)))
            self._logged[image, on_tpu] = next(filter(None, found), None)
        return self._logged[image, on_tpu]


def _libtpu_in(versions: dict[str, str]) -> str | None:
    # A log is anyone's text, and a version is never to be taken for a path.
    if re.fullmatch(r"\d+(\.\d+)+", versions.get("libtpu", ""), re.ASCII):
        return versions["libtpu"]
    known = libtpu_of_build(versions.get("libtpu_build", ""))
    return known.version if known else None


def _may_have_moved(variant: Variant) -> bool:
    """A digest, a version and a date all have a digit, which `latest` and `prod` do not."""
    name = (variant.settings.image or "").rpartition("/")[2]
    return not re.search(r":.*\d", name)


def _latest_runs(store: Store) -> list[StoredRun]:
    """A generated id holds its time, which saves reading the older ones."""
    times = {run_id: re.findall(r"\d{8}-\d{6}", run_id) for run_id in store.run_ids()}
    dated = sorted(filter(times.get, times), key=times.__getitem__)[-_MOST_RUNS:]
    undated = [run_id for run_id in times if not times[run_id]]
    runs = scan(store, lambda run: run, [*dated, *undated]).found
    return [run for run in reversed(runs[-_MOST_RUNS:]) if not run.record.local]


def _logged_in(run: StoredRun, image: str, wanted: set[str]) -> Logged | None:
    with_its_own_compiler = tuple(
        f"{it.id}-r"
        for it in run.record.variants
        if it.settings.image == image
        and not (it.settings.libtpu or it.settings.setup or "TPU_LIBRARY_PATH" in it.settings.env_of("trainer"))
        and not target_of(it.settings).pathways
    )
    trial_ids = [it for it in run.trial_ids() if it.startswith(with_its_own_compiler)] if with_its_own_compiler else []
    for trial_id in trial_ids[:_MOST_TRIALS]:
        with suppress(InputError):
            if (summary := run.trial(trial_id).summary()) and wanted & summary.versions.keys():
                return Logged(run.record.id, summary.versions)
    return None
