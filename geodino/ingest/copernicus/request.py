"""A download request, and the Copernicus datasets behind each product name."""

from datetime import date
from pathlib import Path

from pydantic import BaseModel

from geodino.errors import GeoDinoError
from geodino.geo.regions import Box

# The dataset IDs of one map or one mission, in order of preference: multi-year, near-real-time.
DatasetSeries = tuple[str, ...]

_GLOBAL, _EUROPE = "cmems_obs-sl_glo_phy-ssh_", "cmems_obs-sl_eur_phy-ssh_"
_MAPS = {
    "maps": (
        _GLOBAL + "my_allsat-l4-duacs-0.125deg_P1D",
        _GLOBAL + "nrt_allsat-l4-duacs-0.125deg_P1D",
    ),
    "maps-europe": (
        _EUROPE + "my_allsat-l4-duacs-0.0625deg_P1D",
        _EUROPE + "nrt_allsat-l4-duacs-0.0625deg_P1D",
    ),
    "maps-swot": (_GLOBAL + "nrt_demo-allsat-swos-l4-duacs-0.125deg_P1D-i",),
}
# The missions that ended, or changed orbit, before this day have only multi-year data.
ENDED_MISSIONS_BEFORE = date(2024, 1, 1)
_ENDED_MISSIONS = {
    mission: f"{_GLOBAL}my_{mission}-l3-duacs_PT1S"
    for mission in (
        *("al", "c2", "e1", "e1g", "e2", "en", "enn", "g2", "h2a", "h2ag"),
        *("j1", "j1g", "j1n", "j2", "j2g", "j2n", "j3", "swonc", "tp", "tpn"),
    )
}
ENDED_MISSION_DATASETS = frozenset(_ENDED_MISSIONS.values())
_CURRENT_MISSIONS = {
    mission: (_GLOBAL + multi_year, _GLOBAL + near_real_time)
    for mission, multi_year, near_real_time in (
        ("al", "my_alg-l3-duacs_PT1S", "nrt_al-l3-duacs_PT1S"),
        ("c2n", "my_c2n-l3-duacs_PT1S", "nrt_c2n-l3-duacs_PT1S"),
        ("h2b", "my_h2b-l3-duacs_PT1S", "nrt_h2b-l3-duacs_PT1S"),
        ("j3g", "my_j3g-l3-duacs_PT1S-i", "nrt_j3g-l3-duacs_PT1S-i"),
        ("j3n", "my_j3n-l3-duacs_PT1S", "nrt_j3n-l3-duacs_PT1S"),
        ("s3a", "my_s3a-l3-duacs_PT1S", "nrt_s3a-l3-duacs_PT1S"),
        ("s3b", "my_s3b-l3-duacs_PT1S", "nrt_s3b-l3-duacs_PT1S"),
        ("s6a", "my_s6a-lr-l3-duacs_PT1S", "nrt_s6a-hr-l3-duacs_PT1S"),
        ("swon", "my_swon-l3-duacs_PT1S", "nrt_swon-l3-duacs_PT1S"),
    )
}
_TRACKS = {f"tracks-{mission}": series for mission, series in _CURRENT_MISSIONS.items()} | {
    f"tracks-{mission}": (dataset, *_CURRENT_MISSIONS.get(mission, ()))
    for mission, dataset in _ENDED_MISSIONS.items()
}
MEAN_SURFACE_PRODUCT = "mdt"
PRODUCTS: dict[str, list[DatasetSeries]] = {
    **{name: [series] for name, series in _MAPS.items()},
    MEAN_SURFACE_PRODUCT: [_MAPS["maps"]],
    "tracks": list(_TRACKS.values()),
    **{name: [series] for name, series in _TRACKS.items()},
}


class NotYetPublished(GeoDinoError):
    """The requested data does not exist yet; a later retry can succeed."""


class Request(BaseModel, frozen=True):
    """The days of a product in a box, stored in `directory` as one file a day."""

    product: str = "maps"
    box: Box
    directory: Path
    start: date | None = None  # None: the history that a forecast from `end` uses
    end: date | None = None  # None: the newest day

    @property
    def product_names(self) -> list[str]:
        return split_product(self.product)

    def get_path(self, versioned_id: str, day: date) -> Path:
        """Return the file of one day, which is unique to its dataset, version and box."""
        box = self.box
        edges = f"{box.west:.10g}E_{box.east:.10g}E_{box.south:.10g}N_{box.north:.10g}N"
        return self.directory / f"{versioned_id}_{edges}_{day:%Y-%m-%d}.nc"


def get_versioned_id(path: Path) -> str:
    """Return the dataset ID and version with which `Request.get_path` begins a file name."""
    return path.name.rsplit("_", 5)[0]


def split_product(product: str) -> list[str]:
    """Return the names in "A" or "A+B". Those of `PRODUCTS` may be in any case."""
    names = (name.strip() for name in product.split("+"))
    return [name.lower() if name.lower() in PRODUCTS else name for name in names]


def check_product(product: str) -> None:
    """Raise GeoDinoError unless `product` is a known name or ID, or maps "+" tracks."""
    names = split_product(product)
    for name in names:
        get_product_series(name)
    if len(names) > 1 and not (len(names) == 2 and names[0] in _MAPS and "tracks" in names[1]):
        raise GeoDinoError(f"Cannot join the products {product!r}; write them as in maps+tracks.")


def get_product_series(product: str) -> list[DatasetSeries]:
    """Look up the datasets of a product.

    Args:
        product: A key of `PRODUCTS`, or the ID of a sea level dataset.

    Returns:
        One series of dataset IDs for each map or mission.
    """
    if series := PRODUCTS.get(product):
        return series
    if "_obs-sl_" in product:
        return [(product,)]
    raise GeoDinoError(
        f"Unknown product {product!r}; choose from {', '.join(PRODUCTS)}, "
        "or give the ID of a sea level dataset."
    )
