"""The Talon AD7200's transmit sectors, under the feature names that logs and the simulator share."""

STOCK_SECTORS = (*range(31), *range(59, 64))
MAX_SECTORS = 64


def sector_name(sector: int) -> str:
    return f"sector_{sector:02d}"
