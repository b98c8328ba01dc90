import socket
import time


def wait_until(condition, seconds=30, what=None):
    """Poll until `condition()` is true, and return its value. `what()` adds detail to the failure."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition is still false after {seconds} s\n{what() if what else ''}"
        time.sleep(0.02)
    return value


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
