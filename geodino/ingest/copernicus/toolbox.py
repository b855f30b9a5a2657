"""The calls to the `copernicusmarine` toolbox, and the translation of its errors."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any

import copernicusmarine
import pandas as pd
import requests
from botocore.exceptions import BotoCoreError, ClientError

from geodino.errors import GeoDinoError
from geodino.ingest.copernicus.credentials import (
    LOGIN_INSTRUCTIONS,
    Credentials,
    redact_credentials,
)
from geodino.ingest.copernicus.request import NotYetPublished

logger = logging.getLogger(__name__)

_ERROR_MESSAGES: dict[Any, str] = {
    copernicusmarine.InvalidUsernameOrPassword: (
        f"Copernicus refused the user name or password; {LOGIN_INSTRUCTIONS}."
    ),
    copernicusmarine.CouldNotConnectToAuthenticationSystem: (
        "The Copernicus login service is unreachable or out of order; "
        "check the connection to auth.marine.copernicus.eu, or try later."
    ),
    copernicusmarine.DatasetVersionNotFound: "{detail} Leave the version off the ID.",
    copernicusmarine.VariableDoesNotExistInTheDataset: "{dataset}: {detail} Use a DUACS product.",
    (copernicusmarine.NoServiceAvailable, copernicusmarine.ServiceNotAvailable): (
        "Copernicus offers no subsets of {dataset}; "
        "fetch its files with `copernicusmarine get`, and give them as --input."
    ),
    (requests.RequestException, BotoCoreError, ClientError): (
        "The Copernicus catalogue or data store did not deliver {dataset} ({detail}); "
        "check the connection, or try later."
    ),
    Exception: "The Copernicus toolbox failed on {dataset} ({kind}: {detail}); try later.",
}


class DatasetNotListed(GeoDinoError):
    """The catalogue does not list the dataset: it is unknown or retired."""


class OutsideCoverage(GeoDinoError):
    """The request lies wholly outside the dataset, as a polar box does for a 66° orbit."""


@dataclass(frozen=True)
class DatasetMetadata:
    """The catalogue entry of one version of a dataset."""

    dataset: str
    version: str
    doi: str | None
    variables: tuple[str, ...]
    has_tracks: bool
    first_day: pd.Timestamp
    last_day: pd.Timestamp

    @property
    def versioned_id(self) -> str:
        return f"{self.dataset}_{self.version}"


def fetch_metadata(dataset: str) -> DatasetMetadata:
    """Look up the current version of `dataset`, or the one that the ID ends with (`_202506`)."""
    name = re.sub(r"_\d{6}$", "", dataset)
    with translate_errors(dataset):
        entry = _fetch_catalogue_entry(name, all_versions=name != dataset)
        version = entry.get_version(dataset.removeprefix(name).lstrip("_"))
        part = version.get_part(None)
        service = next((service for service in part.services if service.service_format), None)
        if service is None:
            raise copernicusmarine.NoServiceAvailable
        time = part.get_coordinates()["time"][0]
    if part.retired_date:
        logger.warning("Copernicus will retire %s on %s.", name, part.retired_date[:10])
    days = [
        _parse_catalogue_day(value)
        for value in time.values or (time.minimum_value, time.maximum_value)
    ]
    return DatasetMetadata(
        dataset=name,
        version=version.label,
        doi=entry.digital_object_identifier,
        variables=tuple(variable.short_name for variable in service.variables),
        has_tracks=service.service_format == "sqlite",
        first_day=min(days),
        last_day=max(days),
    )


def _fetch_catalogue_entry(name: str, all_versions: bool) -> Any:
    """Find a dataset in whichever of the service's two catalogues responds."""
    try:
        catalogue = copernicusmarine.describe(
            dataset_id=name,
            show_all_versions=all_versions,
            raise_on_error=True,
            disable_progress_bar=True,
        )
    except requests.RequestException:
        # `describe` fails if either catalogue does, even without `raise_on_error`. The look-up
        # behind `open_dataset` needs only one, but is not exported.
        with suppress(Exception):
            from copernicusmarine.catalogue_parser.catalogue_parser import get_dataset_metadata
            from copernicusmarine.core_functions import marine_datastore_config

            config = marine_datastore_config.get_config_and_check_version_subset(staging=False)
            if entry := get_dataset_metadata(name, config, raise_on_error=False):
                return entry
        raise
    return catalogue.products[0].datasets[0]


def relay_update_request(record: logging.LogRecord) -> bool:
    """Pass on the toolbox's request to update it. Its other records may hold the user name."""
    if "Please update." in (message := record.getMessage()):
        _warn_once(message)
    return True


_warn_once = cache(logger.warning)
logging.getLogger("copernicusmarine").addFilter(relay_update_request)


def build_subset_arguments(
    metadata: DatasetMetadata, days: pd.DatetimeIndex, credentials: Credentials
) -> dict[str, Any]:
    """Return the arguments of every download. With `credentials` among them, none can prompt."""
    return {
        "dataset_id": metadata.dataset,
        "dataset_version": metadata.version,
        "start_datetime": days[0].isoformat(),
        "end_datetime": f"{days[-1]:%Y-%m-%d}T23:59:59",
        "raise_if_updating": True,
        **asdict(credentials),
    }


@contextmanager
def translate_errors(dataset: str, credentials: Credentials | None = None) -> Iterator[None]:
    """Re-raise any toolbox exception as a `GeoDinoError` that contains no credentials."""
    try:
        yield
    except GeoDinoError:
        raise
    except Exception as error:  # the toolbox's errors share no other base
        raise _translate_error(
            error, dataset, redact_credentials(str(error), credentials)
        ) from None


def _translate_error(error: Exception, dataset: str, detail: str) -> GeoDinoError:
    if isinstance(error, copernicusmarine.DatasetUpdating):
        return NotYetPublished(f"Copernicus is updating {dataset}; try again in an hour.")
    if isinstance(error, copernicusmarine.CoordinatesOutOfDatasetBounds):
        return OutsideCoverage(f"{dataset}: {detail}; move the box or period.")
    if isinstance(error, copernicusmarine.DatasetNotFound):
        return DatasetNotListed(
            f"Copernicus does not list {dataset}, which may have been retired; "
            "give a current dataset ID from data.marine.copernicus.eu as the product."
        )
    message = next(text for kinds, text in _ERROR_MESSAGES.items() if isinstance(error, kinds))
    return GeoDinoError(message.format(dataset=dataset, detail=detail, kind=type(error).__name__))


def _parse_catalogue_day(value: Any) -> pd.Timestamp:
    """Return the UTC day of ISO text, or of milliseconds since 1970."""
    unit = None if isinstance(value, str) else "ms"
    return pd.to_datetime(value, unit=unit, utc=True).tz_localize(None).normalize()
