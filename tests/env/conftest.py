import pytest

from tests.env.support import LIBRARIES, Installation, build_doubles


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    return build_doubles(tmp_path_factory.mktemp("driver"))


@pytest.fixture(scope="session")
def doubles(tmp_path_factory):
    """The driver, and an empty stand-in for each CUDA library of TensorFlow 2.15 and later."""
    return build_doubles(tmp_path_factory.mktemp("doubles"), *LIBRARIES, "libcudnn.so.8")


@pytest.fixture
def installation(tmp_path):
    return Installation(tmp_path / "my env")
