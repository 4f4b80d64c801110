"""Makes moto's Route 53 apply a batch as AWS does: whole, and only if each change fits."""

from typing import Any

from moto.route53.models import RecordSet, Route53Backend

from pulsemap.local.patching import Patch, aws_error, patches

_MOST_VALUES = 400


def _identity(each: RecordSet) -> tuple[object, ...]:
    return each.name, each.type, each.set_identifier


def _content(each: RecordSet) -> tuple[object, ...]:
    return str(each.ttl), sorted(each.records), each.alias_target


def _refusal(text: str) -> Exception:
    return aws_error("InvalidChangeBatch", f"[{text}]")


def _require_lone_cnames(sets: list[RecordSet], before: list[RecordSet], zone: str) -> None:
    aliases = {each.name for each in sets if each.type == "CNAME"}
    for other in (each for each in sets if each.name in aliases and each.type != "CNAME"):
        if other.name == zone:
            type_, why = "CNAME", "at apex"
        elif other in before:
            type_, why = "CNAME", "as it conflicts with other records with the same DNS name"
        else:
            type_ = str(other.type)
            why = "because a conflicting RRSet of type CNAME with the same DNS name already exists"
        title = f"RRSet of type {type_} with DNS name {other.name}"
        raise _refusal(f"{title} is not permitted {why} in zone {zone}")


@patches(Route53Backend)
def change_resource_record_sets(original: Patch, self: Any, zone_id: str, changes: Any) -> None:
    zone = self.get_hosted_zone(zone_id)
    sets = {_identity(each): each for each in zone.rrsets}
    for change in changes:
        given, action = change["ResourceRecordSet"], change["Action"]
        name = given["Name"].lower().rstrip(".") + "."
        values = [each["Value"] for each in given.get("ResourceRecords", ())]
        new = RecordSet({**given, "Name": name, "ResourceRecords": values})  # type: ignore[abstract]
        old, title = sets.pop(_identity(new), None), f"[name='{name}', type='{new.type}']"
        if action == "DELETE":
            if old is None or _content(old) != _content(new):
                why = "the values provided do not match the current values"
                why = why if old else "it was not found"
                raise _refusal(f"Tried to delete resource record set {title} but {why}")
            continue
        if action == "CREATE" and old:
            raise _refusal(f"Tried to create resource record set {title} but it already exists")
        if not f".{name}".endswith(f".{zone.name.lower().rstrip('.')}."):
            raise _refusal(f"RRSet with DNS name {name} is not permitted in zone {zone.name}")
        if len(values) > _MOST_VALUES or len(set(values)) < len(values):
            raise _refusal(f"A record set has at most {_MOST_VALUES} values, and each only once")
        sets[_identity(new)] = new
    _require_lone_cnames([*sets.values()], zone.rrsets, zone.name.lower().rstrip(".") + ".")
    zone.rrsets = [*sets.values()]
