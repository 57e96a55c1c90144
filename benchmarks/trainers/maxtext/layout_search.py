"""Search only the layouts that MaxText can run."""

from benchmarks.cost_model import Estimate, EstimateError, Remat, Training, search
from benchmarks.cost_model.remat import LADDER, REMATS
from benchmarks.spec.variant import Variant
from benchmarks.trainers.registry import is_only_on_paper

_NOT_IN_MAXTEXT = "selective"


def search_layouts(variant: Variant, training: Training, top: int) -> list[Estimate]:
    """Return the `top` fastest layouts. MaxText has no ZeRO stage above 1, and no uneven pipeline."""
    remats = _remats_to_try(variant, training)
    return search(training, top=top, remats=remats, zero_stages=(0, 1), ends_as_layers=False)


def _remats_to_try(variant: Variant, training: Training) -> list[Remat]:
    paper = variant.settings.estimate
    if paper and paper.remat:
        if training.remat.name == _NOT_IN_MAXTEXT or training.remat.name not in REMATS:
            raise EstimateError(
                f"MaxText has no remat policy {paper.remat}; name one of its own, or leave it to the search"
            )
        return [training.remat]
    remats = [remat for remat in LADDER if remat.name != _NOT_IN_MAXTEXT]
    if training.remat not in remats and not is_only_on_paper(variant):
        remats.append(training.remat)
    return remats
