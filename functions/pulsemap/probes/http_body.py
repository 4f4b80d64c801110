"""Tests a whole body against a pattern or a JMESPath expression, in a thread with a deadline."""

import json
import time
from typing import Any

from jmespath.exceptions import JMESPathError
from jmespath.visitor import TreeInterpreter

from pulsemap.model.definitions.expectation import (
    HttpExpectation,
    compiled_pattern,
    parsed_expression,
)
from pulsemap.probes.search import Search

_LONGEST_VALUE = 80


class _Interpreter(TreeInterpreter):
    def __init__(self, deadline: float) -> None:
        super().__init__()
        self._deadline = deadline

    def visit(self, node: Any, *arguments: Any, **options: Any) -> Any:
        if time.monotonic() > self._deadline:
            raise TimeoutError
        return super().visit(node, *arguments, **options)


def mismatch(expect: HttpExpectation, body: Search, deadline: float) -> str | None:
    """Returns why the body fails the check, or None. Raises TimeoutError past the deadline."""
    got = f"got{body.excerpt or ' nothing'}"
    if expect.body_regex and not compiled_pattern(expect.body_regex).search(bytes(body.saved)):
        within = " in the first 256 KiB" if body.is_cut else ""
        return f"expected a match for {expect.body_regex}{within}, {got}"
    if not expect.json_expression:
        return None
    if body.is_cut:
        return "expected JSON, and the body is longer than 256 KiB"
    interpreter, tree = _Interpreter(deadline), parsed_expression(expect.json_expression)
    try:
        document = json.loads(body.saved)
    except (ValueError, RecursionError):
        return f"expected JSON, {got}"
    try:
        if interpreter.visit(tree, document) is True:
            return None
        found = f"found {_found(interpreter, tree, document)}" if body.quote else got
    except (JMESPathError, TypeError, ValueError, ArithmeticError, RecursionError):
        found = f"which does not fit the types of the reply; {got}"
    return f"expected {expect.json_expression}, {found}"


def _found(interpreter: _Interpreter, node: Any, document: Any) -> str:
    """Returns the values on which an expression failed."""
    if node["type"] == "and_expression":
        failing = (t for t in node["children"] if interpreter.visit(t, document) is not True)
        return _found(interpreter, next(failing, node["children"][-1]), document)
    sides = node["children"] if node["type"] == "comparator" else [node]
    values = (interpreter.visit(each, document) for each in sides if each["type"] != "literal")
    texts = (json.dumps(each, ensure_ascii=False) for each in values)
    return " and ".join(
        text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..." for text in texts
    )
