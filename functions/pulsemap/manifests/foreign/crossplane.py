"""Reads what Crossplane's managed resources share: the envelope, policies and references."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from pydantic.alias_generators import to_camel

from pulsemap.manifests.document import Document, Loaded, by_name
from pulsemap.manifests.kubernetes import ADOPT
from pulsemap.manifests.located import Map, is_true, listed, mappings_in
from pulsemap.model.base import fold
from pulsemap.model.kinds.sink import AwsSpec

EXTERNAL_NAME = "crossplane.io/external-name"
_MEANINGLESS = ("providerConfigRef", "providerRef", "writeConnectionSecretToRef")


@dataclass(frozen=True)
class Link:
    """What a ref or a selector leads to. `target` is None if that is not among the documents."""

    name: str
    line: int
    target: Document | None


class Managed:
    def __init__(self, document: Document, loaded: Loaded) -> None:
        self.document, self._loaded = document, loaded
        outer = document.data.child("spec")
        self.spec = spec = Map(outer.line_of("forProvider"))
        for part in ("forProvider", "initProvider"):
            _fill(spec, outer.child(part))
            outer.take(part)
        spec.take("tagsAll")  # Crossplane observes this field. Users do not declare it.

        given = outer.take("managementPolicies", "managementPolicy")
        may = {fold(str(each)) for each in listed("*" if given is None else given)}
        self.observed = not may & {"*", "create", "fullcontrol", "orphanondelete"}
        self.observed |= is_true(document.annotation(ADOPT))
        outer.move("deletionPolicy", "deletionPolicy", spec)
        if not self.observed and not may & {"*", "delete", "fullcontrol"}:
            spec.put("deletionPolicy", "Orphan")
        why = "the stack's own role calls AWS"
        document.leave_out(outer, why, *_MEANINGLESS, "publishConnectionDetailsTo")
        for key in outer:
            hint = "A managed resource's settings go under forProvider."
            document.refuse(outer.line_of(key), f"spec.{key} is an unknown key", hint)

    def adopt_by_id(self, prefix: str, model: type[AwsSpec]) -> bool:
        """Adopts a resource that has an id, as creating it again would fail. True if adopting."""
        named = self.document.annotation(EXTERNAL_NAME).startswith(prefix)
        aws_id = id_of(self.document, prefix) if named or self.observed else None
        if aws_id:
            self.spec.put("id", aws_id)
            self.adopt(model)
        elif self.observed:
            hint = f"Add the annotation {EXTERNAL_NAME}: {prefix}..."
            self.document.refuse(0, "it is to be adopted, and has no id", hint)
        return bool(aws_id) or self.observed

    def adopt(self, model: type[AwsSpec]) -> None:
        why = "the resource exists, so it is adopted and never changed"
        self.document.leave_out(self.spec, why, *map(to_camel, model.CREATION))

    def links(self, parent: Map, kinds: Sequence[str], *stems: str) -> list[Link]:
        """Takes the refs and selectors of a field out of its parent. A ref beats a selector."""
        refs = [key for stem in stems for key in (f"{stem}Ref", f"{stem}Refs")]
        selectors = [f"{stem}Selector" for stem in stems]
        line = parent.line_of(*refs, *selectors)
        named = mappings_in(parent.find(*refs))
        selector = parent.child(*selectors) if parent.spelling(*selectors) else None
        for key in (*refs, *selectors):
            parent.take(key)

        if named:
            return [self._follow(ref, kinds) for ref in named]
        if selector is None:
            return []
        wanted, namespace = selector.child("matchLabels"), self._namespace_of(selector)
        terms = [namespace, *((namespace, key, str(value)) for key, value in wanted.items())]
        found = [
            Link(target.name, line, target)
            for target in min((self._loaded.having(kinds, _by_label, t) for t in terms), key=len)
            if all(target.metadata.child("labels").get(key) == wanted[key] for key in wanted)
        ]
        labels = ", ".join(f"{key}={value}" for key, value in wanted.items())
        return found or [Link(f"with the labels {labels or '{}'}", line, None)]

    def link(self, parent: Map, kinds: Sequence[str], *stems: str) -> Link | None:
        found = self.links(parent, kinds, *stems)
        if found[1:]:
            cause = f"{stems[0]} could be {' or '.join(each.name for each in found)}"
            self.document.refuse(found[0].line, cause, f"Name one with {stems[0]}Ref.")
        return found[0] if found else None

    def _follow(self, ref: Map, kinds: Sequence[str]) -> Link:
        named = self._loaded.having(kinds, by_name, (self._namespace_of(ref), ref.text("name")))
        return Link(ref.text("name"), ref.line, named[0] if named else None)

    def _namespace_of(self, reference: Map) -> str:
        return reference.text("namespace") or self.document.namespace


def _by_label(document: Document) -> Iterator[Hashable]:
    yield document.namespace
    for key, value in document.metadata.child("labels").items():
        yield document.namespace, key, str(value)


def id_of(document: Document | None, prefix: str) -> str | None:
    """Returns a resource's AWS id, from its external name, its observed status or its spec."""
    if document is None:
        return None
    observed = document.data.child("status").child("atProvider")
    observed_ids = observed.text("id"), observed.text(f"{document.kind}Id")
    declared_id = document.data.child("spec").text("id")
    known = (document.annotation(EXTERNAL_NAME), *observed_ids, declared_id)
    return next((each for each in known if each.startswith(prefix)), None)


def _fill(spec: Map, gaps: Map) -> None:
    present = {*map(fold, spec)}
    for key, value in gaps.items():
        if fold(key) not in present:
            if value not in ([], ""):
                spec[key], spec.lines[key] = value, gaps.lines.get(key) or spec.line
                present.add(fold(key))
        elif fold(key) == "tags" and isinstance(value, Map):
            tags = spec.child(key)
            tags.update({name: each for name, each in value.items() if name not in tags})
        elif len(listed(value)) == len(listed(spec.find(key))) == 1:
            _fill(spec.child(key), gaps.child(key))
