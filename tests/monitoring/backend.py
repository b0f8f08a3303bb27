"""An OTLP backend for the lab: backend.py FOLDER

It takes metrics from the collector on 14318, and from agents by mutual TLS on 24317 (gRPC) and 24318 (HTTP), where it
wants the header `x-token: open sesame`. FOLDER has the certificates. It serves each series' latest value, which stays
for ever, as JSON on /points and under OpenTelemetry's Prometheus names on /metrics.
"""

import gzip
import json
import ssl
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import grpc
from opentelemetry.exporter.prometheus._mapping import map_unit, sanitize_attribute, sanitize_full_name
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as messages
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2_grpc as service

TOKEN = "open sesame"
folder = Path(sys.argv[1])
latest: dict[str, dict[str, Any]] = {}


def plain(attributes: Any) -> dict[str, Any]:
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in attributes}


def store(request: Any) -> None:
    for source in request.resource_metrics:
        for metric in (metric for scope in source.scope_metrics for metric in scope.metrics):
            kind = metric.WhichOneof("data")
            for point in getattr(metric, kind).data_points:
                series = {"name": metric.name, "unit": metric.unit, "kind": kind}
                series |= {"resource": plain(source.resource.attributes), "attributes": plain(point.attributes)}
                latest[json.dumps(series, sort_keys=True)] = series | {"value": getattr(point, point.WhichOneof("value"))}


def sample(point: dict[str, Any]) -> str:
    parts = [sanitize_full_name(point["name"]), map_unit(point["unit"]), "total" if point["kind"] == "sum" else ""]
    labels = {sanitize_attribute(key): str(value) for key, value in point["attributes"].items()}
    labels |= {"job": point["resource"]["service.name"], "instance": point["resource"]["service.instance.id"]}
    text = ",".join(f"{key}={json.dumps(value)}" for key, value in labels.items())
    return f"{'_'.join(filter(None, parts))}{{{text}}} {point['value']}\n"


class Http(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        if self.path != "/v1/metrics":
            return self.answer(404)
        if isinstance(self.connection, ssl.SSLSocket) and self.headers["x-token"] != TOKEN:
            return self.answer(401, "bad token")
        body = gzip.decompress(body) if self.headers["content-encoding"] == "gzip" else body
        store(messages.ExportMetricsServiceRequest.FromString(body))
        return self.answer(200)

    def do_GET(self) -> None:
        points = list(latest.values())
        self.answer(200, json.dumps(points) if self.path == "/points" else "".join(map(sample, points)))

    def answer(self, status: int, text: str = "") -> None:
        self.send_response(status)
        self.send_header("content-length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())


class Grpc(service.MetricsServiceServicer):
    def Export(self, request: Any, context: Any) -> Any:
        if dict(context.invocation_metadata()).get("x-token") != TOKEN:
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "bad token")
        store(request)
        return messages.ExportMetricsServiceResponse()


def serve_by_tls() -> Any:
    key, certificate, authority = (folder / name for name in ("server.key", "server.crt", "ca.crt"))
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=authority)
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_cert_chain(certificate, key)
    https = ThreadingHTTPServer(("0.0.0.0", 24318), Http)
    https.socket = context.wrap_socket(https.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=https.serve_forever).start()

    server = grpc.server(ThreadPoolExecutor(2))
    service.add_MetricsServiceServicer_to_server(Grpc(), server)
    pair = (key.read_bytes(), certificate.read_bytes())
    server.add_secure_port("0.0.0.0:24317", grpc.ssl_server_credentials([pair], authority.read_bytes(), True))
    server.start()
    return server


running = serve_by_tls()
ThreadingHTTPServer(("127.0.0.1", 14318), Http).serve_forever()
