"""A local stand-in for the Hugging Face Hub, which can misbehave on request."""

import contextlib
import hashlib
import json
import re
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

WEIGHTS = "model.safetensors"


def closed_port_address():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        return f"http://127.0.0.1:{unused.getsockname()[1]}"


class HubServer(ThreadingHTTPServer):
    """`faults` are used up one by one, by requests for the weights."""

    def __init__(self, repositories):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.repositories = repositories
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.faults = []
        self.requests = []  # path and headers
        self.extra_entries = []
        self.branches = ["main"]
        self.redirect_weights_to = None
        self.stalled, self.closing = threading.Event(), threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()

    @property
    def weight_ranges(self):
        return [headers["Range"] for path, headers in self.requests if path.endswith((WEIGHTS, ".gguf"))]


def _entry(path, folder):
    data = path.read_bytes()
    blob = hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
    entry = {"type": "file", "path": path.relative_to(folder).as_posix(), "size": len(data), "oid": blob}
    if path.suffix in (".safetensors", ".gguf"):
        entry["lfs"] = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data), "pointerSize": 130}
    return entry


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        path = self.path.partition("?")[0]
        self.server.requests.append((path, self.headers))
        name, action, revision, file = re.fullmatch(
            r"(?:/api/models)?/([^/]+/[^/]+)/?(\w*)/?([^/]*)/?(.*)", path
        ).groups()
        folder = self.server.repositories.get(name)
        if folder is None:
            return self._send(401, headers={"X-Error-Code": "RepoNotFound"})
        if action == "refs":
            branches = [{"name": each, "ref": each, "targetCommit": "0"} for each in self.server.branches]
            return self._send(200, json.dumps({"branches": branches, "converts": [], "tags": []}).encode())
        entries = [_entry(file, folder) for file in sorted(folder.rglob("*.*"))] + self.server.extra_entries
        commit = hashlib.sha1(json.dumps(entries).encode()).hexdigest()
        if revision not in ("", "main", commit):
            return self._send(404, headers={"X-Error-Code": "RevisionNotFound"})
        if action == "resolve":
            with contextlib.suppress(ConnectionError):
                return self._send_file(folder / file)
        return self._send(200, json.dumps(entries if action == "tree" else {"id": name, "sha": commit}).encode())

    def _send_file(self, file):
        if file.name == WEIGHTS and self.server.redirect_weights_to:
            return self._send(302, headers={"Location": self.server.redirect_weights_to + self.path})
        fault = self.server.faults.pop(0) if file.name == WEIGHTS and self.server.faults else None
        if fault in ("busy", "gated"):
            return self._send(503) if fault == "busy" else self._send(403, headers={"X-Error-Code": "GatedRepo"})
        data = file.read_bytes()
        if fault == "corrupt":
            data = data[:-1] + bytes([data[-1] ^ 1])
        span = self.headers["Range"] if fault != "no ranges" else None
        first, last = (span or "bytes=0-")[6:].split("-")
        start, end = int(first), int(last) + 1 if last else len(data)
        headers = {"Content-Range": f"bytes {start}-{end - 1}/{len(data)}"} if span else {}
        sent = (len(data) - start) // 2 if fault in ("cut", "stall") else None
        self._send(206 if span else 200, data[start:end], headers, sent)
        if fault == "stall":
            self.server.stalled.set()
            self.server.closing.wait()

    def _send(self, status, body=b"", headers=None, sent=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[:sent])
