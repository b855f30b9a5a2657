import pytest

import geodino


@pytest.fixture(scope="session")
def series(tmp_path_factory):
    """A month of real maps, over a small sea."""
    path = tmp_path_factory.mktemp("series") / "june.nc"
    june = geodino.open_sample("mediterranean").sel(longitude=slice(0, 8), latitude=slice(36, 41))
    june.drop_encoding().to_netcdf(path)
    return path


@pytest.fixture
def write_config(tmp_path, series):
    """Writes a configuration that trains in seconds."""

    def write(name="run", tables="", data="gap_days = 2", files=series, **optimisation):
        settings = {"steps": 2, "batch": 1} | optimisation
        lines = [
            f'output = "{name}.safetensors"',
            f'work = "{name}"',
            'device = "cpu"',
            tables,
            "[optimisation]",
            *(f"{key} = {value}" for key, value in settings.items()),
            "[[data]]",
            f"files = ['{files}']",
            "samples = 4",
            "validation_samples = 1",
            data,
        ]
        path = tmp_path / f"{name}.toml"
        path.write_text("\n".join(lines))
        return path

    return write
