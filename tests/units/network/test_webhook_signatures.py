import gzip
import hmac
import time
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest

from flowkit import FlowError
from flowkit_units import Webhook
from tests.http_servers import answer_to, post
from tests.parts import collect, flow_of

SECRET = "whsec_shared/é"
BODY = '{ "n" : 1,\r\n "name": "Zoë" }'.encode()
EVENT = {"n": 1, "name": "Zoë"}


def digest(body, secret=SECRET, algorithm="sha256"):
    return hmac.digest(secret.encode(), body, algorithm)


def github(body, secret=SECRET):
    return {"X-Hub-Signature-256": f"sha256={digest(body, secret).hex()}"}


def stripe(body, secret=SECRET, age=0, form="t={t},v1={v}"):
    at = int(time.time()) - age
    return {"Stripe-Signature": form.format(t=at, v=digest(b"%d." % at + body, secret).hex())}


def plain(body, secret=SECRET):
    return {"X-Signature": digest(body, secret).hex()}


STYLES = pytest.mark.parametrize(
    ("style", "sign"), [("github", github), ("stripe", stripe), ("hmac", plain)]
)


@pytest.fixture
def hook(free_port):
    """Runs a Webhook. Gives a function that posts to it, which has what it emits in `events`."""

    @contextmanager
    def hook(style, state=None, limits=None, settings=None, **more):
        def send(body, headers, path="/"):
            status, send.text = answer_to(free_port, body, path, headers)
            return status

        signature = {"style": style, "secret": SECRET, **more} if style else None
        unit = Webhook(port=free_port, signature=signature, **settings or {})
        flow = flow_of(settings={"limits": limits or {}}, Hook=unit)
        send.events = collect(flow, "Hook.out")
        flow.start(state=state)
        try:
            yield send
        finally:
            flow.stop()

    return hook


@STYLES
def test_only_the_bytes_that_were_signed_get_in(hook, style, sign):
    [name] = sign(BODY)
    with hook(style) as send:
        assert send(BODY, {}) == 401
        assert f"no {name} header" in send.text
        for wrong in (sign(BODY, "another secret"), sign(BODY + b"\n"), sign(b"")):
            assert send(BODY, wrong) == 401
            assert "does not match the body" in send.text
        for garbled in ("sha256=", "é", "t=1", "t=é,v1=é", "=,=", sign(BODY)[name][:-1]):
            assert send(BODY, {name: garbled}) == 401
        assert send(b"not JSON", sign(BODY)) == 401
        assert send(b"not JSON", sign(b"not JSON")) == 400
        assert send(BODY, sign(BODY) | {"Origin": "https://sender.test"}) == 202
    assert send.events == [EVENT]


@STYLES
def test_a_replay_is_refused_also_after_a_restart(hook, style, sign, tmp_path):
    [(name, value)] = sign(BODY).items()
    with hook(style, tmp_path / "state.db") as send:
        assert [send(BODY, {name: value}), send(BODY, {name: value})] == [202, 409]
        assert "replay" in send.text
    assert send.events == [EVENT]
    with hook(style, tmp_path / "state.db") as send:
        assert send(BODY, {name: value[:-64] + value[-64:].upper()}) == 409
        assert send(b"{}", sign(b"{}")) == 202
    assert send.events == [{}]


def test_of_copies_that_arrive_together_one_gets_in(hook, free_port):
    with hook("github") as send, ThreadPoolExecutor(10) as senders:
        answers = senders.map(lambda _: post(free_port, BODY, headers=github(BODY)), range(10))
        assert sorted(answers) == [202] + [409] * 9
    assert send.events == [EVENT]


def test_signatures_are_forgotten_by_age_and_by_number(hook, monkeypatch):
    clock = SimpleNamespace(now=0.0, time=lambda: clock.now)
    monkeypatch.setattr("flowkit_units.network.signatures.time", clock)
    with hook("hmac", limits={"keys": 2}, remember="1h") as send:

        def answers(*numbers):
            return [send(body, plain(body)) for body in (b'{"n": %d}' % n for n in numbers)]

        assert answers(1, 2, 1, 3, 2, 1) == [202, 202, 409, 202, 409, 202]
        clock.now = 3599.0
        assert answers(3, 1) == [409, 409]
        clock.now = 3600.0
        assert answers(3, 1) == [202, 202]


