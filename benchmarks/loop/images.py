"""Notice when an image changes in the middle of a run."""

from benchmarks.listener import Listener
from benchmarks.planning.trials import Trial
from runner.events import Started


class ImageWatch:
    """Warns when an image's tag moves to another build, since the run's trials then cannot be compared."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._digests: dict[tuple[str | None, str], str] = {}
        """The latest digest, by the setting that chooses the image and by the role that runs it."""

    def see(self, trial: Trial, started: Started) -> None:
        """Compare the digests of an attempt that has started with those of earlier ones."""
        settings = trial.variant.settings
        for role, digest in started.images.items():
            setting = settings.image if role == "trainer" else str(settings.pathways)
            if self._digests.get((setting, role), digest) != digest:
                self._listener.warn(f"the {role} image changed within this run, to {digest}. Pin it by digest.")
            self._digests[setting, role] = digest
