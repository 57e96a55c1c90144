"""What a run has spent: its chip-hours, and their cost where the chips have prices."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

from benchmarks.errors import InputError
from benchmarks.spec.keys.prices import merged_prices, price_key
from benchmarks.spec.layers import site_layers
from benchmarks.spec.recipe import Site
from benchmarks.spec.validation import problems_in
from benchmarks.spec.variant import Variant
from benchmarks.text import figure


@dataclass(frozen=True)
class SitePrices:
    """The prices in the site's config file. They count for the chips that a run stored no price for."""

    by_chip: Mapping[str, float] = field(default_factory=dict)
    problem: str | None = None
    """Why they cannot be used. A mistake in that file must not keep anyone from reading or cancelling a run."""

    @classmethod
    def read(cls) -> Self:
        try:
            layers = [layer for layer in site_layers() if layer.data.get("prices")]
            for layer in layers:
                problems = problems_in(layer.with_data({"prices": layer.data["prices"]}), Site)
                if problems:
                    raise InputError(*problems)
        except InputError as error:
            return cls(problem=f"The site's prices are not used. {error}")
        return cls(merged_prices(layer.map_at("prices") for layer in layers))


@dataclass(frozen=True)
class Spending:
    chip_hours: float
    cost: float | None
    """It is None unless every chip that was used has a price, so that no chip passes as free."""
    unpriced_chips: tuple[str, ...]

    @classmethod
    def of(cls, hours_of_variants: Iterable[tuple[Variant, float]], prices: Mapping[str, float]) -> Self:
        chip_hours = 0.0
        cost = 0.0
        unpriced = set()
        for variant, hours in hours_of_variants:
            chip = price_key(variant.accelerator)
            chip_hours += hours
            if chip in prices:
                cost += hours * prices[chip]
            else:
                unpriced.add(chip)
        return cls(chip_hours, None if unpriced else cost, tuple(sorted(unpriced)))


def hours_text(chip_hours: float) -> str:
    """Return chip-hours as people are shown them."""
    if chip_hours == 0:
        return "0"
    if chip_hours < 0.01:
        return "under 0.01"
    return str(figure(chip_hours, 3))


def cost_text(cost: float | None) -> str | None:
    """Return a cost as people are shown it. It is in the currency of the prices, which we do not know."""
    if cost is None:
        return None
    if 0 < cost < 0.01:
        return "under 0.01"
    return f"{cost:,.2f}"
