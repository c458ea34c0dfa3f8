import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowkit import Flow, FlowError, Template
from flowkit.importers import import_file
from flowkit.testing import Bench
from tests.parts import write_flow


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    path = tmp_path_factory.mktemp("crontabs") / "crontab"

    def import_text(text, **options):
        path.write_bytes(text.encode())
        return import_file(path, **options)

    return import_text


def of_type(result, kind):
    return [unit for unit in result.document["units"].values() if unit["type"] == kind]


def test_lines_run_as_under_cron(imported, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    crontab = r"""
# m h dom mon dow command
GREETING = " hello $HOME "
0 9 * * *   echo "[$GREETING]" 100\% '{{ x }} #{y}' >> said # a shell comment
CRON_TZ=Asia/Tokyo
GREETING=bye
@daily      (echo $GREETING; cat) >> read%one%two \% three
"""
    flow = Flow.load(write_flow(tmp_path, imported(crontab).document))
    with Bench(flow, at="2026-03-01T08:00Z") as bench:
        bench.advance("6h")
        assert (tmp_path / "said").read_text() == "[ hello $HOME ] 100% {{ x }} #{y}\n"
        assert not (tmp_path / "read").exists()
        bench.advance("90m")
        bench.restart(after="3d")
        assert (tmp_path / "read").read_text() == "bye\none\ntwo % three\n"
        assert bench.dead_letters == []


def test_the_zone_is_always_written(imported):
    crontab = "* * * * * a\nTZ=Asia/Tokyo\n* * * * * b\nCRON_TZ=Africa/Cairo\n* * * * * c"
    for options, default in ({}, "UTC"), ({"timezone": "europe/madrid"}, "Europe/Madrid"):
        result = imported(crontab, **options)
        assert [unit["timezone"] for unit in of_type(result, "Scheduler")] == [
            default,
            default,
            "Africa/Cairo",
        ]
        assert any("machine's zone" in note for note in result.notes) == (not options)


def test_a_file_saved_on_windows_with_tabs_and_repeats(imported):
    result = imported(
        "\ufeffSHELL=/bin/bash\r\n# Nightly\r\n 0\t2 * * 7\tcd /srv && ./back-up.sh  -v\r\n"
        "5 2 * * * ./back-up.sh"
    )
    units = result.document["units"]
    assert list(units) == ["back_up", "back_up_when", "back_up_2", "back_up_2_when"]
    assert units["back_up"]["argv"] == ["/bin/bash", "-c", "cd /srv && ./back-up.sh  -v"]
    assert (units["back_up"]["description"], units["back_up_when"]["cron"]) == (
        "Nightly",
        "0 2 * * 7",
    )


@pytest.mark.parametrize(
    ("crontab", "says"),
    [
        ("@reboot serve", "@reboot has no counterpart"),
        ("17 * * * * root run-parts /etc/cron.hourly", 'run_parts: cron ran this as "root"'),
        ("0 25 * * * late", "25"),
        ("0 1 * * * www-data php cron.php", 'php: cron ran this as "www-data"'),
        ("0 1 * * * postgres /usr/bin/vacuumdb -a", 'cron ran this as "postgres"'),
        ("# m h dom mon dow user command\n0 1 * * * ada report", 'cron ran this as "ada"'),
        ("0 1 * * * ada cd /srv && ./report", '"ada" may be a program, or a user'),
        ("@daily ada.lovelace -n /srv/report", '"ada.lovelace" may be'),
        ("0 1 * * * -x /srv/report", '"-x" is no program'),
        *[(f"0 0 1 * * {extra} /srv/report", "sixth") for extra in ("*", "?", "1-5", "MON-FRI")],
        ("0 0 1 ? * * 2027 /srv/report", "sixth"),
        ("CRON_TZ=Mars/Base\n0 1 * * * far", "Mars/Base"),
    ],
)
def test_nothing_is_dropped_or_guessed(imported, crontab, says):
    assert says in "\n".join(map(str, imported(crontab).unfinished))


@pytest.mark.parametrize(
    ("crontab", "says"),
    [
        ("# nothing\n", "no jobs"),
        ("0 1 * * * ok\nTZ=UTC 0 2 * * * lost", "line 2: "),
        ("0 1 * * * ok\n0 1 * * *\nwhat", "line 2: .*\n.*line 3: "),
    ],
)
def test_what_cron_would_refuse(imported, crontab, says):
    with pytest.raises(FlowError, match=says):
        imported(crontab)


@pytest.mark.parametrize(
    "command",
    [
        *("php /srv/cron.php", "certbot renew", "report --all", "report.sh daily", "git pull"),
        *("report > /tmp/log", "report 2>/dev/null", "A=1 report now", "/srv/report ada", "7z a x"),
    ],
)
def test_an_ordinary_command_is_left_alone(imported, command):
    result = imported(f"0 1 * * * {command}")
    assert (of_type(result, "Command")[0]["argv"][2], result.unfinished) == (command, [])


def test_flags_and_crons_own_variables_are_carried_over_or_noted(imported, tmp_path):
    result = imported("MAILTO=ops\nTZ=Asia/Tokyo\nRANDOM_DELAY=soon\n0 1 * * * -n -s /srv/report")
    [command] = of_type(result, "Command")
    assert (command["argv"][2], command["concurrency"], command["on_busy"]) == (
        "/srv/report",
        1,
        "skip",
    )
    for word in ("MAILTO", "TZ is", "RANDOM_DELAY", "flags"):
        assert word in "\n".join(result.notes)
    Flow.load(write_flow(tmp_path, result.document))


@given(st.text("{}#'a$ ", max_size=8))
def test_a_command_reaches_the_shell_as_it_was_written(imported, text):
    [command] = of_type(imported(f"@daily x{text}"), "Command")
    assert Template(command["argv"][2]).render({}) == f"x{text}".rstrip()
