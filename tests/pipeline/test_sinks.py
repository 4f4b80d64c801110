"""What each of AWS's sinks is told."""

import pytest
from moto.servicediscovery.models import servicediscovery_backends

from pulsemap.manifests.problems import BadManifests
from tests.support.documents import checks, document, parsed, sinks, workload
from tests.support.servers import reply

EVERYONE = {"workloads": {"prefixes": [""]}}
PRIVATE = document("CloudMapNamespace", "shop", type="PrivateDNS", name="shop.internal")


def service(*records, **spec):
    dns = {"routingPolicy": "WEIGHTED", "dnsRecords": [{"type": each} for each in records]}
    kind = {"dnsConfig": dns} if records else {"type": "HTTP"}
    return document("Service", "web", namespaceRef={"name": "shop"}, **kind, **EVERYONE, **spec)


def attributes(world):
    found = world.aws.cloudmap.list_instances(ServiceId=world.id_of("Service"))["Instances"]
    return {each["Id"]: each["Attributes"] for each in found}


@pytest.mark.parametrize(
    ("records", "address", "attribute"),
    [
        (["A"], "10.0.0.1", "AWS_INSTANCE_IPV4"),
        (["AAAA"], "fd12::1", "AWS_INSTANCE_IPV6"),
        (["SRV"], "10.0.0.1", "AWS_INSTANCE_IPV4"),
        (["CNAME"], "a.example", "AWS_INSTANCE_CNAME"),
        ([], "10.0.0.1", "AWS_INSTANCE_IPV4"),
    ],
)
def test_cloud_map_attributes(world, records, address, attribute):
    labels = {"stage": "prod", "AWS_ALIAS_DNS_NAME": "no", "not ascii": "é"}
    world.apply(PRIVATE, service(*records), workload("web-1", 8080, labels, address=address))
    assert attributes(world)["web-1"] == {
        attribute: address,
        "AWS_INSTANCE_PORT": "8080",
        "AWS_INIT_HEALTH_STATUS": "HEALTHY",
        "PULSEMAP_WORKLOAD": "default/web-1",
        "stage": "prod",
    }


def test_an_address_that_does_not_fit_the_records_is_refused():
    with pytest.raises(BadManifests, match="AAAA records need an IPv6 address"):
        parsed(PRIVATE, service("AAAA"), workload("web-1", 80))


def test_new_labels_do_not_bring_a_failing_instance_back(site):
    site.servers["web-1"].stop()
    site.run(11)
    site.apply(workload("web-1", site.servers["web-1"].port, {"v": "2"}))
    assert site.view()["web-1"][0] == "UNHEALTHY"
    site.servers["web-1"].start()
    site.run(11)
    assert (site.view()["web-1"][0], attributes(site)["web-1"]["v"]) == ("HEALTHY", "2")


def test_a_registration_that_fails_later_is_reported_and_made_again(world):
    backend = servicediscovery_backends["123456789012"]["us-east-1"]

    def never_listed(call):
        if call.operation == "ListInstances":
            backend.services[call.params["ServiceId"]].instances.clear()

    with world.refusing(never_listed):
        world.open_shop(1)
    assert world.status("Service")["members"][0]["traffic"] == "joining"
    list(backend.operations.values())[-1].status = "FAIL"
    world.run(61)
    (refused,) = (record for record in world.log.records if record.msg == "sink refused")
    assert (refused.workload, refused.error) == ("web-1", "OperationFailed: the operation failed")
    assert world.serving() == ["web-1"]


def test_route_53s_check_in_a_private_namespace_becomes_ours(world, servers):
    theirs = {"type": "HTTP", "resourcePath": "/ping", "failureThreshold": 1}
    statuses = {"web-1": 302, "web-2": 200}
    fleet = [
        workload(name, servers.http(lambda r, n=name: reply(statuses[n]))) for name in statuses
    ]
    world.apply(PRIVATE, service("A", healthCheckConfig=theirs), *fleet)
    statuses["web-2"] = 500
    world.run(31)
    health = world.aws.cloudmap.get_instances_health_status(ServiceId=world.id_of("Service"))
    assert health["Status"] == {"web-1": "HEALTHY", "web-2": "UNHEALTHY"}
    assert servers.requests[0].startswith(b"GET /ping ")


def test_route_53s_check_in_a_public_namespace_stays_its_own(world):
    public = document("CloudMapNamespace", "shop", type="PublicDNS", name="shop.example")
    world.apply(public, service("A", healthCheckConfig={"type": "TCP"}), workload("web-1", 80))
    created = world.aws.cloudmap.get_service(Id=world.id_of("Service"))["Service"]
    assert (created["HealthCheckConfig"]["Type"], "HealthCheckCustomConfig" in created) == (
        "TCP",
        False,
    )
    assert "AWS_INIT_HEALTH_STATUS" not in attributes(world)["web-1"]
    assert world.table.checks.values() == []


def test_a_load_balancer_gets_one_call_for_many_members(world):
    world.open_shop(6)
    world.calls.clear()
    for name in ("web-1", "web-2", "web-3"):
        world.servers[name].stop()
    world.run(11)
    assert sorted(
        call.operation for call in world.sink_writes() if call.service != "servicediscovery"
    ) == [
        "DeregisterInstancesFromLoadBalancer",
        "DeregisterTargets",
    ]


def test_one_bad_target_does_not_block_the_rest(world):
    def has_the_bad_one(call):
        return call.writes and f"i-{3:017x}" in str(call.params.get("Instances"))

    with world.refusing(has_the_bad_one, "InvalidInstance"):
        world.open_shop(5)
    assert [name for name, states in world.view().items() if states[1] != "InService"] == ["web-3"]
    assert (
        "Could not register web-3: InvalidInstance"
        in world.status("ELB")["conditions"][1]["message"]
    )


def test_an_address_outside_the_vpc_gets_the_zone_all(world):
    def has_no_zone(call):
        return (
            call.operation == "RegisterTargets"
            and "AvailabilityZone" not in call.params["Targets"][0]
        )

    with world.refusing(has_no_zone, "ValidationError", "You must specify an Availability Zone"):
        world.open_shop(1)
    assert world.serving() == ["web-1"]
    assert [
        c.params["Targets"][0].get("AvailabilityZone")
        for c in world.sink_writes()
        if c.service == "elbv2"
    ] == [None, "all"]


def test_workloads_that_share_an_instance_leave_together(world):
    fleet = [
        workload(f"web-{n}", world.start(f"web-{n}"), instanceId=f"i-{max(n, 2):017x}")
        for n in (1, 2, 3)
    ]
    world.apply(checks(), *fleet, *sinks())
    world.servers["web-1"].stop()
    world.run(11)
    second = world.status("ELB")["members"][1]
    assert (second["health"], second["traffic"]) == ("HEALTH_PASSING", "out")
    assert "with web-1" in second["why"]
    assert world.view()["web-2"] == ("HEALTHY", "not registered", "healthy")


def test_an_elbs_observed_fields(site):
    observed = site.status("ELB")["atProvider"]
    assert observed["dnsName"].endswith("elb.amazonaws.com")
    assert observed.keys() >= {
        "vpcId",
        "canonicalHostedZoneName",
        "canonicalHostedZoneNameId",
        "backendServerDescriptions",
    }
