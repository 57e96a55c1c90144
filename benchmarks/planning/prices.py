"""Chooses, from a recipe's `prices`, those that its variants need."""

from collections.abc import Iterator, Mapping, Sequence

from benchmarks.spec.keys.prices import CPU, price_key
from benchmarks.spec.variant import Variant


def prices_of_used_chips(prices: Mapping[str, float], variants: Sequence[Variant]) -> dict[str, float]:
    """Return the prices that a run stores. With none, it stays readable by 0.1.0."""
    used = {price_key(variant.accelerator) for variant in variants}
    return {chip: price for chip, price in prices.items() if chip in used}


def warn_of_missing_prices(prices: Mapping[str, float], variants: Sequence[Variant]) -> Iterator[str]:
    """Those who set no prices expect no cost, and nobody expects one of a try on CPU."""
    if not prices:
        return
    missing = {price_key(variant.accelerator) for variant in variants} - {CPU, *prices}
    if missing:
        yield f"`prices` has no price for {', '.join(sorted(missing))}, so the run will have chip-hours but no cost."


def with_prices_to_estimate_by(prices: Mapping[str, float], variants: Sequence[Variant]) -> list[Variant]:
    """Give each variant that has a token budget, and no `estimate.price`, the price of its chip."""
    priced = []
    for variant in variants:
        paper = variant.settings.estimate
        if paper and paper.tokens and paper.price is None:
            paper = paper.model_copy(update={"price": prices.get(price_key(variant.accelerator))})
            variant = variant.model_copy(update={"settings": variant.settings.model_copy(update={"estimate": paper})})
        priced.append(variant)
    return priced
