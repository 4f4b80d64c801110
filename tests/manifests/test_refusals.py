"""Values that AWS would refuse during a deploy, or that a stack could never reach."""

import pytest
import yaml

from tests.support.documents import document, workload
from tests.support.files import notices, problems

ARN = "arn:aws:elasticloadbalancing:{}:{}:targetgroup/web/0123abcd".format
WEB = {"workloads": {"prefixes": ["web-"]}}


def group(**spec):
    return document("TargetGroup", spec.pop("name", "web"), **spec)


def elb(*protocols, **spec):
    listeners = [
        {"protocol": each, "loadBalancerPort": n, "instancePort": 80, "sslCertificateId": "arn:a"}
        for n, each in enumerate(protocols or ["HTTP"], 1)
    ]
    return document("ELB", "web", listeners=listeners, subnetIds=["subnet-1"], **spec)


def service(**spec):
    return document("Service", "web", namespaceId="ns-1", **WEB, **spec)


@pytest.mark.parametrize(
    ("documents", "words"),
    [
        ([group(healthCheck={"protocol": "TCP"})], "cannot check an HTTP target group over TCP"),
        *(
            ([group(healthCheck={"matcher": each})], "statuses from 200 to 499")
            for each in ("2xx", "200-599", "199", "299-200", "200, 204", "200,")
        ),
        ([group(healthCheck={"path": "/" * 1025})], "the path is too long"),
        ([group(tags={"aws:team": "a"})], "does not take the tag 'aws:team'"),
        ([group(tags={"team": "a,b"})], "a load balancer does not take the tag"),
        ([service(tags={f"t{n}": "a" for n in range(50)})], "The most is 49"),
        ([elb("HTTP", "HTTPS")], "both TLS and plain text on port 80"),
        ([elb(healthCheck={"target": "TCP:0"})], "0 is not a port"),
        ([document("CloudMapNamespace", "shop", type="PublicDNS")], "not a public DNS name"),
        ([document("CloudMapNamespace", "a", type="HTTP", name="a b")], "with no spaces"),
        ([group(**WEB), workload("web-1", 80, address="fd00::1")], "ipAddressType: ipv6"),
        ([group(**WEB, ipAddressType="ipv6"), workload("web-1", 80)], "ipAddressType: ipv4"),
        (
            [
                service(dnsConfig={"dnsRecords": [{"type": "A"}, {"type": "AAAA"}]}),
                workload("web-1", 80),
            ],
            "needs two addresses",
        ),
        (
            [group(arn=ARN("eu-west-1", "1" * 12), region="us-east-1")],
            "the ARN is in the region eu-west-1, and spec.region is in us-east-1",
        ),
        (
            [
                group(arn=ARN("eu-west-1", "1" * 12)),
                group(name="b", arn=ARN("eu-west-1", "2" * 12).replace("group/", "group/b")),
            ],
            "account 222222222222, and TargetGroup web is in 111111111111",
        ),
    ],
)
def test_it_is_refused_with_the_reason(read, documents, words):
    (problem,) = problems(read, yaml.safe_dump_all(documents))
    assert words in problem


@pytest.mark.parametrize(
    "spec",
    [
        {"healthCheck": {"matcher": "200,204,300-399"}},
        {"protocol": "TCP", "healthCheck": {"protocol": "TCP"}},
        {"protocol": "TCP", "healthCheck": {"matcher": "200-599"}},
        {"tags": {"\xe9quipe": "a b/c=d"}},
    ],
)
def test_what_aws_takes_is_taken(read, spec):
    assert len(read(yaml.safe_dump(group(**spec))).resources) == 1


def test_a_private_address_under_a_route_53_check_gets_a_notice(read):
    documents = [service(healthCheckConfig={"type": "TCP"}), workload("web-1", 80)]
    assert "Route 53 checks only a public" in notices(read(yaml.safe_dump_all(documents)))
