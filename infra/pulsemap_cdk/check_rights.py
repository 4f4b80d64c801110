"""Grants the prober what the declared checks need: secrets, EKS clusters and the SSM document."""

from collections.abc import Sequence
from functools import partial

from aws_cdk import CfnOutput, Fn, Stack
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_ssm as ssm
from aws_cdk.aws_secretsmanager import CfnSecret

from pulsemap import wiring
from pulsemap.probes.os_document import DOCUMENT
from pulsemap_cdk.nag import accept_wildcard
from pulsemap_cdk.rights import allow


def read_secrets(probe: lambda_.Function, names: Sequence[str]) -> None:
    if names:
        arns = [arn for name in names for arn in _secret_arns(Stack.of(probe), name)]
        allow(probe, ["secretsmanager:GetSecretValue"], arns)


def _secret_arns(stack: Stack, name: str) -> list[str]:
    """Returns a secret's possible ARNs. Secrets Manager adds six characters to the name."""
    own = stack.format_arn(service="secretsmanager", resource="secret")
    if name.startswith("${Token["):
        name = name if _is_a_secret(stack, name) else _as_arn(name, own.removesuffix(":secret"))
    elif not name.startswith("arn:"):
        return [f"{own}:{name}-??????"]
    return [name, f"{name}-??????"]


def _is_a_secret(stack: Stack, token: str) -> bool:
    """Returns whether the token refers to one of the stack's secrets, and so is an ARN."""
    secrets = (each for each in stack.node.find_all() if isinstance(each, CfnSecret))
    return any(stack.resolve(each.ref) == stack.resolve(token) for each in secrets)


def _as_arn(token: str, own_prefix: str) -> str:
    """Returns an expression that resolves to an ARN, whether the token is a name or an ARN.

    Split at `:secret:`, the text below gives `name, own, name, own` for a name, and
    `prefix, name, own, prefix, name, own` for an ARN. So the fourth part is always the prefix.
    """
    mark = ":secret:"
    prefix = Fn.select(3, Fn.split(mark, mark.join([token, own_prefix, token, own_prefix])))
    return prefix + mark + Fn.select(1, Fn.split(mark, token + mark + token))


def ask_os_services(probers: Sequence[lambda_.Function]) -> None:
    probe = probers[0]  # They share its role.
    assert probe.role
    stack = Stack.of(probe)
    document = ssm.CfnDocument(probe, "Document", document_type="Command", content=DOCUMENT)
    for prober in probers:
        prober.add_environment(wiring.variable("ssm_document"), document.ref)
    CfnOutput(probe, "DocumentName", key=wiring.DOCUMENT_OUTPUT, value=document.ref)

    ours = stack.format_arn(service="ssm", resource="document", resource_name=document.ref)
    instances = stack.format_arn(service="ec2", resource="instance", resource_name="*")
    allow(probe, ["ssm:SendCommand"], [ours, instances])
    allow(probe, ["ssm:ListCommandInvocations"], ["*"])
    accept_wildcard(probe.role, instances, "Instances come and go. Only our own document may run.")
    accept_wildcard(probe.role, "*", "ListCommandInvocations takes no resource.")


def describe_clusters(probe: lambda_.Function, names: Sequence[str]) -> None:
    arn = partial(Stack.of(probe).format_arn, service="eks", resource="cluster")
    if names:
        allow(probe, ["eks:DescribeCluster"], [arn(resource_name=name) for name in names])
