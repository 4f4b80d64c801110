"""Reads a kubeconfig. Nothing is run, no file is read, and no error quotes what it holds."""

import base64
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any
from urllib.parse import SplitResult

from pulsemap.model.definitions.base import Tls
from pulsemap.model.definitions.http import header_value
from pulsemap.model.health import prober_error
from pulsemap.model.secret import Secret, SecretRef
from pulsemap.model.target import parse_url
from pulsemap.probes.failure import Failure

# The key under which a probe's secrets hold the kubeconfig's client certificate.
IDENTITY = SecretRef(name="kubeconfig")
SignToken = Callable[[str, str | None], str]  # Signs an EKS token for a cluster's name and region.

_FILES = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_REFUSED = {
    **dict.fromkeys(_FILES, "would read a local file. Put the content in the kubeconfig itself"),
    "auth-provider": "would run a plugin. Use a token or a client certificate",
    "proxy-url": "is not supported. Give the prober a route to the server",
    **dict.fromkeys(("as", "as-uid", "as-groups", "as-user-extra"), "would impersonate. Remove it"),
}


@dataclass(frozen=True)
class Access:
    server: SplitResult
    tls: Tls
    authorization: str | None = field(default=None, repr=False)
    identity: str | None = field(default=None, repr=False)

    @property
    def credential(self) -> str:
        """The token or the password that the server gets. A certificate's key is never sent."""
        scheme, _, text = (self.authorization or "").partition(" ")
        return base64.b64decode(text).decode().partition(":")[2] if scheme == "Basic" else text


def _refuse(why: str) -> Failure:
    return Failure(prober_error(f"the kubeconfig is refused: {why}"))


def read_kubeconfig(text: str, eks_token: SignToken) -> Access:
    import yaml  # Only a stack with Plants pays for the import.

    try:
        config = json.loads(text) if text.lstrip().startswith("{") else yaml.safe_load(text)
        if "kubeconfig" in config:
            config = yaml.safe_load(config["kubeconfig"])
        contexts = config.get("contexts") or []
        current = config.get("current-context") or (len(contexts) == 1 and contexts[0]["name"])
        context = _named(config, "context", current)
        user = _named(config, "user", context["user"]) if context.get("user") else {}
        return _access(_named(config, "cluster", context["cluster"]), user, eks_token)
    except (yaml.YAMLError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise _refuse("it is not a well-formed kubeconfig") from None


def _named(config: dict[str, Any], what: str, name: object) -> dict[str, Any]:
    for entry in config.get(f"{what}s") or []:
        if entry["name"] == name:
            return entry[what] or {}
    raise _refuse(f"the current {what} is not among its {what}s")


def _access(cluster: dict[str, Any], user: dict[str, Any], eks_token: SignToken) -> Access:
    for key, why in _REFUSED.items():
        if cluster.get(key) or user.get(key):
            raise _refuse(f"its {key} {why}")
    server = parse_url(cluster["server"])
    if server.scheme != "https":
        raise _refuse("its server is not https, so credentials would travel in the clear")

    authorization = None
    if user.get("exec"):
        authorization = f"Bearer {eks_token(*_eks_arguments(user['exec']))}"
    elif user.get("token"):
        authorization = f"Bearer {str(user['token']).strip()}"
    elif user.get("username"):
        pair = f"{user['username']}:{user.get('password', '')}"
        authorization = f"Basic {base64.b64encode(pair.encode()).decode()}"
    parts = [_decoded(user, f"client-{each}-data") for each in ("certificate", "key")]
    identity = "\n".join(filter(None, parts)) or None
    tls = Tls(
        tls_server_name=cluster.get("tls-server-name") or None,
        tls_skip_verify=cluster.get("insecure-skip-tls-verify") or False,
        ca=_decoded(cluster, "certificate-authority-data"),
        client_certificate=Secret(secret_ref=IDENTITY) if identity else None,
    )
    authorization = authorization and header_value("Authorization", authorization)
    return Access(server, tls, authorization, identity)


def _decoded(section: dict[str, Any], key: str) -> str | None:
    return base64.b64decode(section[key]).decode() if section.get(key) else None


def _eks_arguments(command: dict[str, Any]) -> tuple[str, str | None]:
    """Returns the cluster's name and region from a kubeconfig's `aws eks get-token` command."""
    words = [part for word in command.get("args") or [] for part in str(word).split("=", 1)]
    after = dict(pairwise(words))
    is_aws = str(command.get("command")).rpartition("/")[2] == "aws"
    name = after.get("--cluster-name") or after.get("--cluster-id")
    if not (is_aws and after.get("eks") == "get-token" and name):
        raise _refuse("its exec would run a command. Only `aws eks get-token` is understood")
    if any(word.startswith("--role") for word in words):
        raise _refuse("its exec assumes a role. Give the prober's own role an access entry instead")
    return name, after.get("--region")
