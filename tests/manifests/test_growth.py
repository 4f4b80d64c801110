"""Loading or refusing four times as much takes about four times as many steps."""

import sys
from contextlib import suppress

import pytest

from pulsemap.manifests.problems import BadManifests
from pulsemap.model.kinds.checks import HealthCheck, HealthChecksSpec
from tests.support.documents import document, parsed

ELB, PAPERLB = "elb.aws.upbound.io/v1beta1", "lb.paperlb.com/v1alpha1"


def foreign(version, kind, name, /, labels=None, **spec):
    return document(kind, name, labels, **spec) | {"apiVersion": version}


def attachments(size, **how):
    for n in range(size):
        yield foreign("ec2.aws.upbound.io/v1beta1", "Instance", f"i{n}", {"n": str(n)})
        given = {key: value(n) for key, value in how.items()}
        yield foreign(ELB, "Attachment", f"a{n}", forProvider={"elb": "web", **given})


def balancers(size):
    settings = {"httpUpdaterURL": "http://a", "portRange": {"low": 1, "high": 9999}}
    yield foreign(PAPERLB, "LoadBalancerConfig", "c", default="true", **settings)
    yield from (foreign(PAPERLB, "LoadBalancer", f"b{n}") for n in range(size))


SHAPES = {
    "refs": lambda size: attachments(size, instanceRef=lambda n: {"name": f"i{n}"}),
    "selectors": lambda size: attachments(
        size, instanceSelector=lambda n: {"matchLabels": {"n": str(n)}}
    ),
    "ports": balancers,
    "plants": lambda size: (
        foreign("core.gardener.cloud/v1beta1", "Plant", f"p{n}", secretRef={"name": "k"})
        for n in range(size)
    ),
    "keys": lambda size: [
        foreign(ELB, "ELB", "a", forProvider={f"k{n}": "1" for n in range(size)})
    ],
    "misspelt": lambda size: [document("HealthChecks", "a", healthChecks=[{"nme": "a"}] * size)],
}


def steps(documents):
    documents, lines, before = [*documents], 0, sys.gettrace()

    def trace(frame, event, argument):
        nonlocal lines
        lines += 1
        return trace if "pulsemap" in frame.f_code.co_filename else None

    sys.settrace(trace)
    try:
        with suppress(BadManifests):
            parsed(*documents)
    finally:
        sys.settrace(before)
    return lines


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.integration
def test_steps_grow_with_the_input(shape):
    _, few, many = (steps(SHAPES[shape](size)) for size in (1, 100, 400))
    assert many < 4.4 * few


def test_the_names_of_checks_are_not_compared_in_pairs():
    compared = []

    class Name(str):
        __hash__ = str.__hash__

        def __eq__(self, other):
            compared.append(other)
            return super().__eq__(other)

    check = HealthCheck(name="a", tcp={})
    many = [check.model_copy(update={"name": Name(f"c{n}")}) for n in range(100)]
    HealthChecksSpec(workloads={"prefixes": [""]}, health_checks=many)
    assert len(compared) < 100
