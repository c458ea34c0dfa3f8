"""The SQL units and the state store read a URL in the same way."""

import time
from urllib.parse import quote

import pytest
import trustme

from flowkit import DatabaseUrl, Flow, FlowError
from flowkit.store import StoreError, open_store
from flowkit_units import SqlQuery
from tests import servers
from tests.units.sql.databases import Place, on_servers, only_on

ENCRYPTED = {
    "postgres": 'SELECT ssl AS "Value" FROM pg_stat_ssl WHERE pid = pg_backend_pid()',
    "mysql": "SHOW STATUS LIKE 'Ssl_version'",
}


@pytest.fixture(scope="module")
def authorities(tmp_path_factory):
    """Paths for a URL to name, and the authority that is behind the right one."""
    folder, signer = tmp_path_factory.mktemp("authorities"), trustme.CA()
    signer.cert_pem.write_to_path(folder / "right")
    trustme.CA().cert_pem.write_to_path(folder / "wrong")
    return {name: folder / name for name in ("right", "wrong", "missing")}, signer


@pytest.fixture(scope="module")
def secure_servers():
    started = {}
    yield started
    for server in started.values():
        server.remove()


@pytest.fixture
def secure(db, tmp_path, authorities, secure_servers):
    """Like `db`, on a server that offers TLS for 127.0.0.1 and also takes plain text."""
    if db.kind not in secure_servers:
        server = secure_servers[db.kind] = type(db.server)()
        server.use_tls(authorities[1].issue_cert("127.0.0.1"))
        server.start()
    return Place(db.kind, tmp_path, secure_servers[db.kind])


def outcome(place):
    """How a unit connects: "tls", "plain" or "refused". The store must agree."""
    rows, _, failed = place.ask(ENCRYPTED[place.kind])
    if failed:
        assert servers.PASSWORD not in failed[0]["error"]
        with pytest.raises(StoreError):
            open_store(place.url)
        return "refused"
    open_store(place.url).close()
    return "tls" if rows[0]["Value"] else "plain"


@pytest.mark.parametrize(
    ("db", "host", "options", "expected"),
    [
        *[
            (kind, *case)
            for kind, authority in [("postgres", "sslrootcert"), ("mysql", "ssl_ca")]
            for case in [
                ("127.0.0.1", "", "tls"),
                ("127.0.0.1", authority + "={right}", "tls"),
                ("127.0.0.1", authority + "={wrong}", "refused"),
                ("127.0.0.1", authority + "={missing}", "refused"),
                ("localhost", authority + "={right}", "refused"),
            ]
        ],
        ("postgres", "127.0.0.1", "sslmode=prefer&sslrootcert={wrong}", "refused"),
        ("postgres", "127.0.0.1", "sslmode=require&sslrootcert={missing}", "refused"),
        ("postgres", "localhost", "sslmode=verify-ca&sslrootcert={right}", "tls"),
        ("postgres", "127.0.0.1", "sslmode=disable", "plain"),
        *[
            ("mysql", "127.0.0.1", f"ssl_ca={{{authority}}}&{option}", expected)
            for authority, expected in [("right", "tls"), ("wrong", "refused")]
            for option in (
                *("ssl_disabled=false", "ssl_verify_cert=true", "ssl_verify_identity=1"),
                *("ssl_verify_identity=false", "ssl-mode=REQUIRED", "ssl-mode=VERIFY_CA"),
            )
        ],
        ("mysql", "localhost", "ssl_ca={right}&ssl_verify_identity=false", "tls"),
        ("mysql", "localhost", "ssl_ca={right}&ssl_check_hostname=false", "tls"),
        ("mysql", "127.0.0.1", "ssl_ca={wrong}&ssl_verify_cert=false", "tls"),
        ("mysql", "127.0.0.1", "ssl_verify_cert=true", "refused"),
        ("mysql", "127.0.0.1", "ssl_verify_identity=true", "refused"),
        ("mysql", "127.0.0.1", "ssl_disabled=true", "plain"),
    ],
    indirect=["db"],
)
def test_a_server_is_verified_as_the_url_asks(secure, authorities, host, options, expected):
    secure.url = f"{secure.url.replace('127.0.0.1', host)}?{options.format(**authorities[0])}"
    assert outcome(secure) == expected


