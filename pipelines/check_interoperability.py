"""Check that Parcels, OpenDrift and the IOOS compliance checker accept a forecast file as it is.

None of the three is a dependency, so this runs in an environment of its own:

    python -m venv /tmp/drift && /tmp/drift/bin/pip install parcels opendrift compliance-checker
    /tmp/drift/bin/python pipelines/check_interoperability.py FORECAST.nc

Each tracker must carry particles to where a plain Runge-Kutta integration of the file does.
"""

import sys
from datetime import timedelta

import numpy as np
import parcels
import xarray as xr
from compliance_checker.runner import CheckSuite, ComplianceChecker
from opendrift.models.oceandrift import OceanDrift
from opendrift.readers import reader_netCDF_CF_generic
from scipy.integrate import solve_ivp
from scipy.interpolate import RegularGridInterpolator
from scipy.ndimage import binary_erosion

PARTICLE_COUNT = 20
DURATION = timedelta(days=2)
STEP = timedelta(minutes=30)
METRES_PER_DEGREE = 111_195
TOLERANCE = 0.03  # of the distance covered; the trackers differ in their figure of the Earth


def open_velocities(path: str) -> tuple[xr.DataArray, xr.DataArray]:
    forecast = xr.open_dataset(path)
    east = next(name for name in ("ugos", "uo", "ugosa") if name in forecast)
    return forecast[east], forecast["v" + east[1:]]


def choose_start_positions(path: str) -> np.ndarray:
    """Return the (longitude, latitude) of particles in the open sea, 3° from any coast or edge."""
    east = open_velocities(path)[0].isel(time=0)
    cells = round(3 / float(east.latitude[1] - east.latitude[0]))
    rows, columns = binary_erosion(east.notnull(), np.ones((3, 3)), iterations=cells).nonzero()
    chosen = np.random.default_rng(0).choice(rows.size, PARTICLE_COUNT, replace=False)
    return np.array([east.longitude.values[columns[chosen]], east.latitude.values[rows[chosen]]])


def track_with_scipy(path: str, start: np.ndarray) -> np.ndarray:
    east, north = open_velocities(path)
    axes = ((east.time - east.time[0]) / np.timedelta64(1, "s"), east.latitude, east.longitude)
    flow = RegularGridInterpolator([axis.values for axis in axes], np.stack([east, north], -1))

    def compute_velocity(seconds: float, position: np.ndarray) -> np.ndarray:
        longitude, latitude = position.reshape(2, -1)
        u, v = flow((seconds, latitude, longitude)).T / METRES_PER_DEGREE
        return np.concatenate([u / np.cos(np.radians(latitude)), v])

    span = (0, DURATION.total_seconds())
    drift = solve_ivp(compute_velocity, span, start.ravel(), max_step=STEP.total_seconds())
    return drift.y[:, -1].reshape(2, -1)


def track_with_parcels(path: str, start: np.ndarray) -> np.ndarray:
    east, north = open_velocities(path)
    fields = parcels.convert.copernicusmarine_to_sgrid(fields={"U": east, "V": north})
    fieldset = parcels.FieldSet.from_sgrid_conventions(fields, mesh="spherical")
    particles = parcels.ParticleSet(fieldset, x=start[0], y=start[1])
    particles.execute(parcels.kernels.AdvectionRK4, STEP, runtime=DURATION, verbose_progress=False)
    return np.array([particles.x, particles.y])


def track_with_opendrift(path: str, start: np.ndarray) -> np.ndarray:
    reader = reader_netCDF_CF_generic.Reader(path)
    drift = OceanDrift(loglevel=50)
    drift.add_reader(reader)
    drift.set_config("drift:advection_scheme", "runge-kutta4")
    drift.seed_elements(lon=start[0], lat=start[1], time=reader.start_time)
    end = drift.run(duration=DURATION, time_step=STEP).isel(time=-1)
    return np.array([end.lon, end.lat])


def compute_distance_km(first: np.ndarray, second: np.ndarray) -> float:
    """Return the mean distance between two sets of nearby positions."""
    east, north = (first - second + 180) % 360 - 180
    degrees = np.hypot(east * np.cos(np.radians(first[1])), north)
    return float(degrees.mean()) * METRES_PER_DEGREE / 1000


def check_cf_compliance(path: str) -> bool:
    CheckSuite.load_all_available_checkers()
    passed, crashed = ComplianceChecker.run_checker(path, ["cf:1.11"], 0, "strict")
    return passed and not crashed


def check_forecast(path: str) -> int:
    results = [check_cf_compliance(path)]
    start = choose_start_positions(path)
    expected = track_with_scipy(path, start)
    distance_km = compute_distance_km(expected, start)
    for name, track in (("Parcels", track_with_parcels), ("OpenDrift", track_with_opendrift)):
        error_km = compute_distance_km(track(path, start), expected)
        print(f"{name}: {error_km:.2f} km from the reference, after {distance_km:.1f} km")
        results.append(error_km < TOLERANCE * distance_km)
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(check_forecast(*sys.argv[1:]))
