"""Recognising which variable of a file plays which role."""

import re
from collections.abc import Mapping, Sequence
from functools import cache

import cf_xarray  # noqa: F401  (registers Dataset.cf)
import xarray as xr

from geodino.errors import GeoDinoError
from geodino.geo.variables import ATTRIBUTES, VARIABLE_SETS_BY_RANK

Naming = Mapping[str, str] | Sequence[str] | str

# Products' own names, best first. They outrank standard names, which products get wrong.
_PRODUCT_NAMES = {
    "ugos": "ugos ugos_filtered",
    "vgos": "vgos vgos_filtered",
    "uo": "uo ewct eastward_eulerian_current_velocity water_u ucur u_eastward "
    "uos vozocrtx sozocrtx",
    "vo": "vo nsct northward_eulerian_current_velocity water_v vcur v_northward "
    "vos vomecrty somecrty",
    "ugosa": "ugosa ugosa_filtered",
    "vgosa": "vgosa vgosa_filtered",
    "adt": "adt adt_filtered adt_unfiltered zos surf_el sossheig",
    "sla": "sla sla_filtered sla_unfiltered ssha_filtered ssha ssha_unfiltered ssha_karin_2 "
    "ssha_karin",
    "mdt": "mdt mean_dynamic_topography",
    "speed": "speed current_speed cspd hcsp",
    "direction": "direction current_direction cdir hcdt",
    "time": "time valid_time datetime date_time timestamp time_utc date",
    "latitude": "latitude lat",
    "longitude": "longitude lon long lng",
    "depth": "depth deph",
    "id": "id drifter_id platform_id platform_code platform drifter buoy_id buoy trajectory wmo",
    "drogue": "drogue_status drogue drogued has_drogue",
    "drogue_lost": "drogue_lost_date",
    "ice": "flag_ice ice",
    "sea": "sea",
}
# Names that could mean something else, trusted only where no standard name says so.
_LOOSE_NAMES = {
    "uo": "u ve ud u_current eastward_velocity east_velocity eastward_sea_water_velocity uvel ssu "
    "u_velocity x_sea_water_velocity",
    "vo": "v vn vd v_current northward_velocity north_velocity northward_sea_water_velocity vvel "
    "ssv v_velocity y_sea_water_velocity",
    "adt": "ssh absolute_dynamic_topography zeta",
    "sla": "sea_level_anomaly",
    "speed": "spd velocity",
    "direction": "dir heading course",
    "latitude": "nav_lat lat_rho",
    "longitude": "nav_lon lon_rho",
}
_VELOCITY_STANDARD_NAMES = (
    "{east}_sea_water_velocity surface_{east}_sea_water_velocity sea_water_{x}_velocity "
    "{x}_sea_water_velocity surface_sea_water_{x}_velocity sea_water_{x}_velocity_at_{u}_location"
)
_STANDARD_NAMES = {
    **{role: attributes["standard_name"] for role, attributes in ATTRIBUTES.items()},
    **{role: role for role in ("latitude", "longitude", "depth")},
    "uo": _VELOCITY_STANDARD_NAMES.format(east="eastward", x="x", u="u"),
    "vo": _VELOCITY_STANDARD_NAMES.format(east="northward", x="y", u="v"),
    "adt": "sea_surface_height_above_geoid sea_surface_height_above_geopotential_datum",
    "sla": "sea_surface_height_above_sea_level sea_surface_height_above_mean_sea_level",
    "speed": "sea_water_speed",
    "direction": "sea_water_velocity_to_direction direction_of_sea_water_velocity "
    "sea_water_velocity_from_direction",
}
_LOOSE_STANDARD_NAMES = (
    "",
    "sea_surface_height",
    "sea_surface_elevation",
    "sea_surface_elevation_anomaly",
)
_AUXILIARY_TIME_NAME = r"bounds|bnds|start|end|deploy|lost|ref"
_SHORT_ROLES = {"u": "uo", "v": "vo", "lat": "latitude", "lon": "longitude"}


def parse_naming(variables: Naming | None) -> dict[str, str]:
    """Parse the user's choice of variables.

    Args:
        variables: A mapping of roles to names, or text such as "uo=east,vo=north".

    Returns:
        The name for each role. A role alone, as in "adt", has the name "": it is chosen, under
        whatever name is recognised.
    """
    if isinstance(variables, Mapping):
        pairs = list(variables.items())
    else:
        text = variables if isinstance(variables, str) else ",".join(variables or ())
        items = re.split(r"\s*,\s*|\s+(?=\w+\s*=)", text.strip())
        pairs = [item.partition("=")[::2] for item in items if item]
    naming = {}
    for role, name in pairs:
        role = _SHORT_ROLES.get(role.strip().lower(), role.strip().lower())
        if role not in _PRODUCT_NAMES:
            raise GeoDinoError(
                f"`variables` has the unknown role {role!r}; write ROLE=NAME, as in "
                f"uo=east,vo=north, with roles from {', '.join(_PRODUCT_NAMES)}."
            )
        naming[role] = name.strip()
    return naming


