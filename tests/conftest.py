import functools
import gc
import os

import botocore.session
import pytest
from hypothesis import settings

from pulsemap.model.base import Model
from tests.support import revisions
from tests.support.cloud import Cloud
from tests.support.programs import DnsServer
from tests.support.servers import Servers
from tests.support.world import open_world

# No test may find a real account, a metadata endpoint, a proxy, or the terminal's size.
for name in [name for name in os.environ if name.startswith(("AWS_", "COLUMNS", "LINES"))]:
    del os.environ[name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    CDK_DISABLE_CLI_TELEMETRY="true",
    CDK_DISABLE_VERSION_CHECK="true",
    SAM_CLI_TELEMETRY="0",
    NO_PROXY="127.0.0.1,localhost",
    no_proxy="127.0.0.1,localhost",
)

# Each test has a session of its own. They can all share the parsed service models.
botocore.session.create_loader = functools.cache(botocore.session.create_loader)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


Model.revised = revisions.revised

SLOW_FOLDERS = ("infra", "databases", "dashboard", "pipeline")  # `make unit` does not import them.


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("e2e"):
            continue
        if item.path.parent.name in SLOW_FOLDERS or "world" in item.fixturenames:
            item.add_marker(pytest.mark.integration)
    # The longest files go first, so that the workers finish together.
    items.sort(key=lambda item: item.path.parent.name not in ("infra", "simulation"))
    gc.freeze()  # No later collection searches the imported modules.


@pytest.fixture
def servers():
    with Servers() as started:
        yield started


@pytest.fixture
def stack():
    """A module overrides this to give the embedded AWS its arguments."""
    return {}


@pytest.fixture
def world(stack):
    with open_world(**stack) as opened:
        yield opened


@pytest.fixture
def cloud(world):
    return Cloud(world.aws.client, world.undo)


@pytest.fixture
def dns(servers):
    """A real DNS server, which starts when it is given records to serve."""
    return DnsServer(servers)


@pytest.fixture
def site(world):
    """Four healthy servers, in a Cloud Map service, a classic ELB and a target group."""
    world.open_shop(4)
    return world
