"""An Iceberg REST catalog on loopback, for what SeaweedFS's lacks: tokens, checked signatures and a prefix of its own.

pyiceberg checks and applies the commits, and botocore the signatures, so nothing here shares our reading of either.
"""

import hashlib
import json
import re
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, unquote

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.partitioning import UNPARTITIONED_PARTITION_SPEC
from pyiceberg.schema import Schema
from pyiceberg.table import CommitTableRequest
from pyiceberg.table.metadata import TableMetadata, new_table_metadata
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.table.update import update_table_metadata

TOKEN = "hunter-token"
CLIENT = {"grant_type": "client_credentials", "client_id": "archiver", "client_secret": "hunter&=2", "scope": "catalog"}
SIGNER = SigV4Auth(Credentials("key-id", "hunter-key"), "glue", "eu-west-1")
WAREHOUSE = "my lake"
PREFIX = "catalogs/a%3Ab"

Answer = tuple[int, Any]


def refusal(status: int, message: str) -> Answer:
    return status, {"error": {"message": message, "type": "RESTException", "code": status}}


def loaded(metadata: TableMetadata) -> Answer:
    location = f"{metadata.location}/metadata/current.metadata.json"
    return 200, {"metadata-location": location, "metadata": json.loads(metadata.model_dump_json())}


class Catalog(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.namespaces: set[str] = set()
        self.tables: dict[tuple[str, str], TableMetadata] = {}
        self.scratch = tempfile.TemporaryDirectory()

    def route(self, method: str, path: list[str], body: Any) -> Answer:
        match method, path:
            case "POST", ["namespaces"]:
                return self.create_namespace(body["namespace"])
            case _, ["namespaces", namespace, *_] if namespace not in self.namespaces:
                return refusal(404, "no such namespace")
            case _, ["namespaces", namespace]:
                return 200, {"namespace": namespace.split("\x1f"), "properties": {}}
            case "POST", ["namespaces", namespace, "tables"]:
                return self.create_table((namespace, body["name"]), body)
            case _, ["namespaces", namespace, "tables", name] if (namespace, name) in self.tables:
                return self.use_table(method, (namespace, name), body)
        return refusal(404, "no such table")

    def create_namespace(self, levels: list[str]) -> Answer:
        if "\x1f".join(levels) in self.namespaces:
            return refusal(409, "the namespace exists")
        if len(levels) > 1 and "\x1f".join(levels[:-1]) not in self.namespaces:
            return refusal(404, "no such parent")
        self.namespaces.add("\x1f".join(levels))
        return 200, {"namespace": levels, "properties": {}}

    def create_table(self, key: tuple[str, str], body: Any) -> Answer:
        if key in self.tables:
            return refusal(409, "the table exists")
        schema, location = Schema.model_validate(body["schema"]), body.get("location") or self.scratch.name
        self.tables[key] = new_table_metadata(
            schema, UNPARTITIONED_PARTITION_SPEC, UNSORTED_SORT_ORDER, location, body["properties"]
        )
        return loaded(self.tables[key])

    def use_table(self, method: str, key: tuple[str, str], body: Any) -> Answer:
        if method == "DELETE":
            del self.tables[key]
            return 204, None
        if method == "POST":
            commit = CommitTableRequest.model_validate(body)
            for requirement in commit.requirements:
                requirement.validate(self.tables[key])
            self.tables[key] = update_table_metadata(self.tables[key], commit.updates, enforce_validation=True)
        return loaded(self.tables[key])


class Handler(BaseHTTPRequestHandler):
    server: Catalog

    def answer(self, body: bytes) -> Answer:
        path, _, query = self.path.partition("?")
        if path in ("/v1/oauth/tokens", "/issuer"):
            if dict(parse_qsl(body.decode())) != CLIENT:
                return 401, {"error": "invalid_client", "error_description": str(parse_qsl(body.decode()))}
            return 200, {"access_token": TOKEN, "token_type": "bearer"}
        if self.headers["Authorization"] != f"Bearer {TOKEN}" and not self.is_signed(body):
            return refusal(401, f"who is {self.headers['Authorization']}?")
        if path == "/v1/config" and dict(parse_qsl(query)) == {"warehouse": WAREHOUSE}:
            return 200, {"defaults": {}, "overrides": {"prefix": PREFIX}}
        segments = [unquote(segment) for segment in path.removeprefix(f"/v1/{PREFIX}/").split("/")]
        return self.server.route(self.command, segments, json.loads(body or "null"))

    def is_signed(self, body: bytes) -> bool:
        found = re.search(r"SignedHeaders=(.*), Signature=(.*)", self.headers.get("Authorization", ""))
        if not found or self.headers["x-amz-content-sha256"] != hashlib.sha256(body).hexdigest():
            return False
        headers = {name: self.headers[name] for name in found[1].split(";")}
        request = AWSRequest(self.command, f"http://{self.headers['Host']}{self.path}", headers, body)
        request.context["timestamp"] = self.headers["x-amz-date"]
        return bool(
            SIGNER.signature(SIGNER.string_to_sign(request, SIGNER.canonical_request(request)), request) == found[2]
        )

    def serve(self) -> None:
        try:
            status, document = self.answer(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        except CommitFailedException as conflict:
            status, document = refusal(409, str(conflict))
        except ValueError as invalid:
            status, document = refusal(400, str(invalid))
        body = b"" if document is None or self.command == "HEAD" else json.dumps(document).encode()
        self.send_response_only(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_HEAD = do_POST = do_DELETE = serve


def start() -> int:
    """Serves an empty catalog until the process ends, and returns its port."""
    catalog = Catalog()
    threading.Thread(target=catalog.serve_forever, daemon=True).start()
    return catalog.server_port
