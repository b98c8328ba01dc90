"""What the supervisor loads before it forks several workers, so that they share the memory."""

import gc
import importlib

from filterd.common.domains import load_suffix_list
from filterd.config.settings import Settings
from filterd.features.phishing.lexicon import load_lexicon
lazy from filterd.daemon.heap import trim_heap

_MODULES = (
    "filterd.daemon.worker",
    "filterd.model.scorers.fallback",
    "filterd.signals.attachments.process",
    "filterd.store.store",
    "idna",
    "webcolors",
)
_POSTGRESQL_MODULES = ("sqlalchemy.dialects.postgresql",)


def preload_shared_memory(settings: Settings) -> None:
    """With one worker this would cost memory: each page that the worker then writes to exists twice."""
    gc.disable()  # a collection would leave gaps in the shared pages, which the workers would fill and so copy
    for module in _MODULES + _POSTGRESQL_MODULES * bool(settings.store):
        importlib.import_module(module)
    load_suffix_list()
    load_lexicon()
    trim_heap()  # or the supervisor would keep its copy of each free page that the workers reuse
    gc.enable()
