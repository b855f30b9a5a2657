"""Enough of Copernicus Marine's login, catalogue and data store to satisfy the real toolbox."""

import json
import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from .stores import AXES

USERNAME, PASSWORD = "ada", "s3cret & p%ss"
DOI = "10.48670/moi-00149"
STALL = "stall"


class Service(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.reset({})

    def reset(self, stores):
        self.stores = stores  # by dataset ID
        self.faults = {}  # a pattern of paths -> an HTTP status, or STALL
        self.client_versions = ">=1.2.2"
        self.paths = []
        self.stalled, self.released = threading.Event(), threading.Event()

    def days_read(self, dataset):
        """The days of which a chunk of `adt` was asked for since the last call."""
        found = (re.search(rf"{dataset}.*/adt/(\d+)\.", path) for path in self.paths)
        indexes = sorted({int(match[1]) for match in found if match})
        self.paths = []
        return list(self.stores[dataset].days[indexes])

    def get_response(self, path):
        match path.strip("/").split("/"):
            case ["userinfo"]:
                return {"preferred_username": USERNAME}
            case ["config"]:
                parts = ("", "/serverlessNative", "/serverlessArco", "/serverlessArco/meta")
                catalogues = [
                    {"stac": "stac/root", "stacRoot": "stac", "idMapping": mapping}
                    for mapping in ("mapping", "empty")
                ]
                return {
                    "clientVersions": {f"mds{part}": self.client_versions for part in parts},
                    "catalogues": [
                        {key: f"{self.url}/{end}" for key, end in catalogue.items()}
                        for catalogue in catalogues
                    ],
                }
            case ["empty"]:  # the second catalogue, which has no sea level data
                return {}
            case ["mapping"]:
                return dict.fromkeys(self.stores, "SEALEVEL")
            case ["stac", "root"]:
                child = {"rel": "child", "href": "SEALEVEL/product.stac.json"}
                return build_stac_object("Catalog", "root", [child])
            case ["stac", "SEALEVEL", "product.stac.json"]:
                return self.build_product()
            case ["stac", "SEALEVEL", item, "dataset.stac.json"]:
                return self.build_item(item.rpartition("_")[0])
            case ["data", dataset, *key]:
                return self.stores[dataset].read("/".join(key))

    def build_product(self):
        links = [
            {"rel": "item", "href": f"{dataset}_{store.version}/dataset.stac.json"}
            for dataset, store in self.stores.items()
        ]
        extent = {
            "spatial": {"bbox": [[-180, -90, 180, 90]]},
            "temporal": {"interval": [["1993-01-01T00:00:00Z", None]]},
        }
        details = {"license": "proprietary", "extent": extent, "sci:doi": DOI}
        return build_stac_object("Collection", "SEALEVEL", links) | details

    def build_item(self, dataset):
        store = self.stores[dataset]
        assets = store.build_assets(f"{self.url}/data/{dataset}")
        dimensions = list(assets["timeChunked"]["viewDims"])
        properties = {
            "datetime": "2026-01-01T00:00:00Z",
            "cube:dimensions": AXES | {"elevation": {"axis": "z"}},
            "cube:variables": {
                name: {"id": name, "standardName": name, "dimensions": dimensions}
                for name in store.variables
            },
        }
        return build_stac_object("Feature", f"{dataset}_{store.version}", []) | {
            "geometry": None,
            "properties": properties | store.properties,
            "assets": assets | {"native": {"href": f"{self.url}/native/{dataset}"}},
        }


def build_stac_object(kind, name, links):
    return {"type": kind, "stac_version": "1.0.0", "id": name, "description": name, "links": links}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if not self.inject_fault():
            body = self.server.get_response(urlsplit(self.path).path)
            self.send_reply(404 if body is None else 200, body)

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        if self.inject_fault():
            return
        if (form["username"], form["password"]) == ([USERNAME], [PASSWORD]):
            self.send_reply(200, {"access_token": "token"})
        else:
            self.send_reply(400, {"error": "invalid_grant"})

    def inject_fault(self):
        service, path = self.server, urlsplit(self.path).path
        service.paths.append(path)
        fault = next((f for pattern, f in service.faults.items() if re.search(pattern, path)), None)
        if fault == STALL:
            service.stalled.set()
            service.released.wait()
        elif fault:
            self.send_reply(fault, None)
        return fault

    def send_reply(self, status, body):
        body = json.dumps(body).encode() if isinstance(body, dict) else body or b""
        with suppress(ConnectionError):  # the client was killed
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass
