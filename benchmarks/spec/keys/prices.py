"""The key `prices` gives the price of a chip-hour, for each kind of chip."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from runner.hardware.accelerators import Accelerator, find_accelerator
from runner.hardware.chips import CHIPS, TPUS_WITHOUT_FIGURES
from xla_flags.spelling import did_you_mean

CPU = "cpu"


def price_key(accelerator: Accelerator) -> str:
    """Return the name under which the accelerator's chips are priced, such as v6e, h100 or cpu."""
    if accelerator.generation:
        return accelerator.generation
    if accelerator.chip:
        return accelerator.chip.name
    return accelerator.name.partition("-")[0]


def merged_prices(maps: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Return valid prices by their `price_key`. A later price wins, however it spells the chip."""
    merged = {}
    for prices in maps:
        for name, price in prices.items():
            merged[_key_of_name(name)] = price
    return merged


def _key_of_name(name: str) -> str:
    from benchmarks.cost_model import EstimateError, find_chip  # Most recipes have no prices.

    keys = _keys_by_name()
    lower_name = name.strip().lower()
    if lower_name in keys:
        return keys[lower_name]
    try:
        return keys[find_chip(name).name]
    except EstimateError:
        raise ValueError(f"There is no chip {name!r}.{_advice(lower_name)}") from None


def _advice(name: str) -> str:
    try:
        key = price_key(find_accelerator(name))
    except ValueError:
        known = dict.fromkeys(_keys_by_name().values())
        return f"{did_you_mean(name, known)} The chips are {', '.join(known)}"
    return f" A price is for one chip for one hour, so name the chip alone: {key}"


@cache
def _keys_by_name() -> dict[str, str]:
    keys = {CPU: CPU}
    for chip in CHIPS.values():
        keys[chip.name] = chip.tpu.libtpu_name if chip.tpu else chip.name
        if chip.platform == "gpu":
            # A host's name is that of its GPUs and their number, such as h100-mega-80gb-8.
            for host in chip.hosts:
                gpus, _, count = host.name.rpartition("-")
                if count.isdigit():
                    keys[gpus] = chip.name
    for family in TPUS_WITHOUT_FIGURES:
        keys[family.name] = family.libtpu_name
    return keys


def _one_price_a_chip(prices: dict[str, Any]) -> dict[str, Any]:
    names_by_key: dict[str, str] = {}
    for name, price in prices.items():
        first_name = names_by_key.setdefault(_key_of_name(name), name)
        if prices[first_name] != price:
            raise ValueError(f"{first_name} and {name} are the same chip. Give it one price")
    return prices


Price = Annotated[float, Field(ge=0, le=1e12, strict=True)]
Prices = Annotated[dict[str, Price], AfterValidator(_one_price_a_chip)]
