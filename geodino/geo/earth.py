"""The planet's constants."""

GRAVITY = 9.81  # m/s²
EARTH_RADIUS = 6.371e6  # m
EARTH_ROTATION = 7.2921e-5  # rad/s
METRES_PER_DEGREE = 111_195.0
EQUATORIAL_LATITUDE = 5.0  # degrees; geostrophy fails equatorward of this
