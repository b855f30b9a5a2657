from pathlib import Path

import pytest

from geodino.errors import GeoDinoError
from geodino.ocean.daily.settings import DailyConfig
from geodino.runtime.config import load_config

from .conftest import REGION

SITE = '[[regions.bay.sites]]\nname = "Rig"\nlatitude = 33\nlongitude = 153\n'


@pytest.mark.parametrize("name", ["configs/daily.toml", "pipelines/deploy/geodino-daily.toml"])
def test_example_loads(name):
    settings = load_config(Path(__file__).parents[3] / name, DailyConfig)
    assert settings.regions["kuroshio"].get_box("kuroshio").west == 120


def test_paths_are_relative_to_file_saved_on_windows(job):
    job.configure("deadline_minutes = 3", REGION + SITE + 'threshold = "1 kn"')
    job.config.write_text(job.config.read_text(), encoding="utf-8-sig", newline="\r\n")
    settings = load_config(job.config, DailyConfig)
    assert (settings.output, settings.regions["bay"].input) == (job.site, job.incoming)
    assert settings.timeout_minutes == 3
    assert settings.regions["bay"].sites[0].threshold == pytest.approx(1852 / 3600)


@pytest.mark.parametrize(("output", "served"), [("www/ocean", "www"), (".", ".")])
def test_default_archive_is_not_served(job, output, served):
    job.config.write_text(f'output = "{output}"\n{REGION}')
    assert not load_config(job.config, DailyConfig).archive.is_relative_to(job.directory / served)


@pytest.mark.parametrize(
    ("top", "regions", "message"),
    [
        ("keep_day = 30", REGION, "unknown key 'keep_day'"),
        ("", REGION + "keep_days = 30", "unknown key 'regions.bay.keep_days'"),
        ("", "", "'regions' is missing"),
        ("title = no quotes", REGION, "not valid TOML.*line 4"),
        ("keep_days = 1", REGION, "before they are scored"),
        ("keep_days = true", REGION, "keep_days: .*integer"),
        ("members = 1000", REGION, "members: .*100"),
        ('archive = "site/private"', REGION, "inside output"),
        ("", "[regions.atlantis]", "regions.atlantis: Unknown region"),
        ("", '[regions."../up"]\nbbox = [0, 1, 2, 3]', "becomes a directory"),
        ("", "[regions.bay]\nbbox = [0, 1, 3, 2]", "south below north"),
        ("", '[regions.agulhas]\nproduct = "mpas"', "Unknown product"),
        ("", REGION + 'product = "maps"', "both input and product"),
        ("", REGION.replace("incoming", "site/bay"), "among the job's own results"),
        ("", REGION + SITE.replace("153", "-153"), "'Rig'.* is outside the region"),
        ("", REGION + SITE + SITE, "Two sites are named 'Rig'"),
        ("", REGION + SITE + 'threshold = "fast"', "threshold.*fast"),
    ],
)
def test_invalid_setting_is_named(job, top, regions, message):
    job.configure(top, regions)
    with pytest.raises(GeoDinoError, match=message):
        load_config(job.config, DailyConfig)
