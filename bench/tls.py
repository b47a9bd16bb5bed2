"""HTTPS in front of a served simulator, on a loopback port."""

import select
import socket
import socketserver
import ssl
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import botocore

FOLDER = tempfile.TemporaryDirectory()
# A client reads every root that it trusts before its first call, so the list must be of a real length.
PUBLIC_ROOTS = Path(botocore.__file__).with_name("cacert.pem")


@cache
def certificate() -> tuple[ssl.SSLContext, Path]:
    """The server's side, with an RSA key as AWS's endpoints have, and a file of roots that vouch for it."""
    root, root_key, leaf, key, roots = (Path(FOLDER.name, it) for it in ("root", "root-key", "leaf", "key", "roots"))

    def issue(name: str, *options: str | Path) -> None:
        command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={name}"]
        subprocess.run([*command, *options], check=True, capture_output=True)

    issue("bench root", "-out", root, "-keyout", root_key)
    extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    issue("127.0.0.1", "-out", leaf, "-keyout", key, "-CA", root, "-CAkey", root_key, *extensions)
    roots.write_bytes(PUBLIC_ROOTS.read_bytes() + b"\n" + root.read_bytes())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(leaf, key)
    return context, roots


def relay(one: socket.socket, other: socket.socket) -> None:
    while True:
        for source in select.select([one, other], [], [])[0]:
            # More than a TLS record holds, so that nothing stays where select cannot see it.
            if not (data := source.recv(65536)):
                return
            (other if source is one else one).sendall(data)


@contextmanager
def in_front_of(url: str) -> Iterator[dict[str, str]]:
    """Gives the environment in which an AWS SDK reaches `url` through TLS."""
    context, roots = certificate()

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", urlsplit(url).port)) as simulator:
                for end in (self.request, simulator):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                with context.wrap_socket(self.request, server_side=True) as client:
                    relay(client, simulator)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            address = f"https://127.0.0.1:{server.server_address[1]}"
            yield {"AWS_ENDPOINT_URL": address, "AWS_CA_BUNDLE": str(roots), "SSL_CERT_FILE": str(roots)}
        finally:
            server.shutdown()
