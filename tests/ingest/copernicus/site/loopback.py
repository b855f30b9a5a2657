"""Keeps a process, and the real toolbox in it, on the loopback interface."""

import os
import sys
from pathlib import Path
from urllib.parse import urlsplit

SERVER = "GEODINO_TEST_SERVER"  # the fake's URL
ESCAPES = "GEODINO_TEST_ESCAPES"  # a file of refused attempts, since the toolbox swallows errors


def refuse_remote_hosts(event, arguments):
    """An audit hook: Python calls it before a look-up or a connection leaves the process."""
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
        host = arguments[1][0] if isinstance(arguments[1], tuple) else None
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host = arguments[0]
    elif event == "socket.getnameinfo":
        host = arguments[0][0]
    else:
        return
    if ESCAPES in os.environ and host not in (None, "127.0.0.1", "::1", "localhost"):
        with Path(os.environ[ESCAPES]).open("a") as escapes:
            print(event, host, file=escapes)
        raise PermissionError(f"{host} is not loopback")


def install_guard():
    sys.addaudithook(refuse_remote_hosts)


def redirect_toolbox():
    """All four overrides. Without any one of them, the toolbox turns to the real hosts."""
    server = os.environ[SERVER]
    os.environ["COPERNICUSMARINE_CONFIG_URL"] = f"{server}/config"
    from copernicusmarine.core_functions import credentials_utils as login
    from copernicusmarine.core_functions import custom_open_zarr, utils
    from copernicusmarine.core_functions import marine_datastore_config as config
    from copernicusmarine.download_functions import download_original_files

    def keep_port(url, *arguments, **options):
        endpoint, bucket, path = utils.parse_access_dataset_url(url, *arguments, **options)
        return f"{endpoint}:{urlsplit(url).port}", bucket, path

    for module, name, value in (
        (config, "MARINE_DATASTORE_CONFIG_URL_DIRECT", f"{server}/config"),
        (config, "MARINE_DATASTORE_CONFIG_URL_CDN", f"{server}/config"),
        (login, "COPERNICUS_MARINE_AUTH_SYSTEM_TOKEN_ENDPOINT", f"{server}/token"),
        (login, "COPERNICUS_MARINE_AUTH_SYSTEM_USERINFO_ENDPOINT", f"{server}/userinfo"),
        (custom_open_zarr, "parse_access_dataset_url", keep_port),
        (download_original_files, "parse_access_dataset_url", keep_port),
    ):
        assert hasattr(module, name), f"this version of the toolbox has no {name}"
        setattr(module, name, value)
