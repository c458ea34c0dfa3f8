"""From a syntax tree to Python source. A node that is not in `_METHODS` is not allowed."""

import ast
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from flowkit.expressions import calls, comparisons, comprehensions, decimals, guards, operators
from flowkit.expressions.code import Code, joined_text
from flowkit.expressions.helpers.formats import format_value
from flowkit.expressions.members import TIME_PARTS, time_part
from flowkit.expressions.scope import Scope
from flowkit.expressions.syntax import Parsed, Variable
from flowkit.values import to_text

_MAX_DEPTH = 100
_WORDS = {"true": True, "false": False, "null": None}
_REFUSED = {
    ast.Lambda: "lambda is not allowed. Use a comprehension, or a Function unit.",
    ast.NamedExpr: '":=" is not allowed. Set a field first.',
    ast.Set: "an event cannot hold a set. Write a list: [a, b].",
    ast.SetComp: "an event cannot hold a set. Write unique([...]).",
    ast.Starred: '"*" unpacks only inside a list.',
}


class Translator:
    """Translates one expression for one scope."""

    def __init__(self, parsed: Parsed, scope: Scope, now: Callable[[], datetime]) -> None:
        self.parsed = parsed
        self.scope = scope
        self.now = now
        self.reads_clock = False
        self.loop_names: dict[str, str] = {}
        self.budget = ""  # the name of the Budget, while inside a comprehension
        self.conditional = False  # whether the code at hand may never run
        self._depth = 0
        self._names = 0

    def code(self, node: ast.expr) -> Code:
        method = _METHODS.get(type(node))
        if method is None:
            kind = type(node).__name__.lower()
            raise ValueError(_REFUSED.get(type(node), f"{kind} is not allowed."))
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise ValueError("this is nested too deep. Split it into several steps.")
        code = method(self, node)
        self._depth -= 1
        return code

    def text(self, node: ast.expr) -> str:
        return self.code(node).text

    def constant(self, value: Any) -> Code:
        numeric = type(value) in guards.NUMBER_TYPES
        return decimals.spelt(self, Code(self.scope.bind(value), value, numeric))

    def call(self, function: Callable[..., Any], *arguments: str) -> Code:
        return Code(f"{self.scope.bind(function)}({', '.join(arguments)})")

    def clock(self) -> str:
        """Source for the flow's time."""
        self.reads_clock = True
        return self.call(self.now).text

    def new_name(self) -> str:
        self._names += 1
        return f"_x{self._names}"

    def naming(self, name: str, value: Code, spell: Callable[[str], str]) -> Code:
        """Works a value out once. `spell` is given the source for the first use of its name."""
        if self.budget:  # Python forbids := in parts of a comprehension
            return Code(f"(lambda {name}: {spell(name)})({value.text})")
        return Code(f"({spell(f'{name} := {value.text}')})")

    def naming_each(
        self, values: Sequence[Code], spell: Callable[[list[str], list[str]], str]
    ) -> Code:
        """Like `naming`. `spell` is given the source of each first use, and of each later one.

        A number that the flow spells out gets no name, so it may be left unused.
        """
        names = [value.text if value.exact else self.new_name() for value in values]
        pairs = list(zip(names, values, strict=True))
        if self.budget or self._depth > _MAX_DEPTH // 4:  # Python nests only 200 brackets
            named = {name: value.text for name, value in pairs if not value.exact}
            function = f"lambda {', '.join(named)}: {spell(names, names)}"
            return Code(f"({function})({', '.join(named.values())})")
        first_uses = [name if value.exact else f"{name} := {value.text}" for name, value in pairs]
        return Code(f"({spell(first_uses, names)})")

    def is_event(self, node: ast.expr) -> bool:
        return isinstance(node, ast.Name) and node.id == "event" and node.id not in self.loop_names

    def identifier(self, name: str) -> str:
        if self.parsed.mentions_variable(name):
            raise ValueError("a variable cannot be part of a name. Write event[#{NAME}].")
        return name

    def as_text(self, code: Code) -> Code:
        return code if isinstance(code.value, str) else self.call(to_text, code.text)

    def table(self, node: ast.expr) -> str:
        """Something to look a key up in. Such a dict goes no further, so any key will do."""
        return self._dict(node, text_keys=False).text if type(node) is ast.Dict else self.text(node)

    @contextmanager
    def branch(self) -> Iterator[None]:
        outer, self.conditional = self.conditional, True
        yield
        self.conditional = outer

    def _variable(self, variable: Variable) -> Code:
        # A secret may be a stub, and must not be quoted by a problem: nothing looks at it early.
        code = self.constant(variable.value)
        return Code(code.text) if variable.secret else code

    def _literal(self, node: ast.Constant) -> Code:
        value = node.value
        if isinstance(value, str) and self.parsed.mentions_variable(value):
            return self._variable(self.parsed.fill(value))
        if isinstance(value, float) and not math.isfinite(value):
            raise ValueError('this number is too large. Write decimal("1e999").')
        if isinstance(value, float) and (exact := self.parsed.long_number(node)):
            return self.constant(exact)
        if not isinstance(value, str | int | float | None):
            raise ValueError(f"an event cannot hold {value!r}.")
        return decimals.spelt(self, Code(f"({value!r})", value, isinstance(value, int | float)))

    def _name(self, node: ast.Name) -> Code:
        if node.id in self.loop_names:
            return Code(self.loop_names[node.id])
        if node.id in self.parsed.variables:
            return self._variable(self.parsed.variables[node.id])
        if node.id in _WORDS:
            return self._literal(ast.Constant(_WORDS[node.id]))
        if node.id == "event":
            return Code(f"({self.scope.event()})")
        return self._field(self.identifier(node.id))

    def _field(self, name: str) -> Code:
        return Code(f"({self.scope.field(name)})")

    def _attribute(self, node: ast.Attribute) -> Code:
        name = self.identifier(node.attr)
        if self.is_event(node.value):
            return self._field(name)
        if name in TIME_PARTS:
            return self.call(time_part, self.text(node.value), repr(name))
        return Code(f"{self.text(node.value)}[{name!r}]")

    def _subscript(self, node: ast.Subscript) -> Code:
        if isinstance(node.slice, ast.Slice):
            bounds = (node.slice.lower, node.slice.upper, node.slice.step)
            key = Code(":".join(self.text(bound) if bound else "" for bound in bounds))
        else:
            key = self.code(node.slice)
        if self.is_event(node.value) and isinstance(key.value, str):
            return self._field(key.value)
        return Code(f"{self.table(node.value)}[{key.text}]")

    def _choice(self, node: ast.IfExp) -> Code:
        tests = [self.text(node.test)]
        with self.branch():
            # A chain of choices stays flat, so that a long one does not count as nesting.
            values = [self.code(node.body)]
            while isinstance(node.orelse, ast.IfExp):
                node = node.orelse
                values.append(self.code(node.body))
                tests.append(self.text(node.test))
            values.append(self.code(node.orelse))

        def spell(*texts: str) -> str:
            return f"({''.join(map('{} if {} else '.format, texts, tests))}{texts[-1]})"

        if all(value.exact for value in values):
            return decimals.composed(spell, values)._replace(numeric=True)
        return Code(spell(*(value.text for value in values)))

    def item(self, node: ast.expr) -> Code:
        """One in a literal list."""
        return Code(f"*{self.text(node.value)}") if type(node) is ast.Starred else self.code(node)

    def _list(self, node: ast.List | ast.Tuple) -> Code:
        return Code(f"[{', '.join(self.item(each).text for each in node.elts)}]")

    def _dict(self, node: ast.Dict, text_keys: bool = True) -> Code:
        entries = []
        for key, value in zip(node.keys, node.values, strict=True):
            if key is None:
                entries.append(f"**{self.text(value)}")
            else:
                name = self.as_text(self.code(key)) if text_keys else self.code(key)
                entries.append(f"{name.text}: {self.text(value)}")
        return Code(f"{{{', '.join(entries)}}}")

    def _f_string(self, node: ast.JoinedStr) -> Code:
        return joined_text([self.code(piece) for piece in node.values])

    def _f_string_field(self, node: ast.FormattedValue) -> Code:
        if node.conversion not in (-1, ord("s")):
            raise ValueError('"!r", "!a" and "=" are not allowed in an f-string. Use to_json().')
        value = self.code(node.value)
        if node.format_spec is None or node.conversion != -1:
            value = self.as_text(value)
        if node.format_spec is None:
            return value
        return self.call(format_value, value.text, self.text(node.format_spec))


_METHODS: dict[type[ast.expr], Callable[[Translator, Any], Code]] = {
    ast.Constant: Translator._literal,
    ast.Name: Translator._name,
    ast.Attribute: Translator._attribute,
    ast.Subscript: Translator._subscript,
    ast.IfExp: Translator._choice,
    ast.List: Translator._list,
    ast.Tuple: Translator._list,
    ast.Dict: Translator._dict,
    ast.JoinedStr: Translator._f_string,
    ast.FormattedValue: Translator._f_string_field,
    ast.BinOp: operators.binary,
    ast.UnaryOp: operators.unary,
    ast.BoolOp: operators.logical,
    ast.Compare: comparisons.comparison,
    ast.Call: calls.call,
    ast.ListComp: comprehensions.comprehension,
    ast.GeneratorExp: comprehensions.comprehension,
    ast.DictComp: comprehensions.comprehension,
}
