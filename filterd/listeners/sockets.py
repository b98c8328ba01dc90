"""The listening sockets, which the supervisor opens once and every worker shares."""

import errno
import os
import shutil
import socket
from pathlib import Path

from filterd.common.errors import FilterdError
from filterd.config.socket_address import SocketAddress

BACKLOG = 4096
_HINTS = {
    errno.EADDRINUSE: "; is filterd running already? If not, choose another address",
    errno.EACCES: "; a port below 1024 needs root or CAP_NET_BIND_SERVICE, and a path needs a writable directory",
}


def open_listening_socket(name: str, address: SocketAddress, group: str | None) -> socket.socket:
    try:
        if address.path:
            listener = _listen_on_path(address.path, group)
        else:
            family, *_, socket_address = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)[0]
            is_dual_stack = address.host == "::"
            listener = socket.create_server(
                socket_address, family=family, backlog=BACKLOG, dualstack_ipv6=is_dual_stack
            )
    except OSError as error:
        detail = os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)
        hint = _HINTS.get(error.errno or 0, "")
        raise FilterdError(f"cannot listen for {name} on {address}: {detail}{hint}") from None
    listener.setblocking(False)
    return listener


def _listen_on_path(path: str, group: str | None) -> socket.socket:
    with socket.socket(socket.AF_UNIX) as probe:
        if Path(path).is_socket() and probe.connect_ex(path) == errno.ECONNREFUSED:
            Path(path).unlink()  # left by a daemon that was killed
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path)
    Path(path).chmod(0o660)
    if group:
        try:
            shutil.chown(path, group=group)
        except LookupError, PermissionError:
            raise FilterdError(f"socket_group: {group} must be a group that filterd's user is in") from None
    listener.listen(BACKLOG)
    return listener
