"""Find Copernicus credentials in the toolbox's locations, without importing the toolbox."""

import base64
import configparser
import netrc
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote_plus

from geodino.errors import GeoDinoError

LOGIN_INSTRUCTIONS = (
    "run `copernicusmarine login`, or set COPERNICUSMARINE_SERVICE_USERNAME and "
    "COPERNICUSMARINE_SERVICE_PASSWORD (accounts are free at data.marine.copernicus.eu/register)"
)
_VARIABLE_PREFIXES = ("COPERNICUSMARINE_SERVICE_", "COPERNICUS_MARINE_SERVICE_")
_NETRC_HOSTS = ("auth.marine.copernicus.eu", "nrt.cmems-du.eu", "my.cmems-du.eu")


@dataclass(frozen=True)
class Credentials:
    username: str = field(repr=False)
    password: str = field(repr=False)


def find_credentials() -> Credentials | None:
    """Search the environment, then the credential files.

    Returns:
        The first credentials found, or None if there are none.

    Raises:
        GeoDinoError: A variable is empty, or a credential file is malformed.
    """
    for prefix in _VARIABLE_PREFIXES:
        names = (prefix + "USERNAME", prefix + "PASSWORD")
        if any(name in os.environ for name in names):
            if empty := [name for name in names if not os.environ.get(name, "").strip()]:
                raise GeoDinoError(
                    f"There is no value in {' or '.join(empty)}; "
                    "set both the user name and the password, or unset both variables."
                )
            return Credentials(*(os.environ[name] for name in names))
    directory = Path(os.environ.get("COPERNICUSMARINE_CREDENTIALS_DIRECTORY") or Path.home())
    for path, read_login in (
        (directory / ".copernicusmarine" / ".copernicusmarine-credentials", _read_toolbox_file),
        (Path.home() / "motuclient" / "motuclient-python.ini", _read_motuclient_file),
        (Path.home() / ("_netrc" if os.name == "nt" else ".netrc"), _read_netrc),
    ):
        try:
            login = read_login(path) if path.exists() else None
        except (ValueError, configparser.Error, netrc.NetrcParseError):
            login = ("", "")  # raised below, since the parser's message may quote the password
        if login and not all(login):
            raise GeoDinoError(f"{path} holds no usable Copernicus login; {LOGIN_INSTRUCTIONS}.")
        if login:
            return Credentials(*login)
    return None


def require_credentials() -> Credentials:
    """Return the result of `find_credentials`, and raise if it is None."""
    if credentials := find_credentials():
        return credentials
    raise GeoDinoError(f"No Copernicus login was found; {LOGIN_INSTRUCTIONS}.")


def redact_credentials(text: str, credentials: Credentials | None) -> str:
    """Return `text` on one line, without URL queries and the password."""
    text = re.sub(r"\?\S+", "", text)  # queries carry the user name
    for secret in (credentials.password, quote_plus(credentials.password)) if credentials else ():
        text = text.replace(secret, "***")
    return " ".join(text.split())


def _read_toolbox_file(path: Path) -> tuple[str, str]:
    settings = configparser.RawConfigParser()
    settings.read_string(base64.b64decode(path.read_bytes()).decode())
    return settings.get("credentials", "username"), settings.get("credentials", "password")


def _read_motuclient_file(path: Path) -> tuple[str, str]:
    settings = configparser.RawConfigParser()
    settings.read(path)
    return settings.get("Main", "user"), settings.get("Main", "pwd")


def _read_netrc(path: Path) -> tuple[str, str] | None:
    # A file with no Copernicus host is not parsed, and its `default` entry is never sent.
    if not any(host.encode() in path.read_bytes() for host in _NETRC_HOSTS):
        return None
    hosts = netrc.netrc(path).hosts
    return next(((hosts[host][0], hosts[host][2]) for host in _NETRC_HOSTS if host in hosts), None)
