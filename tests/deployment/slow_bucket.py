"""A proxy before the bucket that counts requests, delays each, and has outages when told."""

import contextlib
import http.client
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

BUCKET = "127.0.0.1", 8333
LATENCY_S = 0.02


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def setup(self):
        super().setup()
        self.upstream = http.client.HTTPConnection(*BUCKET)

    def forward(self):
        body = self._body()
        self.server.requests.append((self.command, self.path))
        time.sleep(LATENCY_S + len(body) / self.server.bytes_per_s)
        if time.monotonic() < self.server.down_until:
            self.send_response(503)
            self.send_header("Content-Length", "0")
            self.end_headers()
            return
        self.upstream.request(self.command, self.path, body, dict(self.headers))
        answer = self.upstream.getresponse()
        data = answer.read()
        self.send_response_only(answer.status)
        for name, value in answer.getheaders():
            chunked = name.lower() == "transfer-encoding"
            self.send_header(*(("Content-Length", len(data)) if chunked else (name, value)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward

    def _body(self):
        """As it was sent, in chunks or not."""
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        parts, size = [], None
        while size != 0:
            line = self.rfile.readline()
            size = int(line, 16)
            parts += [line, self.rfile.read(size + 2)]
        return b"".join(parts)

    def log_message(self, *_):
        pass


class SlowBucket(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.down_until, self.bytes_per_s = [], 0.0, 1e12

    def fail_for(self, seconds):
        self.down_until = time.monotonic() + seconds


@contextlib.contextmanager
def slow_bucket():
    with SlowBucket() as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
