"""The limits of the language and of a config."""

MAX_NODES = 10_000
MAX_EXPANSION_STEPS = 100_000
MAX_NESTING = 100
MAX_FAMILY = 100_000
MAX_K = 10_000
MAX_STAGES = 16
MAX_EXPLODED_ROWS = 10_000_000
MAX_SOURCE_BYTES = 64 << 20
MAX_CONFIG_BYTES = 8 << 20

INT_MIN = -(1 << 63)
INT_MAX = (1 << 63) - 1
MOST_COUNTED = 2**53 - 1  # by a budget, since a run counts in floats
