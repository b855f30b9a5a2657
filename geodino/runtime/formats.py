"""The name and current version of every stored format.

Raise a version when a reader of the previous one would misread the file. The format's reader
migrates earlier versions, which `Format.check_version` returns to it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

from geodino.errors import GeoDinoError

NAME_KEY = "geodino_format"
VERSION_KEY = "geodino_format_version"

FORMATS: list["Format"] = []
"""In order of definition, which is the order in which `legacy_keys` are tried."""


@dataclass(frozen=True)
class Format:
    """A kind of file that Geo-DINO writes. Defining one adds it to `FORMATS`.

    Attributes:
        name: Stored in every file, so it never changes.
        version: The version that is written, and the latest that is read.
        legacy_keys: The keys that together identify a file of release 0.1, which stored no name.
            The first holds the version.
        csv_header: A regular expression for the whole first line of its CSV form, which has no
            room for metadata.
    """

    name: str
    version: int = 1
    legacy_keys: tuple[str, ...] = ()
    csv_header: str | None = None

    def __post_init__(self) -> None:
        FORMATS.append(self)

    @property
    def attributes(self) -> dict[str, Any]:
        """The entries for a Dataset's `attrs` or a JSON header."""
        return {NAME_KEY: self.name, VERSION_KEY: self.version}

    @property
    def marker(self) -> str:
        """The text for a metadata field of an image, or of a GeoJSON, GeoTIFF or GRIB2 file."""
        return f"{NAME_KEY}={self.name};version={self.version}"

    def check_version(self, attributes: Mapping[Any, Any], source: str | Path) -> int:
        """Check that a file has this format, in a version that can be read.

        Args:
            attributes: The file's global attributes or JSON header.
            source: The file's name, for error messages.

        Returns:
            The file's version, from 1 to `self.version`.
        """
        found = identify_format(attributes)
        if found != self:
            actual = f"a Geo-DINO {found.name} file, " if found else ""
            raise GeoDinoError(
                f"{source} is {actual}not a Geo-DINO {self.name} file; check the path."
            )
        version = attributes.get(VERSION_KEY if NAME_KEY in attributes else self.legacy_keys[0])
        if not isinstance(version, Integral) or not 1 <= int(version) <= self.version:
            raise GeoDinoError(
                f"{source} has {self.name} format version {version}, and the latest supported is "
                f"{self.version}; open it with a newer Geo-DINO."
            )
        return int(version)


def identify_format(attributes: Mapping[Any, Any]) -> Format | None:
    """Return the format that global attributes or a JSON header declare, or None."""
    if NAME_KEY in attributes:
        matches = (each for each in FORMATS if each.name == str(attributes[NAME_KEY]))
    else:
        keys = set(attributes)
        matches = (each for each in FORMATS if each.legacy_keys and keys >= set(each.legacy_keys))
    return next(matches, None)


FORECAST = Format("forecast", legacy_keys=(VERSION_KEY, "model_hash"))
FIGURE = Format("figure")
HINDCAST = Format("hindcast")

# Which columns a table has depends on the truth and the method. Any other column is a user's.
_SCORE_COLUMNS = (
    r"(,((persistence_)?(r?mse|mae|crps|brier_score|separation_km)|skill|direction_error"
    r"|(rmse|energy|extreme_speed|spread_error|brier|separation)_ratio|normalised_rmse_score"
    r"|within_std(_smallest|_middle|_largest)?|coverage|samples|trajectory_count"
    r"|effective_resolution_km|truth|persistence_of|starts|blocks)(_low|_high)?){10,}"
)
SWEEP = Format(
    "sweep",
    legacy_keys=("geodino_scores_version", "first_start"),
    csv_header="forecaster,sampling,density,lead" + _SCORE_COLUMNS,
)
VERIFICATION = Format(
    "verification",
    legacy_keys=("geodino_scores_version",),
    csv_header="(truth,)?lead" + _SCORE_COLUMNS,
)

DOWNLOAD = Format("download", legacy_keys=("geodino_download_version",))

DAILY_OUTLOOK = Format("daily outlook")
DAILY_RUN = Format("daily run", version=2, legacy_keys=("format_version", "caught_up"))
DAILY_OBSERVATIONS = Format("daily observations", legacy_keys=("geodino_observations_version",))

OCEAN_WEIGHTS = Format("ocean weights", version=2, legacy_keys=("version", "core"))

FIELD_WEIGHTS = Format("field weights", version=2, legacy_keys=("version", "network"))
SIMULATION = Format("simulation", legacy_keys=(VERSION_KEY, "recipe"))
BENCHMARK_RUN = Format("benchmark run", version=2, legacy_keys=(VERSION_KEY, "benchmark"))
BENCHMARK_TABLE = Format(
    "benchmark table",
    csv_header=r"model,split,(step,relative_l2,mse,correlation"
    r"|relative_l2_1,(\w+,)+optimiser_steps,batch,learning_rate,weights)",
)
FIELD_VERIFICATION = Format(
    "field verification",
    csv_header="variable,step,forecast_period,samples,rmse,persistence_rmse,rmse_ratio,relative_l2",
)
FIELD_FORECAST = Format("field forecast", legacy_keys=(VERSION_KEY, "periodic", "model"))
FDS_CASE = Format("FDS case", legacy_keys=(VERSION_KEY, "periodic"))

SITE = Format(
    "site",
    csv_header=r"time,latitude,longitude,speed_m_s,[\w,]+,direction_q95_deg"
    r"(,threshold_m_s,exceedance_probability,cumulative_exceedance_probability)?",
)
ROUTE = Format("route", csv_header=r"time,waypoint,latitude,longitude,[\w,]+,time_gained_q95_h")
DRIFT = Format("drift")
EDDIES = Format("eddies", csv_header=r"time,track,polarity,[\w,]+,position_std_km")
EXPORT = Format(
    "export",
    csv_header=r"time,latitude,longitude,\w+_m_s,\w+_m_s,(\w+_m,)?speed_m_s,direction_towards_deg"
    r"(,\w+_std_m(_s)?)*(,exceedance_probability)?",
)
