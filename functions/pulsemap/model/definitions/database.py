"""Redis, Postgres and MySQL checks, which log in and can tell a primary from a replica."""

from abc import abstractmethod
from collections.abc import Set
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationInfo, model_validator

from pulsemap.model.base import Invalid
from pulsemap.model.definitions.base import OptionalTlsCheck
from pulsemap.model.duration import Duration
from pulsemap.model.fields import Lower, matching
from pulsemap.model.health import Reason
from pulsemap.model.secret import Secret, SecretRef

Role = Literal["primary", "replica"]


def _not_plain_text(value: object) -> object:
    if not isinstance(value, dict | Secret):
        hint = "Put it in Secrets Manager, and write {secretRef: {name: ..., key: password}}."
        raise Invalid("a password is never written in a manifest", hint)
    return value


def _as_text(value: object) -> object:
    return str(value).lower() if isinstance(value, int | float) else value


Value = Annotated[str, BeforeValidator(_as_text, json_schema_input_type=str | float | bool)]
Password = Annotated[Secret, BeforeValidator(_not_plain_text)]
# A NUL would end the name early, and begin another field of the login.
Identifier = Annotated[
    str, matching(r"[^\x00-\x1f]{1,128}", "a name", "Use up to 128 characters on one line.")
]

_IDENTIFIER: TypeAdapter[str] = TypeAdapter(Identifier, config={"defer_build": True})


def _name_or_secret(value: object, info: ValidationInfo) -> object:
    """Picks the union's member first, so that an error describes only that member."""
    if isinstance(value, dict | Secret):
        return Secret.model_validate(value, context=info.context)
    return _IDENTIFIER.validate_python(value, context=info.context)


User = Annotated[Identifier | Secret, BeforeValidator(_name_or_secret)]


class DatabaseCheck(OptionalTlsCheck):
    password: Password | None = None
    role: Annotated[Role, Lower] | None = None

    @property
    @abstractmethod
    def account(self) -> str | Secret | None:
        """The name to log in with."""

    @property
    def denials(self) -> Set[Reason]:
        """A primary that is starting up refuses work too, so `not_serving` is no denial."""
        return {Reason.ROLE} if self.role else {Reason.BODY}

    @property
    def secrets(self) -> list[SecretRef]:
        own = (each for each in (self.account, self.password) if isinstance(each, Secret))
        return [*super().secrets, *(each.secret_ref for each in own)]


class RedisCheck(DatabaseCheck):
    TYPE, PORT = "redis", 6379

    username: User | None = None

    @property
    def account(self) -> str | Secret | None:
        return self.username


class SqlCheck(DatabaseCheck):
    user: User
    database: Identifier | None = None
    query: str | None = Field(default=None, min_length=1)
    expect: Value | None = None
    max_lag: Duration | None = None

    @property
    def account(self) -> str | Secret:
        return self.user

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.expect is not None and self.query is None:
            raise Invalid("there is no query to compare this with", "Add one.", at=("expect",))
        if "\0" in (self.query or ""):
            raise Invalid("this holds a NUL character", "Remove it.", at=("query",))
        if self.max_lag and self.role == "primary":
            raise Invalid("a primary has no lag", "Remove it, or the role.", at=("maxLag",))
        return self


class PostgresCheck(SqlCheck):
    TYPE, PORT = "postgres", 5432


class MysqlCheck(SqlCheck):
    TYPE, PORT = "mysql", 3306
