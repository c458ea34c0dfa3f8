"""A large result is resumed on a machine that does not have its spool."""

import random
import tempfile
from pathlib import Path

import pytest

from flowkit import Call, Refused
from flowkit.engine.calls import spool_copies
from flowkit.store import open_store
from tests.parts import Numbers, collect, flow_of, ns

ROWS = 6000
on_servers = pytest.mark.parametrize("state_url", ["postgres", "mysql"], indirect=True)


class Shuffled(Call):
    """Gives the same rows in another order each time, as a query without ORDER BY may."""

    async def perform(self, event):
        return self.pages(random.sample(range(ROWS), ROWS))

    async def pages(self, order):
        yield [{"n": n} for n in order]


@pytest.fixture(autouse=True)
def _in_own_temporary_folder(state_url, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def run(state, *, stop_after=None, **options):
    """The rows of one invocation. Afterwards the spools are gone, as after a reboot."""
    flow = flow_of("Go -> Query", Go=Numbers(count=1), Query=Shuffled())
    rows = collect(flow, "Query.out")
    flow.observe("Query.out").subscribe(
        lambda _: len(rows) >= (stop_after or 2 * ROWS) and flow.stop()
    )
    assert flow.run(state=state, **options).finished == (stop_after is None)
    for spool in Path(tempfile.gettempdir()).rglob("*.spool"):
        spool.unlink()
    return ns(rows)


def copies(state):
    with open_store(state) as store:
        return len(store.index("test").scan(b"t", b"u"))


@on_servers
@pytest.mark.parametrize("per_checkpoint", [1, 2**20])
def test_each_row_leaves_once(state_url, per_checkpoint, monkeypatch):
    monkeypatch.setattr(spool_copies, "_BYTES_PER_CHECKPOINT", per_checkpoint)
    parts = [run(state_url, stop_after=1500), run(state_url, stop_after=10), run(state_url)]
    assert all(parts)
    assert sorted(n for part in parts for n in part) == list(range(ROWS))
    assert copies(state_url) == 0


@on_servers
def test_a_fresh_run_deletes_the_copy(state_url):
    run(state_url, stop_after=1500)
    assert copies(state_url)
    assert (len(run(state_url, fresh=True)), copies(state_url)) == (ROWS, 0)


@pytest.mark.parametrize("state_url", ["sqlite"], indirect=True)
def test_beside_a_sqlite_file_a_lost_spool_is_refused_and_the_way_out_loses_nothing(state_url):
    run(state_url, stop_after=1500)
    with pytest.raises(Refused, match=r"--resume to make the call again, .* 2,048 rows"):
        run(state_url)
    assert sorted(run(state_url, resume=True)) == list(range(ROWS))
