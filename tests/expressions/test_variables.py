import json
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from yarl import URL

from flowkit.expressions import Expression, Variables, mask, names_a_secret, secret_names
from flowkit.values import RunError, pack, unpack
from tests.values.strategies import jumbles, nested, seeded

SECRET = "p@ss/w'ö\"rd &\\1"
OLD_MARKER = "\ufdd0KEY whole raw\ufdd1"


def knowing(**environ):
    variables = Variables({}, environ)
    for name in environ:
        variables.substitute(f"#{{env:{name}}}")
    return variables


def test_substitution():
    variables = Variables({"N": 5, "ON": True, "TEXT": "#{N}"}, {"HOST": "h"})
    assert variables.substitute("#{N}") == 5
    assert variables.substitute("#{env:HOST}:#{ N } #{ON} #{TEXT} ##{N}") == "h:5 true #{N} #{N}"
    assert secret_names("#{env:A} #{B} ##{env:C} #{env:A}#{env:D}") == ["A", "D"]


def test_unknown_names_get_a_suggestion():
    variables = Variables({"TABLE": 1}, {"API_TOKEN": SECRET})
    with pytest.raises(ValueError, match='Did you mean "TABLE"'):
        variables.substitute("#{table}")
    with pytest.raises(ValueError, match=r'not set\. Did you mean "API_TOKEN"'):
        variables.substitute("#{env:APITOKEN}")
    assert "TOKEN" in Variables({}, {}, stub_secrets=True).substitute("#{env:TOKEN}")


@pytest.mark.parametrize(
    "spell",
    [
        str,
        quote,
        quote_plus,
        lambda text: quote(text, safe=""),
        lambda text: json.dumps(text)[1:-1],
        lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
        lambda text: repr(text)[1:-1],
        lambda text: repr(text.encode())[2:-1],
        lambda text: URL.build(query={"k": text}).raw_query_string[2:],
        lambda text: URL.build(path=text).raw_path,
    ],
)
def test_every_spelling_is_scrubbed_and_concealed(spell):
    value = {f"k{spell(SECRET)}": [f"a{spell(SECRET)}b", 1]}
    variables = knowing(KEY=SECRET)
    assert variables.scrub(value) == {"k***": ["a***b", 1]}
    stored = variables.pack(value)
    assert b"rd" not in stored
    assert mask(unpack(stored)) == {"k***": ["a***b", 1]}
    assert Variables({}, {}).unpack(stored) == value


def test_the_secret_part_of_a_secret_is_scrubbed_alone():
    variables = knowing(
        DB="postgresql://app:op%40en-up@db/x",
        AUTH="Bearer abcdef123\n",
        HOOK="https://example.com/hooks/T000/B000/XXXXXXXX",
    )
    text = "op@en-up op%40en-up abcdef123 /hooks/T000/B000/XXXXXXXX app"
    assert variables.scrub(text) == "*** *** *** *** app"


@pytest.mark.parametrize("user", ["al", "ada", "adam"])
def test_a_secret_is_scrubbed_from_base64(user):
    variables = Variables({}, {"KEY": "correct-horse"})
    encoded = Expression(f"base64_encode('{user}:#{{env:KEY}}')", variables).evaluate({})
    before, after = variables.scrub(encoded).split("***")
    assert len(before) <= 7
    assert len(after.rstrip("=")) <= 1


def test_a_long_secret_is_scrubbed_when_it_is_cut_short():
    token = "".join(f"t{n}" for n in range(100))
    assert knowing(KEY=token).scrub(f"bad literal: '{token[:60]}") == "bad literal: '***"


def test_short_secrets_leave_unrelated_text_alone():
    variables = knowing(ONE="1", EMPTY="", FLAG="true", PORT="5432", PIN="abc")
    assert variables.scrub("1 true 154321 0.5432 abcd") == "1 true 154321 0.5432 abcd"
    assert variables.scrub("db:5432/x pin%20abc.") == "db:***/x pin%20***."


def test_a_secret_in_an_expression_is_remembered():
    variables = Variables({}, {"KEY": SECRET})
    assert variables.scrub(Expression("'x #{env:KEY}'", variables).evaluate({})) == "x ***"


def test_without_secrets_nothing_is_copied():
    value = {"a": ["b"]}
    assert Variables().scrub(value) is value
    assert Variables().pack(value) == pack(value)


@pytest.mark.parametrize("forged", [knowing(KEY=SECRET).conceal(SECRET), OLD_MARKER])
def test_an_event_cannot_imitate_a_marker(forged):
    variables = Variables({}, {"KEY": SECRET})
    assert variables.unpack(variables.pack(forged)) == forged
    assert variables.unpack_message(pack(OLD_MARKER)) == OLD_MARKER


def test_stored_text_outlasts_its_secret_and_stays_masked():
    value = [f"key={SECRET}", SECRET.encode()]
    stored, later = knowing(KEY=SECRET).pack(value), knowing(KEY="rotated")
    assert later.unpack(stored) == value
    assert later.scrub(value) == ["key=***", b"***"]
    assert not names_a_secret(stored)


def test_a_marker_from_the_first_release_is_read_from_the_environment():
    stored = pack({"note": f"key={OLD_MARKER}"})
    assert names_a_secret(stored)
    assert Variables({}, {"KEY": SECRET}).unpack(stored) == {"note": f"key={SECRET}"}
    assert mask(unpack(stored)) == {"note": "key=***"}
    with pytest.raises(RunError, match="KEY"):
        Variables({}, {}).unpack(stored)


LINES = ["MIIEvQIBADANBgkq/hkiG9w0+", "BAQEFAASCBKcwggSjAgEAAoIB", "x9Q="]


@pytest.mark.parametrize(
    "secret",
    [
        "\n".join(LINES),
        "\r\n  ".join(LINES) + "\n",
        "\\n".join(LINES),
        json.dumps({"private_key": "\n".join(LINES)}),
        json.dumps({"private_key": "\n".join(LINES)}, indent=2),
    ],
)
def test_each_line_of_a_secret_is_scrubbed(secret):
    variables = knowing(KEY=secret)
    for line in LINES:
        assert variables.scrub(f"> {line} {quote_plus(line)}") == "> *** ***"


texts = jumbles("\ufdd0", "\ufdd1", "A whole raw", "secret", "abc", "5432", " ", "\udcff", SECRET)


@seeded
@given(nested(texts, keys=texts))
def test_concealing_loses_nothing(value):
    variables = knowing(A="secret", B="secretabc", C="5432", D=SECRET)
    concealed = variables.conceal(value)
    assert "secret" not in repr(concealed)
    assert knowing(A="another").reveal(concealed) == value
