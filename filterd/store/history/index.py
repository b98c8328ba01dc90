"""Searching the history. Each full block of rows has a signature index; a block without one is scanned."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from filterd.store.database import Database
from filterd.store.history.signatures import BIT_COUNT, build_slices, find_candidates, get_term_bits
from filterd.store.records import IdRange, VerdictRecord, deserialize_verdict
from filterd.store.schema import BLOCK_BITS, history, history_blocks, history_slices
from filterd.store.terms import Clause, Document, build_document

_BLOCK_SIZE = 1 << BLOCK_BITS
_INDEX_LOCK = int.from_bytes(b"fltdidx")
_MAX_BLOCKS_PER_QUERY = 32
_ROWS_PER_READ = 512
_EMPTY_DOCUMENT = build_document(VerdictRecord("", "", "", 0, 0, "", "", ""), ())


class _Block(NamedTuple):
    number: int
    min_id: str
    max_id: str
    is_indexed: bool


def get_serial_range(connection: Connection) -> tuple[int, int]:
    # In a single query, SQLite would scan the whole table.
    first, last = (connection.scalar(select(end(history.c.serial))) for end in (func.min, func.max))
    return first or 1, last or 0


def index_next_block(database: Database) -> bool:
    """Index the newest full block that has no index. False if there is none."""
    with database.begin_read() as connection:
        first, last = get_serial_range(connection)
        indexed = set(connection.scalars(select(history_blocks.c.block)))
        # Writers commit in serial order, so a block is complete once a later one has a row.
        full_blocks = reversed(range(first >> BLOCK_BITS, last >> BLOCK_BITS))
        if (number := next((number for number in full_blocks if number not in indexed), None)) is None:
            return False
        if not database.try_advisory_lock(connection, _INDEX_LOCK):
            return False  # another host is at work on it
        min_id, max_id = _get_id_range(database, connection, number)
        slices = build_slices(_iterate_documents(database, connection, number))
    insert = database.build_upsert(history_blocks).values(block=number, min_id=min_id, max_id=max_id)
    with database.begin_write() as connection:
        # Another worker may have indexed the block meanwhile.
        if connection.execute(insert.on_conflict_do_nothing().returning(history_blocks.c.block)).all():
            database.insert_rows(connection, list(history_slices.columns), list(enumerate(slices, number * BIT_COUNT)))
    return True


def delete_blocks(connection: Connection, first_retained_serial: int) -> None:
    number = first_retained_serial >> BLOCK_BITS
    connection.execute(history_blocks.delete().where(history_blocks.c.block < number))
    connection.execute(history_slices.delete().where(history_slices.c.position < number * BIT_COUNT))


def iterate_matches(
    database: Database,
    clauses: Sequence[Clause],
    is_match: Callable[[VerdictRecord], bool],
    id_range: IdRange,
    is_descending: bool,
) -> Iterator[VerdictRecord]:
    """Yield in id order the verdicts that satisfy `is_match`, which must imply `clauses`."""
    clause_bits = [[get_term_bits(term) for term in clause] for clause in clauses]
    blocks = [block for block in _list_blocks(database) if block.max_id > id_range.low and block.min_id < id_range.high]

    def get_order(verdict_id: str) -> int:
        return -int(verdict_id, 16) if is_descending else int(verdict_id, 16)

    def get_block_order(block: _Block) -> int:
        return get_order(block.max_id if is_descending else block.min_id)

    # Workers write in batches, so the id ranges of blocks overlap. A match waits until no block can precede it.
    blocks.sort(key=get_block_order)
    pending: list[tuple[int, int, VerdictRecord]] = []
    batch_size = 1
    while blocks:
        batch, blocks = blocks[:batch_size], blocks[batch_size:]
        with database.begin_read() as connection:
            rows = _read_candidates(database, connection, batch, clause_bits, id_range)
        for serial, encoded in rows:
            if is_match(verdict := deserialize_verdict(encoded)):
                heapq.heappush(pending, (get_order(verdict.id), serial, verdict))
        while pending and (not blocks or pending[0][0] < get_block_order(blocks[0])):
            yield heapq.heappop(pending)[2]
        if batch[0].is_indexed and len(rows) < _ROWS_PER_READ:
            batch_size = min(2 * batch_size, _MAX_BLOCKS_PER_QUERY)


def _list_blocks(database: Database) -> list[_Block]:
    with database.begin_read() as connection:
        first, last = get_serial_range(connection)
        indexed = {
            row.block: _Block(row.block, row.min_id, row.max_id, is_indexed=True)
            for row in connection.execute(select(history_blocks))
        }
        return [
            indexed.get(number) or _Block(number, *_get_id_range(database, connection, number), is_indexed=False)
            for number in range(first >> BLOCK_BITS, (last >> BLOCK_BITS) + 1)
        ]


def _get_id_range(database: Database, connection: Connection, number: int) -> tuple[str, str]:
    statement = f"SELECT min(id || ''), max(id || '') FROM history WHERE {_match_block(number)}"  # `||`: no id index
    [(min_id, max_id)] = database.execute_sql(connection, statement)
    return min_id or "", max_id or ""


def _match_block(number: int) -> str:
    return f"serial BETWEEN {number * _BLOCK_SIZE} AND {(number + 1) * _BLOCK_SIZE - 1}"


def _iterate_documents(database: Database, connection: Connection, number: int) -> Iterator[Document]:
    for start in range(number * _BLOCK_SIZE, (number + 1) * _BLOCK_SIZE, _ROWS_PER_READ):
        statement = "SELECT serial, verdict FROM history WHERE serial >= ? AND serial < ?"
        rows = dict(database.execute_sql(connection, statement, [start, start + _ROWS_PER_READ]))
        for serial in range(start, start + _ROWS_PER_READ):
            yield build_document(deserialize_verdict(rows[serial])) if serial in rows else _EMPTY_DOCUMENT


def _read_candidates(
    database: Database,
    connection: Connection,
    blocks: Sequence[_Block],
    clause_bits: Sequence[Sequence[Sequence[int]]],
    id_range: IdRange,
) -> list[tuple[int, bytes]]:
    # The lists of integers are written into the SQL: binding thousands of parameters costs more than the query.
    bits = {bit for clause in clause_bits for term_bits in clause for bit in term_bits}
    numbers = [block.number for block in blocks if block.is_indexed and bits]
    slices: dict[int, dict[int, int]] = defaultdict(dict)
    if positions := ",".join([str(number * BIT_COUNT + bit) for number in numbers for bit in bits]):
        statement = f"SELECT position, bitmap FROM history_slices WHERE position IN ({positions})"
        for position, bitmap in database.execute_sql(connection, statement):
            slices[position // BIT_COUNT][position % BIT_COUNT] = int.from_bytes(bitmap, "little")
    conditions = [_match_block(block.number) for block in blocks if block.number not in numbers]
    serials = [
        str(number * _BLOCK_SIZE + offset)
        for number, block_slices in slices.items()
        for offset in find_candidates(clause_bits, block_slices, _BLOCK_SIZE)
    ]
    if serials:
        conditions.append(f"serial IN ({','.join(serials)})")
    statement = "SELECT serial, id, verdict FROM history WHERE "
    rows = (row for condition in conditions for row in database.execute_sql(connection, statement + condition))
    return [(serial, encoded) for serial, row_id, encoded in rows if id_range.low < row_id < id_range.high]
