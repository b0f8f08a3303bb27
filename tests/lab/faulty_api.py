"""Stands between portwatch and the lab's API server, and fails as the file FOLDER/fault says.

    faulty_api.py PORT CA_FILE FOLDER

"403" and "429 SECONDS" refuse every request. "deaf" swallows what watches send. "410" ends each watch as expired, until
its collection is listed again. "garbled" ends each watch too, and cuts each list short after a password.
While the file FOLDER/no-streams exists, it refuses streaming lists as an older server does.
Each request becomes a line of FOLDER/requests: time, method, path and status.
"""

import http.client
import json
import queue
import ssl
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

TLS = ssl.create_default_context(cafile=sys.argv[2])
FOLDER = Path(sys.argv[3])
listed_since_expiry: set[str] = set()


def fault() -> list[str]:
    return (FOLDER / "fault").read_text().split() or [""]


def status(code: int) -> dict[str, object]:
    return {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": "the lab says no"}


class Proxy(BaseHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass

    def record(self, outcome: object) -> None:
        with (FOLDER / "requests").open("a") as log:
            print(f"{time.time():.3f}", self.command, self.path.rstrip("?"), outcome, file=log)

    def begin(self, code: int, retry_after: str = "") -> None:
        self.record(code)
        self.send_response(code)
        self.send_header("Content-Type", "application/json")
        if retry_after:
            self.send_header("Retry-After", retry_after)
        self.end_headers()

    def forward(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        kind, *seconds = fault()
        if kind in ("403", "429"):
            self.begin(int(kind), *seconds)
            self.wfile.write(json.dumps(status(int(kind))).encode())
            return
        if "sendInitialEvents=true" in self.path and (FOLDER / "no-streams").exists():
            self.begin(422)
            self.wfile.write(json.dumps(status(422)).encode())
            return
        if kind == "garbled" and self.command == "GET":
            self.begin(200)
            self.wfile.write(b'{"items": [{"env": "hunter2"}, ?\n')
            return
        server = http.client.HTTPSConnection("127.0.0.1", 6443, context=TLS)
        try:
            server.request(self.command, self.path, body, dict(self.headers))
            answer = server.getresponse()
        except (OSError, http.client.HTTPException):
            self.record("down")
            return
        self.begin(answer.status, answer.getheader("Retry-After", ""))
        collection = self.path.partition("?")[0]
        is_watch = "watch=true" in self.path
        if kind == "410" and (not is_watch or "sendInitialEvents=true" in self.path):
            listed_since_expiry.add(collection)
        if is_watch and answer.status == 200:
            self.watch(answer, collection)
        else:
            self.wfile.write(answer.read())

    def watch(self, answer: http.client.HTTPResponse, collection: str) -> None:
        lines: queue.Queue[bytes] = queue.Queue()

        def read() -> None:
            try:
                for line in answer:
                    lines.put(line)
            except (OSError, http.client.HTTPException):
                pass
            lines.put(b"")

        threading.Thread(target=read, daemon=True).start()
        while fault() != ["410"] or collection in listed_since_expiry:
            if fault() == ["garbled"]:
                return
            try:
                line = lines.get(timeout=0.2)
            except queue.Empty:
                continue
            if not line:
                return
            if fault() != ["deaf"]:
                self.wfile.write(line)
        self.wfile.write(json.dumps({"type": "ERROR", "object": status(410)}).encode() + b"\n")

    do_GET = do_POST = do_PUT = do_PATCH = forward


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Proxy).serve_forever()
