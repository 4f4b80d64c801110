"""Tells what a manifest stands for, whatever its name: an AWS resource, or a source of servers.

A renamed sink or Discovery takes over from the one that it replaces, in the same apply.
"""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

from pulsemap.inventory.validation import Violation
from pulsemap.model.fleet import Fleet
from pulsemap.model.kinds.discovery import LABEL, Discovery
from pulsemap.model.kinds.record_set import RecordSet
from pulsemap.model.kinds.registry import AnyResource
from pulsemap.model.kinds.sink import Sink
from pulsemap.model.kinds.updater import LoadBalancer
from pulsemap.model.records.declared import Declared
from pulsemap.model.resource import Ref, Resource

_DELETED_BY_CLOUDFORMATION = ("ELB", "TargetGroup")


def is_a_copy(resource: AnyResource, stored: Declared) -> bool:
    """Returns whether this is a discovered workload as `get` prints it. It stays discovered."""
    return bool(stored.member) and not stored.withdrawn and resource == stored.resource


def is_one_backend(old: Resource, new: Resource) -> bool:
    """Returns whether both are one LoadBalancer to their updater, which keeps its first name."""
    if not (isinstance(old, LoadBalancer) and isinstance(new, LoadBalancer)):
        return False
    was, now = old.spec, new.spec
    is_alike = old.ref == new.ref or (was.port, was.protocol) == (now.port, now.protocol)
    return is_alike and was.http_updater == now.http_updater


def carried_over(
    declared: Mapping[Ref, Declared],
    given: Mapping[Ref, Declared],
    unwanted: Iterable[Ref],
    now: float,
) -> dict[Ref, Declared]:
    """Returns `given`, and the discovered workloads whose owner it renames or relabels."""
    records, owners = dict(given), {}
    gone = [declared[ref] for ref in sorted(unwanted) if _has_members(declared.get(ref))]
    by_id = {(r.kind, e.aws_id): e for r, e in declared.items() if isinstance(e.resource, Sink)}
    for ref, new in ((ref, each) for ref, each in given.items() if _has_members(each)):
        old = declared.get(ref)
        if old is None or old.aws_id != new.aws_id:
            same = by_id.get((ref.kind, new.aws_id)) if new.aws_id else None
            old = same or next((e for e in gone if _is_renamed(e.resource, new.resource)), old)
            if old and old.key != new.key:
                gone = [each for each in gone if each is not old]
                records[ref] = new.revised(aws_id=old.aws_id, replaces=old.aws_id and old.key)
        if old and _labels_of(old) != _labels_of(new):
            owners[old.key] = old, new
    found = ((ref, each) for ref, each in declared.items() if each.declared_by in owners)
    moved = {ref: _moved(each, *owners[each.declared_by], now) for ref, each in found}
    # A copy of such a workload among the manifests must not undo that.
    return moved | {r: e for r, e in records.items() if r not in moved or e is not declared[r]}


def superseding(
    declared: Mapping[Ref, Declared], given: Mapping[Ref, Declared], unwanted: Container[Ref]
) -> dict[Ref, Declared]:
    """Returns the given RecordSets that name another record than before, with what they replace."""
    before = {each.aws_id: each for ref, each in declared.items() if ref.kind == "RecordSet"}
    after = {each.aws_id: each for ref, each in given.items() if ref.kind == "RecordSet"}
    edited = (e for e in before.values() if e.resource.ref in given or e.resource.ref in unwanted)
    going = _traits([each for each in edited if each.aws_id not in after], declared)
    coming = _traits([e for e in after.values() if e.aws_id not in before], {**declared, **given})
    records = {}
    for aws_id, new in after.items():
        if (same := before.get(aws_id)) is None:
            replaced = [old for old, traits in going.items() if traits & coming[aws_id]]
            ids = {each for old in replaced for each in (old, *before[old].supersedes) if each}
            records[new.resource.ref] = new.revised(supersedes=tuple(sorted(ids - {aws_id})))
        elif same.key != new.key:
            records[new.resource.ref] = new.revised(supersedes=same.supersedes)
    return records


def _traits(
    records: Sequence[Declared], among: Mapping[Ref, Declared]
) -> dict[str | None, set[object]]:
    """Returns, by id, what a record may share with the one that it replaces. Any one is enough."""
    fleet = Fleet([each.resource for each in among.values()] if records else [])
    return {
        each.aws_id: {
            ("manifest", sink.name),
            ("name", sink.spec.name),
            ("selector", repr(sink.spec.workloads)),
            *(workload.ref for workload in fleet.members_of(sink)),
        }
        for each in records
        if isinstance(sink := each.resource, RecordSet)
    }


