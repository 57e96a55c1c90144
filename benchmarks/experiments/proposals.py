"""This module proposes the point that a tuning tries next.

Optuna is given the whole history anew each time, so nothing of its own has to be stored.
"""

import itertools
import math
import random
from collections.abc import Iterator, Mapping

from benchmarks.experiments.space import Space

_MOST_ASKED_OF_OPTUNA = 12
_MOST_DRAWN_AT_RANDOM = 2_000
_RANDOM_POINTS_AT_FIRST = 6


def proposals(space: Space, costs: Mapping[int, float], seed: str) -> Iterator[int]:
    """Yield points that are not in `costs`, the most promising first.

    Asking for the next point tells Optuna that the previous one was rejected.
    """
    generator = random.Random(f"{seed}/{len(costs)}")
    from_optuna = _from_optuna(space, costs, generator.getrandbits(32))
    at_random = _at_random(space, generator)
    seen = set(costs)
    for point in itertools.chain(from_optuna, at_random):
        if point not in seen:
            seen.add(point)
            yield point


def _from_optuna(space: Space, costs: Mapping[int, float], seed: int) -> Iterator[int]:
    if len(costs) < _RANDOM_POINTS_AT_FIRST:
        return
    import optuna
    from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    axes: dict[str, BaseDistribution] = {}
    for number, dimension in enumerate(space.dimensions):
        if dimension.values.is_ordered:
            axes[str(number)] = IntDistribution(0, dimension.values.count - 1)
        else:
            axes[str(number)] = CategoricalDistribution(range(dimension.values.count))

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_POINTS_AT_FIRST))
    for point, cost in costs.items():
        params = dict(zip(axes, space.indices(point), strict=True))
        study.add_trial(optuna.trial.create_trial(params=params, distributions=axes, value=cost))

    for _ in range(_MOST_ASKED_OF_OPTUNA):
        asked = study.ask(axes)
        point = space.point([asked.params[axis] for axis in axes])
        yield point
        study.tell(asked, costs.get(point, math.inf))


def _at_random(space: Space, generator: random.Random) -> list[int]:
    if space.size <= _MOST_DRAWN_AT_RANDOM:
        return generator.sample(range(space.size), space.size)
    return [generator.randrange(space.size) for _ in range(_MOST_DRAWN_AT_RANDOM)]
