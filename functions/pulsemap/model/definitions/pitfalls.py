"""Finds JMESPath expressions that are valid, and cannot mean what they seem to.

These are not validators, because a stored check that has one must still load.
"""

import re
from collections.abc import Iterator
from typing import Any

from pulsemap.model.base import Invalid

_BARE, _QUOTED = "unquoted_identifier", "quoted_identifier"
_GOING_ON = ("dot", "lbracket", "flatten", "filter", "lparen")  # After these a name is no value.
_EQUALITY = ("eq", "ne")
_TESTS = ("contains", "starts_with", "ends_with", "not_null")  # The functions that can give true.
_NUMBERS = ("length", "sum", "avg", "abs", "ceil", "floor", "to_number")
_LISTS = ("projection", "filter_projection", "value_projection", "keys", "values", "sort", "map")
_COUNT_THEM = "Count the exceptions, like length(checks[?status != 'UP']) == `0`."
_COMPARE_EACH = "Compare the field with each, like status == 'UP' || status == 'OK'."


def pitfalls(text: str, tree: Any) -> Iterator[Invalid]:
    yield from _in_spelling(text)
    for node in nodes(tree):
        if error := _in_comparison(node) if node["type"] == "comparator" else _in_logic(node):
            yield error
    yield from _in_result(tree)


def nodes(node: Any) -> Iterator[Any]:
    if isinstance(node, dict):
        yield node
        for child in node["children"]:
            yield from nodes(child)


def _sort_of(node: Any) -> str:
    """Returns a node's type, or the name of the function that it calls."""
    return str(node["value"] if node["type"] == "function_expression" else node["type"])


def _in_spelling(text: str) -> Iterator[Invalid]:
    """Finds values that are written as something else. The syntax tree lacks their quotes."""
    from jmespath.lexer import Lexer

    edge = {"type": "eof", "value": "", "start": 0}
    tokens: list[Any] = [edge, edge, *Lexer().tokenize(text), edge]
    for subject, before, token, after, other in zip(*(tokens[n:] for n in range(5)), strict=False):
        type_, word = token["type"], str(token["value"])
        if before["type"] == "dot" or after["type"] in _GOING_ON:
            continue
        is_misspelt = isinstance(token["value"], str) and text.startswith(
            f"`{word}`", token["start"]
        )
        if word.lower() in ("true", "false") and (type_ == _BARE or is_misspelt):
            what = "names a field" if type_ == _BARE else "is read as text"
            yield Invalid(
                f"{word} {what} here, and is not a value", f"Write `{word.lower()}`, in backticks."
            )
        # What the name is compared with, or searched for in.
        sides = (subject, before["type"] in _EQUALITY), (other, after["type"] in _EQUALITY)
        partner = next((each for each, is_compared in sides if is_compared), None)
        is_an_argument = before["type"] == "comma" and after["type"] == "rparen"
        if not (is_an_argument or (partner and partner["type"] != "literal")):
            continue
        hint = f"""Write '{word}', in single quotes. For the field, write @."{word}"."""
        if type_ == _QUOTED and (partner is not other or word.isidentifier()):
            yield Invalid("text in double quotes names a field, and is not a value", hint)
        if type_ == _BARE and _looks_like_a_value(word, partner["value"] if partner else ""):
            yield Invalid(f"a bare {word} names a field, and is not a value", hint)


def _looks_like_a_value(word: str, partner: str) -> bool:
    """Whether it alone has capitals, or is compared with a status and is not named like one."""
    is_a_status = re.compile("(?i)stat(e|us)$|health$").search
    if (
        word.lower() == "null"
        or is_a_status(word)
        or re.match("(?i)desired|expected|want|target", word)
    ):
        return False
    return (word.isupper() and partner == partner.lower()) or bool(is_a_status(partner))


def _in_comparison(node: Any) -> Invalid | None:
    left, right = node["children"]
    sorts, is_order = {_sort_of(left), _sort_of(right)}, node["value"] not in _EQUALITY
    value = next((each["value"] for each in (left, right) if each["type"] == "literal"), None)
    is_scalar = is_order or not isinstance(value, list | None)
    expects_no_truth = is_scalar and not isinstance(value, bool)
    if sorts == {"literal"} or left == right:
        return Invalid("this never depends on the reply", "Compare a field with a value.")
    if is_scalar and not sorts.isdisjoint(_LISTS):
        return Invalid("this compares a whole list with one value", _COUNT_THEM)
    if expects_no_truth and left["type"] == "not_expression":
        return Invalid("! applies to the field alone", "Write !(a == b).")
    if expects_no_truth and "comparator" in sorts:
        return Invalid("comparisons cannot be chained", "Write `1` < a && a < `5`.")
    if is_order and isinstance(value, bool | list | dict):
        return Invalid("only numbers and text have an order", "Use == or !=.")
    # Versions and dates such as 20300101 are text that is meant to be ordered.
    is_a_version = any("version" in str(each.get("value")).lower() for each in nodes(node))
    is_numeric = not sorts.isdisjoint(_NUMBERS) or (is_order and not is_a_version)
    if is_numeric and isinstance(value, str) and re.fullmatch(r"-?\d{1,7}(\.\d+)?", value):
        return Invalid(f"'{value}' is text, and not a number", f"Write `{value}`, in backticks.")
    return None


def _in_logic(node: Any) -> Invalid | None:
    if len(node["children"]) < 2 or node["type"] == "slice":  # A slice's children are numbers.
        return None
    type_, (first, second, *_) = node["type"], node["children"]
    if type_ in ("subexpression", "index_expression") and first["type"] == "not_expression":
        return Invalid("! applies to the first name alone", "Write !(a.b).")
    # After a field, and not a test, a value may be a default.
    is_stray = first["type"] == "comparator" and second["type"] == "literal"
    if type_ in ("and_expression", "or_expression") and (is_stray or first["type"] == "literal"):
        return Invalid("a value by itself tests nothing", _COMPARE_EACH)
    if type_ == "and_expression" and first["type"] in ("projection", "value_projection"):
        return Invalid("a list counts as true, whatever its values are", _COUNT_THEM)
    if type_ == "or_expression" and first.get("value") == second.get("value") == "ne":
        (field, value), (other_field, other_value) = first["children"], second["children"]
        if field == other_field and value["type"] == other_value["type"] == "literal":
            return Invalid("one of these two always holds", "Join them with &&.")
    return None


def _in_result(node: Any) -> Iterator[Invalid]:
    """Finds a result that is never exactly true, or always is."""
    type_, children = node["type"], node["children"]
    if type_ == "or_expression":
        for child in children:
            yield from _in_result(child)
    elif type_ in ("and_expression", "pipe"):
        if children[-1].get("value") is not True:  # "a && `true`" asks whether there is an a.
            yield from _in_result(children[-1])
    elif type_ == "literal" and node["value"] is not False:
        yield Invalid("a value by itself tests nothing", _COMPARE_EACH)
    elif type_ in _LISTS or (type_ == "function_expression" and node["value"] not in _TESTS):
        hint = "Compare it with something, like length(checks) > `0`."
        yield Invalid("this never gives true or false, so the check would never pass", hint)
