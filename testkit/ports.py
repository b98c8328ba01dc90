"""Allocates loopback ports for servers that bind them later.

A bind to port 0 reserves nothing once its socket is closed: the kernel can assign that port again, to the next such
bind or to an outgoing connection. So ports come from below the ephemeral range, in blocks that one process owns.
"""

import contextlib
import socket

# Linux's ephemeral range starts at 32768.
PORT_RANGE = range(20_000, 32_000)
BLOCK_SIZE = 200


def find_free_port():
    """A port that is not in use, and that no running process has obtained from this function before."""
    return next(_free_ports)


def _generate_free_ports():
    with contextlib.ExitStack() as block_locks:
        for first_port in PORT_RANGE[::BLOCK_SIZE]:
            # The block's first port stays bound, as a lock that the process's exit releases.
            if _try_bind(block_locks.enter_context(socket.socket()), first_port):
                yield from filter(_is_free, range(first_port + 1, first_port + BLOCK_SIZE))
    raise RuntimeError(f"no free port in {PORT_RANGE}")


def _is_free(port):
    with socket.socket() as probe:
        return _try_bind(probe, port)


def _try_bind(unbound_socket, port):
    try:
        unbound_socket.bind(("127.0.0.1", port))
    except OSError:
        return False
    return True


_free_ports = _generate_free_ports()
