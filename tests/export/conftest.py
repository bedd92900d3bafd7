import pytest

from tracekit.export import piles, shelf


@pytest.fixture
def small_piles(monkeypatch):
    """Have small traces take the paths of large ones."""
    monkeypatch.setattr(piles, "PILE_BYTES", 20_000)
    monkeypatch.setattr(piles, "ALL_PILES_BYTES", 50_000)
    monkeypatch.setattr(shelf, "OPEN_TABLES", 2)
