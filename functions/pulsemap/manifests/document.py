"""A parsed document and its origin, so that each problem and notice has a file and a line."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, cast

from pulsemap.manifests.located import Map, line_of
from pulsemap.manifests.problems import BadManifests, Problem
from pulsemap.model.base import Invalid, Path, fold
from pulsemap.model.explain import dotted
from pulsemap.model.resource import Ref

API_VERSION = "pulsemap/v1"
T = TypeVar("T")


@dataclass
class Remarks:
    problems: list[Problem] = field(default_factory=list)
    notices: list[Problem] = field(default_factory=list)
    _suspects: list[Problem] = field(default_factory=list)

    def suspect(self, oddity: Problem) -> None:
        """Adds a notice, which is also reported as a likely cause if its file has problems."""
        self.notices.append(oddity)
        self._suspects.append(oddity)

    def failure(self) -> BadManifests:
        files = {each.file for each in self.problems}
        return BadManifests(self.problems + [e for e in self._suspects if e.file in files])


@dataclass(eq=False)
class Document:
    file: str
    line: int
    data: Map
    remarks: Remarks
    kind: str = ""
    name: str = ""
    namespace: str = ""
    tokens: bool = False  # Whether its text may hold CDK tokens, as the construct's does.
    failed: bool = False
    spec_at: Path = ("spec",)  # For a part of an App: where the part's spec is in it.

    @property
    def group(self) -> str:
        return self.data.text("apiVersion").lower().rpartition("/")[0]

    @property
    def metadata(self) -> Map:
        return self.data.child("metadata")

    @property
    def title(self) -> str:
        return Ref(self.kind, self.namespace, self.name).title.strip() if self.name else self.kind

    def annotation(self, key: str) -> str:
        return self.metadata.child("annotations").text(key)

    def problem(self, at: Path, cause: str, hint: str = "", line: int = 0) -> Problem:
        if self.spec_at != ("spec",):
            at = (*self.spec_at, *at[1:]) if at[:1] == ("spec",) else self.spec_at
        text = ": ".join(filter(None, [self.title, dotted(at), cause]))
        return Problem(self.file, line or line_of(self.data, at, self.line), text, hint)

    def refuse(self, line: int, cause: str, hint: str) -> None:
        self.failed = True
        self.remarks.problems.append(self.problem((), cause, hint, line))

    def reject(self, error: Invalid) -> None:
        self.failed = True
        self.remarks.problems.append(self.problem(error.at, error.cause, error.hint))

    def notice(self, line: int, cause: str, hint: str = "") -> None:
        self.remarks.notices.append(self.problem((), cause, hint, line))

    def leave_out(self, parent: Map, why: str, *names: str) -> None:
        """Removes these keys, with one notice that names the keys that had a value."""
        keys = [key for name in names if (key := parent.spelling(name))]
        given = [key for key in keys if parent.pop(key) not in ("", "false", [], {})]
        if given:
            line = parent.lines.get(given[0], self.line)
            self.notice(line, f"{', '.join(given)} {'are' if given[1:] else 'is'} left out: {why}")

    def becoming(self, kind: str, metadata: Map, spec: Any) -> "Document":
        """Returns the pulsemap/v1 document that this foreign document stands for."""
        data = Map(self.line, apiVersion=API_VERSION, kind=kind)
        data.put("metadata", metadata, metadata.line)
        data.put("spec", spec, getattr(spec, "line", 0))
        return replace(self, data=data, kind=kind, failed=False)


# Returns the values by which a document can be looked up.
Traits = Callable[[Document], Iterable[Hashable]]


def by_name(document: Document) -> Iterable[Hashable]:
    return document.name, (document.namespace, document.name)


class Loaded:
    """Shared indexes over all documents, so that resolving references is not quadratic."""

    def __init__(self, documents: Sequence[Document]) -> None:
        self._documents = documents
        self._known: dict[Hashable, object] = {}

    def once(self, derive: Callable[..., T], *arguments: Hashable) -> T:
        """Returns `derive(documents, *arguments)`, which all the documents share."""
        if (key := (derive, *arguments)) not in self._known:
            self._known[key] = derive(self._documents, *arguments)
        return cast("T", self._known[key])

    def having(self, kinds: Iterable[str], traits: Traits, value: Hashable) -> Sequence[Document]:
        return self.once(_index, tuple(kinds), traits).get(value, ())


def _index(
    documents: Sequence[Document], kinds: Sequence[str], traits: Traits
) -> dict[Hashable, list[Document]]:
    found = defaultdict(list)
    for document in documents:
        if document.kind in kinds:
            for value in traits(document):
                found[value].append(document)
    return found


# The keys of these mappings are the user's own, so `App` and `app` are different keys.
_VERBATIM = {"annotations", "header", "labels", "matchlabels", "meta", "nodemeta", "ports", "tags"}


def respelt_twice(data: Any, at: Path = (), verbatim: str = "") -> Iterator[Invalid]:
    """Yields an error for each key given in two spellings. `verbatim` adds to `_VERBATIM`."""
    if isinstance(data, Map):
        first: dict[str, str] = {}
        for key, value in data.items():
            if (other := first.setdefault(fold(key), key)) != key:
                yield Invalid(f"this is also given as {other}", "Keep one.", (*at, key))
            if fold(key) not in _VERBATIM and fold(key) != verbatim:
                yield from respelt_twice(value, (*at, key), verbatim)
    elif isinstance(data, list):
        for index, value in enumerate(data):
            yield from respelt_twice(value, (*at, index), verbatim)
