"""Finds the templates that Helm, Jinja, ERB, envsubst or Terraform should have filled in."""

import re
from collections.abc import Iterator
from typing import Any

from pulsemap.manifests.problems import Unparsable
from pulsemap.model.base import Invalid, Path, fold

_FILL_IT_IN = "Render the file first."

# Matches {{...}}, {%...%}, <%...%>, ${UPPER_CASE} with any default, ${var.x} and ${local.x}.
_TEMPLATE = re.compile(
    r"\{\{[^{}\n]{1,200}\}\}|\{%[^%\n]{1,200}%\}|<%[^%\n]{1,200}%>"
    r"|\$\{(?:[A-Z_][A-Z0-9_]*(?::?-[^}\n]{0,80})?|(?:var|local)\.[\w.]+)\}"
)
_VARIABLE = re.compile(r"\$\{[^}\n]{0,200}\}")  # Matches any ${...}.
# Matches $NAME or $(NAME), but only as a whole value, host or port, because a path may hold a $.
_BARE = re.compile(r"(?:^|(?<=//)|(?<=:))\$(?:[A-Za-z_]\w*|\(\w+\))(?=$|[:/])")
_MAY_HOLD_A_DOLLAR = {"header", "meta", "nodemeta", "tags", "token"}
# Matches a `_TEMPLATE`, any ${...} or %{...}, and Ruby's #{name}.
_ANY = rf"{_TEMPLATE.pattern}|[$%]\{{[^}}\n]{{0,200}}\}}|#\{{[\w.@]+\}}"
# Matches a template or a bare variable as `it`, or else an escape, a quote or a comment's start.
_UNQUOTED = re.compile(rf'(?P<it>{_ANY}|(?<=[=: ])\$(?:\w+|\(\w+\)))|\\.|"|(?:^|\s)(?:#(?!\{{)|//)')
# Matches the placeholders that pulsemap itself fills in for each target.
_OUR_PLACEHOLDER = re.compile(r"\$\{(address|name|port|ports\.[\w-]+)\}")
# The values of these keys are free text, in which braces and odd characters may be intended.
FREE_TEXT = {"annotations", "body", "description", "expect", "notes", "output", "send"}
FREE_TEXT |= {"args", "connect", "proxy", "script", "scriptargs"}


def unfilled(data: Any, at: Path = (), *, any_variable: bool = False) -> Iterator[Invalid]:
    """Yields an error for each template. `any_variable` is for formats with no placeholders."""
    if isinstance(data, str):
        match = _TEMPLATE.search(data)
        if any_variable and not match:
            bare = _MAY_HOLD_A_DOLLAR.isdisjoint(map(fold, at))
            match = _VARIABLE.search(data) or (_BARE.search(data) if bare else None)
        if match:
            yield Invalid(_describe(match[0]), _FILL_IT_IN, at)
    elif isinstance(data, dict | list):
        for step, value in data.items() if isinstance(data, dict) else enumerate(data):
            if fold(step) not in FREE_TEXT:
                yield from unfilled(value, (*at, step), any_variable=any_variable)


def unquoted_template(text: str, line: int, is_yaml: bool) -> Unparsable | None:
    """Returns an error if a template on this line or the previous one made the parser fail."""
    lines = enumerate(text.split("\n", line)[:line], 1)
    for number, content in [pair for pair in lines if pair[1].strip()][:-3:-1]:
        for match in _outside_quotes(content):
            if is_yaml and not _TEMPLATE.match(match[0]):
                # YAML reads these as plain text, except for a ${...} inside brackets.
                if not match[0].startswith("${"):
                    continue
                if not re.search(r"[\[{]", _VARIABLE.sub("", content)):
                    break
                if _OUR_PLACEHOLDER.match(match[0]):
                    where = f"of {match[0]} in column {match.start() + 2}"
                    hint = "Put the value in quotes, or fill it in if it is an unfilled template."
                    return Unparsable(number, f"the '{{' {where} is inside brackets", hint)
            return Unparsable(number, _describe(match[0]), _FILL_IT_IN)
    return None


def _outside_quotes(line: str) -> Iterator[re.Match[str]]:
    quoted = False
    for match in _UNQUOTED.finditer(line):
        if match[0] == '"':
            quoted = not quoted
        elif match["it"]:
            if not quoted or '"' in match[0]:  # A quote of its own ends the string around it.
                yield match
        elif not quoted and not match[0].startswith("\\"):
            return  # The rest is a comment.


def _describe(template: str) -> str:
    """Describes an unfilled template, but hides its default value, which may be a credential."""
    shown = re.sub(r"(:[-=]|(?<=[A-Z])-|\bdefault\b ?)[^}]+", r"\1...", template)
    return f"{shown} is an unfilled template"