def find_variables(dataset: xr.Dataset, names: Sequence[str]) -> list[str]:
    """Return the dataset's own spellings of those of `names` that it has, in their order."""
    spellings = {_fold_name(str(name)): str(name) for name in reversed(list(dataset.variables))}
    return [spellings[folded] for folded in map(_fold_name, names) if folded in spellings]


def recognise_variables(dataset: xr.Dataset, naming: Mapping[str, str]) -> dict[str, xr.DataArray]:
    """Find the variable for each role that the dataset fills. None plays two roles.

    Args:
        dataset: A file's variables.
        naming: The user's name for some roles, which outranks every other rule.
    """
    named = {
        role: find_variables(dataset, [name, name.rpartition("/")[2]])
        for role, name in naming.items()
        if name
    }
    by_product = {
        role: find_variables(dataset, names.split()) for role, names in _PRODUCT_NAMES.items()
    }
    known = {name for names in by_product.values() for name in names}
    standard = dataset.cf.standard_names
    by_standard = {
        role: [
            name
            for standard_name in names.split()
            for name in sorted(set(map(str, standard.get(standard_name, ()))) - known)
        ]
        for role, names in _STANDARD_NAMES.items()
    }
    coordinates = dataset.cf.coordinates
    by_product["time"] = _rank_times(dataset, by_product["time"], coordinates.get("time", []))
    by_loose_name = {
        role: [
            name
            for name in find_variables(dataset, names.split())
            if dataset.variables[name].attrs.get("standard_name", "") in _LOOSE_STANDARD_NAMES
        ]
        for role, names in _LOOSE_NAMES.items()
    }
    roles: dict[str, str] = {}
    has_planes = any(variable.ndim > 1 for variable in dataset.variables.values())
    scalars = [name for name, v in dataset.variables.items() if has_planes and not v.ndim]
    for candidates in (named, by_product, by_standard, coordinates, by_loose_name):
        for role, names in candidates.items():
            # A model's scalar parameters, such as ROMS's roughness `Zos`, are no measurements.
            excluded = {*roles.values(), *(scalars if role in ATTRIBUTES else ())}
            if unused := [name for name in names if name not in excluded]:
                roles.setdefault("depth" if role == "vertical" else role, str(unused[0]))
    excluded = _find_outranked_roles({role for role in naming if named.get(role, role in roles)})
    if "mdt" in roles and not {"adt", "sla"} & set(roles):
        # A file of the mean surface has its mean currents too, which are no observations.
        excluded |= {role for role in set(roles) - set(naming) if roles[role] in ("u", "v")}
    return {role: dataset[name] for role, name in roles.items() if role not in excluded}


def _rank_times(dataset: xr.Dataset, by_name: list[str], by_cf: Sequence[object]) -> list[str]:
    """Order the candidates for the time: numbers without an origin and reference times go last."""
    variables = dataset.variables
    with_origin = [
        str(name)
        for name, variable in variables.items()
        if " since " in str(variable.attrs.get("units")) or variable.dtype.kind == "M"
    ]
    others = [
        name
        for name in sorted(with_origin, key=lambda name: name not in dataset.dims)
        if variables[name].dims and not re.search(_AUXILIARY_TIME_NAME, name, re.IGNORECASE)
    ]
    return sorted(
        [*by_name, *sorted(map(str, by_cf)), *others],
        key=lambda name: (
            variables[name].dtype.kind in "iufm" and name not in with_origin,
            variables[name].attrs.get("standard_name") == "forecast_reference_time",
        ),
    )


def _find_outranked_roles(named: set[str]) -> set[str]:
    """Naming a quantity chooses it over the file's others."""
    observed = [{*variable_set.observed} for variable_set in VARIABLE_SETS_BY_RANK]
    chosen = {name for names in observed if named & names for name in names}
    if named & {"speed", "direction"}:
        return set(ATTRIBUTES) - chosen
    return {*ATTRIBUTES, "speed", "direction"} - chosen if chosen else set()


@cache
def _fold_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().lower())
