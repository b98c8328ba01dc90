"""Small values that every host shares, and the models."""

import secrets
from collections.abc import Sequence

import msgspec
from sqlalchemy import select

from filterd.model.file_format import ModelError
from filterd.store.database import Database
from filterd.store.schema import models, named_values

ACTIVATIONS = "activations"


class NamedValues:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get_value(self, name: str) -> bytes | None:
        with self._database.begin_read() as connection:
            return connection.execute(select(named_values.c.value).where(named_values.c.name == name)).scalar()

    def set_value(self, name: str, value: bytes) -> None:
        insert = self._database.build_upsert(named_values).values(name=name, value=value)
        with self._database.begin_write() as connection:
            connection.execute(insert.on_conflict_do_update(index_elements=["name"], set_={"value": value}))

    def get_secret(self, name: str) -> bytes:
        """Random bytes, made by whichever host asks first."""
        while (value := self.get_value(name)) is None:
            insert = self._database.build_upsert(named_values).values(name=name, value=secrets.token_bytes(32))
            with self._database.begin_write() as connection:
                connection.execute(insert.on_conflict_do_nothing())
        return value


class DatabaseModelRepository:
    """Models kept in the database, so that a scanner needs no files."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._values = NamedValues(database)

    def list_ids(self) -> list[str]:
        with self._database.begin_read() as connection:
            return sorted(connection.scalars(select(models.c.id)))

    def read_model(self, model_id: str) -> bytes:
        with self._database.begin_read() as connection:
            content: bytes | None = connection.scalar(select(models.c.content).where(models.c.id == model_id))
        if content is None:
            raise ModelError(f"there is no model {model_id} in {self._database.name}")
        return content

    def write_model(self, model_id: str, content: bytes) -> None:
        insert = self._database.build_upsert(models).values(id=model_id, content=content)
        with self._database.begin_write() as connection:
            replace = {"content": insert.excluded.content}
            connection.execute(insert.on_conflict_do_update(index_elements=["id"], set_=replace))

    def remove_model(self, model_id: str) -> None:
        with self._database.begin_write() as connection:
            connection.execute(models.delete().where(models.c.id == model_id))

    def get_activations(self) -> list[str]:
        return msgspec.json.decode(self._values.get_value(ACTIVATIONS) or b"[]", type=list[str])

    def set_activations(self, ids: Sequence[str]) -> None:
        self._values.set_value(ACTIVATIONS, msgspec.json.encode(ids))
