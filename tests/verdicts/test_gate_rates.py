"""A few seeds of the simulations in bench/change_points.py."""

import pytest

from tests.support.histories import MIXES, Mix, false_gates, found


@pytest.mark.parametrize("name", ["correlation 0.5", "correlation 0.8", "three lucky nights"])
def test_noise_seldom_fails_the_gate_on_any_of_sixty_nights(name):
    on_any_night, _ = false_gates(MIXES[name], range(2000, 2030))
    assert on_any_night <= 0.1


@pytest.mark.parametrize(
    ("name", "slowdown", "nights"),
    [("independent", 1.03, 10), ("correlation 0.5", 1.05, 3), ("correlation 0.8", 1.05, 3), ("stalls", 1.1, 3)],
)
def test_a_real_slowdown_is_found_soon(name, slowdown, nights):
    assert found(MIXES[name], range(2000, 2060), slowdown, nights) >= 0.85


def test_a_cost_that_creeps_up_is_found():
    assert found(Mix(creep=0.1), range(2000, 2060), slowdown=1, slow_nights=30) >= 0.9
