"""What the people in a history have asked for, kept apart from anything that pulsemap stores.

A command takes time and may be cut off, so several things may be true at once. Each fact is
therefore a set: a command adds its outcome when it starts, and drops the others when it succeeds.
"""

from collections import defaultdict
from typing import NamedTuple


class Spec(NamedTuple):
    host: int
    colour: str = "blue"


class Truth:
    def __init__(self, sink, mode):
        self.sink = sink
        self.workloads = defaultdict(lambda: {None})  # For each name, its possible Specs.
        self.selectors = {"blue"}  # The colours that the sink may be selecting.
        self.modes = {mode}  # "gone" once the sink is being deleted.
        self.left = {}  # The keys that a workload has left, and whether "deleted" or "moved".
        self.marks = defaultdict(set)  # For each name, such as "pinned" or "maintenance".
        self.key_marks = defaultdict(set)  # For each key, such as "removed by others".
        self.stack_marks = set()  # Such as "frozen" or "damaged".
        self.passed = {}  # For each key, whether its last probe passed.
        self.names_at = defaultdict(set)  # For each key, all that have ever been there.
        self.renamed = {}  # For each old name, the new one that the same deploy brings.

    def may_become(self, name, spec):
        for old in () if name in self.renamed else self.workloads[name] - {None}:
            key = self.sink.key_of(name, old.host)
            if spec is None or key != self.sink.key_of(name, spec.host):
                how = "moved" if spec and self.left.get(key) != "deleted" else "deleted"
                self.left[key] = how
            elif spec.host != old.host:
                self.key_marks[key].add("readdressed")
        if spec is None and name not in self.renamed:  # Also where it is held after a move.
            self.left |= {key: "deleted" for key in self.left if name in self.names_at[key]}
        self.workloads[name].add(spec)
        if spec:
            self.names_at[self.sink.key_of(name, spec.host)].add(name)

    def becomes(self, name, spec):
        self.workloads[name] = {spec}
        if spec and {spec.colour} == self.selectors:
            self.left.pop(self.sink.key_of(name, spec.host), None)

    def is_selected(self, name, key):
        """Whether the workload is certainly at this key, and certainly selected."""
        specs = self.workloads[name]
        if name in self.renamed and specs != {None}:
            specs = specs - {None}
        return all(
            spec and self.sink.key_of(name, spec.host) == key and {spec.colour} == self.selectors
            for spec in specs
        )

    def conditions(self, key):
        """All that may be the case for a member right now."""
        found = self.stack_marks | self.key_marks[key] | self.modes
        names = self.names_at[key]
        if key in self.left:
            found.add(self.left[key])
        if key in self.passed:
            found.add("passed" if self.passed[key] else "failed")
        if not any(self.is_selected(name, key) for name in names):
            found.add("deselected")
        for name in names:
            for spec in self.workloads[name]:
                if spec and self.sink.key_of(name, spec.host) == key:
                    found |= self.marks[name]
                    found |= {"selected"} if spec.colour in self.selectors else set()
        return found
