import pytest

from forgeries.forged import Forged


@pytest.fixture
def forged(kind):
    """A test that asserts nothing about its certificate fails."""
    case = Forged(kind)
    yield case
    assert case.judged
