"""Digests for cache keys, which do not depend on the names of Python classes."""

import hashlib
import json
from pathlib import Path

DIGEST_LENGTH = 12  # hexadecimal digits


def hash_json(*parts: object) -> str:
    """Hash JSON values: dicts (in any key order), lists, tuples, strings, numbers and None.

    Any other type raises TypeError, so that the caller states what the digest covers.
    """
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:DIGEST_LENGTH]


def hash_file(path: Path) -> str:
    """Hash a file's content, or the relative names and contents of a directory's files."""
    if path.is_dir():
        return hash_json({child.name: hash_file(child) for child in path.iterdir()})
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]