def test_repeats_can_be_accepted(hook):
    with hook("hmac", remember=None) as send:
        assert [send(BODY, plain(BODY)), send(BODY, plain(BODY))] == [202, 202]


def test_stripes_time_and_schemes(hook):
    with hook("stripe") as send:
        for age in (301, -3600):
            assert send(BODY, stripe(BODY, age=age)) == 401
            assert "replay" in send.text
        assert send(BODY, stripe(BODY, age=3600, form=f"t={int(time.time())},v1={{v}}")) == 401
        assert send(BODY, stripe(BODY, form="t={t},v0={v}")) == 401
        assert send(BODY, stripe(BODY, age=100, form="t={t},v1=00ff,v1={v},v0=00ff")) == 202
        assert send(BODY, stripe(BODY)) == 202  # a retry is signed anew


def test_githubs_form_is_read_as_its_payload(hook):
    form = urlencode({"payload": BODY}).encode()
    with hook("github") as send:
        assert send(form, github(form)) == 202
    assert send.events == [EVENT]


@pytest.mark.parametrize("algorithm", ["sha1", "sha256", "sha512"])
def test_a_plain_hmac_in_each_spelling(hook, algorithm):
    raw = digest(BODY, algorithm=algorithm)
    spellings = raw.hex(), raw.hex().upper(), f"{algorithm}={raw.hex()}", b64encode(raw).decode()
    with hook("hmac", header="X-Shop-Mac", algorithm=algorithm, remember=None) as send:
        assert [send(BODY, {"x-shop-mac": each}) for each in spellings] == [202] * 4


def test_a_compressed_body_is_signed_as_it_is_sent(hook):
    zipped, coding = gzip.compress(BODY), {"Content-Encoding": "gzip"}
    with hook("hmac") as send:
        assert [send(zipped, plain(each) | coding) for each in (BODY, zipped)] == [401, 202]
    assert send.events == [EVENT]


def test_a_token_beside_a_signature_is_needed_too(hook):
    bearer = {"Authorization": "Bearer open-sesame"}
    with hook("hmac", settings={"token": "open-sesame"}) as send:
        attempts = bearer, plain(BODY), bearer | plain(BODY)
        assert [send(BODY, headers) for headers in attempts] == [401, 401, 202]


def test_meta_has_the_headers_and_the_query_but_no_credential(hook):
    target = "/?shop=caf%C3%A9&tag=a&tag=b&author=ana&api_key=hidden%2F1&token=hidden-2"
    hidden = ["Authorization", "Proxy-Authorization", "Cookie", "X-Api-Key", "X-Hub-Signature"]
    headers = dict.fromkeys(hidden, "hidden") | {"X-Check": digest(b'{"via": 1}').hex()}
    headers |= {"X-GitHub-Event": "push", "Idempotency-Key": "k1", "X-Original-URI": target}
    with hook("hmac", settings={"meta_field": "via"}, header="X-Check") as send:
        assert send(b'{"via": 1}', headers, target) == 202
    [meta] = [event["via"] for event in send.events]
    assert meta["query"] == {"shop": "café", "tag": ["a", "b"], "author": "ana"}
    assert (meta["headers"]["X-GitHub-Event"], meta["headers"]["idempotency-key"]) == ("push", "k1")
    assert meta["headers"]["x-original-uri"].endswith("api_key=***&token=***")
    assert "hidden" not in repr(meta)
    assert "x-check" not in meta["headers"]


def test_a_signature_serves_in_place_of_a_token():
    signature = {"style": "github", "secret": SECRET}
    assert flow_of(Hook=Webhook(host="0.0.0.0", signature=signature)).check() == []


@pytest.mark.parametrize(
    ("more", "says"),
    [
        ({"secret": " "}, "signature.secret: is empty"),
        ({"style": "strype"}, 'Did you mean "stripe"'),
        ({"algorithm": "sha1"}, "always sha256"),
        ({"header": "X Y"}, "cannot name a header"),
    ],
)
def test_a_signature_that_cannot_work_is_refused_at_load(more, says):
    with pytest.raises(FlowError, match=says):
        flow_of(Hook=Webhook(signature={"style": "github", "secret": SECRET, **more})).check()
