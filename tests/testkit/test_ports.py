import socket
import subprocess
import sys
from pathlib import Path

from testkit.ports import BLOCK_SIZE, find_free_port
from testkit.programs import ROOT


def test_ports_are_unique_within_and_across_processes():
    port_count = 2 * BLOCK_SIZE
    ports = [find_free_port() for _ in range(port_count)]
    script = f"from testkit.ports import find_free_port; print(*(find_free_port() for _ in range({port_count})))"
    ports += map(int, subprocess.check_output([sys.executable, "-c", script], cwd=ROOT).split())
    assert len(set(ports)) == 2 * port_count


def test_ports_are_outside_the_ephemeral_range():
    first_port, last_port = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
    assert not first_port <= find_free_port() <= last_port


def test_a_port_in_use_is_skipped():
    # At the end of a block, the next port can belong to another process.
    while (occupied_port := find_free_port() + 1) % BLOCK_SIZE == 0:
        pass
    with socket.create_server(("127.0.0.1", occupied_port)):
        assert find_free_port() > occupied_port
