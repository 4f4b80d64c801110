"""Grants `sync` and `deploy` their rights to the sinks.

A policy with a right that finalizing a sink needs is never updated in place. Its id follows its
contents, so the old policy stays until the deploy has succeeded. This is because CloudFormation
updates policies before the custom resources learn that a sink is gone, but deletes them after.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from aws_cdk import Stack
from aws_cdk import aws_iam as iam
from constructs import Construct

from pulsemap.model.base import Invalid, digest
from pulsemap.model.fields import is_token
from pulsemap.model.kinds.record_set import RecordSet
from pulsemap.model.kinds.sink import Sink, SinkSpec
from pulsemap.model.kinds.target_group import TargetGroup
from pulsemap_cdk.policies import ASSUME_ROLE, Env, record_conditions
from pulsemap_cdk.rights import statement
from pulsemap_cdk.sinks import Sinks

# IAM gives a role ten managed policies of 6,144 characters.
_MOST_POLICIES = 10
_ROOM_FOR_ARNS = 5500  # The actions take the rest.
_LONGEST_ARN = 124
_PER_ZONE = 380  # A statement for the record sets of one zone and type, without their names.


class SinkRights(Construct):
    def __init__(
        self, scope: Construct, id: str, sinks: Sinks, sync: iam.IRole, deploy: iam.IRole
    ) -> None:
        super().__init__(scope, id)
        self._stack, self.sinks, self.sync, self.deploy = Stack.of(self), sinks, sync, deploy
        self._env = Env.of(self._stack)
        self._grant_by_name(sinks.on_aws)
        for kind, type_ in sorted(sinks.types.items()):
            if direct := [e for e in sinks.on_aws if e.kind == kind and not e.spec.role_arn]:
                type_.grant_more(self, direct)

    def _grant_by_name(self, declared: Sequence[Sink]) -> None:
        packed = self._pack(sorted(declared, key=lambda e: (not _is_kept(e), _zone_order(e))))
        replaced = sum(_is_kept(chunk[0]) for chunk in packed)
        if len(packed) + replaced > _MOST_POLICIES:
            kept = sum(map(_is_kept, declared))
            raise Invalid(
                f"one role has no room for the rights to {len(declared)} sinks, of which {kept} "
                "are adopted, orphaned or record sets",
                "Grant them by tag or by zone, and declare them with `pulsemap apply`.",
            )
        for number, chunk in enumerate(packed):
            retained = [self._identity(sink) for sink in chunk if _is_kept(sink)]
            id = f"Kept {digest(retained)}" if retained else f"Created{number - replaced}"
            iam.ManagedPolicy(self, id, roles=[self.sync], statements=[*self._statements(chunk)])

    def _statements(self, sinks: Sequence[Sink]) -> Iterator[iam.PolicyStatement]:
        arns, names = defaultdict[tuple[str, ...], list[str]](list), defaultdict(list)
        for sink in sinks:
            if role := sink.spec.role_arn:
                arns[ASSUME_ROLE,].append(role)
            elif isinstance(sink, RecordSet):
                names[self.arn(sink), sink.spec.type].append(sink.spec.name)
            else:
                arns[tuple(self.sinks.types[sink.kind].actions)].append(self.arn(sink))
        yield from (statement(actions, [*dict.fromkeys(each)]) for actions, each in arns.items())
        for (zone, type_), each in names.items():
            actions = self.sinks.types["RecordSet"].actions
            yield statement(actions, [zone], **record_conditions(each, [type_]))

    def _pack(self, sinks: Sequence[Sink]) -> list[list[Sink]]:
        """Splits the sinks into groups whose rights fit in one policy."""
        packed: list[list[Sink]] = []
        room, written = 0, dict[object, int]()
        for sink in sinks:
            parts = self._parts(sink)
            if (
                sum(size for part, size in parts.items() if part not in written) > room
                or not packed
            ):
                packed.append([])
                written = {}
            packed[-1].append(sink)
            written |= parts
            room = _ROOM_FOR_ARNS - sum(written.values())
        return packed

    def _parts(self, sink: Sink) -> dict[object, int]:
        """Returns the sizes of what a policy needs for the sink. Sinks share zones and roles."""
        if isinstance(sink, RecordSet) and not sink.spec.role_arn:
            zone = sink.spec.hosted_zone_id, sink.spec.type
            return {zone: _PER_ZONE, sink.given_id: _size(sink.spec.name)}
        arn = sink.spec.role_arn or self.arn(sink)
        return {arn: _size(arn)}

    def _identity(self, sink: Sink) -> object:
        """Returns the fields that decide which rights a manifest needs."""
        settings = SinkSpec.SETTINGS - {"role_arn"}
        fixed = sink.spec.model_dump(mode="json", exclude=settings, exclude_defaults=True)
        return [str(sink.ref), self._stack.resolve(fixed)]

    def policy(self, id: str, role: iam.IRole, granted: iam.PolicyStatement) -> iam.Policy:
        return iam.Policy(self, id, roles=[role], statements=[granted])

    def arn(self, sink: Sink) -> str:
        aws_id = self.sinks.aws_ids[sink.ref]
        if isinstance(sink, TargetGroup):
            return aws_id
        id_ = sink.spec.hosted_zone_id if isinstance(sink, RecordSet) else aws_id
        return self._env.in_region(sink.spec.region).arn(self.sinks.types[sink.kind].arn, id_)


def _is_kept(sink: Sink) -> bool:
    """Returns whether finalizing the sink needs its rights, as CloudFormation won't delete it."""
    return sink.spec.retained or sink.given_id is not None


def _zone_order(sink: Sink) -> str:
    """Puts a zone's record sets side by side. A token's text differs from one synth to the next."""
    if not isinstance(sink, RecordSet):
        return ""
    return "?" if is_token(zone := sink.spec.hosted_zone_id) else zone


def _size(text: str) -> int:
    return (_LONGEST_ARN if is_token(text) else len(text)) + len('"",')
