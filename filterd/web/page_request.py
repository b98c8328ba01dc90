"""One request for a page, read in full, so that its handler can block on the store in a thread."""

import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from filterd.config.settings import Settings
from filterd.model.repository import ModelRepository
from filterd.store import open_model_repository
from filterd.store.recipient_lists import RecipientListRepository
from filterd.store.records import ID_PATTERN, SearchFilter, is_valid_id
from filterd.store.store import Store
from filterd.web.dependencies import WebDependencies

PAGE_SIZE = 50
SEARCH_FIELDS = SearchFilter.__struct_fields__
_MAX_FORM_BYTES = 64_000


@dataclass
class PageRequest:
    request: Request
    dependencies: WebDependencies
    fields: QueryParams  # of the form for a POST, and otherwise of the query

    @property
    def is_post(self) -> bool:
        return self.request.method == "POST"

    @property
    def settings(self) -> Settings:
        return self.dependencies.settings

    @property
    def store(self) -> Store:
        return self.dependencies.get_store()

    @property
    def models(self) -> ModelRepository:
        return self.store.models if self.settings.store else open_model_repository(self.settings)

    @property
    def recipient_lists(self) -> RecipientListRepository:
        return RecipientListRepository(self.store.database)

    @property
    def relative_url(self) -> str:
        return f"{self.request.scope['path'][1:] or './'}?{self.request.query_params}".removesuffix("?")

    def get_filters(self, names: Iterable[str] = SEARCH_FIELDS) -> dict[str, str]:
        return {name: text for name in names if (text := self.fields.get(name, "").strip())}

    def get_id(self, name: str) -> str | None:
        """The field's value, if it has the form of a verdict id."""
        value = self.fields.get(name, "")
        return value if is_valid_id(value) else None

    def get_cursors(self) -> tuple[str | None, str | None]:
        return self.get_id("before"), self.get_id("after")

    def get_selected_ids(self) -> list[str]:
        name = "page_ids" if self.fields.get("scope") == "page" else "id"
        return list(dict.fromkeys(re.findall(rf"\b{ID_PATTERN}\b", " ".join(self.fields.getlist(name)))))


type Handler = Callable[[PageRequest], Response]


def create_page_endpoint(handler: Handler) -> Callable[[Request], Awaitable[Response]]:
    async def handle_request(request: Request) -> Response:
        is_post = request.method == "POST"
        fields = QueryParams(await read_body(request, _MAX_FORM_BYTES)) if is_post else request.query_params
        request.state.back = fields.get("back", "")  # for the error page
        return await run_in_threadpool(handler, PageRequest(request, request.app.state.dependencies, fields))

    return handle_request


async def read_body(request: Request, limit: int) -> bytes:
    too_large = HTTPException(413, f"The request is larger than {limit:,} bytes.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise too_large
    return bytes(body)
