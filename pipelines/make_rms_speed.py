"""Make geodino/assets/rms_speed.npz: the regional RMS speed of the bundled global map."""

import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter

import geodino
from geodino.runtime.paths import ASSETS

RADIUS_DEGREES = 1.5  # wider than an eddy, so that only the region's typical speed is left
DEFAULT_SPEED_M_S = 0.1  # far from every observed cell


def main() -> None:
    maps = geodino.open_sample().isel(time=0)
    energy = maps.ugos**2 + maps.vgos**2
    sigma = RADIUS_DEGREES / float(maps.latitude.diff("latitude").mean())
    total, count = (
        gaussian_filter(term.values.astype(float), sigma, mode=("nearest", "wrap"))
        for term in (energy.fillna(0), energy.notnull())
    )
    speed = energy.copy(data=np.sqrt((total + 1e-3 * DEFAULT_SPEED_M_S**2) / (count + 1e-3)))
    longitude = xr.DataArray((np.arange(361) + 180) % 360 - 180)
    speed = speed.sel(latitude=np.arange(-90, 91), longitude=longitude, method="nearest")
    np.savez_compressed(ASSETS / "rms_speed.npz", speed=speed.values.round(2).astype(np.float16))


if __name__ == "__main__":
    main()