@pytest.mark.parametrize(
    ("db", "options"),
    [
        *[("postgres", each) for each in ("sslrootcert={right}", "ssl=true", "sslcert={right}")],
        *[("mysql", each) for each in ("ssl_ca={right}", "ssl_disabled=no", "ssl-mode=REQUIRED")],
        ("mysql", "ssl_ca={right}&ssl_verify_cert=false"),
    ],
    indirect=["db"],
)
def test_a_url_that_asks_for_tls_never_gets_plain_text(db, authorities, options):
    assert outcome(db) == "plain"
    db.url += f"?{options.format(**authorities[0])}"
    assert outcome(db) == "refused"


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("mysql://u:horse@h/d?ssl_ca=a&ssl_disabled=true", "contradict"),
        ("mysql://u:horse@h/d?ssl_verify_cert=no&ssl_verify_identity=yes", "contradict"),
        ("postgresql://u:horse@h/d?sslrootcert=a&sslmode=disable", "contradict"),
        ("mysql://u:horse@h/d?ssl_disabled=flase", "neither on nor off"),
        ("mysql://u:horse@h/d?ssl_ca=", "empty option"),
        ("postgresql://u:horse@h/d?sslrootcert=", "empty option"),
        ("mysql://u:horse@h/d?useSSL=true", 'unknown option "useSSL"'),
        ("mysql://u:horse@h/d?ssl-mode=on", "unknown ssl_mode"),
        ("postgresql://u@h/d?password=a&horse", 'no "="'),
        ("postgresql://u:horse@h/d?sslmode=require&sslmode=disable", "twice"),
        ("mysql://u:12?horse=1@h/d", "cannot be read"),
    ],
)
def test_a_miswritten_url_is_refused_before_anything_runs(url, message):
    flow = Flow().add("Q", SqlQuery(query="SELECT 1", url=url))
    for attempt in (flow.check, lambda: open_store(url)):
        with pytest.raises(FlowError, match=message) as refusal:
            attempt()
        assert "horse" not in str(refusal.value)


def test_a_urls_name_has_no_password_or_options():
    url = DatabaseUrl("Postgres+psycopg2://me:a@b/c@[::1]:5432,h/app?sslmode=require")
    assert (url.name, url.dialect) == ("postgres://me@[::1]:5432,h/app", "postgres")


@on_servers
@pytest.mark.parametrize("password", ["pä€😀", "p@ss/w#r:d?+", "a?b=c"])
def test_a_password_is_read_escaped_or_as_pasted(db, password):
    user = f"user_{time.monotonic_ns()}"
    if db.kind == "mysql":
        db.sql(f"CREATE USER {user}@'127.0.0.1' IDENTIFIED BY '{password}'")
        db.sql(f"GRANT ALL ON *.* TO {user}@'127.0.0.1'")
    else:
        db.sql(f"CREATE USER {user} SUPERUSER PASSWORD '{password}'")
    scheme, place = db.server.scheme, db.url.rpartition("@")[2]
    for written in (password, quote(password, safe="")):
        db.url = f"{scheme}://{user}:{written}@{place}"
        assert outcome(db) == "plain"


@only_on("postgres")
def test_the_first_host_that_answers_is_used(db, free_port):
    db.url = db.url.replace("@", f"@127.0.0.1:{free_port},")
    assert outcome(db) == "plain"


@only_on("postgres")
@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_database_in_another_encoding_gives_text(db, encoding):
    db.sql(f"CREATE DATABASE in_{encoding} ENCODING '{encoding}' TEMPLATE template0")
    db.url = f"{db.url.rpartition('/')[0]}/in_{encoding.lower()}"
    failed = db.write([{"word": "é"}, {"word": "😀"}])
    assert len(failed) == (encoding == "LATIN1")
    assert db.rows("SELECT word FROM t")[0] == {"word": "é"}


@only_on("mysql")
def test_a_narrow_charset_in_the_url_loses_nothing(db):
    db.url += "?charset=utf8"
    assert db.write([{"word": "😀"}]) == []
    assert db.rows("SELECT word FROM t") == [{"word": "😀"}]


@only_on("pgbouncer")
def test_units_leave_nothing_on_a_pooled_connection(db):
    name = db.url.rpartition("/")[2]
    db.server.execute(f"ALTER DATABASE {name} SET timezone = 'Asia/Tokyo'")
    for run in range(3):
        batches = [[{"id": n, "run": run}, {"id": n + 8, "run": run}] for n in range(8)]
        assert db.write(*batches, key="id") + db.write(*batches, table="log") == []
        query = "SELECT sum(run) AS total, current_setting('timezone') AS zone FROM t"
        assert db.rows(query) == [{"total": 16 * run, "zone": "UTC"}]
    for _ in range(2):
        assert db.sql("SHOW timezone") == [("Asia/Tokyo",)]
        assert db.sql("SELECT name FROM pg_prepared_statements") == []
