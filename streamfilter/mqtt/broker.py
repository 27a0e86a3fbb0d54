"""Where the broker is and how to log in."""

import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import unquote, urlsplit

from streamfilter.documents import Section, path_beside
from streamfilter.durations import SECOND, parse_duration
from streamfilter.errors import UserError, at

_PORTS = {"mqtt": 1883, "mqtts": 8883, "ws": 80, "wss": 443}


class BrokerSpec(Section, kw_only=True):
    url: str = "mqtt://localhost:1883"
    username: str | None = None
    password: str | None = None
    ca: str | None = None
    cert: str | None = None
    key: str | None = None
    client_id: str | None = None
    protocol: Literal["5", "3.1.1"] | None = None
    keepalive: str = "30s"


@dataclass(frozen=True)
class Broker:
    scheme: str
    host: str
    port: int
    path: str = field(default="", repr=False)  # may hold a token
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    client_id: str | None = None
    protocol: str | None = None
    keepalive: int = 30
    tls_files: tuple[Path | None, Path | None, Path | None] = (None, None, None)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}"

    @property
    def is_websocket(self) -> bool:
        return self.scheme in ("ws", "wss")

    def tls(self) -> ssl.SSLContext | None:
        """Read afresh for each connection, so that renewed certificates are used."""
        if self.scheme not in ("mqtts", "wss"):
            return None
        ca, cert, key = self.tls_files
        context = ssl.create_default_context(cafile=ca)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # which most home-made CAs fail
        if cert:
            context.load_cert_chain(cert, key, password="")  # never prompt
        return context


def read_broker(spec: BrokerSpec, folder: Path) -> Broker:
    # No error quotes the URL, which may hold a password.
    try:
        url = urlsplit(spec.url if "://" in spec.url else f"mqtt://{spec.url}")
        port, host = url.port or _PORTS[url.scheme], url.hostname or ""
        if not host.encode("idna") or "@" in url.path + url.query + url.fragment:
            raise ValueError
    except (ValueError, KeyError):
        raise UserError(
            "is not a broker's URL; write it like mqtt://host:1883 (or mqtts, ws, wss), "
            "and give a password with / ? # in it under `password`"
        ) from None
    with at("keepalive"):
        keepalive = parse_duration(spec.keepalive) / SECOND
        if not 1 <= keepalive <= 65535:
            raise UserError("must be between 1s and 18h")
    files = {key: getattr(spec, key) for key in ("ca", "cert", "key")}
    ca, cert, key = (path_beside(folder, name) if name else None for name in files.values())
    for name, file in zip(files, (ca, cert, key), strict=True):
        if file and url.scheme in ("mqtt", "ws"):
            raise UserError(f"is for TLS; change the URL to {url.scheme}s://", name)
        if file and not file.is_file():
            raise UserError(f"there is no file {file}", name)
    if key and not cert:
        raise UserError("needs `cert` too", "key")
    broker = Broker(
        url.scheme,
        host,
        port,
        (url.path or "/mqtt") + (f"?{url.query}" if url.query else ""),
        spec.username or unquote(url.username or "") or None,
        spec.password or unquote(url.password or "") or None,
        spec.client_id,
        spec.protocol,
        round(keepalive),
        (ca, cert, key),
    )
    if broker.password and not broker.username:
        raise UserError("needs `username` too", "password")
    try:
        broker.tls()
    except OSError as error:
        raise UserError(f"`ca`, `cert` and `key` must be unencrypted PEM files: {error}") from None
    return broker
