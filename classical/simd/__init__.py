"""The vector type, threads and cache that all CPU kernels share, and the Swin kernels."""
