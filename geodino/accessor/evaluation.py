"""The methods of `Dataset.geodino` that score and plot."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import xarray as xr

from geodino.accessor.base import BaseAccessor
from geodino.errors import GeoDinoError
from geodino.geo.variables import HISTORY_DAYS
from geodino.ocean.evaluation import DEFAULT_THRESHOLD
from geodino.ocean.inference.options import ForecastOptions

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap
    from matplotlib.figure import Figure

    from geodino.ingest.files import Paths
    from geodino.ingest.mean_surface import MeanSurface
    from geodino.ingest.times import DateLike
    from geodino.ingest.variable_names import Naming
    from geodino.ocean.inference.forecaster import Forecaster
    from geodino.ocean.plotting.style import Marker


class EvaluationMethods(BaseAccessor):
    def sweep(
        self,
        region: str | None = None,
        *,
        bbox: Sequence[float] | None = None,
        densities: float | Sequence[float] | None = None,
        methods: "str | Sequence[str] | Mapping[str, Forecaster] | None" = None,
        sampling: str | Sequence[str] = ForecastOptions.sampling,
        start: "DateLike | None" = None,
        end: "DateLike | None" = None,
        every: int | None = None,
        days: int = ForecastOptions.days,
        history_days: int = HISTORY_DAYS,
        seed: int = ForecastOptions.seed,
        members: int = ForecastOptions.members,
        threshold: float | str = DEFAULT_THRESHOLD,
        variables: "Naming | None" = None,
        mdt: str | Path | None = None,
        model: str | Path | None = None,
        device: str = ForecastOptions.device,
        scheduler: str | None = None,
    ) -> xr.Dataset:
        """Hindcast this series at each density, and pool the scores over start dates.

        The arguments that are not listed are those of `forecast`.

        Args:
            densities: The fractions of observations to keep; by default 0.1, 0.2, ... 1.
            methods: Names, "all", or a mapping from names to your own forecasters.
            sampling: One or more of "random", "fixed" and "tracks".
            start: The first start date.
            end: The last start date.
            every: Days between start dates; by default at most eight start dates.
            history_days: The days of input to each forecast, the start date included.
            threshold: The speed of the Brier score, in m/s or as text with a unit, as in "1kn".

        Returns:
            Scores in SI units on (forecaster, sampling, density, lead).
        """
        from geodino.ocean.evaluation.sweep import DENSITIES, run_sweep

        return run_sweep(
            self._normalise_observations(variables, mdt),
            region=region,
            bbox=bbox,
            densities=DENSITIES if densities is None else densities,
            methods=methods,
            sampling=sampling,
            start=start,
            end=end,
            every=every,
            days=days,
            history_days=history_days,
            seed=seed,
            members=members,
            threshold=threshold,
            model=model,
            device=device,
            scheduler=scheduler,
        )

    def verify(
        self,
        against: "xr.Dataset | Paths",
        *,
        variables: "Naming | None" = None,
        mdt: "MeanSurface | None" = None,
        date: "DateLike | None" = None,
        threshold: float | str = DEFAULT_THRESHOLD,
    ) -> xr.Dataset:
        """Score this forecast or hindcast archive against later observations.

        Args:
            against: Maps, tracks or drifters, as a Dataset or paths; for fields, the later frames.
            variables: Names in `against` that are not recognised.
            mdt: A mean dynamic topography, which converts between anomalies and absolute values.
            date: The day of a truth that has no time.
            threshold: The speed of the Brier score, in m/s or as text with a unit, as in "1kn".

        Returns:
            The scores, beside those of persistence, on `lead`; on `truth` too if there are
            several kinds of observation.
        """
        if self._has_fields():
            from geodino.fields.verification import verify_fields

            if not isinstance(against, xr.Dataset):
                raise GeoDinoError("For fields, `against` must be a Dataset, as from `open_fds`.")
            if any((variables, mdt is not None, date)):
                raise GeoDinoError("`verify` of fields takes no `variables`, `mdt` or `date`.")
            return verify_fields(self._dataset, against)

        from geodino.ocean.evaluation.verify import verify_forecast

        return verify_forecast(
            self._dataset, against, variables=variables, mdt=mdt, date=date, threshold=threshold
        )

    def plot(
        self,
        *,
        against: "xr.Dataset | Paths | None" = None,
        day: int | None = None,
        field: str = "speed",
        units: str = "m/s",
        threshold: float | str = DEFAULT_THRESHOLD,
        contours: bool = False,
        isobaths: bool | Sequence[int] = False,
        markers: "Sequence[Marker]" = (),
        vmax: float | None = None,
        cmap: "str | Colormap | None" = None,
        ax: "Axes | None" = None,
        region: str | None = None,
        bbox: Sequence[float] | None = None,
        date: "DateLike | None" = None,
        variables: "Naming | None" = None,
        mdt: "MeanSurface | None" = None,
        step: int | None = None,
    ) -> "Figure":
        """Draw this forecast, hindcast archive, observations or scores.

        Args:
            against: Later maps, as a Dataset or paths, to draw beside one lead with its error.
            day: The one lead to draw; by default up to four, or with `ax` the last.
            field: "speed", "height", "vorticity", "uncertainty" or "probability".
            units: The unit of speeds: "m/s", "cm/s", "km/h" or "kn".
            threshold: For "probability", the speed to exceed: in m/s, or as text with a unit.
            contours: Draw contours of sea surface height.
            isobaths: Depths in m, of 100, 200, 500, 1000, 2000, 3000 and 4000; True for three.
            markers: (latitude, longitude) or (latitude, longitude, label) of each position.
            vmax: The upper limit of the colour scale, in the unit of the colour bar.
            cmap: A matplotlib colormap or its name.
            ax: Plain or cartopy axes to draw one map on; by default a new figure.
            region: A named region to zoom to.
            bbox: West, east, south and north to zoom to, in degrees.
            date: The day of observations, or the start date within an archive.
            variables: Names in the observations or `against` that are not recognised.
            mdt: A mean dynamic topography, as for `verify`.
            step: For fields, the one step to draw. They take only this and `against`.

        Returns:
            The matplotlib figure. Its first axes are the maps.
        """
        day = step if day is None else day
        if self._has_fields():
            from geodino.fields.plotting import plot_fields

            if not isinstance(against, xr.Dataset | None) or any((ax, vmax, cmap, region, bbox)):
                raise GeoDinoError("`plot` of fields takes only `step`, and a Dataset `against`.")
            return plot_fields(self._dataset, against, step=day)

        from geodino.ocean.plotting.dispatch import plot_dataset
        from geodino.ocean.plotting.style import MapStyle

        style = MapStyle(
            field=field,
            units=units,
            threshold=threshold,
            contours=contours,
            isobaths=isobaths,
            markers=markers,
            vmax=vmax,
            cmap=cmap,
        )
        return plot_dataset(
            self._dataset,
            style,
            against=against,
            day=day,
            date=date,
            region=region,
            bbox=bbox,
            variables=variables,
            mdt=mdt,
            ax=ax,
        )
