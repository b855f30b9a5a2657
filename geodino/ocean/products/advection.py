"""Runge-Kutta integration of particles on a sphere, with stranding and random velocity errors."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from geodino.geo.earth import METRES_PER_DEGREE
from geodino.ocean.products.interpolation import CurrentField, MapInterpolator

DRIFTING, STRANDED, OUTSIDE = range(3)
_RUNGE_KUTTA_WEIGHTS = np.array([1, 2, 2, 1]) / 6
FAST_CURRENT = 2.5  # m/s; it crosses at most one cell in a time step
MAX_LATITUDE = 89.0
ERROR_TIME_SCALE_DAYS = 3.0


@dataclass(frozen=True)
class Flow:
    """What moves a particle: the current, a fraction of the wind, and an error in m/s."""

    currents: CurrentField
    wind: MapInterpolator | None
    windage: float
    unresolved_speed: float

    def compute_velocity(
        self, time: np.datetime64, position: np.ndarray, member: np.ndarray
    ) -> np.ndarray:
        """Return (east, north) in m/s; NaN on land and in gaps."""
        velocity = self.currents.interpolate(time, position[0], position[1], member)
        if self.wind:
            velocity += self.windage * self.wind.interpolate(time, position[0], position[1])
        return velocity

    def classify_particles(self, position: np.ndarray, velocity: np.ndarray) -> np.ndarray:
        """Return the status of particles, given the result of `compute_velocity` for them."""
        latitude, longitude = position
        is_inside = self.currents.contains(latitude, longitude) & (abs(latitude) < MAX_LATITUDE)
        if self.wind:
            is_inside &= self.wind.contains(latitude, longitude)
        is_stranded = self.currents.is_ashore(latitude, longitude)
        is_gap = np.isnan(velocity).any(axis=0)
        if is_gap.any():
            is_stranded[is_gap] |= self.currents.is_land_cell(latitude[is_gap], longitude[is_gap])
        return np.select([~is_inside, is_stranded, is_gap], [OUTSIDE, STRANDED, OUTSIDE], DRIFTING)


def advect_particles(
    flow: Flow,
    times: pd.DatetimeIndex,
    position: np.ndarray,
    member: np.ndarray,
    is_sample: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Integrate particles through a flow.

    Args:
        flow: The velocities.
        times: At most an hour apart, ascending or descending.
        position: (latitude, longitude) in degrees at `times[0]`, shape (2, particle); modified.
        member: The index of each particle's ensemble member.
        is_sample: Whether each particle has a velocity error: an Ornstein-Uhlenbeck process that
            is scaled by the local `_std` and the unresolved speed.
        rng: For those errors.

    Returns:
        The positions, shape (2, particle, time), and the status, shape (particle, time).
    """
    positions = np.full((*position.shape, len(times)), np.nan, np.float32)
    statuses = np.empty(positions.shape[1:], np.int8)
    status = np.where(np.isfinite(position).all(axis=0), DRIFTING, OUTSIDE)
    noise = rng.standard_normal(position.shape)

    def update_status(time: np.datetime64) -> np.ndarray:
        """Stop the particles that have stranded or left, and return the others' velocity."""
        active = status == DRIFTING
        if not active.any():
            return np.empty((2, 0))
        velocity = flow.compute_velocity(time, position[:, active], member[active])
        status[active] = flow.classify_particles(position[:, active], velocity)
        return velocity[:, status[active] == DRIFTING]

    def advance(time: np.datetime64, step: np.timedelta64, velocity: np.ndarray) -> None:
        active, seconds = status == DRIFTING, step / np.timedelta64(1, "s")
        start, error = position[:, active], np.zeros_like(velocity)
        if (sampled := is_sample[active]).any():
            std = flow.currents.interpolate_std(time, *start[:, sampled])
            error[:, sampled] = np.hypot(std, flow.unresolved_speed) * noise[:, active & is_sample]
            memory = math.exp(-abs(seconds) / (ERROR_TIME_SCALE_DAYS * 86_400))
            noise[:] = memory * noise + math.sqrt(1 - memory**2) * rng.standard_normal(noise.shape)
        rates = [_convert_to_degrees(velocity + error, start)]
        for fraction in (0.5, 0.5, 1.0):
            trial = start + fraction * seconds * rates[-1]
            ahead = flow.compute_velocity(time + step * fraction, trial, member[active])
            # A stage that falls on land keeps the first stage's velocity, so the step reaches it.
            rates.append(
                _convert_to_degrees(np.where(np.isnan(ahead), velocity, ahead) + error, trial)
            )
        position[:, active] = start + seconds * np.tensordot(_RUNGE_KUTTA_WEIGHTS, rates, axes=1)

    def record(index: int) -> None:
        positions[..., index] = np.where(status == OUTSIDE, np.nan, position)
        statuses[:, index] = status

    velocity = update_status(times.values[0])
    status[status == STRANDED] = OUTSIDE  # released on land, with skip_invalid
    record(0)
    cell_metres = flow.currents.spacing * METRES_PER_DEGREE
    substep_count = math.ceil(FAST_CURRENT * 3600 / cell_metres)
    for index, (time, next_time) in enumerate(pairwise(times.values), start=1):
        step = (next_time - time) / substep_count
        for substep in range(substep_count):
            if velocity.size:
                advance(time + substep * step, step, velocity)
                velocity = update_status(time + (substep + 1) * step)
        record(index)
    return positions, statuses


def _convert_to_degrees(velocity: np.ndarray, position: np.ndarray) -> np.ndarray:
    """Convert (east, north) in m/s to (latitude, longitude) in degrees per second."""
    return (
        np.array([velocity[1], velocity[0] / np.cos(np.radians(position[0]))]) / METRES_PER_DEGREE
    )