def _has_members(declared: Declared | None) -> bool:
    return declared is not None and isinstance(declared.resource, Sink | Discovery)


def _labels_of(owner: Declared) -> dict[str, str]:
    assert isinstance(owner.resource, Sink | Discovery)
    return owner.resource.own_labels


def _is_renamed(old: Resource, new: Resource) -> bool:
    if not (isinstance(old, Discovery) and isinstance(new, Discovery)):
        return is_one_backend(old, new)
    has_the_labels = bool(old.spec.labels) and old.spec.labels == new.spec.labels
    is_alike = has_the_labels or _listed(old) == _listed(new)
    return is_alike and old.metadata.namespace == new.metadata.namespace


def _listed(discovery: Discovery) -> object:
    """Returns what decides its workloads. Two services may share servers, on different ports."""
    group = discovery.spec.auto_scaling
    source = group.group_name if group else discovery.spec.source
    return source, discovery.spec.ports, discovery.spec.account, discovery.spec.region


def _moved(workload: Declared, old: Declared, new: Declared, now: float) -> Declared:
    if old.resource.ref.namespace != new.resource.ref.namespace:
        return workload.withdraw(now)
    metadata = workload.resource.metadata
    tags = {key: each for key, each in metadata.labels.items() if key not in _labels_of(old)}
    resource = workload.resource.revised(metadata=metadata.revised(labels=tags | _labels_of(new)))
    return workload.updated(resource, now).revised(declared_by=new.key)


def conflicts(
    declared: Mapping[Ref, Declared],
    resources: Sequence[AnyResource],
    aws_ids: Mapping[Ref, str],
    unwanted: Container[Ref],
) -> Iterator[Violation]:
    sinks = {ref: e for ref, e in declared.items() if isinstance(e.resource, Sink)}
    given = {each.ref for each in resources}
    staying = (ref for ref in sinks if ref not in unwanted and ref not in given)
    taken = {(ref.kind, sinks[ref].aws_id): ref for ref in staying}
    created = {(ref.kind, e.aws_id): ref for ref, e in sinks.items() if _goes_with_its_manifest(e)}
    for resource in resources:
        old = declared.get(ref := resource.ref)
        if ref.kind == "Workload" and not (old and is_a_copy(resource, old)):
            yield from _discovered(resource, old, declared, unwanted)
        if not isinstance(resource, Sink):
            continue
        aws_id = old.aws_id if old and is_one_backend(old.resource, resource) else aws_ids.get(ref)
        if aws_id and (first := taken.setdefault((ref.kind, aws_id), ref)) != ref:
            cause = f"{first.title} names the same AWS resource"
            yield Violation(ref, ("spec",), cause, "Keep one of them.", other=first)
        elif resource.spec.adopted and (creator := created.get((ref.kind, aws_id))):
            cause = f"the stack created it as {creator.title}, and would now delete it"
            hint = "Deploy that with deletionPolicy: Orphan first."
            yield Violation(ref, ("spec",), cause, hint)


def of_other_sets(
    declared: Mapping[Ref, Declared], resources: Sequence[AnyResource], name: str
) -> Iterator[Violation]:
    for ref in (each.ref for each in resources if each.ref in declared):
        if declared[ref].set not in (None, name):
            hint = "Rename it, or move it here with --take-over."
            yield Violation(ref, (), f"the set {declared[ref].set} declares it", hint)


def _goes_with_its_manifest(sink: Declared) -> bool:
    resource = sink.resource
    assert isinstance(resource, Sink)
    return resource.kind in _DELETED_BY_CLOUDFORMATION and not resource.spec.retained


def _discovered(
    workload: AnyResource,
    old: Declared | None,
    declared: Container[Ref],
    unwanted: Container[Ref],
) -> Iterator[Violation]:
    finder = Ref("Discovery", workload.ref.namespace, workload.metadata.labels.get(LABEL, ""))
    finder = Ref.parse(old.declared_by) if old and old.member else finder
    is_declared_already = old and not old.member
    is_found = finder.kind == "Discovery" and finder in declared and finder not in unwanted
    if is_found and not is_declared_already:
        cause = f"{finder.title} keeps this workload, so a manifest cannot create or change it"
        hint = "Leave it out, and change the server's tags or the Discovery."
        yield Violation(workload.ref, (), cause, hint, other=finder)
