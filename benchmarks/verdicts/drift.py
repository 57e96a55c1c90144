"""This module measures a change in a series whose noise may drift, so that each run is much like the one before.

The noise is taken to be a first-order autoregression. A short series says little about its correlation. So the change
is fitted by generalised least squares under each of several correlations, and the results are weighted by how well
each correlation explains the series (its restricted likelihood).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_CORRELATIONS = (0, 0.2, 0.4, 0.6, 0.7, 0.8, 0.9)
"""Between one run and the next."""


@dataclass(frozen=True)
class Change:
    """Each array has one value for each correlation."""

    sizes: "NDArray[np.float64]"
    standard_errors: "NDArray[np.float64]"
    weights: "NDArray[np.float64]"
    degrees_of_freedom: int

    def chance_of_at_most(self, size: float) -> float:
        """Return the chance that the true change is no greater than `size`."""
        from scipy.special import stdtr

        chances = stdtr(self.degrees_of_freedom, (size - self.sizes) / self.standard_errors)
        return float(self.weights @ chances)


def fit_change(
    runs: Sequence[int], values: Sequence[float], groups: Sequence[int], shape: Sequence[float], least_noise: float
) -> Change:
    """Fit each value as the mean of its group, plus the change times its `shape`, plus noise.

    `runs` are the values' positions in the series, in rising order. They may have gaps.
    """
    import numpy as np

    in_group = np.equal.outer(groups, np.unique(groups))
    table = np.column_stack((in_group, shape, np.subtract(values, values[0])))

    # Take from each row what the row before it predicts. The noise that remains is independent.
    carried = np.power.outer(_CORRELATIONS, np.diff(runs))[:, :, np.newaxis]
    fresh_share = np.sqrt(1 - carried**2)
    rows = np.tile(table, (len(_CORRELATIONS), 1, 1))
    rows[:, 1:] = (table[1:] - carried * table[:-1]) / fresh_share

    products = rows.transpose(0, 2, 1) @ rows
    design = products[:, :-1, :-1]
    inverse = np.linalg.inv(design)
    coefficients = (inverse @ products[:, :-1, -1:])[:, :, 0]
    squares = products[:, -1, -1] - (coefficients * products[:, -1, :-1]).sum(axis=1)
    degrees_of_freedom = len(values) - coefficients.shape[1]
    variances = np.maximum(squares / degrees_of_freedom, least_noise**2)

    misfits = np.log(fresh_share).sum(axis=(1, 2))
    misfits += (np.linalg.slogdet(design).logabsdet + degrees_of_freedom * np.log(variances)) / 2
    weights = np.exp(misfits.min() - misfits)
    standard_errors = np.sqrt(variances * inverse[:, -1, -1])
    return Change(coefficients[:, -1], standard_errors, weights / weights.sum(), degrees_of_freedom)
