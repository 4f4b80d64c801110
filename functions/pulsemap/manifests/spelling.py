"""Rewrites a document in a model's own spelling: its keys and enumerations, never its labels."""

from enum import Enum
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel

from pulsemap.manifests.located import Map, Seq
from pulsemap.model.base import fold


def respell(value: Any, annotation: Any) -> Any:
    """Respells `value`, in place where possible. What does not fit is left for the model."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return respell(value, arguments[0])
    if origin in (Union, UnionType):
        for member in arguments:
            value = respell(value, member)
        return value
    if origin is tuple:
        return _items(value, arguments[0])
    if origin is dict and isinstance(value, Map):
        value.update({key: respell(each, arguments[1]) for key, each in value.items()})
    elif origin is Literal:
        return spelt(value, arguments)
    elif isinstance(annotation, type) and issubclass(annotation, Enum):
        return spelt(value, [each.value for each in annotation])
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return _fields(value, annotation)
    return value


def spelt(value: Any, choices: Any) -> Any:
    """Returns the choice that `value` is a spelling of, or else `value`."""
    return next((each for each in choices if fold(each) == fold(str(value))), value)


def _items(value: Any, annotation: Any) -> Any:
    if isinstance(value, Map):  # HCL gives a block that appears only once as a mapping.
        block, value = value, Seq()
        value.add(block, block.line)
    if isinstance(value, list):
        value[:] = [respell(each, annotation) for each in value]
    return value


def _fields(value: Any, model: type[BaseModel]) -> Any:
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], Map):
        value = value[0]  # Crossplane's v1beta1 wraps an object in a list.
    if not isinstance(value, Map):
        return value
    fields = {fold(name): field for name, field in model.model_fields.items()}
    for key in list(value):
        field = fields.get(fold(key))
        # A second spelling of the same key is left as it is, so that the model refuses it.
        if field and field.alias and (key == field.alias or field.alias not in value):
            value.lines[field.alias] = value.lines.get(key, value.line)
            value[field.alias] = respell(value.pop(key), field.annotation)
    return value
