"""The examples of each source, and how the commands show a Discovery and a RecordSet."""

import re

import pytest
import yaml

from tests.support.cloud import NAME, web_checks
from tests.support.documents import document
from tests.support.files import ROOT

EXAMPLES = ROOT / "examples/discovery"


def set_up(source, cloud, dns):
    """Makes what an example expects to find."""
    if source == "dns":
        ids = cloud.launch(3)
        hosts = [f"{each} A {cloud.addresses[each]}" for each in ids]
        dns.serve(*hosts, *(f"_search._tcp SRV 0 0 {cloud.port} {each}" for each in ids))
        return ids
    if source == "ecs":
        cloud.service("orders", 3)
        return cloud.serve_tasks("orders")
    return (
        cloud.launch(3, {"Role": "legacy"}) if source == "ec2" else cloud.scaling_group("shop", 3)
    )


@pytest.mark.parametrize("example", sorted(EXAMPLES.iterdir()), ids=lambda path: path.stem)
def test_each_example_protects_its_fleet(world, cloud, dns, pulsemap, example):
    assert (pulsemap("validate", "-f", str(example)).err, world.calls) == ("", [])
    ids, text = set_up(example.stem, cloud, dns), example.read_text()
    for theirs, ours in {
        "Z0123456789": cloud.zone,
        "8080": cloud.port,
        "10.0.0.2": dns.server,
    }.items():
        text = text.replace(theirs, str(ours))
    documents = [*yaml.safe_load_all(text)]
    name = re.search(r"hostedZoneId: .*?name: ([\w.]+)", text, re.DOTALL)

    def in_traffic():
        if name:
            return cloud.values(name[1])
        return cloud.targets(
            cloud.elbv2.describe_target_groups()["TargetGroups"][0]["TargetGroupArn"]
        )

    probed = pulsemap("probe", *documents)
    assert (probed.code, probed.out.count("passing")) == (0, 3)
    assert "finds 3 workloads" in probed.err
    planned = pulsemap("apply", "--dry-run", *documents)
    sinks = planned.out.count("created (dry run)") - 2
    assert planned.out.count("register") == 3 * sinks > 0

    assert pulsemap("apply", *documents).code == 0
    world.settle()
    assert in_traffic() == cloud.at(*ids)
    assert pulsemap("status").code == 0
    cloud.servers[ids[0]].stop()
    world.run(31)
    assert in_traffic() == cloud.at(*ids[1:])


@pytest.mark.parametrize("page", ["README.md", "docs/auto-scaling.md"])
def test_the_pages_show_the_example_that_is_tested(page):
    shown = re.search(r"```yaml\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]
    assert shown == (EXAMPLES / "auto-scaling.yaml").read_text()


def test_the_commands_tell_of_a_workload_that_is_no_longer_found(world, cloud, pulsemap):
    ids = cloud.launch(2)
    world.apply(cloud.discovery(), web_checks(), cloud.record_set(guard={"minHealthyPercent": 100}))
    assert "web ec2 Role=web 2 True True" in pulsemap("get", "discoveries").words
    assert "Source Discovery web found it." in pulsemap("why", ids[0]).words
    assert pulsemap("doctor").code == 0

    narrower = cloud.discovery(ec2={"tags": {"Role": "web", "Tier": "*"}})
    cloud.ec2.create_tags(Resources=ids[1:], Tags=[{"Key": "Tier", "Value": "a"}])
    assert f"RecordSet web hold {ids[0]}" in pulsemap("apply", "--dry-run", narrower).words
    pulsemap("apply", narrower)
    world.skip(minutes=2)
    status, why = pulsemap("status"), pulsemap("why", ids[0]).words
    assert "web ec2 Role=web, Tier=* 2 1 no longer found" in status.words
    assert "Discovery web has not found it for 1m." in why
    assert "RecordSet web: held; the floor is 2 of 2 members" in why
    assert pulsemap("status", "--json").json["discoveries"][0]["status"]["missing"] == ids[:1]


def test_a_source_that_cannot_be_listed_is_an_error_everywhere(world, cloud, pulsemap):
    typo = cloud.discovery(autoScaling={"groupName": "typo"})
    world.apply(typo)
    for result in (pulsemap("status"), pulsemap("doctor"), pulsemap("probe", typo)):
        assert result.code == 1
        assert "There is no Auto Scaling group typo" in " ".join((result.out + result.err).split())
    world.lose = lambda delivery: delivery.function == "discover"
    world.skip(minutes=6)
    assert "has not been listed for 6m" in pulsemap("doctor").words


def test_the_cost_counts_what_is_found(pulsemap):
    example = str(EXAMPLES / "ec2.yaml")
    few, many = (
        pulsemap("cost", "-f", example, "--found", n, "--json").json for n in ("10", "400")
    )
    assert (few["targets"], many["targets"]) == (10, 400)
    assert many["monthly"] > few["monthly"]


def discovery(**spec):
    found = document("Discovery", "web")
    found["spec"] = {"labels": {"app": "web"}, **spec}
    return found


TAGS, PORTS = {"tags": {"Role": "web"}}, {"http": 80}
RECORD = {"hostedZoneId": "Z1", "name": NAME, "workloads": {"labels": {"app": "web"}}}


@pytest.mark.parametrize(
    ("documents", "words"),
    [
        ([discovery()], "it has no source. Give exactly one of: ec2, autoScaling, ecs, dns."),
        ([discovery(ec2=TAGS, dns={"name": "a"})], "it has ec2 and dns"),
        ([discovery(ec2={"tags": {}})], "these tags cannot pick out instances"),
        ([discovery(ecs={"cluster": "a", "service": "b"}, ports=PORTS)], "its own ports"),
        ([discovery(ecs={"cluster": "arn:aws:ecs:a", "service": "b"})], "without the ARN"),
        ([discovery(dns={"name": "a", "server": "ns.example"})], "not a server's IP address"),
        ([discovery(dns={"name": "a"}, labelsFromTags=["Team"])], "a DNS record has no tags"),
        ([discovery(ec2=TAGS, labelsFromTags=["pulsemap/sink"])], "is pulsemap's own"),
        ([discovery(ec2=TAGS), web_checks()], "what Discovery web finds has no port"),
        (
            [discovery(ec2=TAGS), document("RecordSet", "a", **RECORD, type="AAAA")],
            "AAAA records need an IPv6 address",
        ),
        ([document("RecordSet", "a", **RECORD | {"name": "*.a"})], "with no wildcard"),
        ([document("RecordSet", "a", **RECORD, type="SRV")], "Use one of: A, AAAA."),
        (
            [
                document("RecordSet", "a", **RECORD),
                document("RecordSet", "b", **RECORD | {"name": f"{NAME.upper()}."}),
            ],
            "names the same AWS resource",
        ),
        (
            [
                document("RecordSet", "a", **RECORD),
                *(
                    document("Workload", f"w{n}", {"app": "web"}, address="10.0.0.1")
                    for n in range(401)
                ),
            ],
            "401 members, and the limit is 400",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_refused_with_its_line(pulsemap, documents, words):
    result = pulsemap("validate", *documents)
    assert result.code == 2
    assert words in " ".join(result.err.split())
    assert re.search(r"m\.yaml:\d+", result.err)
