from numba import njit
from numba.core import caching

from rholink.quantum.engine.caching import cached


def test_kernels_still_compile_where_no_folder_is_writable(monkeypatch):
    def read_only(locator):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", read_only)
    assert cached(njit(lambda x: x + 1))(1) == 2
