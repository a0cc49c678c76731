"""`python -m benchmarks quick|full|limits|gpu` prints Markdown tables."""

import argparse

from benchmarks import cases, engine, gpu, limits

PARTS = {
    "quick": [lambda: engine.run(cases.QUICK, stop_losers=False)],
    "full": [limits.run, lambda: engine.run(cases.FULL, stop_losers=True)],
    "limits": [limits.run],
    "gpu": [gpu.run],
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("part", choices=PARTS)
    for part in PARTS[parser.parse_args().part]:
        part()
