"""Each test here plays one fault step by step, on the simulation's AWS."""

import pytest

from tests.simulation.shop import open_shop
from tests.simulation.sinks import TargetGroup


@pytest.fixture
def kind():
    return TargetGroup


@pytest.fixture
def zones():
    return ()


@pytest.fixture
def sizes():
    """A smaller `page_size` or `large_above`."""
    return {}


@pytest.fixture
def seed():
    return 0


@pytest.fixture
def shop(kind, zones, sizes, seed):
    with open_shop(sizes, kind=kind, zones=zones, seed=seed) as opened:
        yield opened
