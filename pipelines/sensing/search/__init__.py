"""AutoAnsatz: TPE and Hyperband over circuits. `autoansatz.py` is the way in."""
