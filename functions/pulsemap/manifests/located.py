"""Plain data that remembers its lines, and whose keys can be found in any spelling.

Every scalar but null stays text, and the models convert it. So the label `1.10` is not read as
1.1, nor the country `no` as false.
"""

from typing import Any

from pulsemap.model.base import Path, fold

DEEPEST = 50


class Map(dict[str, Any]):
    __slots__ = ("line", "lines")

    def __init__(self, line: int = 0, /, **entries: Any) -> None:
        super().__init__(entries)
        self.line = line
        self.lines: dict[str | int, int] = {}

    def spelling(self, *names: str) -> str | None:
        """Returns the key, in whatever spelling, of the first of these names that is present."""
        for name in names:
            if name in self:
                return name
            folded = fold(name)
            for key in self:
                if fold(key) == folded:
                    return key
        return None

    def find(self, *names: str) -> Any:
        key = self.spelling(*names)
        return None if key is None else self[key]

    def text(self, *names: str) -> str:
        value = self.find(*names)
        return value if isinstance(value, str) else ""

    def child(self, *names: str) -> "Map":
        """Returns a nested mapping, or an empty one. Merges the lists of HCL and Crossplane."""
        found = self.find(*names)
        if isinstance(found, Map):
            return found
        blocks = mappings_in(found)
        if len(blocks) == 1:
            return blocks[0]
        merged = Map(self.line_of(*names))
        for block in blocks:
            merged |= block
            merged.lines |= block.lines
        return merged

    def line_of(self, *names: str) -> int:
        return self.lines.get(self.spelling(*names) or "", self.line)

    def take(self, *names: str) -> Any:
        key = self.spelling(*names)
        return None if key is None else self.pop(key)

    def put(self, name: str, value: Any, line: int = 0) -> None:
        line = line or self.line_of(name)
        self.take(name)
        self[name], self.lines[name] = value, line

    def move(self, theirs: str, ours: str, into: "Map | None" = None) -> None:
        if self.spelling(theirs):
            line = self.line_of(theirs)
            (self if into is None else into).put(ours, self.take(theirs), line)


class Seq(list[Any]):
    __slots__ = ("lines",)

    def __init__(self) -> None:
        super().__init__()
        self.lines: dict[str | int, int] = {}

    def add(self, value: Any, line: int) -> None:
        self.lines[len(self)] = line
        self.append(value)


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def mappings_in(value: Any) -> list[Map]:
    return [item for item in listed(value) if isinstance(item, Map)]


def is_true(value: Any) -> bool:
    return str(value).lower() in ("true", "yes", "on", "1")


def copied(value: Any, *, nulls: bool = True) -> Any:
    """Returns a deep copy that is safe to edit. A YAML alias or a caller may share the original."""
    if isinstance(value, dict):
        entries = Map(getattr(value, "line", 0))
        entries.lines = dict(getattr(value, "lines", {}))
        kept = ((key, each) for key, each in value.items() if nulls or each is not None)
        entries.update((str(key), copied(each, nulls=nulls)) for key, each in kept)
        return entries
    if isinstance(value, list):
        items = Seq()
        items.lines = dict(getattr(value, "lines", {}))
        items.extend(copied(each, nulls=nulls) for each in value)
        return items
    return value


def line_of(data: Any, path: Path, line: int) -> int:
    """Returns the line of the deepest step of `path` that the data has, or else `line`."""
    for step in path:
        if isinstance(data, Map):
            key = step if step in data else data.spelling(str(step))
            if key is None:
                break
            line, data = data.lines.get(key) or line, data[str(key)]
        elif isinstance(data, list) and isinstance(step, int) and 0 <= step < len(data):
            line, data = getattr(data, "lines", {}).get(step, line), data[step]
    return line
