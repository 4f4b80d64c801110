"""Selectors, which match names or prefixes, then labels and a subset of Consul's filters."""

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Self

from pydantic import Field, model_validator

from pulsemap.model.base import Invalid, Model
from pulsemap.model.fields import Name

_STRING = r'"(?:[^"\\\x00-\x1f]|\\["\\/])*"'
_CLAUSE = re.compile(
    rf"\s*metadata(?:\.(?P<key>[\w./-]+)|\[(?P<quoted>{_STRING})\])"
    rf"\s*(?P<operator>==|!=)\s*(?P<value>{_STRING}|`[^`]*`|[\w.-]+)"
    r"(?:\s+and\s+(?=\S)|\s*\Z)"
)
_UNSUPPORTED = re.compile(r"\b(or|not|in|contains|matches|is|any|all)\b|[()]")


def _unquote(text: str) -> str:
    return str(json.loads(text)) if text.startswith('"') else text.strip("`")


@lru_cache(maxsize=1024)
def _parse_filter(text: str) -> tuple[tuple[str, str, str], ...]:
    """Returns the key, the operator and the value of each clause."""
    clauses, position = [], 0
    while position < len(text):
        match = _CLAUSE.match(text, position)
        if not match:
            rest = text[position:].strip()
            found = _UNSUPPORTED.search(re.sub(_STRING, "", rest))
            raise Invalid(
                f"filters do not support {found[0]!r}" if found else f"cannot read {rest!r}",
                'Write metadata.KEY == "value" or != "value", joined by "and".',
                at=("filter",),
            )
        key = match["key"] or _unquote(match["quoted"])
        clauses.append((key, match["operator"], _unquote(match["value"])))
        position = match.end()
    return tuple(clauses)


class Selector(Model):
    names: tuple[Name, ...] = ()
    prefixes: tuple[str, ...] = ()
    labels: dict[str, str] = Field(default_factory=dict)
    filter: str | None = None

    @model_validator(mode="after")
    def _selects_something(self) -> Self:
        _parse_filter(self.filter or "")
        if not (self.names or self.prefixes or self.labels):
            hint = 'Give names, prefixes or labels. To select everything, write prefixes: [""].'
            raise Invalid("the selector is empty", hint)
        return self

    def admits(self, labels: Mapping[str, str]) -> bool:
        """Returns whether a resource's labels satisfy the selector's `labels` and `filter`."""
        return self.labels.items() <= labels.items() and all(
            labels.get(key) == value if operator == "==" else labels.get(key) != value
            for key, operator, value in _parse_filter(self.filter or "")
        )
