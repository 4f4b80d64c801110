import pytest

from tests.simulation.shop import open_shop


@pytest.fixture
def shop():
    with open_shop() as opened:
        yield opened
