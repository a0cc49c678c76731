"""`python -m benchmarks quick|full|limits|gpu` prints Markdown tables."""

import argparse

from benchmarks import cases, engine, gpu, limits
from benchmarks.recording import recorded

PARTS = {
    "quick": [lambda: engine.run(cases.QUICK, stop_losers=False)],
    "full": [limits.run, lambda: engine.run(cases.FULL, stop_losers=True)],
    "limits": [limits.run],
    "gpu": [gpu.run],
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("part", choices=PARTS)
    chosen = parser.parse_args().part
    with recorded(chosen, f"python -m benchmarks {chosen}", whole=chosen in ("full", "gpu")):
        for part in PARTS[chosen]:
            part()
