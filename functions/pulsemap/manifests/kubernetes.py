"""Handles what Kubernetes puts around a manifest: lists, server-side metadata and annotations."""

import json
from collections.abc import Iterator
from typing import Any

from pulsemap.manifests.document import Document, Remarks
from pulsemap.manifests.located import Map, copied, line_of, listed
from pulsemap.manifests.syntax import parse
from pulsemap.model.base import fold, suggest

_SERVER_SIDE = {
    *("annotations", "creationtimestamp", "deletiongraceperiodseconds", "deletiontimestamp"),
    *("finalizers", "generatename", "generation", "managedfields", "ownerreferences"),
    *("resourceversion", "selflink", "uid", "clustername"),
}
# Each annotation's field in a sink's spec.
_SETTINGS = {
    "pulsemap/workloads": "workloads",
    "pulsemap/mode": "mode",
    "pulsemap/port": "port",
    "pulsemap/min-healthy-percent": "guard",
    "pulsemap/discover": "discover",
    "pulsemap/allow-ecs": "allowEcs",
}
ADOPT, ADDRESS = "pulsemap/adopt", "pulsemap/address"


def unwrap(data: Any, line: int) -> Iterator[tuple[int, Any]]:
    """Yields each document with its line, also from `--json`'s list or kubectl's `List`."""
    kind = data.text("kind") if isinstance(data, Map) else ""
    if isinstance(data, list):
        for index, item in enumerate(data):
            if item is not None:
                yield from unwrap(item, line_of(data, (index,), line))
    elif fold(kind).endswith("list") and data.spelling("items"):
        # A typed list, such as a ServiceList, gives the kind once for all its items.
        implied = {"kind": kind[:-4], "apiVersion": data.text("apiVersion")}
        for at, item in unwrap(listed(data.find("items")), line):
            if implied["kind"] and isinstance(item, Map) and not item.spelling("kind"):
                item.update(implied)
            yield at, item
    else:
        yield line, data


def strip(document: Document) -> None:
    """Removes what a server added, and turns `pulsemap/...` annotations into the spec's fields."""
    data, metadata = document.data, document.metadata
    annotations = metadata.child("annotations")
    for key, value in annotations.items():
        line = annotations.lines.get(key, 0)
        if key in _SETTINGS and isinstance(spec := data.find("spec"), Map):
            field = _SETTINGS[key]
            field = "targetPort" if (field, document.kind) == ("port", "LoadBalancer") else field
            if spec.spelling(field):
                document.refuse(line, f"both {key} and spec.{field} are given", "Keep one.")
            spec.put(field, _setting(field, value, document, line), line)
        elif key.startswith("pulsemap/") and key not in (ADOPT, ADDRESS):
            hint = suggest(key, [*_SETTINGS, ADOPT, ADDRESS])
            document.refuse(line, f"{key} is not an annotation", hint)
    data.take("status")
    for key in list(metadata):
        if fold(key) in _SERVER_SIDE or (fold(key) == "labels" and metadata[key] is None):
            del metadata[key]


def _setting(field: str, value: Any, document: Document, line: int) -> Any:
    if field == "guard":
        return Map(line, minHealthyPercent=value)
    if field != "workloads" or not isinstance(value, str):
        return value
    if value.lstrip().startswith("{"):
        selectors = [data for _, data in parse("", value, Remarks())]
        if not selectors:
            hint = "Write it like {prefixes: [web-]}, or like app=web."
            document.refuse(line, "pulsemap/workloads is not a selector", hint)
        # Drop the line numbers, because they count from the annotation's start.
        return copied(json.loads(json.dumps(selectors[0]))) if selectors else None
    terms = [term.strip() for term in value.split(",") if term.strip()]
    pairs = [term.replace("==", "=").partition("=") for term in terms]
    if any(key.endswith("!") for key, *_ in pairs):
        hint = "Write a selector, like {labels: {app: web}, filter: 'metadata.a != \"b\"'}."
        document.refuse(line, "pulsemap/workloads has a !=", hint)
    names = [key for key, equals, _ in pairs if not equals]
    exact = [name for name in names if not name.endswith("*")]
    prefixes = [name[:-1] for name in names if name.endswith("*")]
    labels = {key.strip(): label.strip() for key, equals, label in pairs if equals}
    return Map(line, names=exact, prefixes=prefixes, labels=labels)
