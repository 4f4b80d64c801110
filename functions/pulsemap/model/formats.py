"""How a field is added without keeping the release before from reading the table.

CloudFormation runs the release before when a deploy fails, so that release must be able to open
everything that a user has stored without using a new feature.
"""

from typing import Any, TypeVar

from pydantic import Field, SerializationInfo, SerializerFunctionWrapHandler, WrapSerializer

T = TypeVar("T")


def added(default: T) -> T:
    """Declares a field that format 1 lacks. It is not stored while it has its default."""
    return Field(default=default, exclude_if=lambda value: value == default)


def needs_format(version: int) -> WrapSerializer:
    """Annotates an `added` setting, which an earlier release must not ignore.

    An item that holds the setting is stored in this format, so that release asks for an upgrade.
    """

    def note(value: Any, serialize: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
        if info.context is not None:
            info.context.add(version)
        return serialize(value)

    return WrapSerializer(note)
