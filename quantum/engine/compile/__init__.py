"""From a circuit to the tables that the CPU and the GPU run."""
