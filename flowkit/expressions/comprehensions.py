"""Translates comprehensions, each under a budget of steps and size."""

import ast

from flowkit.expressions.code import Code
from flowkit.expressions.guards import Budget
from flowkit.expressions.translating import Translating


def comprehension(
    translator: Translating,
    node: ast.ListComp | ast.GeneratorExp | ast.DictComp,
    lazy: bool = False,
) -> Code:
    """A list or a dict; with `lazy`, a generator for a helper that stops early."""
    outer_names, outer_budget = translator.loop_names, translator.budget
    translator.loop_names = dict(outer_names)
    loops = ""
    if not outer_budget:
        translator.budget = translator.new_name()
        loops = f" for {translator.budget} in ({translator.call(Budget).text},)"
    with translator.branch():
        loops += "".join(_loop(translator, loop) for loop in node.generators)
        if isinstance(node, ast.DictComp):
            key = _kept(translator, translator.as_text(translator.code(node.key)))
            text = f"{{{key}: {_kept(translator, translator.code(node.value))}{loops}}}"
        elif lazy:
            text = f"({translator.text(node.elt)}{loops})"
        elif not outer_budget and _only_selects(node):
            text = f"[{translator.text(node.elt)}{loops}]"
        else:
            text = f"[{_kept(translator, translator.code(node.elt))}{loops}]"
    translator.loop_names, translator.budget = outer_names, outer_budget
    return Code(text)


def _only_selects(node: ast.ListComp | ast.GeneratorExp) -> bool:
    """As `[row.id for row in rows if ...]` does: the result is no larger than the input."""
    item = node.elt
    while isinstance(item, ast.Attribute):
        item = item.value
    match item, node.generators:
        case ast.Name(name), [ast.comprehension(target=ast.Name(target))]:
            return name == target
    return False


def _loop(translator: Translating, loop: ast.comprehension) -> str:
    if loop.is_async:
        raise ValueError("async is not allowed.")
    items = f"{translator.budget}.loop({translator.text(loop.iter)})"
    target = _target(translator, loop.target)
    return f" for {target} in {items}" + "".join(f" if {translator.text(c)}" for c in loop.ifs)


def _target(translator: Translating, node: ast.expr) -> str:
    if isinstance(node, ast.Tuple | ast.List):
        return f"[{', '.join(_target(translator, item) for item in node.elts)}]"
    if not isinstance(node, ast.Name):
        raise ValueError('"for" is followed by a name, or by several with commas.')
    name = translator.loop_names[translator.identifier(node.id)] = translator.new_name()
    return name


def _kept(translator: Translating, item: Code) -> str:
    return item.text if item.numeric else f"{translator.budget}.keep({item.text})"
