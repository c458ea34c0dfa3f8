"""Expressions, templates and variables: text from a flow file, compiled to functions."""

from flowkit.expressions.expression import Expression
from flowkit.expressions.functions import FunctionText, function_in
from flowkit.expressions.markers import mask, names_a_secret
from flowkit.expressions.parameters import Parameters, function_name, function_version
from flowkit.expressions.scope import Scope
from flowkit.expressions.template import Template, split_template
from flowkit.expressions.variables import Variables, as_type_of, secret_names

__all__ = [
    "Expression",
    "FunctionText",
    "Parameters",
    "Scope",
    "Template",
    "Variables",
    "as_type_of",
    "function_in",
    "function_name",
    "function_version",
    "mask",
    "names_a_secret",
    "secret_names",
    "split_template",
]
