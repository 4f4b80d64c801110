"""Where a sink or a source is, if that is not the stack's own account and region."""

from typing import Annotated, NamedTuple, Self

from pydantic import model_validator
from pydantic.alias_generators import to_camel

from pulsemap.model.base import Invalid, Model
from pulsemap.model.fields import Lower, is_token, matching

RoleArn = Annotated[
    str,
    matching(
        r"arn:[\w-]+:iam::\d{12}:role/[\w+=,.@/-]{1,576}",
        "a role's ARN",
        "It looks like arn:aws:iam::123456789012:role/pulsemap.",
    ),
]
ExternalId = Annotated[
    str,
    matching(
        r"[\w+=,.@:/-]{2,1224}", "an external id", "Use 2 or more letters, digits and +=,.@:/-"
    ),
]
Region = Annotated[
    str, Lower, matching(r"[a-z]{2,4}(-[a-z]+)+-\d{1,2}", "a region", "Write it like eu-west-1.")
]


class Place(NamedTuple):
    """An account and a region. An empty part is unknown, or else is the stack's own."""

    account: str = ""
    region: str = ""

    def qualified(self, name: str) -> str:
        """Returns an id for a name that AWS keeps unique only within this place."""
        return ":".join((name, *self)) if any(self) else name


def unqualified(id_: str) -> str:
    """Returns the name in such an id. No load balancer or group has a colon in its name."""
    return id_.partition(":")[0]


class Location(Model):
    """The fields of a spec that say how its resource is reached."""

    role_arn: RoleArn | None = None
    external_id: ExternalId | None = None
    region: Region | None = None

    @property
    def location(self) -> "Location":
        """These fields alone, without the rest of the spec."""
        return Location.model_construct(**{e: getattr(self, e) for e in Location.model_fields})

    @property
    def account(self) -> str | None:
        """The role's account. During a synth it may be a token."""
        arn = self.role_arn
        return arn if arn is None or is_token(arn) else arn.split(":")[4]

    def place_from(self, home: Place) -> Place:
        """Returns where this is, without the parts that it shares with the stack at `home`."""
        given = zip((self.account, self.region), home, strict=True)
        return Place(*(part if part and part != own else "" for part, own in given))

    def refuse_location(self, why: str, *fields: str) -> None:
        for field in (each for each in fields if getattr(self, each)):
            raise Invalid(why, "Remove it.", at=(to_camel(field),))

    @model_validator(mode="after")
    def _external_id_has_a_role(self) -> Self:
        if self.external_id and not self.role_arn:
            cause = "an external id is sent only when a role is assumed"
            raise Invalid(cause, "Add roleArn, or remove it.", at=("externalId",))
        return self


HOME = Location.model_construct()
