"""Opens the socket that the dashboard listens on."""

import errno
import socket
from ipaddress import ip_address

from tokendyno.base.errors import InputError


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        if getattr(error, "errno", None) in (errno.EADDRINUSE, errno.EACCES):
            cause = f"Port {port} is in use, or closed to this user."
            raise InputError(f"{cause} Choose another with --port; 0 takes any free one.") from None
        raise InputError(f'"{host}" is no address of this machine. Check --host.') from None


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if ip_address(host).is_unspecified:
        host = socket.gethostname()
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
