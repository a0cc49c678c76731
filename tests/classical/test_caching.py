import importlib
import sys

import pytest
from numba import njit
from numba.core import caching

from rholink.classical.simd.caching import cached, entry_point

DAMAGES = [
    ("nbi", lambda data: b""),
    ("nbi", lambda data: data[: len(data) // 2]),
    ("nbc", lambda data: data[: len(data) // 2]),
    ("nbc", lambda data: data[:1000] + bytes(500) + data[1500:]),
]


def test_kernels_still_compile_where_no_folder_is_writable(monkeypatch):
    def read_only(locator):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", read_only)
    assert cached(njit(lambda x: x + 1))(1) == 2


@pytest.fixture
def function(tmp_path, monkeypatch):
    monkeypatch.setattr(caching.config, "CACHE_DIR", str(tmp_path))
    (tmp_path / "small_kernel.py").write_text("def successor(x):\n    return x + 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "small_kernel", raising=False)
    return importlib.import_module("small_kernel").successor


@pytest.mark.filterwarnings("ignore::numba.NumbaPerformanceWarning")
@pytest.mark.parametrize(
    "wrap", [lambda function: cached(njit(function)), entry_point], ids=["serial", "parallel"]
)
def test_a_damaged_cache_is_compiled_again_and_mended(wrap, function, tmp_path):
    def loads_from_cache():
        kernel = wrap(function)
        assert kernel(1) == 2
        return bool(kernel.stats.cache_hits)

    assert not loads_from_cache()
    for suffix, damage in DAMAGES:
        (path,) = tmp_path.rglob(f"*.{suffix}")
        path.write_bytes(damage(path.read_bytes()))
        assert not loads_from_cache()
        assert loads_from_cache()


def test_one_kernel_is_never_taken_for_another(function, tmp_path):
    kernel = cached(njit(function))
    assert (kernel(1), kernel(0.5)) == (2, 1.5)
    whole, real = sorted(tmp_path.rglob("*.nbc"))
    real.write_bytes(whole.read_bytes())
    assert cached(njit(function))(0.5) == 1.5
