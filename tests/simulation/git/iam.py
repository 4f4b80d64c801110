"""IAM and STS for a stack whose rights are all by tag, by zone or by role."""

from tests.simulation.aws import error

ROLE, EXTERNAL_ID = "arn:aws:iam::123456789012:role/theirs", "shop"
TAG = {"pulsemap:managed-by": "Pulsemap"}

_OURS = ("dynamodb", "sqs", "scheduler", "events", "sns", "sts")
_SINKS = ("servicediscovery", "elb", "elbv2", "route53")
_UNLIMITED = "describe", "list_tags"
_HOUR = 3600


class Iam:
    def __init__(self, rig, needs_role):
        self.rig, self.needs_role = rig, needs_role
        self.is_granted = True  # Whether the sinks have their tag, and the role its trust.
        self.revokes = False  # Whether a role that is withdrawn also loses its sessions.
        self._sessions = []  # When each began.
        self.grant(True)

    def grant(self, is_granted, tags=None):
        self.is_granted = is_granted
        for sink in self.rig.sinks if not self.needs_role else ():
            sink.tags = TAG if is_granted else tags or {}

    def assume_role(self, RoleArn, ExternalId=None, **_):
        if not self.is_granted or (RoleArn, ExternalId) != (ROLE, EXTERNAL_ID):
            raise error("AccessDenied", operation="AssumeRole")
        self._sessions.append(self.rig.time.now)
        keys = dict.fromkeys(("AccessKeyId", "SecretAccessKey"), "simulated")
        return {"Credentials": keys | {"SessionToken": len(self._sessions)}}

    def permit(self, service, operation, token):
        if service in _OURS:
            return
        if self.needs_role:
            self.rig.observer.require(token, f"{operation} was called in the wrong account")
            has_expired = self.rig.time.now - self._sessions[token - 1] > _HOUR
            self.rig.observer.require(not has_expired, "credentials were used after their hour")
            if self.revokes and not self.is_granted:
                raise error("AccessDenied")
        elif service in _SINKS and not (self.is_granted or operation.startswith(_UNLIMITED)):
            raise error("AccessDenied")
