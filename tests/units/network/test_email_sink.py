import email
import email.policy
import hmac
import json
from contextlib import ExitStack

import pytest
from aiosmtpd.smtp import AuthResult

from flowkit import FlowError
from flowkit.testing import Bench
from flowkit_units import EmailSink, Tick
from tests.parts import flow_of
from tests.smtp_server import Inbox, smtp_server

BASICS = {"host": "127.0.0.1", "sender": "Flows <flows@example.test>", "to": "ana@example.test"}


@pytest.fixture
def listen(free_port):
    """Starts an SMTP server with aiosmtpd's options, and gives its Inbox."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(smtp_server(free_port, **options))


@pytest.fixture
def send(free_port, tmp_path):
    """Sends one event, and gives its error message, or None if it left by `done`."""

    def send(event=None, folder=tmp_path, **settings):
        unit = EmailSink(**{**BASICS, "port": free_port, "tls": "none", **settings})
        with Bench(flow_of(settings={"folder": folder}, Mail=unit)) as bench:
            bench.send("Mail.in", event or {})
            bench.advance("1h")
            [outcome] = bench.take("Mail.done") + bench.take("Mail.error")
        return outcome.get("error")

    return send


def test_a_mail_arrives_as_written(listen, send, tmp_path):
    inbox, report = listen(), tmp_path / "año 2026.csv"
    report.write_bytes(b"a,b\r\n1,\xff\n")
    event = {"path": str(report), "team": ["bo@example.test", "cy@bücher.test"]}
    error = send(
        event,
        to='"Núñez, Ana" <ana@example.test>; di@example.test',
        cc="{{ team }}",
        bcc="hidden@example.test",
        subject="Año {{ len(team) }} " + "long " * 40 + "end",
        body="Hola, señora\n.\nFrom here",
        attachments=["{{ path }}"],
    )
    assert error is None
    message, [envelope] = inbox.message(), inbox.envelopes
    assert envelope.rcpt_tos == [
        "ana@example.test",
        "di@example.test",
        "bo@example.test",
        "cy@xn--bcher-kva.test",
        "hidden@example.test",
    ]
    assert b"hidden" not in envelope.content
    assert message["To"].addresses[0].display_name == "Núñez, Ana"
    assert message["Subject"] == "Año 2 " + "long " * 40 + "end"
    assert message.get_body().get_content().splitlines() == ["Hola, señora", ".", "From here"]
    [attachment] = message.iter_attachments()
    assert attachment.get_filename() == "año 2026.csv"
    assert attachment.get_payload(decode=True) == report.read_bytes()


def test_starttls_with_a_verified_certificate_is_the_default(listen, send, certified):
    def check(server, session, envelope, mechanism, given):
        return AuthResult(success=given.password == b"hunter2", handled=False)

    inbox = listen(tls_context=certified(), authenticator=check, auth_required=True)
    assert "cannot be trusted" in send(tls=None, username="me", password="hunter2")
    assert "answered 535" in send(tls=None, ca_file="ca.pem", username="me", password="wrong")
    assert send(tls=None, ca_file="ca.pem", username="me", password="hunter2") is None
    assert len(inbox.envelopes) == 1


@pytest.mark.parametrize(("name", "delivered"), [("127.0.0.1", 1), ("other.test", 0)])
def test_implicit_tls_checks_the_servers_name(listen, send, certified, name, delivered):
    inbox = listen(ssl_context=certified(name))
    assert (send(tls="implicit", ca_file="ca.pem") is None) == delivered
    assert len(inbox.envelopes) == delivered


def test_a_server_without_tls_gets_nothing_by_default(listen, send):
    inbox = listen()
    assert "STARTTLS" in send(tls=None)
    assert inbox.asked == 0


@pytest.mark.parametrize(
    "text",
    [
        "x\r\nX-Added: 1",
        "x\u2028X-Added: 1",
        "=?utf-8?q?x=0D=0AX-Added:_1?=",
        "eve@example.test, Ana",
    ],
)
def test_event_data_adds_no_header_and_no_recipient(listen, send, tmp_path, text):
    inbox = listen()
    (tmp_path / text).write_text("")
    settings = {"to": "{{ t }} <ana@example.test>", "subject": "{{ t }}", "attachments": "{{ t }}"}
    assert send({"t": text}, **settings) is None
    [envelope] = inbox.envelopes
    assert envelope.rcpt_tos == ["ana@example.test"]
    assert b"\nX-Added" not in envelope.content
    assert inbox.message()["Subject"] == " ".join(text.split())


@pytest.mark.parametrize("text", ["a@example.test, eve@example.test", "a@b>\r\nDATA", "nobody"])
def test_a_template_gives_one_address(listen, send, text):
    inbox = listen()
    assert "is not one address" in send({"t": text}, to="{{ t }}")
    assert inbox.asked == 0


def test_an_event_attaches_only_visible_files_of_the_folder(listen, send, tmp_path):
    inbox, folder, outside = listen(), tmp_path / "flow", tmp_path / "private.txt"
    (folder / ".flowkit").mkdir(parents=True)
    (folder / ".flowkit" / "state.db").write_text("state")
    (folder / "link.txt").symlink_to(outside)
    outside.write_text("private")

    def attach(path, **settings):
        return send({"path": str(path)}, folder, attachments="{{ path }}", **settings)

    for path in (outside, "../private.txt", "link.txt"):
        assert 'set "attachment_folder"' in attach(path)
    assert "hidden" in attach(".flowkit/state.db")
    assert "no such file" in attach("missing.csv")
    assert "have 7 bytes" in attach(outside, attachment_folder="..", attachment_bytes=6)
    assert inbox.asked == 0
    assert attach(outside, attachment_folder="..") is None
    assert send({}, folder, attachments=str(outside)) is None


@pytest.mark.parametrize("folder", ["../reports", "{}/reports"])
def test_a_folder_that_the_flow_names_confines_the_event(listen, send, tmp_path, folder):
    inbox = listen()
    for name in ("reports/monday.csv", "flow/flow.json"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text("x")

    def attach(name):
        attachments = folder.format(tmp_path) + "/{{ name }}"
        return send({"name": name}, tmp_path / "flow", attachments=attachments)

    assert "outside" in attach("../flow/flow.json")
    assert '".."' in attach("../reports/monday.csv")
    assert (attach("monday.csv"), len(inbox.envelopes)) == (None, 1)


def test_a_partly_refused_mail_is_reported_and_not_sent_again(listen, send):
    inbox = listen()
    inbox.refusals["bo@example.test"] = "550 no such user"
    error = send(cc="bo@example.test", retry={"max_retries": 2})
    assert "for the others, but refused bo@example.test (550 no such user)" in error
    assert [envelope.rcpt_tos for envelope in inbox.envelopes] == [["ana@example.test"]]


@pytest.mark.parametrize(("answer", "tries"), [("451 later", 3), ("550 never", 1)])
def test_only_a_passing_refusal_is_retried(listen, send, answer, tries):
    inbox = listen()
    inbox.refusals["ana@example.test"] = answer
    assert answer in send(retry={"max_retries": 2})
    assert inbox.asked == tries


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("bo@straße.test", "bo@xn--strae-oqa.test"),
        ("bo@βόλος.test", "bo@xn--nxasmm1c.test"),
        ("Bo@BU\u0308CHER.Test", "Bo@xn--bcher-kva.test"),
        ("bo@भारत.test", "bo@xn--h2brj9c.test"),
        ("josé@straße.test", "josé@xn--strae-oqa.test"),
    ],
)
def test_international_addresses(listen, send, written, sent):
    inbox = listen()
    assert send({"to": written}, to="Zoë <{{ to }}>", sender=written) is None
    [envelope] = inbox.envelopes
    assert (envelope.mail_from, envelope.rcpt_tos) == (sent, [sent])
    assert f"To: =?utf-8?q?Zo=C3=AB?= <{sent}>" in envelope.content.decode()


def test_only_a_name_that_is_not_ascii_needs_the_servers_support(listen, send):
    inbox = listen(enable_SMTPUTF8=False)
    assert "lacks SMTPUTF8" in send(to="josé@example.test")
    assert send(to="bo@straße.test") is None
    assert len(inbox.envelopes) == 1


@pytest.mark.parametrize("mechanism", ["PLAIN", "LOGIN", "CRAM-MD5"])
def test_a_login_need_not_be_ascii(listen, send, monkeypatch, mechanism):
    user, password = "zoë", "pä€ß word"

    def check(server, session, envelope, mechanism, given):
        return AuthResult(success=given == (user.encode(), password.encode()), handled=False)

    async def cram_md5(self, server, arguments):
        digest = hmac.new(password.encode(), b"<1@a.test>", "md5").hexdigest()
        answer = await server.challenge_auth("<1@a.test>")
        return AuthResult(success=answer.decode() == f"{user} {digest}", handled=False)

    monkeypatch.setattr(Inbox, "auth_CRAM__MD5", cram_md5, raising=False)
    others = {"PLAIN", "LOGIN", "CRAM-MD5"} - {mechanism}
    inbox = listen(authenticator=check, auth_require_tls=False, auth_exclude_mechanism=others)
    assert "answered 535" in send(username=user, password="wröng")
    assert send(username=user, password=password) is None
    assert len(inbox.envelopes) == 1


TEAM = [f"u{n}@example.test" for n in range(7)]


@pytest.mark.parametrize(
    "answer", ["452 Too many recipients", "552 no more", "451 4.5.3 Try later", "550 5.5.3 Enough"]
)
def test_recipients_past_the_servers_limit_get_the_same_mail(listen, send, answer):
    inbox = listen()
    inbox.limit, inbox.over_limit = 3, answer
    assert send(to=TEAM[:2], bcc=TEAM[2:]) is None
    assert inbox.recipients() == TEAM
    assert len({envelope.content for envelope in inbox.envelopes}) == 1


def test_a_full_mailbox_is_not_taken_for_the_limit(listen, send):
    inbox = listen()
    inbox.refusals[TEAM[1]] = "552 mailbox full"
    assert f"refused {TEAM[1]} (552 mailbox full)" in send(to=TEAM)
    assert inbox.recipients() == [TEAM[0], *TEAM[2:]]


def team_mail(port, **settings):
    return EmailSink(**{**BASICS, "port": port, "tls": "none", "to": TEAM, **settings})


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("fault", ["recipient", "second transaction"])
def test_a_retry_mails_only_those_who_lack_it(listen, free_port, fault, restart):
    inbox = listen()
    inbox.limit, inbox.over_limit = 3, "452 Too many recipients"
    if fault == "recipient":
        inbox.refusals[TEAM[4]] = "450 greylisted"
    else:
        inbox.data_answers = ["250 OK", "451 later"]
    with Bench(team_mail(free_port, retry={"max_retries": 1})) as bench:
        bench.send("in", {"n": 1})
        inbox.refusals.clear()
        if restart:
            bench.restart()
        bench.advance("1m")
        assert bench.take("done") == [{"n": 1}]
        assert sorted(inbox.recipients()) == TEAM
        ids = {email.message_from_bytes(each.content)["Message-ID"] for each in inbox.envelopes}
        assert len(ids) == 1
        bench.send("in", {"n": 1})
    assert sorted(inbox.recipients()) == sorted(TEAM * 2)


def test_a_retry_after_a_timeout_mails_only_those_who_lack_it(listen, free_port):
    inbox = listen()
    inbox.limit, inbox.over_limit, inbox.data_answers = 3, "452 Too many", ["250 OK", None]
    with Bench(team_mail(free_port, timeout="3s", retry={"max_retries": 9})) as bench:
        bench.send("in", {})
        bench.advance("1h")
        assert bench.take("done") == [{}]
    assert inbox.recipients() == TEAM


def test_a_replay_mails_only_the_refused_but_an_equal_event_mails_everyone(listen, free_port):
    inbox = listen()
    inbox.refusals[TEAM[0]] = "550 no such user"
    with Bench(team_mail(free_port)) as bench:
        bench.send("in", {"n": 1}, {"n": 1})
        assert inbox.recipients() == TEAM[1:] * 2
        failed = bench.take("error")[0]
        inbox.refusals.clear()
        inbox.envelopes.clear()
        bench.send("in", {name: failed[name] for name in ("n", "mail_progress")})
        assert bench.take("done") == [{"n": 1}]
    assert inbox.recipients() == TEAM[:1]
    assert inbox.message().get_content().strip() == '{"n":1}'


def test_an_alert_about_a_partly_sent_mail_reaches_one_of_its_recipients(listen, free_port):
    inbox = listen()
    inbox.refusals[TEAM[0]] = "550 no such user"
    units = {"Mail": team_mail(free_port), "Alert": team_mail(free_port, to=TEAM[1])}
    with Bench(flow_of("Mail.error -> Alert", **units)) as bench:
        bench.send("Mail.in", {})
    assert inbox.recipients() == [*TEAM[1:], TEAM[1]]


def test_a_server_that_is_down_is_an_error_event(send):
    assert "cannot be reached" in send()


def test_a_dry_run_needs_no_server_and_no_file(capsys):
    unit = EmailSink(**BASICS, subject="{{ path }}", attachments="{{ path }}")
    flow_of("Go -> Mail", Go=Tick(fields={"path": "a.csv"}), Mail=unit).run(dry_run=True)
    shown = json.loads(capsys.readouterr().out)
    assert (shown["to"], shown["subject"]) == (["ana@example.test"], "a.csv")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"to": "ana"}, "is not one address"),
        ({"to": "ana@☃.test"}, "is not a domain"),
        ({"host": "mail.test:587"}, "a name alone"),
        ({"username": "me"}, "takes both"),
        ({"host": "mail.test", "tls": "none", "username": "me", "password": "pw"}, "in the clear"),
    ],
)
def test_mistakes_are_found_at_load(settings, message):
    with pytest.raises(FlowError, match=message):
        flow_of(Mail=EmailSink(**{**BASICS, **settings})).check()
