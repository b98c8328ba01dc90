"""The sd_notify(3) protocol."""

import contextlib
import os
import socket


def notify_systemd(state: str) -> None:
    if path := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel, contextlib.suppress(OSError):
            channel.sendto(state.encode(), socket.MSG_DONTWAIT, "\0" + path[1:] if path.startswith("@") else path)


def get_watchdog_interval() -> float | None:
    """Seconds between WATCHDOG=1 notifications: half of systemd's timeout."""
    microseconds = os.environ.get("WATCHDOG_USEC", "")
    is_own_watchdog = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
    return int(microseconds) / 2e6 if microseconds.isdigit() and is_own_watchdog else None
