"""The scalar types that several kinds share."""

import ipaddress
import re
from functools import lru_cache
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

from pulsemap.model.base import Invalid

INSTANCE_ID = r"i-(?:[0-9a-f]{8}|[0-9a-f]{17})"
NAME = r"[A-Za-z0-9][\w.:@-]{0,127}"  # No slash, because the table's keys join names with it.
PORT_NAME = r"[A-Za-z][\w-]{0,62}"
_NAME_HINT = "Use up to 128 letters, digits and _.:@- and start with a letter or a digit."
_PORT_NAME_HINT = "Use letters, digits, _ and -, starting with a letter."
# Each stored address is validated when it is read, and this is ten times as quick as `ipaddress`.
_IPV4 = re.compile(r"\.".join([r"(?:25[0-5]|(?:2[0-4]|1[0-9]|[1-9]?)[0-9])"] * 4))
_HOST_NAME = re.compile(r"(?=.{1,253}$)(?:[\w-]{1,63}\.)*(?!\d+\.?$)[\w-]{1,63}\.?", re.ASCII)
# The validation context of models built in code. A CDK app sets `tokens`, so they may hold tokens.
UNLOADED = {"tokens": False}


def is_token(value: str) -> bool:
    """Returns whether this is a CDK token, whose value is known only during a deploy."""
    return "${Token[" in value


def _deferred(value: str, info: ValidationInfo) -> bool:
    """Returns whether this is a CDK token to accept now, and to validate during the deploy."""
    context = UNLOADED if info.context is None else info.context
    return bool(context.get("tokens") and is_token(value))


def matching(pattern: str, what: str, hint: str) -> AfterValidator:
    matches = re.compile(pattern, re.ASCII).fullmatch

    def check(value: str, info: ValidationInfo) -> str:
        if not matches(value) and not _deferred(value, info):
            raise Invalid(f"{value!r} is not {what}", hint)
        return value

    return AfterValidator(check)


@lru_cache(maxsize=4096)  # Asked several times for each probe.
def ip_version(host: str) -> int | None:
    """Returns 4 or 6, or None for a host name."""
    try:
        return ipaddress.ip_address(host).version
    except ValueError:
        return None


def is_host(host: str) -> bool:
    return "%" not in host and bool(ip_version(host) or _HOST_NAME.fullmatch(host))


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _address(value: str, info: ValidationInfo) -> str:
    if _IPV4.fullmatch(value) or _deferred(value, info):
        return value
    if not is_host(value):
        hint = "Check each part, and give the host alone, with no scheme, brackets or port."
        raise Invalid(f"{value!r} is not an IP address or a host name", hint)
    # AWS reports addresses in their shortest form, and they are compared as text.
    return str(ipaddress.ip_address(value)) if ip_version(value) else value


def _dns_name(value: str, info: ValidationInfo) -> str:
    if _deferred(value, info):
        return value
    if not _HOST_NAME.fullmatch(value):
        hint = "Write it in full, like db.corp.internal, with no wildcard, scheme or port."
        raise Invalid(f"{value!r} is not a DNS name", hint)
    return value.lower().removesuffix(".")


Address = Annotated[str, AfterValidator(_address)]
DnsName = Annotated[str, AfterValidator(_dns_name)]
Port = Annotated[int, Field(ge=1, le=65535)]
Name = Annotated[str, matching(NAME, "a valid name", _NAME_HINT)]
PortName = Annotated[str, matching(PORT_NAME, "a port name", _PORT_NAME_HINT)]
InstanceId = Annotated[
    str, matching(INSTANCE_ID, "an EC2 instance id", "It looks like i-0123456789abcdef0.")
]
NamespaceId = Annotated[str, matching(r"ns-\w+", "a namespace id", "It starts with ns-.")]
VpcId = Annotated[str, matching(r"vpc-\w+", "a VPC id", "It looks like vpc-0123456789abcdef0.")]
HTTP_TOKEN = r"[\w!#$%&'*+.^`|~-]+"
HeaderName = Annotated[str, matching(HTTP_TOKEN, "a header name", "Leave out spaces and colons.")]
# For a list of text, which may be written without its brackets if it has one entry.
Listed = BeforeValidator(
    lambda value: [value] if isinstance(value, str) else value,
    json_schema_input_type=list[str] | str,
)
Upper = BeforeValidator(lambda value: value.upper() if isinstance(value, str) else value)
Lower = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
