"""A keep-alive HTTP server on a free loopback port, around one function from request to reply."""

import ssl
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from support.messages import Request


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, answer, tls=None):
        """`answer` gives a Reply, or None to hang up. `tls` is an SSL context with a certificate for localhost."""
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        self.url = f"{'https://localhost' if tls else 'http://127.0.0.1'}:{self.server_address[1]}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError | ssl.SSLError):  # tests kill clients mid-call
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        target = urlsplit(self.path)  # a whole URL, from a client that has this server as its HTTP_PROXY
        path = f"{target.path}?{target.query}" if target.query else target.path
        reply = self.server.answer(Request(self.command, path, self.headers, self.read_body()))
        if reply is None:
            self.close_connection = True
            return
        self.send_response_only(reply.status)
        for name, value in reply.headers.items():
            self.send_header(name, value)
        self.send_header("Content-Length", reply.length or str(len(reply.body)))
        self.end_headers()
        if self.command != "HEAD" and reply.status not in (204, 304):
            self.wfile.write(reply.body)

    do_DELETE = do_GET = do_HEAD = do_PATCH = do_POST = do_PUT = serve

    def read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.read_exactly(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline() or b"0", 16):
            chunks.append(self.read_exactly(size + 2)[:-2])
        self.read_exactly(2)
        return b"".join(chunks)

    def read_exactly(self, size):
        data = self.rfile.read(size)
        if len(data) < size:
            raise ConnectionAbortedError("the client died while it was sending")
        return data

    def log_message(self, *arguments):
        pass
