"""Fixtures and rules for the whole suite."""

import os

import pytest
from hypothesis import HealthCheck, settings

from tests import servers

settings.register_profile(
    "flowkit",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("flowkit")

IN_CI = os.environ.get("CI", "").lower() in ("true", "1")


def fail_if_skipped_in_ci(report):
    """CI installs everything, so a skip there means that something went untested."""
    if IN_CI and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"No test may be skipped when CI=true. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_if_skipped_in_ci((yield))


def pytest_addoption(parser):
    parser.addoption("--plain", action="store_true", help="run flows without the optimisers")


def pytest_collection_modifyitems(config, items):
    """A test of the optimisers themselves means nothing without them."""
    if config.getoption("--plain"):
        items[:] = [item for item in items if not item.get_closest_marker("optimized")]


@pytest.fixture(autouse=True)
def _without_flowkit_variables(monkeypatch, request):
    for name in list(os.environ):
        if name.startswith("FLOWKIT_"):
            monkeypatch.delenv(name)
    if request.config.getoption("--plain"):
        monkeypatch.setenv("FLOWKIT_OPTIMIZE", "0")


@pytest.fixture
def without_proxies_or_devo_variables(monkeypatch):
    for name in list(os.environ):
        if name.startswith("DEVO_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def free_port():
    """A loopback port that nothing listens on."""
    return servers.find_free_port()


@pytest.fixture(scope="session")
def _started_server():
    """Gives this process's one server of a kind, running even if an earlier test stopped it."""
    made = {}

    def started(kind):
        if kind not in made:
            pytest.importorskip(kind.driver)
            for program in kind.programs:
                if not servers.find_program(program):
                    pytest.skip(f"{program} is not installed")
            made[kind] = kind()
        made[kind].start()
        return made[kind]

    yield started
    for server in made.values():
        server.remove()


@pytest.fixture
def postgres_server(_started_server):
    """A running PostgreSQL, which the test may `stop()` and `start()`."""
    return _started_server(servers.Postgres)


@pytest.fixture
def mysql_server(_started_server):
    """A running MariaDB, which the test may `stop()` and `start()`."""
    return _started_server(servers.Mariadb)


@pytest.fixture
def pgbouncer_server(postgres_server):
    """A running PgBouncer in transaction mode, in front of `postgres_server`."""
    if not servers.find_program("pgbouncer"):
        pytest.skip("pgbouncer is not installed")
    pooler = servers.Pgbouncer(postgres_server)
    pooler.start()
    yield pooler
    pooler.remove()


@pytest.fixture
def s3_server(_started_server, monkeypatch):
    """A running MinIO, to which the AWS_* variables point. Nothing else can be reached by them."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    server = _started_server(servers.Minio)
    variables = {
        "ENDPOINT_URL": server.url,
        "ACCESS_KEY_ID": "tester",
        "SECRET_ACCESS_KEY": servers.PASSWORD,
        "DEFAULT_REGION": "us-east-1",
        "EC2_METADATA_DISABLED": "true",
        "CONFIG_FILE": os.devnull,
        "SHARED_CREDENTIALS_FILE": os.devnull,
    }
    for name, value in variables.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    return server


@pytest.fixture
def bucket(s3_server):
    """The URL of an empty bucket."""
    return s3_server.new_bucket()


@pytest.fixture(params=["disk", "s3"])
def lake(request, tmp_path):
    """An empty place for files, once on the disk and once in a bucket."""
    from tests.units.files.lakes import Lake, on_disk

    if request.param == "disk":
        return on_disk(tmp_path / "lake")
    return Lake(request.getfixturevalue("bucket"), request.getfixturevalue("s3_server").client)


@pytest.fixture
def postgres_url(postgres_server):
    """An empty PostgreSQL database."""
    return postgres_server.new_database()


@pytest.fixture
def mysql_url(mysql_server):
    """An empty MariaDB database."""
    return mysql_server.new_database()


@pytest.fixture(params=["sqlite", "postgres", "mysql"])
def state_url(request, tmp_path):
    """An empty place for state, once on each database."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'state.db'}"
    return request.getfixturevalue(f"{request.param}_url")
