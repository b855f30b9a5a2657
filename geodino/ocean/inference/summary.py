"""The text summary of a forecast."""

import pandas as pd
import xarray as xr

from geodino.geo.variables import detect_variable_set
from geodino.ingest.quality_control import describe_rejections


def summarise_forecast(forecast: xr.Dataset) -> dict[str, str]:
    """Return one line of text for each heading: the forecast's source and contents."""
    attrs = forecast.attrs
    start, end = pd.DatetimeIndex(forecast.time.values[[0, -1]]).strftime("%Y-%m-%d")
    note = f" ({start}, not today's ocean)" if attrs["sample"] else ""
    cells = f"{forecast.latitude.size} x {forecast.longitude.size} cells"
    members = f", {forecast.member.size} members" if "member" in forecast.dims else ""
    names = ", ".join(detect_variable_set(forecast).forecast)
    lines = {
        "Source": attrs["source"] + note,
        "Start": start,
        "Observations": f"{attrs['observation_count']:,} at density {attrs['density']:g}",
        "Rejected": describe_rejections(attrs),
        "Forecast": f"{names} to {end} on {cells}{members}",
        "Peak speed": _describe_peak_speed(forecast),
    }
    return {heading: text for heading, text in lines.items() if text}


def _describe_peak_speed(forecast: xr.Dataset) -> str:
    peak = _compute_peak_speed(forecast)
    if pd.isna(peak):
        return "no velocities here"
    if "member" not in forecast.dims:
        return f"{peak:.2f} m/s"
    mean_peak = _compute_peak_speed(forecast.mean("member", skipna=False))
    return f"{mean_peak:.2f} m/s in the ensemble mean, {peak:.2f} m/s in any member"


def _compute_peak_speed(forecast: xr.Dataset) -> float:
    variables = detect_variable_set(forecast)
    return float((forecast[variables.east] ** 2 + forecast[variables.north] ** 2).max()) ** 0.5
