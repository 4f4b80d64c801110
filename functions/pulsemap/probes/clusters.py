"""Gets the address and credentials of a Plant's cluster, from a kubeconfig or from EKS."""

import base64
from functools import partial

from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.exceptions import NoCredentialsError

from pulsemap.aws import AWS_ERRORS, error_code
from pulsemap.model.definitions.base import Tls
from pulsemap.model.health import prober_error
from pulsemap.model.kinds.plant import Cluster
from pulsemap.model.target import parse_url
from pulsemap.probes import threads
from pulsemap.probes.account import Account
from pulsemap.probes.engine import Prepared
from pulsemap.probes.failure import Failure
from pulsemap.probes.kubeconfig import IDENTITY, Access, read_kubeconfig
from pulsemap.probes.tls import context_for


async def prepare(cluster: Cluster, account: Account) -> Prepared:
    pool = threads.SECRETS if cluster.secret_ref else threads.EKS
    return await pool.run(_prepare, cluster, account)


def _prepare(cluster: Cluster, account: Account) -> Prepared:
    try:
        if cluster.secret_ref:
            kubeconfig = account.secret(cluster.secret_ref)
            access = read_kubeconfig(kubeconfig, partial(eks_token, account))
        else:
            assert cluster.eks
            access = _eks_access(account, cluster.eks.cluster_name)
    except AWS_ERRORS as error:
        raise Failure(prober_error(f"EKS gave no access: {error_code(error)}")) from None
    identity = {IDENTITY: access.identity} if access.identity else {}
    context_for(access.tls, identity, cluster)  # Builds and caches the context.
    return Prepared(access, identity)


def _eks_access(account: Account, name: str) -> Access:
    cluster = account.aws().client("eks").describe_cluster(name=name)["cluster"]
    authority = cluster.get("certificateAuthority", {}).get("data")
    if not (cluster.get("endpoint") and authority):
        raise Failure(prober_error(f"the EKS cluster {name} has no endpoint yet"))
    tls = Tls(ca=base64.b64decode(authority).decode())
    return Access(parse_url(cluster["endpoint"]), tls, f"Bearer {eks_token(account, name)}")


def eks_token(account: Account, name: str, region: str | None = None) -> str:
    """Presigns a GetCallerIdentity, which the cluster sends to STS. Signing makes no call."""
    region, credentials = region or account.aws().region, account.aws().session.get_credentials()
    if credentials is None:
        raise NoCredentialsError
    domain = "amazonaws.com.cn" if region.startswith("cn-") else "amazonaws.com"
    url = f"https://sts.{region}.{domain}/?Action=GetCallerIdentity&Version=2011-06-15"
    request = AWSRequest("GET", url, headers={"x-k8s-aws-id": name})
    SigV4QueryAuth(credentials.get_frozen_credentials(), "sts", region, 60).add_auth(request)
    return "k8s-aws-v1." + base64.urlsafe_b64encode(str(request.url).encode()).decode().rstrip("=")
