"""An npm registry on loopback, with one package: Debian's mocha, bundled with what it needs."""

import io
import json
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


def pack_mocha(modules: Path) -> tuple[dict[str, object], bytes]:
    bundled = [
        str(manifest.parent.relative_to(modules))
        for manifest in modules.glob("*/package.json")
        if manifest.parent.name != "mocha"
    ]
    manifest = json.loads((modules / "mocha/package.json").read_text())
    manifest.update(dependencies=dict.fromkeys(bundled, "*"), bundleDependencies=bundled, scripts={})

    def without_dependencies(path: Path) -> bytes:
        """Debian's versions are not always in the ranges that their users ask npm for."""
        fields = json.loads(path.read_text())
        unwanted = ("dependencies", "optionalDependencies", "peerDependencies", "scripts", "bin")
        return json.dumps({key: value for key, value in fields.items() if key not in unwanted}).encode()

    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
        for name in ["mocha", *bundled]:
            top = "package" if name == "mocha" else f"package/node_modules/{name}"
            for file in (file for file in (modules / name).rglob("*") if file.is_file()):
                content = file.read_bytes()
                if file == modules / name / "package.json":
                    content = json.dumps(manifest).encode() if name == "mocha" else without_dependencies(file)
                entry = tarfile.TarInfo(f"{top}/{file.relative_to(modules / name)}")
                entry.size, entry.mode = len(content), file.stat().st_mode & 0o777
                archive.addfile(entry, io.BytesIO(content))
    return manifest, packed.getvalue()


def serve(modules: Path) -> str:
    """Returns the registry's address. It stops with the process."""
    manifest, tarball = pack_mocha(modules)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            version = {**manifest, "dist": {"tarball": f"{address}/mocha.tgz"}}
            listing = {
                "name": "mocha",
                "dist-tags": {"latest": manifest["version"]},
                "versions": {manifest["version"]: version},
            }
            body = {"/mocha": json.dumps(listing).encode(), "/mocha.tgz": tarball}.get(self.path)
            self.send_response(404 if body is None else 200)
            self.end_headers()
            self.wfile.write(body or b"")

        def log_message(self, format: str, *args: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    address = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return address
