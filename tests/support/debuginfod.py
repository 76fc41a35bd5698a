"""A debuginfod on loopback whose answers a test can hold back."""
import http.server
import re
import threading
from pathlib import Path

from support.processes import TIMEOUT, output_of


def build_id(path):
    return re.search(r"Build ID: (\w+)", output_of(["readelf", "-n", path]))[1]


class Debuginfod(http.server.ThreadingHTTPServer):
    def __init__(self, *files):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files = {f"/buildid/{build_id(file)}/debuginfo": Path(file) for file in files}
        self.asked, self.may_answer = threading.Event(), threading.Event()
        self.env = {"DEBUGINFOD_URLS": f"http://127.0.0.1:{self.server_port}", "no_proxy": "*",
                    "DEBUGINFOD_CACHE_PATH": str(Path(f"cache-{self.server_port}").resolve())}
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, *arguments):
        """A client may have left."""

    def __exit__(self, *error):
        self.may_answer.set()
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path not in self.server.files:
            return self.send_error(404)
        self.server.asked.set()
        self.server.may_answer.wait(TIMEOUT)
        content = self.server.files[self.path].read_bytes()
        self.send_response(200)
        self.send_header("Content-Length", len(content))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass
