"""Explains libyaml's errors, which often point some way past the character that caused them."""

import re
from collections.abc import Callable

import yaml

from pulsemap.manifests.characters import ODD, blame, meant, place
from pulsemap.manifests.located import DEEPEST
from pulsemap.manifests.problems import Unparsable

Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

_INVALID = "this is not valid YAML or JSON"
# Each pattern captures a suspect as `it`. The first matches a line with a Markdown code fence.
_FENCE = re.compile(r"^ *(?P<it>```|~~~).*", re.MULTILINE)
# Matches a key with no space after its colon, unless a slash follows, as in a URL.
_TIGHT_COLON = re.compile(r"^[ -]*[A-Za-z][\w.-]*(?P<it>:)(?=[^\s/])", re.MULTILINE)
# Matches an odd character. Quoted text and comments may hold any, so they match without `it`.
_LOOSE_ODD = re.compile(rf"""(?<!\w)(?:"[^"\n]*"|'[^'\n]*'|#.*)|(?P<it>{ODD.pattern})""")
# Each suspect's pattern, and a function that repairs that mistake throughout a text.
_SUSPECTS: tuple[tuple[re.Pattern[str], Callable[[str], str]], ...] = (
    (_FENCE, lambda text: _FENCE.sub("---", text)),
    (_LOOSE_ODD, lambda text: ODD.sub(lambda match: meant(match[0])[0], text)),
    (_TIGHT_COLON, lambda text: _TIGHT_COLON.sub(r"\g<0> ", text)),
)


def diagnose(text: str, error: yaml.MarkedYAMLError | yaml.reader.ReaderError) -> Unparsable:
    index, start = _span(text, error)
    if isinstance(error, yaml.reader.ReaderError) or text.startswith(("\t", "```"), index):
        return blame(text, index)
    if (culprit := _culprit(text, index, start)) is not None:
        if text[culprit] != ":":
            return blame(text, culprit)
        line, column = place(text, culprit)
        return Unparsable(line, f"{_INVALID}: ':' in column {column} has no space", "Add one.")

    line, column = place(text, start)
    first, here = text[start : start + 1], text[index : index + 1]
    if re.match("[@`%*&!|>]", first) and "\n" not in text[start:index]:
        cause = f"{_INVALID}: {first!r} in column {column} cannot start a value"
        return Unparsable(line, cause, "Put the value in quotes.")
    if first in ("'", '"') and here != "\\" and "quoted" in str(error.context):
        cause = f"{_INVALID}: the quote {first} in column {column} is never closed"
        return Unparsable(line, cause, "Close it.")
    if "simple key" in str(error.context):
        cause = f"{_INVALID}: no ':' follows the key in column {column}"
        return Unparsable(line, cause, "Add a colon and a space, or make the line a comment.")

    line, column = place(text, index)
    cause = f"{_INVALID}: {error.problem}"
    cause += f", at {here!r} in column {column}" if here else ", at the end of the file"
    if error.context_mark and error.context_mark.line + 1 != line:
        cause += f" ({error.context} from line {error.context_mark.line + 1})"
    hint = "Check the indentation and the brackets, and quote values that hold ${...} or a colon."
    return Unparsable(line, cause, hint)


def _span(text: str, error: yaml.MarkedYAMLError | yaml.reader.ReaderError) -> tuple[int, int]:
    """Returns the index at which libyaml failed, and the start of the token that it was reading."""
    if isinstance(error, yaml.reader.ReaderError):
        index = text.index(chr(error.character))
        return index, index
    index = error.problem_mark.index if error.problem_mark else 0
    in_a_token = error.context_mark and str(error.context).startswith("while scanning")
    return index, error.context_mark.index if error.context_mark and in_a_token else index


def _culprit(text: str, index: int, start: int) -> int | None:
    """Returns the index of a suspect near the error, if repairing it gets past the error's line."""
    here = text.rfind("\n", 0, index) + 1
    before = text.rfind("\n", 0, len(text[:here].rstrip(" \n"))) + 1
    lines = (here, text.rfind("\n", 0, start) + 1, before)
    for pattern, repaired in _SUSPECTS:
        found = (
            offset + match.start("it")
            for offset in lines
            for match in pattern.finditer(text[offset:].partition("\n")[0])
            if match["it"]
        )
        suspect = next(found, None)
        if suspect is not None and _parses_beyond(repaired(text), place(text, index)[0]):
            return suspect
    return None


def _parses_beyond(text: str, line: int) -> bool:
    depth = 0
    try:
        for event in yaml.parse(text, Loader):
            if isinstance(event, yaml.CollectionStartEvent):
                depth += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1
            if depth > DEEPEST:  # libyaml slows down with each level.
                break
    except (yaml.MarkedYAMLError, yaml.reader.ReaderError) as error:
        return place(text, _span(text, error)[0])[0] > line
    return True
