from tests.store.conftest import postgresql, settings, store

__all__ = ["postgresql", "settings", "store"]
