"""The channels that have names. Nothing heavy is imported, so that `--help` can read them."""

DEPOLARIZING = "depolarizing"
CHANNEL_NAMES = (DEPOLARIZING, "dephasing", "amplitude-damping", "erasure")
