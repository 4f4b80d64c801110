"""Finds JMESPath expressions that are valid, and cannot mean what they seem to.

These are not validators, because a stored check that has one must still load.
"""

import re
from collections.abc import Iterator
from typing import Any

from pulsemap.model.base import Invalid

_TESTS = ("contains", "starts_with", "ends_with", "not_null")  # The functions that can give true.
_LISTS = ("projection", "filter_projection", "value_projection")
_STATES = "ok|up|down|pass|warn|fail|failed|error|healthy|unhealthy|green|yellow|red"


def pitfalls(text: str, tree: Any) -> Iterator[Invalid]:
    yield from _in_spelling(text)
    yield from filter(None, map(_in_comparison, nodes(tree)))
    yield from _in_result(tree)


def nodes(node: Any) -> Iterator[Any]:
    if isinstance(node, dict):
        yield node
        for child in node["children"]:
            yield from nodes(child)


def _in_spelling(text: str) -> Iterator[Invalid]:
    """Finds values that are written as fields. The syntax tree no longer has their quotes."""
    from jmespath.lexer import Lexer

    edge = {"type": "eof", "value": ""}
    tokens: list[Any] = [edge, edge, *Lexer().tokenize(text), edge]
    for subject, before, token, after, other in zip(*(tokens[n:] for n in range(5)), strict=False):
        word, is_bare = token["value"], token["type"] == "unquoted_identifier"
        if (
            not token["type"].endswith("identifier")
            or before["type"] == "dot"
            or after["type"] in ("dot", "lbracket", "flatten", "filter", "lparen")
        ):
            continue
        if is_bare and word.lower() in ("true", "false"):
            yield Invalid(
                f"a bare {word} names a field, and is not a value",
                f"Write `{word.lower()}`, in backticks.",
            )
        is_a_state = re.fullmatch(_STATES, word) and re.search(
            "(?i)stat|health$", str(subject["value"])
        )
        is_compared = before["type"] in ("eq", "ne") and subject["type"] != "literal"
        if (is_bare and is_compared and (word.isupper() or is_a_state) and word != "NULL") or (
            not is_bare and _is_quoted_text(word, before, after, other)
        ):
            hint = (
                f"Write '{word}', in single quotes. If you do mean the field, write @.\"{word}\"."
            )
            yield Invalid(f"{word} names a field here, and is not a value", hint)


def _is_quoted_text(word: str, before: Any, after: Any, other: Any) -> bool:
    """Whether a name in double quotes is a function's last argument, or needs no quotes."""
    is_compared = after["type"] in ("eq", "ne") and other["type"] == "unquoted_identifier"
    return (is_compared and word.isidentifier()) or (before["type"], after["type"]) == (
        "comma",
        "rparen",
    )


def _in_comparison(node: Any) -> Invalid | None:
    if node["type"] != "comparator":
        return None
    types = [each["type"] for each in node["children"]]
    values = [each["value"] for each in node["children"] if each["type"] == "literal"]
    is_order = node["value"] not in ("eq", "ne")
    if len(values) == 2 or node["children"][0] == node["children"][1]:
        return Invalid(
            "this comparison never depends on the reply", "Compare a field with a value."
        )
    if {*types} & {*_LISTS} and (
        is_order or any(not isinstance(each, list | None) for each in values)
    ):
        hint = "Count the exceptions, like length(checks[?status != 'UP']) == `0`."
        return Invalid("this compares a whole list with one value", hint)
    is_of_a_test = not (values and isinstance(values[0], bool)) and (values or is_order)
    if is_of_a_test and types[0] == "not_expression":
        return Invalid(
            "! applies to the field alone, and not to the comparison", "Write !(a == b)."
        )
    if is_of_a_test and "comparator" in types:
        return Invalid("comparisons cannot be chained", "Write `1` < a && a < `5`.")
    for value in values if is_order else ():
        if not isinstance(value, str | int | float) or isinstance(value, bool):
            return Invalid("only numbers and text have an order", "Use == or !=.")
        if isinstance(value, str) and re.fullmatch(r"-?\d+", value):
            return Invalid(
                f"'{value}' is text, so this compares no numbers", f"Write `{value}`, in backticks."
            )
    return None


def _in_result(node: Any) -> Iterator[Invalid]:
    """Finds a result that is never exactly true, or always is."""
    type_, children = node["type"], node["children"]
    if type_ == "or_expression":
        for child in children:
            yield from _in_result(child)
    elif type_ in ("and_expression", "pipe"):
        yield from _in_result(children[-1])
    elif type_ == "literal" and node["value"] is not False:
        hint = "Compare a field with it, like status == 'UP' || status == 'OK'."
        yield Invalid("a value by itself tests nothing", hint)
    elif type_ in _LISTS or (type_ == "function_expression" and node["value"] not in _TESTS):
        hint = "Compare it with something, like length(checks) > `0`."
        yield Invalid("this never gives true or false, so the check would never pass", hint)
