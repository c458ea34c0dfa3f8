"""Real PostgreSQL, MariaDB, PgBouncer and MinIO servers, each on loopback and in a temp folder."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import closing, suppress
from functools import cached_property
from http.client import HTTPConnection
from pathlib import Path

PASSWORD = "loopback-secret"
START_SECONDS = 120


def _own_ports():
    """Apart from other workers', and below those that the system gives to outgoing connections."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    first = 10_000 + worker % 64 * 300
    return itertools.cycle(range(first, first + 300))


_ports = _own_ports()


def find_free_port():
    for port in itertools.islice(_ports, 300):
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise OSError("no port is free")


def find_program(name):
    """Look on PATH, and where Debian keeps servers."""
    postgres = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    folders = [*os.get_exec_path(), "/usr/sbin", *map(str, postgres)]
    return shutil.which(name, path=os.pathsep.join(folders))


class Server:
    """A server whose data and port survive `stop()` and `start()`."""

    environment = None

    def __init__(self):
        self.options = []
        """More arguments for the server's next start."""
        self.port = find_free_port()
        self.folder = Path(tempfile.mkdtemp(prefix=f"flowkit-{self.scheme}-"))
        self.data = self.folder / "data"
        self._log = self.folder / "log"
        self._process = None
        self._numbers = itertools.count(1)
        # None of the servers will run as root.
        self._user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self.folder, self._user)

    def start(self):
        """Start the server unless it is running, and wait until it answers."""
        if self._process:
            return
        setup = None if self.data.exists() else self._initialise()
        if setup and self._spawn(*setup).wait():
            raise RuntimeError(f"{self.scheme} could not be set up:\n{self._log.read_text()}")
        self._process = self._spawn(*self._serve(), *self.options)
        deadline = time.monotonic() + START_SECONDS
        while True:
            try:
                self.ping()
                return
            except Exception as error:
                if self._process.poll() is not None or time.monotonic() > deadline:
                    self.stop()
                    log = self._log.read_text()
                    raise RuntimeError(f"{self.scheme} did not start:\n{log}") from error
                time.sleep(0.05)

    def ping(self):
        self.execute("SELECT 1")

    def stop(self):
        """Shut down, cutting off every client."""
        if self._process:
            self._process.send_signal(self.stop_signal)
            self._process.wait(START_SECONDS)
            self._process = None

    def remove(self):
        self.stop()
        shutil.rmtree(self.folder)

    def new_database(self):
        """Create an empty database and return its URL."""
        name = f"test_{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        return f"{self.scheme}://tester:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def execute(self, sql, database=None):
        """Run one statement with every privilege, and return its rows."""
        with closing(self.connect(database)) as connection:
            cursor = connection.cursor()
            cursor.execute(sql)
            return list(cursor.fetchall()) if cursor.description else []

    def use_tls(self, certificate):
        """Offer TLS from the next start, with this trustme certificate."""
        pem = self._write("server.pem", certificate.private_key_and_cert_chain_pem.bytes().decode())
        pem.chmod(0o600)
        if self._user:
            shutil.chown(pem, self._user)
        self.options += [option.format(pem) for option in self.tls_options]

    def _spawn(self, program, *arguments):
        with self._log.open("ab") as log:
            return subprocess.Popen(
                [find_program(program), *arguments],
                cwd=self.folder,
                user=self._user,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def _write(self, name, text):
        path = self.folder / name
        path.write_text(text)
        path.chmod(0o644)
        return path


class Postgres(Server):
    scheme = "postgresql"
    programs = ("initdb", "postgres")
    driver = "psycopg"
    stop_signal = signal.SIGINT
    tls_options = ("--ssl=on", "--ssl_cert_file={}", "--ssl_key_file={}")

    def connect(self, database=None):
        import psycopg

        return psycopg.connect(
            host="127.0.0.1",
            port=self.port,
            user="tester",
            password=PASSWORD,
            dbname=database or "postgres",
            autocommit=True,
        )

    def _initialise(self):
        return [
            "initdb",
            f"--pgdata={self.data}",
            "--username=tester",
            f"--pwfile={self._write('password', PASSWORD)}",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--no-locale",
            "--no-sync",
        ]

    def _serve(self):
        return [
            "postgres",
            *("-D", self.data),
            f"--port={self.port}",
            "--listen_addresses=127.0.0.1",
            "--unix_socket_directories=",
            "--fsync=off",
            "--full_page_writes=off",
            "--shared_buffers=32MB",
        ]


class Pgbouncer(Postgres):
    """A pooler in transaction mode, whose clients take turns on two connections to `postgres`."""

    programs = ("pgbouncer",)
    stop_signal = signal.SIGTERM

    def __init__(self, postgres):
        super().__init__()
        self._postgres = postgres

    def new_database(self):
        return self._postgres.new_database().replace(f":{self._postgres.port}/", f":{self.port}/")

    def _initialise(self):
        return None

    def _serve(self):
        settings = f"""
[databases]
* = host=127.0.0.1 port={self._postgres.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {self.port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = {self._write("users", f'"tester" "{PASSWORD}"')}
pool_mode = transaction
default_pool_size = 2
server_round_robin = 1
"""
        return ["pgbouncer", self._write("pgbouncer.ini", settings)]


class Mariadb(Server):
    scheme = "mysql"
    programs = ("mariadb-install-db", "mariadbd")
    driver = "pymysql"
    stop_signal = signal.SIGTERM
    tls_options = ("--ssl-cert={}", "--ssl-key={}")

    def connect(self, database=None):
        import pymysql

        return pymysql.connect(
            host="127.0.0.1",
            port=self.port,
            user="tester",
            password=PASSWORD,
            database=database,
            autocommit=True,
            ssl_disabled=True,
        )

    def _settings(self):
        return [
            "--no-defaults",
            f"--datadir={self.data}",
            f"--tmpdir={self.folder}",
            "--skip-name-resolve",
            "--innodb-log-file-size=32M",
            "--innodb-flush-log-at-trx-commit=2",
        ]

    def _initialise(self):
        return ["mariadb-install-db", *self._settings(), "--skip-test-db"]

    def _serve(self):
        grant = (
            f"GRANT ALL ON *.* TO tester@'127.0.0.1' IDENTIFIED BY '{PASSWORD}' WITH GRANT OPTION;"
        )
        return [
            "mariadbd",
            *self._settings(),
            f"--port={self.port}",
            "--bind-address=127.0.0.1",
            f"--socket={self.folder / 'socket'}",
            f"--init-file={self._write('init.sql', grant)}",
            # As Debian's own configuration has it.
            "--character-set-server=utf8mb4",
            "--collation-server=utf8mb4_general_ci",
        ]


class Minio(Server):
    scheme = "s3"
    programs = ("minio",)
    driver = "s3fs"
    stop_signal = signal.SIGKILL
    environment = {
        "PATH": os.defpath,
        "MINIO_ROOT_USER": "tester",
        "MINIO_ROOT_PASSWORD": PASSWORD,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
        "MINIO_CI_CD": "on",  # accepts a folder on the system's own disk
    }

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @cached_property
    def client(self):
        import s3fs

        return s3fs.S3FileSystem(
            endpoint_url=self.url,
            key="tester",
            secret=PASSWORD,
            use_listings_cache=False,
            skip_instance_cache=True,
        )

    def ping(self):
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=10)) as connection:
            connection.request("GET", "/minio/health/cluster")
            assert connection.getresponse().status == 200

    def new_bucket(self):
        name = f"test-{next(self._numbers)}"
        self.client.mkdir(name)
        return f"s3://{name}"

    def _initialise(self):
        return None

    def _serve(self):
        folders = f"--certs-dir={self.folder / 'certs'}", f"--config-dir={self.folder / 'config'}"
        return ["minio", "server", *folders, f"--address=127.0.0.1:{self.port}", self.data]
