import argparse
import asyncio
import email
import re
import sys
import tempfile
from email.message import Message
from pathlib import Path
from typing import Any

lazy from aiosmtpd.smtp import SMTP

from filterd.cli.terminal import print_table
from filterd.common.envelope import Envelope, Recipient
from filterd.common.errors import FilterdError
from filterd.config.socket_address import SocketAddress
lazy from filterd.delivery.relay import send_message

_SAMPLE_DIRECTORY = Path(__file__).with_name("demo_mail")
_ENVELOPE = Envelope(b"sender@example.com", (Recipient(b"you@example.org"),))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Nothing leaves this machine, and nothing is kept. With --state, that directory's model is used."


def run(arguments: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory(prefix="filterd-demo-") as directory:
        if state := getattr(arguments, "state", None):
            Path(directory, "models").symlink_to(state.absolute() / "models")
        print("Starting filterd with a built-in next hop, and sending it sample mail over SMTP.\n", flush=True)
        received = asyncio.run(_send_samples(Path(directory)))
    print_table([("SAMPLE", "ACTION", "SCORE", "TESTS"), *[_format_row(*sample) for sample in received.items()]])
    name, last_message = list(received.items())[-1]
    print(f"\nThe next hop received {name} with these headers on top:\n")
    print("".join(f"  {key}: {value}\n" for key, value in last_message.items() if key.startswith("X-Spam-")))
    print("To teach filterd your own mail: filterd train --spam PATH --ham PATH")


def _format_row(name: str, message: Message) -> tuple[str, ...]:
    tests = re.sub(r".*tests=(none)?", "", message["X-Spam-Status"])
    return name, "tag" if message["X-Spam-Flag"] else "deliver", message["X-Spam-Score"], tests


class _MessageCollector:
    def __init__(self) -> None:
        self.messages: list[Message] = []

    async def handle_DATA(self, server: Any, session: Any, envelope: Any) -> str:
        self.messages.append(email.message_from_bytes(envelope.content))
        return "250 Ok"


async def _send_samples(directory: Path) -> dict[str, Message]:
    collector, proxy, next_hop, config = (
        _MessageCollector(),
        directory / "filterd",
        directory / "next-hop",
        directory / "filterd.yaml",
    )
    config.write_text("policy: {tag_only: true}")
    flags = (f"--config={config}", f"--state={directory}", f"--smtp=unix:{proxy}", f"--relay=unix:{next_hop}")
    samples = {path.stem.partition("-")[2]: path.read_bytes() for path in sorted(_SAMPLE_DIRECTORY.glob("*.eml"))}
    async with await asyncio.get_running_loop().create_unix_server(lambda: SMTP(collector, hostname="demo"), next_hop):
        command = (sys.executable, "-m", "filterd", "serve", *flags)
        daemon = await asyncio.create_subprocess_exec(*command, stderr=asyncio.subprocess.PIPE)
        assert daemon.stderr
        output = b""
        while b"filterd: ready" not in output:
            if not (line := await daemon.stderr.readline()):
                raise FilterdError(f"the daemon did not start:\n{output.decode(errors='replace')}")
            output += line
        try:
            for raw in samples.values():
                await send_message(SocketAddress(f"unix:{proxy}"), _ENVELOPE, raw)
        finally:
            daemon.terminate()
            await daemon.communicate()
    return dict(zip(samples, collector.messages, strict=True))
