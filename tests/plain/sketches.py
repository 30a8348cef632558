"""The approximate aggregates, which are still exact functions of their values."""

import math
import struct
import sys
from collections import Counter

from xxhash import xxh64_intdigest

REGISTERS = 4096
RANKED_BITS = 52


def spelled(value):
    if isinstance(value, str):
        return value.encode()
    return struct.pack("<d" if isinstance(value, float | bool) else "<q", value)


def estimate_of_distinct(values):
    """HyperLogLog, with Ertl's estimator."""
    ranks = [0] * REGISTERS
    for value in set(values):
        register, rest = divmod(xxh64_intdigest(spelled(value)), 2**RANKED_BITS)
        ranks[register] = max(ranks[register], RANKED_BITS - rest.bit_length() + 1)
    if not values:
        return 0
    with_rank = Counter(ranks)
    empty = with_rank.pop(0, 0) / REGISTERS
    series = empty + sum(empty ** (2**k) * 2 ** (k - 1) for k in range(1, 30))
    harmonic = sum(count / 2**rank for rank, count in with_rank.items()) / REGISTERS
    return round(REGISTERS / (2 * math.log(2) * (harmonic + series)))


def coarse(value):
    """Rounded to 7 bits, with ties away from 0."""
    if math.isinf(value):
        return value
    fraction, exponent = math.frexp(abs(value))
    steps = math.floor(fraction * 128 + 0.5)
    overflows = (steps, exponent) == (128, 1024)
    return math.copysign(sys.float_info.max if overflows else math.ldexp(steps, exponent - 7), value)


def coarse_quantile(values, q):
    return coarse(sorted(values)[int(q * (len(values) - 1))]) if values else None
