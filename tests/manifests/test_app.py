"""An App is shorthand, and its errors name its own lines."""

import pytest

from pulsemap.manifests.problems import BadManifests
from tests.support.documents import app_text, document, parsed

FIND = {"autoScaling": {"groupName": "shop"}, "ports": {"http": 8080}}
READY = [{"name": "ready", "http": {"url": "/healthz"}}]
SHOP = {"labels": {"app": "shop"}}


def record(name, zone="Z1", **more):
    return {"recordSet": {"hostedZoneId": zone, "name": name, **more}}


def test_it_stands_for_the_separate_kinds():
    sinks = {
        "service": ("Service", {"id": "srv-1"}),
        "elb": ("ELB", {"adopt": True}),
        "targetGroup": ("TargetGroup", {"port": "http"}),
        "recordSet": ("RecordSet", {"hostedZoneId": "Z1", "name": "shop.io"}),
        "loadBalancer": ("LoadBalancer", {"httpUpdater": {"url": "http://lb/"}, "port": 80}),
    }
    listed = [{key: spec} for key, (_, spec) in sinks.items()]
    assert parsed(
        document("App", "shop", discovery=FIND, healthChecks=READY, sinks=listed)
    ) == parsed(
        document("Discovery", "shop", **FIND) | {"spec": FIND | SHOP},
        document("HealthChecks", "shop", workloads=SHOP, healthChecks=READY),
        *(document(kind, "shop", workloads=SHOP, **spec) for kind, spec in sinks.values()),
    )


def test_a_selector_may_stand_in_place_of_a_discovery_and_a_sink_may_narrow_it():
    selector = {"prefixes": ["web-"], "filter": "metadata.a == b"}
    green = record("a.io", workloads={"labels": {"colour": "green"}, "filter": "metadata.c != d"})
    checks, sink = parsed(
        document("App", "shop", workloads=selector, healthChecks=READY, sinks=[green])
    )
    assert checks.spec.workloads.model_dump(exclude_defaults=True, mode="json") == selector
    assert sink.spec.workloads.model_dump(exclude_defaults=True, mode="json") == {
        "prefixes": ["web-"],
        "labels": {"colour": "green"},
        "filter": "metadata.a == b and metadata.c != d",
    }


def test_a_second_sink_of_a_kind_keeps_its_name_whatever_else_changes():
    def names(*sinks):
        _, *found = parsed(document("App", "shop", discovery=FIND, sinks=list(sinks)))
        return {each.given_id: each.name for each in found}

    a, b, c = record("a.io"), record("b.io"), record("b.io", "Z2")
    before = names(a, b, c)
    assert before["Z1 a.io A"] == "shop"
    assert len({*before.values()}) == 3
    assert names(a, c, record("b.io", ttl=60, mode="gate")) == before
    assert names(a, c).items() < before.items()


TEXT = """\
apiVersion: pulsemap/v1
kind: App
metadata: {name: shop}
spec:
  discovery:
    autoScaling: {groupName: shop}
    ports: {http: 8080}
  healthChecks:
    - name: ready
      http: {url: /healthz}
    - {name: port, tcp: {}}
  sinks:
    - recordSet: {hostedZoneId: Z1, name: shop.io}
    - targetGroup:
        port: http
        requires: ready
"""


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("groupName", "grupName", "6: App shop: spec.discovery.autoScaling.grupName: unknown key"),
        (
            "8080}",
            "8080}\n    labels: {app: x}",
            "8: App shop: spec.discovery.labels.app: the label",
        ),
        ("name: port", "name: ready", "11: App shop: spec.healthChecks[1].name: two checks"),
        ("/healthz", "'http://${address}:${ports.x}/'", "10: App shop: spec.healthChecks[0].http"),
        ("recordSet", "recordSets", "13: App shop: spec.sinks[0].recordSets: unknown key. Did you"),
        ("Z1", "zone", "13: App shop: spec.sinks[0].recordSet.hostedZoneId: 'zone' is not"),
        ("port: http", "port: admin", "14: App shop: spec.sinks[1].targetGroup.workloads: "),
        (
            "requires: ready",
            "requires: redy",
            "16: App shop: spec.sinks[1].targetGroup.requires[0]",
        ),
        ("{name: shop}", "{name: my_shop}", "14: App my_shop: spec.sinks[1].targetGroup: Elastic"),
        (
            "port: http",
            "workloads: {labels: {app: x}}",
            "15: App shop: spec.sinks[1].targetGroup.w",
        ),
        (
            "  discovery:",
            "  workloads: {names: [a]}\n  discovery:",
            "4: App shop: spec: an App needs",
        ),
        (
            "- targetGroup:",
            "- elb: {adopt: true}\n      targetGroup:",
            "14: App shop: spec.sinks[1]: it",
        ),
    ],
)
def test_an_error_points_at_the_apps_own_line(read, old, new, said):
    with pytest.raises(BadManifests) as raised:
        read(TEXT.replace(old, new))
    (problem,) = raised.value.problems
    assert str(problem).startswith(f"m.yaml:{said}")


def test_a_part_whose_name_is_taken_is_named(read):
    other = "apiVersion: pulsemap/v1\nkind: TargetGroup\nmetadata: {name: shop}\nspec: {}\n---\n"
    with pytest.raises(
        BadManifests, match=r"19: App shop: .*TargetGroup shop is also declared at m.yaml:1"
    ):
        read(other + TEXT)


def test_any_spelling_gives_the_same(read):
    respelt = (
        TEXT.replace("App", "app").replace("recordSet", "record_set").replace("sinks", "Sinks")
    )
    assert read(respelt).resources == read(TEXT).resources


def test_an_app_of_another_system_is_skipped(read):
    manifests = read(TEXT.replace("pulsemap/v1", "kappctrl.k14s.io/v1alpha1"))
    assert (manifests.resources, len(manifests.notices)) == ([], 1)


def test_60_services_take_under_600_lines(read):
    text = "---\n".join(map(app_text, range(60)))
    manifests = read(text)
    assert (len(manifests.resources), manifests.notices) == (240, [])
    assert text.count("\n") < 600
