"""What an HTTP check expects of a reply."""

import re
from functools import lru_cache
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from pulsemap.model.base import Invalid, Model, omit_default, suggest
from pulsemap.model.definitions.pitfalls import nodes, pitfalls
from pulsemap.model.fields import HeaderName

_LONGEST = 1000  # Characters of an expression or a pattern.
# Limits a compiled pattern, because a search takes time in proportion to its size and the body's.
_MOST_INSTRUCTIONS = 5000


def _statuses(given: object) -> object:
    """Spells out ranges such as 200-299, so that a stored check has only numbers."""
    listed = given if isinstance(given, list | tuple) else [given]
    parts = (p for item in listed for p in (item.split(",") if isinstance(item, str) else [item]))
    found: list[object] = []
    spelt: set[int] = set()
    for part in parts:
        text = part.strip().lower() if isinstance(part, str) else ""
        bounds = re.fullmatch(r"(\d{3}) *- *(\d{3})", re.sub(r"^(\d)xx$", r"\g<1>00-\g<1>99", text))
        if bounds and 200 <= (first := int(bounds[1])) <= (last := int(bounds[2])) <= 599:
            found += (each for each in range(first, last + 1) if each not in spelt)
            spelt.update(range(first, last + 1))
        elif isinstance(part, str) and not text.isdigit():
            hint = "Write it like 204, 2xx or 200-399, from 200 to 599."
            raise Invalid(f"{part!r} is not a status or a range", hint)
        else:
            found.append(part)
            spelt.update([part] if isinstance(part, int) else [])
    return found


@lru_cache(maxsize=64)
def compiled_pattern(text: str) -> Any:
    """Compiles with RE2, which never backtracks, so that no body makes a search slow."""
    import re2  # Only a check with a pattern pays for this import.

    options = re2.Options()
    options.log_errors, options.never_capture, options.max_mem = False, True, 1024 * 1024
    try:
        pattern = re2.compile(text.encode(), options)
    except re2.error as error:
        cause = f"this is not a regular expression: {error.args[0].decode(errors='replace')}"
        raise Invalid(cause, "Use RE2's syntax: no lookaround or backreferences.") from None
    if pattern.programsize > _MOST_INSTRUCTIONS:
        raise Invalid("this pattern is too large", "Use smaller counts in its repetitions.")
    return pattern


@lru_cache(maxsize=64)
def parsed_expression(text: str) -> Any:
    """Returns the syntax tree of a JMESPath expression."""
    import jmespath
    from jmespath.exceptions import JMESPathError

    hint = "Write it like status == 'UP' && queue.length < `100`."
    try:
        tree = jmespath.compile(text).parsed
    except (JMESPathError, RecursionError) as error:
        cause = str(error).partition("\n")[0].removesuffix(", for expression:").rstrip(":.")
        raise Invalid(f"this is not a JMESPath expression ({cause})", hint) from None
    for node in nodes(tree):
        _require_usable(node)
    return tree


def _require_usable(node: Any) -> None:
    from jmespath.functions import Functions

    name = node["value"] if node["type"] == "function_expression" else None
    copies = node["type"].startswith("multi_select") and any(
        each["type"] != "literal" for each in node["children"]
    )
    if copies or name == "join":
        cause = "this builds a new value from the reply, which could be of any size"
        raise Invalid(cause, "Compare the fields themselves, and join the tests with &&.")
    functions = Functions.FUNCTION_TABLE
    if name and name not in functions:
        raise Invalid(f"there is no function {name}", suggest(name, functions))
    if name:
        signature, given = functions[name]["signature"], len(node["children"])
        if given < len(signature) or (given > len(signature) and "variadic" not in signature[-1]):
            raise Invalid(f"{name} is given {given} arguments", f"It takes {len(signature)}.")


def _compiles(compile_: Any) -> AfterValidator:
    return AfterValidator(lambda text: compile_(text) and text)


Statuses = Annotated[
    tuple[Annotated[int, Field(ge=200, le=599)], ...],
    BeforeValidator(_statuses, json_schema_input_type=list[int | str] | int | str),
]
_Text = Annotated[str, Field(min_length=1, max_length=_LONGEST)]
Expression = Annotated[_Text, _compiles(parsed_expression)]
Pattern = Annotated[_Text, _compiles(compiled_pattern)]


class HttpExpectation(Model):
    status: Statuses = ()
    body: str | None = Field(default=None, min_length=1)
    body_regex: Pattern | None = None
    json_expression: Expression | None = Field(default=None, alias="json")
    header: dict[HeaderName, str] = omit_default({})

    @property
    def pitfall(self) -> Invalid | None:
        """Why `json` cannot mean what it seems to, if so."""
        text = self.json_expression
        return next(pitfalls(text, parsed_expression(text)), None) if text else None

    @property
    def needs_whole_body(self) -> bool:
        return bool(self.body_regex or self.json_expression)
