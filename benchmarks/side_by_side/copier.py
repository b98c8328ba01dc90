"""The pass-through proxy: `copier.py PORT NEXT_PORT` copies bytes both ways on loopback."""

import asyncio
import contextlib
import sys

import uvloop


async def _copy_stream(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while chunk := await reader.read(1 << 18):
            writer.write(chunk)
            await writer.drain()


async def _serve_proxy(port: int, next_port: int) -> None:
    async def handle_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        next_reader, next_writer = await asyncio.open_connection("127.0.0.1", next_port)
        await asyncio.gather(_copy_stream(reader, next_writer), _copy_stream(next_reader, writer))

    await (await asyncio.start_server(handle_connection, "127.0.0.1", port)).serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve_proxy(*map(int, sys.argv[1:])))
