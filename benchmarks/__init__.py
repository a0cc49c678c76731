"""Speed and memory, as ratios to peers measured in the same run."""

from pathlib import Path

# Where the real data sets are looked for, unless a benchmark is told. They are not shipped.
DATA = Path("../shared/data")
