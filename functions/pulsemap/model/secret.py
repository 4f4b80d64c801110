"""References to Secrets Manager. A secret's value is never part of a model."""

from typing import Annotated

from pydantic import model_validator

from pulsemap.model.base import Model
from pulsemap.model.fields import matching


class SecretRef(Model):
    name: Annotated[
        str,
        matching(r"[\w/+=.@:!-]{1,2048}", "a secret's name or ARN", "Write it like prod/token."),
    ]
    key: str | None = None  # The member to take, if the secret is a JSON object.


class Secret(Model):
    secret_ref: SecretRef

    @model_validator(mode="before")
    @classmethod
    def _takes_a_bare_reference(cls, data: object) -> object:
        return {"secretRef": data} if isinstance(data, dict) and "name" in data else data
