"""A record set's rights. CloudFormation does not create one, since it cannot be empty."""

from pulsemap_cdk.policies import HOSTED_ZONE, RECORD_ACTIONS
from pulsemap_cdk.sinks import SinkType

TYPE = SinkType(create=None, arn=HOSTED_ZONE, actions=RECORD_ACTIONS)
