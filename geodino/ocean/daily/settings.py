"""The daily job's configuration."""

import os
import re
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal, Self

from platformdirs import user_data_path
from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    PositiveFloat,
    ValidationInfo,
    model_validator,
)

from geodino.errors import GeoDinoError
from geodino.geo.regions import Box, resolve_box
from geodino.ingest.copernicus import TIMEOUT_MINUTES, check_product
from geodino.ocean.inference.options import MAX_DAYS, MAX_MEMBERS, ForecastOptions
from geodino.ocean.products.quantities import parse_speed
from geodino.runtime.config import ConfigPath
from geodino.runtime.hashing import hash_json

type Export = Literal["grib2", "geotiff", "csv"]
type Units = Literal["knots", "m/s"]

EXPORT_SUFFIXES: dict[Export, str] = {"grib2": ".grb2", "geotiff": ".tif", "csv": ".csv"}


def _parse_threshold(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError(f'got {value!r}; give a number in m/s, or text such as "1.5 kn"')
    try:
        return parse_speed(value)
    except GeoDinoError as error:
        raise ValueError(str(error)) from error


def _list_default_exports() -> list[Export]:
    return ["grib2"] if find_spec("eccodes") else []


class Site(BaseModel):
    """A `[[regions.NAME.sites]]` table. Positions are in degrees, and `threshold` is in m/s."""

    name: str = Field(min_length=1)
    latitude: float = Field(ge=-90, le=90, strict=True)
    longitude: float = Field(ge=-180, le=360, strict=True)
    threshold: Annotated[float, BeforeValidator(_parse_threshold)] | None = None


class Region(BaseModel):
    """A `[regions.NAME]` table. Without a bbox, NAME is one of the built-in regions."""

    title: str | None = None
    bbox: tuple[float, float, float, float] | None = None
    product: str = "maps"
    input: ConfigPath | None = None  # a directory, instead of Copernicus
    variables: dict[str, str] | None = None
    mdt: ConfigPath | None = None
    sites: list[Site] = []

    def get_box(self, name: str) -> Box:
        """Return the configured box, named `name`."""
        box = resolve_box(bbox=self.bbox) or resolve_box(name)
        assert box
        return replace(box, name=name)

    def get_title(self, name: str) -> str:
        """Return `title`, or else `name` in title case."""
        return self.title or name.replace("-", " ").title().replace(" Of ", " of ")

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        if self.input and "product" in self.model_fields_set:
            raise ValueError("both input and product are set; keep one")
        if not self.input and (self.variables or self.mdt):
            raise ValueError("variables and mdt describe your own files; set input too")
        return self


class DailyConfig(BaseModel):
    """The whole file. docs/daily.md describes each key."""

    output: ConfigPath
    archive: ConfigPath = Path()  # validation derives the default
    regions: dict[str, Region] = Field(min_length=1)
    title: str = "Surface current forecasts"
    units: Units = "knots"
    days: int = Field(ForecastOptions.days, ge=1, le=MAX_DAYS, strict=True)
    members: int = Field(ForecastOptions.members, ge=0, le=MAX_MEMBERS, strict=True)
    exports: list[Export] = Field(default_factory=_list_default_exports)
    catch_up_days: int = Field(14, ge=0, le=366, strict=True)
    keep_days: int | None = Field(None, le=36500, strict=True)  # None: keep everything
    max_age_days: int = Field(5, ge=0, strict=True)
    timeout_minutes: PositiveFloat = Field(TIMEOUT_MINUTES, validation_alias="deadline_minutes")
    model: ConfigPath | None = None
    device: str = ForecastOptions.device
    scheduler: str | None = None

    @model_validator(mode="after")
    def _validate_settings(self, info: ValidationInfo) -> Self:
        if self.keep_days is not None and self.keep_days < self.days:
            raise ValueError(
                f"keep_days = {self.keep_days} would delete forecasts before they are scored; "
                f"give {self.days} or more"
            )
        if "archive" not in self.model_fields_set:
            self.archive = self._get_default_archive((info.context or {}).get("directory", Path()))
        if self.archive.resolve().is_relative_to(self.output.resolve()):
            raise ValueError(
                f"archive ({self.archive}) is inside output, which is served; set it elsewhere"
            )
        for name, region in self.regions.items():
            try:
                self._check_region(name, region)
                _check_sites(region.sites, region.get_box(name))
            except GeoDinoError as error:
                raise ValueError(f"regions.{name}: {error}") from error
        return self

    def _get_default_archive(self, config_directory: Path) -> Path:
        """Not a sibling of `output`, which can be a subdirectory of a web server's root."""
        output = self.output.resolve()
        name = f"{output.name}-archive"
        if (config_directory / name).is_dir() or (
            os.access(config_directory, os.W_OK) and not config_directory.is_relative_to(output)
        ):
            return config_directory / name
        return user_data_path("geodino") / f"{name}-{hash_json(str(output))}"

    def _check_region(self, name: str, region: Region) -> None:
        if not re.fullmatch(r"[a-z0-9][a-z0-9_-]*", name):
            raise GeoDinoError(
                "The name becomes a directory's; use only a-z, 0-9, - and _, and set a title."
            )
        check_product(region.product)
        if region.input and self.is_result(region.input):
            raise GeoDinoError(f"input ({region.input}) is among the job's own results; move it.")

    def is_result(self, path: Path) -> bool:
        """Whether `path` is in a region's directory of `output` or `archive`."""
        return any(
            path.resolve().is_relative_to((root / name).resolve())
            for root in (self.output, self.archive)
            for name in self.regions
        )


def _check_sites(sites: list[Site], box: Box) -> None:
    names = [site.name for site in sites]
    for site in sites:
        if names.count(site.name) > 1:
            raise GeoDinoError(f"Two sites are named {site.name!r}; rename one.")
        is_in_longitudes = (site.longitude - box.west) % 360 <= box.east - box.west
        if not (is_in_longitudes and box.south <= site.latitude <= box.north):
            raise GeoDinoError(
                f"The site {site.name!r} (latitude {site.latitude:g}, longitude "
                f"{site.longitude:g}) is outside the region ({box}); correct its position."
            )
