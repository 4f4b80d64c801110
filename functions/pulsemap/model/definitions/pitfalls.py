"""Finds JMESPath expressions that are valid, and cannot mean what they seem to.

These are not validators, because a stored check that has one must still load.
"""

import re
from collections.abc import Iterator
from typing import Any

from pulsemap.model.base import Invalid

_BARE, _QUOTED = "unquoted_identifier", "quoted_identifier"
_GOING_ON = ("dot", "lbracket", "flatten", "filter", "lparen")  # After these a name is no value.
_TESTS = ("contains", "starts_with", "ends_with", "not_null")  # The functions that can give true.
_LISTS = ("projection", "filter_projection", "value_projection")
_STATES = "ok|up|down|pass|warn|fail|failed|error|healthy|unhealthy|green|yellow|red"


def pitfalls(text: str, tree: Any) -> Iterator[Invalid]:
    yield from _in_spelling(text)
    comparisons = (each for each in nodes(tree) if each["type"] == "comparator")
    yield from filter(None, map(_in_comparison, comparisons))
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
        word = token["value"]
        if before["type"] == "dot" or after["type"] in _GOING_ON:
            continue
        if token["type"] == _BARE and word.lower() in ("true", "false"):
            hint = f"Write `{word.lower()}`, in backticks."
            yield Invalid(f"a bare {word} names a field, and is not a value", hint)
        is_bare_text = token["type"] == _BARE and _is_bare_text(word, subject, before)
        if is_bare_text or (
            token["type"] == _QUOTED and _is_quoted_text(word, before, after, other)
        ):
            hint = f"""Write '{word}', in single quotes. For the field, write @."{word}"."""
            yield Invalid(f"{word} names a field here, and is not a value", hint)


def _is_bare_text(word: str, subject: Any, before: Any) -> bool:
    """Whether a field is compared with a word in capitals, or a status with a word for one."""
    if before["type"] not in ("eq", "ne") or subject["type"] == "literal" or word == "NULL":
        return False
    is_a_status = re.search("(?i)stat|health$", str(subject["value"]))
    return word.isupper() or bool(is_a_status and re.fullmatch(_STATES, word))


def _is_quoted_text(word: str, before: Any, after: Any, other: Any) -> bool:
    """Whether a name in double quotes is a function's last argument, or needs no quotes."""
    is_an_argument = before["type"] == "comma" and after["type"] == "rparen"
    is_compared = after["type"] in ("eq", "ne") and other["type"] == _BARE
    return is_an_argument or (is_compared and word.isidentifier())


def _in_comparison(node: Any) -> Invalid | None:
    left, right = node["children"]
    types, is_order = {left["type"], right["type"]}, node["value"] not in ("eq", "ne")
    value = next((each["value"] for each in (left, right) if each["type"] == "literal"), None)
    is_scalar = is_order or not isinstance(value, list | None)
    expects_no_truth = is_scalar and not isinstance(value, bool)
    if types == {"literal"} or left == right:
        return Invalid("this never depends on the reply", "Compare a field with a value.")
    if is_scalar and not types.isdisjoint(_LISTS):
        hint = "Count the exceptions, like length(checks[?status != 'UP']) == `0`."
        return Invalid("this compares a whole list with one value", hint)
    if expects_no_truth and left["type"] == "not_expression":
        return Invalid("! applies to the field alone", "Write !(a == b).")
    if expects_no_truth and "comparator" in types:
        return Invalid("comparisons cannot be chained", "Write `1` < a && a < `5`.")
    if is_order and isinstance(value, bool | list | dict):
        return Invalid("only numbers and text have an order", "Use == or !=.")
    if is_order and isinstance(value, str) and re.fullmatch(r"-?\d+", value):
        return Invalid(f"'{value}' is text, and not a number", f"Write `{value}`, in backticks.")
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
