"""Has `Model.revised` check its arguments, which neither mypy nor pydantic sees in production."""

from functools import cache

from pydantic import TypeAdapter

from pulsemap.model.base import Model

_unchecked = Model.revised


@cache
def _validator(model, name):
    model.model_rebuild()
    return TypeAdapter(model.model_fields[name].annotation).validate_python


def revised(self, **fields):
    for name, value in fields.items():
        if type(value) is not type(old := getattr(self, name)) or (
            isinstance(value, tuple | dict) and value is not old
        ):
            valid = _validator(type(self), name)(value)
            assert valid == value, f"{type(self).__name__}.{name} cannot be {value!r}"
    return _unchecked(self, **fields)
