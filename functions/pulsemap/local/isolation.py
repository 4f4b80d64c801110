"""Keeps the embedded AWS away from any real account, whatever the environment holds."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

from boto3 import Session
from botocore.config import Config

from pulsemap.aws import Aws

REGION = "us-east-1"
ACCOUNT = "123456789012"

_SEALED = {
    "AWS_ACCESS_KEY_ID": "embedded",
    "AWS_SECRET_ACCESS_KEY": "embedded",
    "AWS_DEFAULT_REGION": REGION,
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "MOTO_EC2_LOAD_DEFAULT_AMIS": "false",
}


@contextmanager
def sealed_environment() -> Iterator[None]:
    """Replaces the AWS variables in the environment, which moto's own boto3 sessions read."""
    prefixes = ("AWS_", "BOTO", "MOTO_", "POWERTOOLS_")
    with patch.dict(os.environ):
        for name in [name for name in os.environ if name.startswith(prefixes)]:
            del os.environ[name]
        os.environ.update(_SEALED)
        yield


def clients_for(endpoint: str) -> Aws:
    # The timeout is long because requests share one lock, and moto imports a service on first use.
    config = Config(proxies={}, inject_host_prefix=False, read_timeout=60)
    return Aws(Session("embedded", "embedded", region_name=REGION), endpoint, config)
