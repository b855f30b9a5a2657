"""The methods of `Dataset.geodino` that forecast from observations."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import xarray as xr

from geodino.accessor.base import BaseAccessor
from geodino.errors import GeoDinoError
from geodino.ocean.inference.options import ForecastOptions

if TYPE_CHECKING:
    from geodino.ingest.times import DateLike
    from geodino.ingest.variable_names import Naming


class ForecastMethods(BaseAccessor):
    def forecast(
        self,
        region: str | None = None,
        *,
        bbox: Sequence[float] | None = None,
        density: float = ForecastOptions.density,
        sampling: str = ForecastOptions.sampling,
        seed: int = ForecastOptions.seed,
        date: "DateLike | None" = None,
        days: int = ForecastOptions.days,
        variables: "Naming | None" = None,
        mdt: str | Path | None = None,
        members: int = ForecastOptions.members,
        model: str | Path | None = None,
        device: str = ForecastOptions.device,
        scheduler: str | None = None,
        steps: int | None = None,
    ) -> xr.Dataset:
        """Forecast surface currents from these observations, or frames from these fields.

        Args:
            region: A named region, such as "kuroshio". Without it or `bbox`, the input's extent.
            bbox: West, east, south and north, in degrees.
            density: The fraction of each day's sea cells or points that is kept, in (0, 1].
            sampling: The pattern in which they are kept: "random", "fixed" or "tracks".
            seed: The seed of the sampling and of the ensemble.
            date: The start day; by default the input's last.
            days: The longest lead, 0 to 30.
            variables: Names that are not recognised, as in {"uo": "east", "vo": "north"}.
            mdt: A mean dynamic topography, in m, which makes anomalies absolute.
            members: The ensemble size, up to 100; 0 for a deterministic forecast.
            model: Weights from `geodino train`. Simulated flows and FDS fires need their own.
            device: "auto", "cpu", "cuda" or "mps".
            scheduler: The address of a dask scheduler; by default tiles run in local threads.
            steps: For fields only, the frames to forecast after the last; by default `days`.

        Returns:
            Velocities (m/s), any height (m) and their expected errors `<name>_std`, on
            ([member,] time, latitude, longitude) at leads 0 to `days`. For fields, the last
            frame and `steps` more, in the input's units.
        """
        if self._has_fields():
            from geodino.fields.forecast import forecast_fields

            if any((region, bbox, date, variables, mdt, members, scheduler)):
                raise GeoDinoError(
                    "A forecast of fields takes only model, steps, density, sampling, seed and "
                    "device; select its start with isel or sel."
                )
            steps = days if steps is None else steps
            return forecast_fields(self._dataset, model, steps, density, sampling, seed, device)
        if steps is not None:
            raise GeoDinoError(f"steps={steps} applies only to fields; give `days` for the ocean.")

        from geodino.ocean.inference.forecast import run_forecast

        options = ForecastOptions(
            region=region,
            bbox=bbox,
            density=density,
            sampling=sampling,
            seed=seed,
            date=date,
            days=days,
            members=members,
            model=model,
            device=device,
            scheduler=scheduler,
        )
        return run_forecast(self._normalise_observations(variables, mdt, date), options)

    def reconstruct(
        self,
        region: str | None = None,
        *,
        bbox: Sequence[float] | None = None,
        density: float = ForecastOptions.density,
        sampling: str = ForecastOptions.sampling,
        seed: int = ForecastOptions.seed,
        date: "DateLike | None" = None,
        variables: "Naming | None" = None,
        mdt: str | Path | None = None,
        members: int = ForecastOptions.members,
        model: str | Path | None = None,
        device: str = ForecastOptions.device,
        scheduler: str | None = None,
    ) -> xr.Dataset:
        """Reconstruct the full map of one day: `forecast` with `days=0`, and its arguments."""
        return self.forecast(
            region,
            bbox=bbox,
            density=density,
            sampling=sampling,
            seed=seed,
            date=date,
            days=0,
            variables=variables,
            mdt=mdt,
            members=members,
            model=model,
            device=device,
            scheduler=scheduler,
        )

    def sparsify(
        self,
        density: float,
        sampling: str = ForecastOptions.sampling,
        seed: int = ForecastOptions.seed,
    ) -> xr.Dataset:
        """Withhold observations, as `forecast` does with the same arguments.

        Returns:
            The observations with withheld cells NaN and withheld points dropped. Maps gain a
            `sea` coordinate, which tells the new gaps from land.
        """
        if self._has_fields():
            from geodino.fields.forecast import sparsify_fields

            return sparsify_fields(self._dataset, density, sampling, seed)

        from geodino.geo.sampling import sparsify_observations

        return sparsify_observations(self._normalise_observations(), density, sampling, seed)

    def hindcast(
        self,
        dates: "DateLike | Iterable[DateLike]",
        region: str | None = None,
        *,
        bbox: Sequence[float] | None = None,
        density: float = ForecastOptions.density,
        sampling: str = ForecastOptions.sampling,
        seed: int = ForecastOptions.seed,
        days: int = ForecastOptions.days,
        variables: "Naming | None" = None,
        mdt: str | Path | None = None,
        members: int = ForecastOptions.members,
        model: str | Path | None = None,
        device: str = ForecastOptions.device,
        scheduler: str | None = None,
    ) -> xr.Dataset:
        """Forecast from each of `dates`. The other arguments are those of `forecast`.

        Returns:
            The forecasts on (forecast_reference_time, [member,] forecast_period, latitude,
            longitude). `write_forecast`, `open_forecast`, `verify` and `plot` accept it.
        """
        from geodino.ocean.evaluation.archive import run_hindcast

        options = ForecastOptions(
            region=region,
            bbox=bbox,
            density=density,
            sampling=sampling,
            seed=seed,
            days=days,
            members=members,
            model=model,
            device=device,
            scheduler=scheduler,
        )
        return run_hindcast(self._normalise_observations(variables, mdt), dates, options)
