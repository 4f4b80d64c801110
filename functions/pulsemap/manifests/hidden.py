"""Hides the values of a manifest that may hold a key, and puts the stored ones back in their place.

A secret in Secrets Manager is never part of a manifest, but a header or a URL's query may have been
written in plain text. Diffs end up in CI logs, and exports in git.
"""

import re
from typing import Any

from pulsemap.model.base import Invalid, Path

HIDDEN = "..."
KINDS_WITH_KEYS = "HealthChecks", "LoadBalancer", "Plant"

_HARMLESS = re.compile(r"(?i)accept(-.*)?|cache-control|content-type|host|user-agent")


def masked(value: Any, at: Path = ()) -> Any:
    """Returns the value at this path of a document, with all that may be a key hidden."""
    if isinstance(value, dict):
        return {key: masked(each, (*at, key)) for key, each in value.items()}
    if isinstance(value, list):
        return [masked(each, (*at, index)) for index, each in enumerate(value)]
    shown = _shown_part(value, at)
    return value if shown is None else shown + HIDDEN


def restored(value: Any, stored: Any, missing: list[Invalid], at: Path = ()) -> Any:
    """Undoes `masked` with the stored document. It adds to `missing` what that does not have."""
    if isinstance(value, dict):
        theirs = stored if isinstance(stored, dict) else {}
        return {k: restored(each, theirs.get(k), missing, (*at, k)) for k, each in value.items()}
    if isinstance(value, list):  # Checks and links are known by their names.
        named = {_name_of(each): each for each in stored} if isinstance(stored, list) else {}
        return [restored(e, named.get(_name_of(e)), missing, (*at, n)) for n, e in enumerate(value)]
    shown, was_shown = _shown_part(value, at), _shown_part(stored, at)
    if shown is None or value != shown + HIDDEN:
        return value
    if was_shown is None:
        cause = "an export has hidden this value, and only the stack that it came from has it"
        missing.append(Invalid(cause, "Write it out, or use a secretRef.", at))
        return value
    return shown + stored.removeprefix(was_shown)


def _shown_part(value: object, at: Path) -> str | None:
    """Returns the start of a value whose rest may be a key, or None if all of it may be shown."""
    if not isinstance(value, str) or "labels" in at[:-1]:
        return None
    if at[-2:-1] == ("header",):
        return None if _HARMLESS.fullmatch(str(at[-1])) else ""
    path, mark, query = value.partition("?")
    return path + mark if at[-1:] == ("url",) and query else None


def _name_of(entry: object) -> object:
    return entry.get("name") if isinstance(entry, dict) else None
