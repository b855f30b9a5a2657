"""Check that `simulate_drift` and Parcels carry particles to within 1 km in five days.

Parcels is not a dependency, so install it and Geo-DINO in an environment of their own:

    python pipelines/compare_parcels.py FORECAST.nc
"""

import sys
from datetime import timedelta

import numpy as np
import parcels
from pyproj import Geod
from scipy.ndimage import binary_erosion

import geodino
from geodino.ocean.products.drift import simulate_drift
from geodino.ocean.products.ensemble import compute_ensemble_mean, get_variable_set

PARTICLE_COUNT = 100
DAYS = 5
TOLERANCE_KM = 1.0
CLEARANCE_DEGREES = 3  # from land and edges, which the two treat differently


def main(path: str) -> int:
    forecast = compute_ensemble_mean(geodino.open_forecast(path)).load()
    names = get_variable_set(forecast)
    east, north = forecast[names.east], forecast[names.north]
    cells = round(CLEARANCE_DEGREES / float(east.latitude[1] - east.latitude[0]))
    rows, columns = binary_erosion(east[0].notnull(), np.ones((3, 3)), iterations=cells).nonzero()
    chosen = np.random.default_rng(0).choice(rows.size, PARTICLE_COUNT, replace=False)
    latitude, longitude = east.latitude.values[rows[chosen]], east.longitude.values[columns[chosen]]
    end = simulate_drift(
        forecast, latitude, longitude, days=DAYS, samples=0, skip_invalid=True
    ).isel(time=-1)
    is_drifting = end.status.values == 0
    end, latitude, longitude = (
        end.sel(trajectory=is_drifting),
        latitude[is_drifting],
        longitude[is_drifting],
    )

    fields = parcels.convert.copernicusmarine_to_sgrid(fields={"U": east, "V": north})
    fieldset = parcels.FieldSet.from_sgrid_conventions(fields, mesh="spherical")
    particles = parcels.ParticleSet(fieldset, x=longitude, y=latitude)
    step, runtime = timedelta(minutes=30), timedelta(days=DAYS)
    particles.execute(parcels.kernels.AdvectionRK4, step, runtime=runtime, verbose_progress=False)

    geod, ours = Geod(ellps="WGS84"), (end.longitude.values, end.latitude.values)
    difference_km = geod.inv(*ours, particles.x, particles.y)[2] / 1000
    displacement_km = geod.inv(*ours, longitude, latitude)[2] / 1000
    print(
        f"{is_drifting.sum()} particles moved {displacement_km.mean():.0f} km on average, at most "
        f"{displacement_km.max():.0f} km. They differ from Parcels {parcels.__version__} by "
        f"{difference_km.mean():.3f} km on average, and by at most {difference_km.max():.3f} km."
    )
    return int(not difference_km.max() < TOLERANCE_KM)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
