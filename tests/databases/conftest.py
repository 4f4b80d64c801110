import json
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from pulsemap.probes.account import Account
from tests.support.databases import PASSWORD, TLS
from tests.support.servers import probe


@pytest.fixture(scope="module")
def pairs():
    """Returns a primary and its replica, started on first use."""
    with ExitStack() as undo:
        started = {}

        def pair(kind):
            if kind not in started:
                started[kind] = (primary := kind(undo).start()), kind(undo).replicate(primary)
            return started[kind]

        yield pair


@pytest.fixture(params=[False, True], ids=["plain", "tls"])
def ask(request):
    def ask(server, password=PASSWORD, timeout=10, **check):
        secret = {"SecretString": json.dumps({"password": password})}
        aws = SimpleNamespace(secretsmanager=SimpleNamespace(get_secret_value=lambda **_: secret))
        check = server.login() | ({"tls": TLS} if request.param else {}) | check
        port = server.tls_port if request.param else server.port
        account = Account(lambda: aws, "", time.time)
        verdict = probe(port, account=account, timeout=timeout, **{server.TYPE: check})
        assert password not in verdict.output
        return verdict

    ask.uses_tls = request.param
    return ask
