"""Translates calls of helpers and methods, and checks at load whatever is constant."""

import ast
from collections.abc import Callable
from functools import cache
from inspect import Signature, signature
from typing import Any

from flowkit.expressions.code import Code
from flowkit.expressions.comparisons import choices, count, look_up, needs_no_care
from flowkit.expressions.comprehensions import comprehension
from flowkit.expressions.helpers import HELPERS
from flowkit.expressions.helpers.text import as_replacement
from flowkit.expressions.members import PLAIN_METHODS, WRAPPED_METHODS
from flowkit.expressions.translating import Translating
from flowkit.values import Pattern, did_you_mean, zone
from flowkit.values.time_formats import has_year

_NUMERIC_HELPERS = {"len", "abs", "number", "int", "float", "round", "floor", "ceil", "epoch_ms"}
_COMPARING_METHODS: dict[str, Callable[..., Any]] = {"get": look_up, "count": count}


def call(translator: Translating, node: ast.Call) -> Code:
    names = [keyword.arg for keyword in node.keywords]
    if None in names or len(set(names)) < len(names):
        raise ValueError('give each argument once, and without "**".')
    if isinstance(node.func, ast.Attribute):
        if node.func.attr == "get" and translator.is_event(node.func.value):
            return _get(translator, node)
        return _method(translator, node, node.func)
    if not isinstance(node.func, ast.Name):
        raise ValueError("only a helper or a method can be called.")
    name = translator.identifier(node.func.id)
    if name == "get":
        return _get(translator, node)
    if name == "now":
        return _now(translator, node)
    if name in HELPERS:
        return _helper(translator, name, node)
    if name in PLAIN_METHODS or name in WRAPPED_METHODS:
        raise ValueError(f'"{name}" is a method. Write value.{name}(...).')
    raise ValueError(f'unknown helper "{name}".{did_you_mean(name, [*HELPERS, "get", "now"])}')


def _now(translator: Translating, node: ast.Call) -> Code:
    if node.args or node.keywords:
        raise ValueError("now() takes nothing. For a local time, write in_zone(now(), zone).")
    return Code(translator.clock())


def _may_lack_a_year(format: Code | None) -> bool:
    if format is None or format.value is None:
        return False
    return not (isinstance(format.value, str) and has_year(format.value))


def _get(translator: Translating, node: ast.Call) -> Code:
    arguments = node.args + [keyword.value for keyword in node.keywords]
    if not node.args or len(arguments) > 2 or any(k.arg != "default" for k in node.keywords):
        raise ValueError('write get("name") or get("name", default).')
    name = translator.code(arguments[0])
    default = translator.text(arguments[1]) if arguments[1:] else "None"
    if isinstance(name.value, str):
        return Code(f"({translator.scope.optional(name.value, default)})")
    return Code(f"({translator.scope.event()}).get({name.text}, {default})")


def _method(translator: Translating, node: ast.Call, method: ast.Attribute) -> Code:
    name = translator.identifier(method.attr)
    if name not in PLAIN_METHODS and name not in WRAPPED_METHODS:
        hint = did_you_mean(name, [*PLAIN_METHODS, *WRAPPED_METHODS])
        hint = " Write an f-string instead." if name == "format" else hint
        raise ValueError(f'the method "{name}" is not allowed.{hint}')
    owner = translator.table(method.value) if name == "get" else translator.text(method.value)
    if name in ("startswith", "endswith"):
        arguments = [choices(translator, argument) for argument in node.args]
    else:
        arguments = [translator.code(argument) for argument in node.args]
    texts = _argument_texts(arguments, _keywords(translator, node))
    if name in _COMPARING_METHODS and arguments and not needs_no_care(arguments[0].value):
        home = f"home={translator.constant(zone(None)).text}"
        return translator.call(_COMPARING_METHODS[name], owner, *texts, home)
    if name in PLAIN_METHODS or (name == "replace" and _never_grows(arguments)):
        return Code(f"{owner}.{name}({', '.join(texts)})")
    return translator.call(WRAPPED_METHODS[name], owner, *texts)


def _never_grows(arguments: list[Code]) -> bool:
    match [argument.value for argument in arguments]:
        case [str(old), str(new)]:
            return len(new) <= len(old)
    return False


def _keywords(translator: Translating, node: ast.Call) -> dict[str, Code]:
    return {translator.identifier(k.arg or ""): translator.code(k.value) for k in node.keywords}


def _argument_texts(arguments: Any, keywords: dict[str, Code]) -> list[str]:
    named = [f"{name}={code.text}" for name, code in keywords.items()]
    return [code.text for code in arguments] + named


def _helper(translator: Translating, name: str, node: ast.Call) -> Code:
    function = HELPERS[name]
    arguments = [
        comprehension(translator, argument, lazy=True)
        if name in ("any", "all") and isinstance(argument, ast.GeneratorExp)
        else translator.code(argument)
        for argument in node.args
    ]
    keywords = _keywords(translator, node)
    if "home" in _signature(name).parameters:
        keywords["home"] = translator.constant(zone(None))
    try:
        bound = _signature(name).bind(*arguments, **keywords)
    except TypeError as error:
        raise ValueError(f"{error}. Write {_usage(name)}.") from None
    _prepare(translator, bound.arguments)
    if name == "instant" and _may_lack_a_year(bound.arguments.get("format")):
        bound.arguments["now"] = Code(translator.clock())
    if all(code.known for code in (*bound.args, *bound.kwargs.values())):
        try:
            values = {key: code.value for key, code in bound.kwargs.items()}
            return translator.constant(function(*(code.value for code in bound.args), **values))
        except Exception as error:
            # A variable may be left empty on purpose, with a test around its use.
            if not (translator.conditional and translator.parsed.variables):
                raise ValueError(f"{name}(): {error}") from None
    code = translator.call(function, *_argument_texts(bound.args, bound.kwargs))
    return code._replace(numeric=name in _NUMERIC_HELPERS)


def _prepare(translator: Translating, arguments: dict[str, Any]) -> None:
    if "zone" in arguments and arguments["zone"].known:
        zone(str(arguments["zone"].value))
    if "pattern" in arguments:
        replacement = arguments.get("replacement")
        if replacement and not replacement.known:
            arguments["replacement"] = translator.call(as_replacement, replacement.text)
        arguments["pattern"] = translator.constant(_compiled(arguments["pattern"], replacement))


def _compiled(pattern: Code, replacement: Code | None) -> Pattern:
    if not isinstance(pattern.value, str):
        raise ValueError("the pattern comes after the text, and is text in quotes or a #{NAME}.")
    compiled = Pattern(pattern.value)
    if replacement and isinstance(replacement.value, str):
        compiled.check_replacement(replacement.value)
    return compiled


@cache
def _signature(name: str) -> Signature:
    return signature(HELPERS[name])


def _usage(name: str) -> str:
    parameters = [p for p in _signature(name).parameters.values() if p.name not in ("home", "now")]
    shown = [str(parameter.replace(annotation=parameter.empty)) for parameter in parameters]
    return f"{name}({', '.join(shown)})"
