import base64
import json
import os
import subprocess
import time
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import parse_qs

import pytest
from boto3 import Session

from pulsemap.aws import Aws
from pulsemap.probes.account import Account
from pulsemap.probes.clusters import eks_token

AWS = Path(__file__).parents[2] / ".venv/awscli/bin/aws"


@pytest.mark.parametrize(
    ("region", "session_token"), [("us-east-1", None), ("eu-west-1", "a/b+c=")]
)
def test_the_token_is_the_one_that_the_aws_cli_signs(monkeypatch, region, session_token):
    """Signing sends nothing anywhere."""
    keys = {"AWS_SESSION_TOKEN": session_token} if session_token else {}
    command = [AWS, "--region", region, "eks", "get-token", "--cluster-name", "prod"]
    printed = subprocess.run(command, env=os.environ | keys, capture_output=True, check=True).stdout
    theirs = json.loads(printed)["status"]["token"]

    query = parse_qs(base64.urlsafe_b64decode(theirs.partition(".")[2] + "==").decode())
    then = datetime.strptime(query["X-Amz-Date"][0], "%Y%m%dT%H%M%SZ").replace(tzinfo=UTC)
    monkeypatch.setattr("botocore.auth.get_current_datetime", lambda: then)
    aws = Aws(Session("testing", "testing", session_token))
    assert eks_token(Account(lambda: aws, "", time.time), "prod", region) == theirs
