"""An HTTP and SOCKS5 proxy on loopback that leads every caller to the lab's API server.

    proxy.py PORT LOG

Each caller becomes a line of LOG: "http" or "socks5", the address that it asked for, and any credentials.
"""

import select
import socket
import sys
from socketserver import StreamRequestHandler, ThreadingTCPServer


class Proxy(StreamRequestHandler):
    def http(self) -> tuple[str, bytes]:
        address = self.rfile.readline().split()[1].decode()
        headers = [line.decode().split() for line in iter(self.rfile.readline, b"\r\n")]
        credentials = [header[-1] for header in headers if header[0].lower() == "proxy-authorization:"]
        return " ".join(["http", address, *credentials]), b"HTTP/1.1 200 OK\r\n\r\n"

    def socks5(self) -> tuple[str, bytes]:
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(b"\x05\x00")
        if self.rfile.read(4)[3] == 1:
            host = socket.inet_ntoa(self.rfile.read(4))
        else:
            host = self.rfile.read(self.rfile.read(1)[0]).decode()
        return f"socks5 {host}:{int.from_bytes(self.rfile.read(2), 'big')}", b"\x05\x00\x00\x01" + bytes(6)

    def handle(self) -> None:
        is_socks = self.connection.recv(1, socket.MSG_PEEK) == b"\x05"
        line, answer = self.socks5() if is_socks else self.http()
        with open(sys.argv[2], "a") as log:
            print(line, file=log)
        with socket.create_connection(("127.0.0.1", 6443)) as server:
            self.wfile.write(answer)
            other = {server: self.connection, self.connection: server}
            while True:
                for end in select.select(list(other), [], [])[0]:
                    if not (data := end.recv(65536)):
                        return
                    other[end].sendall(data)


ThreadingTCPServer(("127.0.0.1", int(sys.argv[1])), Proxy).serve_forever()
