from pathlib import Path

import pytest

from geodino.runtime.hashing import hash_file, hash_json


def test_json_digest_depends_only_on_values():
    assert hash_json({"a": 1, "b": (2,)}) == hash_json({"b": [2], "a": 1})
    assert hash_json({"a": 1}) != hash_json({"a": 2})
    with pytest.raises(TypeError):
        hash_json(Path())


def test_directory_digest_follows_content(tmp_path):
    digests = []
    for content in ("abc", "abd", "abc"):
        (tmp_path / "file").write_text(content)
        digests.append(hash_file(tmp_path))
    assert digests[0] == digests[2] != digests[1]
    assert hash_file(tmp_path / "file") == "ba7816bf8f01"  # SHA-256 of "abc", from FIPS 180
