"""One worker's throughput with DNS checks, against dnsmasq behind a proxy that delays each answer."""

import argparse
import tempfile
import time
from pathlib import Path

import dkim

from benchmarks.driving import encode_request, read_cpu_seconds, run_smtp_sink, send_requests
from testkit.daemon import Daemon
from testkit.dkim_signer import DkimSigner
from testkit.dns_server import BLOCKLIST_RECORDS, DelayingProxy, DnsServer
from testkit.samples import build_message

_TEXT = "The quarterly figures are attached, and the meeting is on Tuesday.\n" * 70


def build_request(index, domain, private_key):
    raw = build_message(f"{_TEXT}https://{domain}/{index}", from_=f"a@{domain}")
    hop = f"Received: from {domain} (unknown [11.0.{index // 250}.{index % 250}])\r\n\tby mx\r\n".encode()
    return encode_request("smtp", hop + dkim.sign(raw, b"s", domain.encode(), private_key) + raw)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=600)
    parser.add_argument("--latency-ms", type=float, default=50)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, run_smtp_sink() as relay:
        signer = DkimSigner(directory)
        domains = [f"d{index}.example" for index in range(arguments.messages)]
        requests = [build_request(index, domain, signer.private_key) for index, domain in enumerate(domains)]
        texts = {
            "example.com": "v=spf1 include:_spf.example.com -all",
            "_spf.example.com": "v=spf1 ip4:11.0.0.0/8 -all",
        }
        texts |= {f"_dmarc.{domain}": "v=DMARC1; p=reject" for domain in domains}
        texts |= {f"s._domainkey.{domain}": signer.key_record for domain in domains}
        with (
            DnsServer(directory, texts, BLOCKLIST_RECORDS) as server,
            DelayingProxy(server, arguments.latency_ms / 1000) as proxy,
        ):
            dns = {"nameservers": [proxy.nameserver], "ip_blocklists": ["bl.example"]}
            dns |= {"domain_blocklists": ["dbl.example"]}
            print("| DNS | Connections | Messages/s | Worker CPU per message | Queries per message |")
            for is_enabled, connection_count in ((False, 10), (True, 10), (True, 100)):
                options = {"relay": relay, "dns": dns | {"enabled": is_enabled}}
                with Daemon(Path(directory) / f"{is_enabled}{connection_count}", **options) as daemon:
                    send_requests("smtp", daemon.ports["smtp"], requests[:1])
                    for name in ("empty cache", "cached") if is_enabled else ("off",):
                        figures = measure_pass(daemon, server, requests, connection_count)
                        print(f"| {name} | {connection_count} | {figures} |")
                    assert "_FAILED" not in daemon.read_log()


def measure_pass(daemon, server, requests, connection_count):
    pids = daemon.get_worker_pids()
    query_count, cpu_seconds, start = server.count_queries(), read_cpu_seconds(*pids), time.perf_counter()
    send_requests("smtp", daemon.ports["smtp"], requests, connection_count)
    rate = len(requests) / (time.perf_counter() - start)
    milliseconds = (read_cpu_seconds(*pids) - cpu_seconds) / len(requests) * 1000
    return f"{rate:.0f} | {milliseconds:.1f} ms | {(server.count_queries() - query_count) / len(requests):.1f}"


if __name__ == "__main__":
    main()
