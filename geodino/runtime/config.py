"""TOML configuration files, checked against a pydantic model."""

import tomllib
from os import PathLike
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ValidationError, ValidationInfo
from pydantic_core import ErrorDetails

from geodino.errors import GeoDinoError


def _resolve_relative_path(path: Path, info: ValidationInfo) -> Path:
    return (info.context or {}).get("directory", Path()) / path.expanduser()


ConfigPath = Annotated[Path, AfterValidator(_resolve_relative_path)]
"""A path in a configuration. A relative one is resolved against the file's directory."""


def load_config[Model: BaseModel](path: str | PathLike[str], model: type[Model]) -> Model:
    """Read a TOML file into a pydantic model.

    Args:
        path: The file, in UTF-8.
        model: The model's class. A key that it lacks, at any depth, raises GeoDinoError.
    """
    path = Path(path)
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return model.model_validate(
            table, extra="forbid", context={"directory": path.resolve().parent}
        )
    except OSError as error:
        raise GeoDinoError(f"Cannot read {path}: {error.strerror}; check the path.") from error
    except UnicodeDecodeError as error:
        raise GeoDinoError(f"{path} is not UTF-8 text; save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise GeoDinoError(f"{path} is not valid TOML: {error}; correct that line.") from error
    except ValidationError as error:
        raise GeoDinoError(f"{path}: {'; '.join(map(_describe_error, error.errors()))}.") from error


def _describe_error(details: ErrorDetails) -> str:
    key = ".".join(map(str, details["loc"]))
    if details["type"] == "extra_forbidden":
        return f"unknown key {key!r}, so check its spelling and its table"
    if details["type"] == "missing":
        return f"the key {key!r} is missing, so add it"
    message = details["msg"].removeprefix("Value error, ").rstrip(".")
    return f"{key}: {message}" if key else message
