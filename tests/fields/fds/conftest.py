from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest
from scipy.io import FortranFile

from geodino.fields.fds import fetch

GHOST_VALUE = -999.0


def evaluate_field(time, z, y, x):
    """A linear field, whose values identify their time and position."""
    return 20 + 7 * time + 5 * z + 3 * y + x


@dataclass
class CaseWriter:
    """Writes a case as FDS does, of the field `evaluate_field` plus each slice's offset."""

    directory: Path
    times: tuple = (0.0, 0.5, 1.25)
    entries: list = field(default_factory=lambda: ["TITLE\n Two rooms", "FDSVERSION\nFDS-6.9.1"])
    meshes: list = field(default_factory=list)
    files: list = field(default_factory=list)
    evaluate_field = staticmethod(evaluate_field)

    @property
    def smv(self):
        return self.directory / "room.smv"

    def add_mesh(self, x=(0, 1, 2, 3, 4), y=(0, 1, 2), z=(0, 1, 2, 3)):
        self.meshes.append([np.asarray(nodes, float) for nodes in (x, y, z)])
        self._parse_entry("GRID   MESH\n" + "".join(f"{len(nodes) - 1:6}" for nodes in (x, y, z)))
        for axis, nodes in zip("XYZ", (x, y, z), strict=True):
            lines = [f"{number:5}{node:14.5f}" for number, node in enumerate(nodes)]
            self._parse_entry("\n".join([f"TRN{axis}", "    0", *lines]))
        return self

    def add_slice(
        self, quantity="TEMPERATURE", units="C", cells=False, offset=0, request=None, faces="", **at
    ):
        """In the latest mesh; `y=1` is a plane at that index, and `x=(1, 3)` a range."""
        bounds, points = [], []
        for axis, nodes in zip("xyz", self.meshes[-1], strict=True):
            first, last = np.broadcast_to(at.get(axis, (0, len(nodes) - 1)), 2)
            centres = np.append(np.nan, (nodes[1:] + nodes[:-1]) / 2)
            bounds += [first, last]
            points.append((centres if cells and axis not in faces else nodes)[first : last + 1])
        self.files.append(self.directory / f"room_{len(self.files)}.sf")
        self._parse_entry(
            f"{'SLCC' if cells else 'SLCF'}{len(self.meshes):6} # STRUCTURED &"
            + "".join(f"{bound:6}" for bound in bounds)
            + (f" ! {request} {int(cells)}" if request else "")
            + f"\n {self.files[-1].name}\n {quantity}\n short\n"
            + f" {units}".rstrip()
        )
        with FortranFile(self.files[-1], "w") as file:
            for text in (quantity, "short", units):
                file.write_record(np.frombuffer(text.ljust(30)[:30].encode(), "u1"))
            file.write_record(np.array(bounds, "i4"))
            for time in self.times:
                values = evaluate_field(time, *np.meshgrid(*points[::-1], indexing="ij")) + offset
                file.write_record(np.float32(time))
                file.write_record(np.nan_to_num(values, nan=GHOST_VALUE).astype("f4"))
        return self

    def add_devices(self, devices, file="room_devc.csv"):
        """Thermocouples, from pairs of a name and (x, y, z)."""
        self._parse_entry(f"CSVF\n devc\n {file}")
        for name, (x, y, z) in devices:
            self._parse_entry(f"DEVICE\n {name} % TEMPERATURE\n {x} {y} {z} 0 0 -1 0 0 % null")
        rows = ["s" + ",C" * len(devices), "Time" + "".join(f',"{name}"' for name, _ in devices)]
        for time in self.times:
            numbers = [time, *(evaluate_field(time, *position[::-1]) for _, position in devices)]
            rows.append(
                ",".join(f"{n: .7E}".replace("E+", "E+0").replace("E-", "E-0") for n in numbers)
            )
        self.files.append(self.directory / file)
        self.files[-1].write_text("\n".join(rows) + "\n")
        return self

    def _parse_entry(self, entry):
        self.entries.append(entry)
        self.directory.mkdir(parents=True, exist_ok=True)
        self.smv.write_text("\n\n".join(self.entries) + "\n")


@pytest.fixture(scope="session")
def new_run(tmp_path_factory):
    return lambda **options: CaseWriter(tmp_path_factory.mktemp("run") / "room", **options)


@pytest.fixture
def run(new_run):
    return new_run()


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(fetch, "user_cache_path", lambda _: tmp_path / "cache")
    return tmp_path / "cache" / "fds"
