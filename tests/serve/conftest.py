import pytest

from tests.serve.folder import Folder


@pytest.fixture
def folder(tmp_path):
    made = Folder(tmp_path)
    yield made
    made.close()
