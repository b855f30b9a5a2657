"""The methods of `Dataset.geodino` that derive a product from a forecast."""

from pathlib import Path
from typing import TYPE_CHECKING

import xarray as xr

from geodino.accessor.base import BaseAccessor

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from geodino.ocean.products.quantities import TimeLike
    from geodino.ocean.products.waypoints import Waypoints
    from geodino.runtime.paths import Paths


class ProductMethods(BaseAccessor):
    def extract_site(
        self, latitude: float, longitude: float, threshold: float | str | None = None
    ) -> xr.Dataset:
        """Interpolate the current at one position, with its uncertainty.

        Args:
            latitude: In degrees north.
            longitude: In degrees east.
            threshold: A speed, in m/s or as in "1.5kn", whose exceedance probability is added.

        Returns:
            Velocity and speed (m/s), direction (towards, degrees true) and quantiles, on `time`.
        """
        from geodino.ocean.products.site import extract_site

        return extract_site(self._dataset, latitude, longitude, threshold)

    def extract_route(
        self, waypoints: "Waypoints", speed: float | str = "14kn", depart: "TimeLike | None" = None
    ) -> xr.Dataset:
        """Interpolate the current along a route, at the times when a vessel passes.

        Args:
            waypoints: A CSV or GPX file, a DataFrame, or (latitude, longitude) pairs.
            speed: The vessel's speed through water, in m/s or as in "14kn".
            depart: The time at the first waypoint; by default the forecast's start.

        Returns:
            Set (degrees true), drift (m/s) and hours gained, with quantiles, on `point`.
        """
        from geodino.ocean.products.route import extract_route

        return extract_route(self._dataset, waypoints, speed=speed, depart=depart)

    def simulate_drift(
        self,
        latitude: "ArrayLike",
        longitude: "ArrayLike",
        days: float | None = None,
        time: "TimeLike | None" = None,
        wind: "xr.Dataset | Paths | None" = None,
        windage: float | None = None,
        *,
        backward: bool = False,
        samples: int | None = None,
        seed: int = 0,
        skip_invalid: bool = False,
    ) -> xr.Dataset:
        """Advect floating objects with the current.

        Args:
            latitude: Of one object or an array of them, in degrees north.
            longitude: In degrees east.
            days: The duration; by default to the end of the forecast.
            time: When the objects are at those positions; by default the forecast's start.
            wind: The 10 m wind, as a Dataset or files.
            windage: The fraction of `wind` that is added to the current; by default 0.03.
            backward: Integrate backward in time, by default from the end of the forecast.
            samples: The perturbed particles for each object, which carry its uncertainty.
            seed: The seed of their perturbations.
            skip_invalid: Return NaN for an object on land or outside the forecast.

        Returns:
            Hourly `latitude`, `longitude` and `status` on ([member,] trajectory, time).
        """
        from geodino.ocean.products.drift import simulate_drift

        return simulate_drift(
            self._dataset,
            latitude,
            longitude,
            days=days,
            time=time,
            wind=wind,
            windage=windage,
            backward=backward,
            samples=samples,
            seed=seed,
            skip_invalid=skip_invalid,
        )

    def detect_eddies(self, min_amplitude: float = 0.02) -> xr.Dataset:
        """Detect each day's eddies, and link them into tracks.

        Args:
            min_amplitude: The least height difference between centre and outline, in m.

        Returns:
            Centre, polarity, amplitude (m), radius (km), swirl speed (m/s) and outline, on `eddy`.
        """
        from geodino.ocean.products.eddies import detect_eddies

        return detect_eddies(self._dataset, min_amplitude)

    def compute_exceedance_probability(self, threshold: float | str) -> xr.DataArray:
        """Return maps of the probability of a speed over `threshold`: m/s, or as in "1.5kn"."""
        from geodino.ocean.products.probability import compute_exceedance_probability

        return compute_exceedance_probability(self._dataset, threshold)

    def export(
        self,
        path: str | Path,
        *,
        member: int | None = None,
        threshold: float | str | None = None,
        overwrite: bool = False,
    ) -> None:
        """Write the forecast for a chart plotter, a GIS or a spreadsheet.

        Args:
            path: Ends in .grb2, .tif or .csv.
            member: The ensemble member to write; by default the mean.
            threshold: A speed whose exceedance probability is added to a GeoTIFF or CSV.
            overwrite: Also replace a file that is not a Geo-DINO export.
        """
        from geodino.ocean.products.export import export_forecast

        export_forecast(
            self._dataset, path, member=member, threshold=threshold, overwrite=overwrite
        )
