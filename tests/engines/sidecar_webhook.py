"""A mutating webhook that does to each pod what service meshes and agents do.

Usage: sidecar_webhook.py ADDRESS CERTIFICATE KEY. It prints its port, and ends with its input.
"""

import base64
import json
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def container(name: str, script: str) -> dict[str, object]:
    return {
        "name": name,
        "image": "proctor/pause",
        "imagePullPolicy": "Never",
        "command": ["/bin/sh", "-c", script],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }


# A node lists statuses by name, so these come before proctor's own.
PATCH = [
    {"op": "add", "path": "/spec/initContainers", "value": [container("a-init", "true")]},
    {"op": "add", "path": "/spec/containers/0", "value": container("a-proxy", "sleep 600")},
    {"op": "add", "path": "/spec/containers/0", "value": container("a-quitter", "exit 1")},
]


class Injector(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        review["response"] = {
            "uid": review.pop("request")["uid"],
            "allowed": True,
            "patchType": "JSONPatch",
            "patch": base64.b64encode(json.dumps(PATCH).encode()).decode(),
        }
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review).encode())


def main() -> None:
    address, certificate, key = sys.argv[1:]
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = ThreadingHTTPServer((address, 0), Injector)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main()
