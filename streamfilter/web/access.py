"""Who may use the HTTP server, and how many at once."""

import ipaddress
import re
from collections.abc import Collection

from aiohttp import web

# Far below the usual limit of 1,024 open files, which the store and the broker's link share.
MAX_CONNECTIONS = 256
IDLE_SECONDS = 20.0
# No public name server answers for these, so no stranger's page can be served from one.
_PRIVATE_ENDINGS = (".localhost", ".local", ".internal", ".home.arpa")


def is_allowed(header: str, listed: Collection[str]) -> bool:
    """Whether to answer a Host. A stranger's site can point its own name at this machine."""
    name = _without_port(header)
    if "." not in name or name.endswith(_PRIVATE_ENDINGS) or "*" in listed:
        return True
    try:
        ipaddress.ip_address(name.strip("[]"))
    except ValueError:
        return name in map(_without_port, listed)
    return True


def _without_port(host: str) -> str:
    return re.sub(r":\d*$", "", host.strip().lower()).removesuffix(".")


def connection_for(server: web.Server) -> web.RequestHandler:
    """A handler for a new connection, in place of the oldest if there are too many."""
    for oldest in server.connections[:-MAX_CONNECTIONS]:
        if oldest.transport:
            oldest.transport.abort()
    return server()
