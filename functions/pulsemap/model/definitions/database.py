"""Redis, Postgres and MySQL checks, which log in and can tell a primary from a replica."""

from collections.abc import Set
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from pulsemap.model.base import Invalid
from pulsemap.model.definitions.base import OptionalTlsCheck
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


class DatabaseCheck(OptionalTlsCheck):
    password: Password | None = None
    role: Annotated[Role, Lower] | None = None

    @property
    def asks_for_primary(self) -> bool:
        return self.role == "primary"

    @property
    def denials(self) -> Set[Reason]:
        """A primary that is starting up refuses work too, so `not_serving` is no denial."""
        return {Reason.ROLE} if self.role else {Reason.BODY}

    @property
    def secrets(self) -> list[SecretRef]:
        return [*super().secrets, *([self.password.secret_ref] if self.password else [])]


class RedisCheck(DatabaseCheck):
    TYPE, PORT = "redis", 6379

    username: Identifier | None = None


class SqlCheck(DatabaseCheck):
    user: Identifier
    database: Identifier | None = None
    query: str | None = Field(default=None, min_length=1)
    expect: Value | None = None

    @model_validator(mode="after")
    def _has_a_query_to_expect_from(self) -> Self:
        if self.expect is not None and self.query is None:
            raise Invalid("there is no query to compare this with", "Add one.", at=("expect",))
        if "\0" in (self.query or ""):
            raise Invalid("this holds a NUL character", "Remove it.", at=("query",))
        return self


class PostgresCheck(SqlCheck):
    TYPE, PORT = "postgres", 5432


class MysqlCheck(SqlCheck):
    TYPE, PORT = "mysql", 3306
