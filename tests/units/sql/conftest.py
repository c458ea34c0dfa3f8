import pytest

from tests.units.sql.databases import Place


@pytest.fixture
def db(request, tmp_path):
    kind = request.param
    server = None if kind == "sqlite" else request.getfixturevalue(f"{kind}_server")
    return Place(kind, tmp_path, server)
