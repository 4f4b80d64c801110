"""Turns pydantic's errors into a cause and a hint."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from pulsemap.model.base import Invalid, Path, fold, suggest

_WANTED = {
    "string": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "tuple": "a list, like [a, b]",
    "dict": "a mapping, like {key: value}",
    "model": "a mapping, like {key: value}",
}
_BOUNDS = {
    "ge": "at least {}",
    "le": "at most {}",
    "max_length": "at most {} characters or entries",
}
# Unicode gives control characters no names, and the others here have better-known names.
_CHARACTERS = {
    "\0": "null control character",
    "\a": "bell control character",
    "\b": "backspace control character",
    "\t": "tab",
    "\n": "line break",
    "\v": "vertical tab control character",
    "\f": "form feed control character",
    "\r": "carriage return",
    "\x1a": "Ctrl-Z control character",
    "\x1b": "escape control character",
    "\x7f": "delete control character",
    "\x85": "next line control character",
    "\ufeff": "byte order mark, or BOM",
    **dict.fromkeys("\u2018\u2019\u201c\u201d\u201e", "curly quote"),
}


def explain(error: ValidationError, model: type[BaseModel]) -> Iterator[Invalid]:
    """Yields an Invalid for each error, with a path that starts at the document's root."""
    details = error.errors()
    extra = (each["loc"] for each in details if each["type"] == "extra_forbidden")
    unknown = {at: _unknown_key(model, _path(at)) for at in extra}
    suggested = {(each.at[:-1], each.hint) for each in unknown.values()}
    for detail in details:
        path, type_, odd = _path(detail["loc"]), detail["type"], _odd_character(detail["input"])
        if isinstance(ours := detail.get("ctx", {}).get("error"), Invalid):
            yield Invalid(ours.cause + odd, ours.hint, (*path, *ours.at))
        elif type_ == "extra_forbidden":
            yield unknown[detail["loc"]]
        elif type_ == "missing":
            if (path[:-1], f"Did you mean {path[-1]!r}?") not in suggested:
                yield Invalid("this is required", "Add it.", path)
        elif type_ != "default_factory_not_called":  # That follows from another error.
            cause, hint = _wrong_value(detail)
            yield Invalid(cause if type_ == "string_too_long" else cause + odd, hint, path)


def named(character: str) -> str:
    """Returns a character's name, such as "a no-break space (U+00A0)"."""
    unnamed = "control character" if unicodedata.category(character) == "Cc" else "character"
    name = _CHARACTERS.get(character) or unicodedata.name(character, unnamed).lower()
    name = re.sub("^(zero|full) ?width", r"\1-width", name)
    return f"{'an' if name[0] in 'aeio' else 'a'} {name} (U+{ord(character):04X})"


def _odd_character(given: object) -> str:
    """Names the first character that may be invisible, or be mistaken for another."""
    match = re.search(r"[^\n -~]", given) if isinstance(given, str) else None
    return f": it holds {named(match[0])}" if match else ""


def dotted(path: Path) -> str:
    return "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in path).removeprefix(".")


def _unknown_key(model: type[BaseModel], path: Path) -> Invalid:
    key, known = str(path[-1]), _keys_at(model, path[:-1])
    if other := next((each for each in known if fold(each) == fold(key)), None):
        return Invalid(f"this is also given as {other}", "Keep one.", path)
    return Invalid(f"unknown key{_odd_character(key)}", suggest(key, known), path)


def _path(location: Path) -> Path:
    return tuple(step for step in location if step != "[key]")


def _wrong_value(error: ErrorDetails) -> tuple[str, str]:
    value, context = error["input"], error.get("ctx", {})
    shown = {dict: "a mapping", list: "a list"}
    got = next((word for kind, word in shown.items() if isinstance(value, kind)), repr(value)[:80])
    if value is None:
        return "there is no value", "Give one, or remove the key."
    if error["type"] in ("literal_error", "enum"):
        choices = re.findall("'(.*?)'", context["expected"])
        return f"{got} is not known", suggest(str(value), choices)
    if error["type"] == "string_too_short":
        return "this is empty", "Give a value, or remove the key."
    for bound, words in _BOUNDS.items():
        if bound in context:
            return f"{got} is out of range", f"Give {words.format(context[bound])}."
    wanted = _WANTED.get(error["type"].partition("_")[0])
    return f"{got} does not fit here", f"Give {wanted}." if wanted else f"{error['msg']}."


def _keys_at(model: type[BaseModel], path: Path) -> list[str]:
    for step in path:
        field = next((f for name, f in model.model_fields.items() if step in (name, f.alias)), None)
        if field and (inner := _model_in(field.annotation)):
            model = inner
    return [field.alias or name for name, field in model.model_fields.items()]


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)
