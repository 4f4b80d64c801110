"""What goes beyond single fields: references, annotations, lines, and real traffic."""

import pytest
import yaml

from pulsemap.manifests.load import load
from tests.support.files import ROOT, by_title, notices, problems

FOLDER = ROOT / "examples/foreign"
CROSSPLANE = (FOLDER / "crossplane.yaml").read_text()


def test_three_formats_together_steer_traffic(world, tmp_path):
    port = world.start("orders-1")
    for path in FOLDER.iterdir():
        (tmp_path / path.name).write_text(path.read_text().replace("8001", str(port)))
    ids = {ref.kind: id_ for ref, id_ in world.local.apply(load([tmp_path]).resources).items()}
    world.settle()

    def health():
        return world.aws.cloudmap.get_instances_health_status(ServiceId=ids["Service"])["Status"]

    assert health() == {"orders-1": "HEALTHY"}
    states = world.aws.elb.describe_instance_health(LoadBalancerName="orders")["InstanceStates"]
    assert [each["InstanceId"] for each in states] == ["i-0a1b2c3d4e5f60718"]
    world.servers["orders-1"].stop()
    world.run(16)
    assert health() == {"orders-1": "HEALTHY"}  # The only member is held.
    assert world.status("Workload", "orders-1")["sinks"][0]["traffic"] == "held"


@pytest.mark.parametrize(
    "group", ["aws.upbound.io/v1beta1", "aws.m.upbound.io/v1beta1", "aws.crossplane.io/v1alpha1"]
)
def test_each_flavour_and_any_order(read, group):
    text = CROSSPLANE.replace("discovery.aws.upbound.io/v1beta2", f"discovery.{group}")
    backwards = list(yaml.safe_load_all(text))[::-1]
    assert by_title(read(backwards)) == by_title(read(CROSSPLANE))


@pytest.mark.parametrize(
    ("annotation", "selector"),
    [
        ("app=a, tier==b", {"labels": {"app": "a", "tier": "b"}}),
        ("web-*,db", {"prefixes": ["web-"], "names": ["db"]}),
        ("'{prefixes: [a], filter: metadata.b != c}'", {"filter": "metadata.b != c"}),
        ("""'{"Names": ["a"]}'""", {"names": ["a"]}),
    ],
)
def test_annotations_name_workloads_and_mode(read, annotation, selector):
    more = "\n    pulsemap/mode: Observe\n    pulsemap/min-healthy-percent: '80'"
    spec = by_title(read(CROSSPLANE.replace("app=orders", annotation + more)))["Service orders"]
    assert selector.items() <= spec["spec"]["workloads"].items()
    assert (spec["spec"]["mode"], spec["spec"]["guard"]) == ("observe", {"minHealthyPercent": 80})


def test_what_exists_is_adopted_and_needs_no_references(read):
    text = CROSSPLANE.replace(
        "pulsemap/workloads: app=orders", "crossplane.io/external-name: srv-1"
    )
    text = text.replace("availabilityZones: [us-east-1a]", "subnetsRefs: [{name: gone}]")
    text = text.replace(
        "{name: orders}\nspec:", "{name: orders}\nspec:\n  managementPolicies: [Observe]"
    )
    manifests = read(text)
    found = {each.kind: each for each in manifests.resources}
    assert (found["Service"].given_id, found["ELB"].given_id) == ("srv-1", "orders")
    assert found["ELB"].spec.effective_mode == "observe"
    assert "listeners is left out: the resource exists" in notices(manifests)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("lbPort: 80,", "lbPort: 0,", "m.yaml:29: ELB orders: spec.listeners[0].loadBalancerPort"),
        ("Labels: {team: shop}", "Labels: {a: b}", "m.yaml:18: Service orders: there is no Cloud"),
        (
            "    name: orders\n",
            "    name: a\n    Name: b\n",
            "m.yaml:17: Service orders: spec.forP",
        ),
        ("app=orders", "app!=orders", "m.yaml:13: Service orders: pulsemap/workloads has a !="),
        ("kind: Service", "kind: Servic", "m.yaml:9: Servic orders: kind: 'Servic' is not a kind"),
        (
            "  forProvider: {name: shop",
            "  managementPolicies: [Observe]\n  forProvider: {name: a",
            "no id",
        ),
    ],
)
def test_a_mistake_is_shown_on_the_foreign_line(read, old, new, message):
    assert message in problems(read, CROSSPLANE.replace(old, new))[0]


def test_a_selector_with_two_answers_is_refused(read):
    twin = CROSSPLANE.partition("---")[0].replace("name: shop", "name: twin")
    assert "could be twin or shop" in problems(read, f"{twin}---\n{CROSSPLANE}")[0]


def test_balancers_get_ports_that_are_free(read):
    def paperlb(kind, name, **spec):
        metadata = {"name": name}
        return {
            "apiVersion": "lb.paperlb.com/v1alpha1",
            "kind": kind,
            "metadata": metadata,
            "spec": spec,
        }

    ports = {"low": 1, "high": 3}
    documents = [
        paperlb(
            "LoadBalancerConfig", "c", default=True, httpUpdaterURL="http://a", portRange=ports
        ),
        *(paperlb("LoadBalancer", name, protocol="TCP") for name in "ab"),
        paperlb("LoadBalancer", "fixed", port=2),
    ]
    assert [each.spec.port for each in read(documents).resources] == [1, 3, 2]
    documents.append(paperlb("LoadBalancer", "late", protocol="TCP"))
    assert "no port from 1 to 3 is free" in problems(read, documents)[0]


def test_a_v2_check_keeps_the_name_that_tls_verified(read):
    text = (FOLDER / "checks.json").read_text().replace("http://localhost", "https://127.0.0.1")
    manifests = read(text)
    assert manifests.resources[0].spec.health_checks[0].http.tls.tls_server_name == "127.0.0.1"
    assert "also in the Host header; its TLS name stays 127.0.0.1" in notices(manifests)


def test_a_v2_check_of_a_name_in_consuls_dns_gets_a_notice(read):
    text = (FOLDER / "checks.json").read_text().replace("localhost", "a.service.consul")
    assert "in ready, a.service.consul is a name in Consul's DNS" in notices(read(text))
