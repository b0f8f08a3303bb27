"""An admission webhook that answers 500 to everything, and asks for a minute's rest.

    webhook.py PORT CERTIFICATE KEY
"""

import json
import ssl
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = {"code": 500, "message": "the lab says no", "details": {"retryAfterSeconds": 60}}
        review["response"] = {"uid": review.pop("request")["uid"], "allowed": False, "status": status}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review).encode())


tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(sys.argv[2], sys.argv[3])
server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Webhook)
server.socket = tls.wrap_socket(server.socket, server_side=True)
server.serve_forever()
