import pytest

from tests.data.trees import write_div2k


@pytest.fixture
def root(tmp_path):
    """A sound DIV2K tree of four training and two validation pairs."""
    return write_div2k(tmp_path / "DIV2K")
