"""The base of every part of a specification: frozen, strict about keys, plain in its errors."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from jm_bayes.errors import InputError, suggest


class Part(BaseModel):
    """A validated, immutable piece of a model. Faults raise ``InputError``."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise InputError(_explain(error)) from None

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, fields: Any) -> Any:
        if isinstance(fields, dict):
            for key in fields:
                if key not in cls.model_fields:
                    raise InputError(f"Unknown key {key!r}. {suggest(key, cls.model_fields)}")
        return fields

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some fields changed."""
        return type(self)(**{**dict(self), **changes})


def choose(what: str, value: str, known: tuple[str, ...]) -> str:
    """``value`` as it is spelt in ``known``, whatever its letter case."""
    name = value.strip().lower()
    if name not in known:
        raise InputError(f"Unknown {what} {value!r}. {suggest(value, known)}")
    return name


def as_tuple(value: Any) -> Any:
    """Let one item stand for a list of one."""
    return (value,) if isinstance(value, str | int | float | dict | Part) else value


def undot(value: Any) -> Any:
    """Rejoin column names such as ``Y.t0``, which TOML reads as a table within a table."""
    if not isinstance(value, dict):
        return value
    flat: dict[str, Any] = {}
    for key, item in value.items():
        if isinstance(item, dict) and item:
            flat |= {f"{key}.{rest}": leaf for rest, leaf in undot(item).items()}
        else:
            flat[key] = item
    return flat


def _explain(error: ValidationError) -> str:
    fault = error.errors()[0]
    place = " ".join(str(key + 1 if isinstance(key, int) else key) for key in fault["loc"])
    if fault["type"] == "missing":
        return f"The key {place!r} is required."
    if fault["type"] == "value_error":
        message = str(fault["ctx"]["error"])
    else:
        message = f"{fault['msg']}, not {fault['input']!r}."
    return f"{place}: {message}" if place else message
