"""A hash of two integers. The sum of such hashes is a hash of a multiset."""

from numba import int64, njit, uint64


@njit(inline="always")
def hash_pair(value: int, salt: int) -> int:
    """Return a 64-bit hash in which every bit depends on all bits of both inputs. The constants are SplitMix64's."""
    bits = uint64(value) + (uint64(salt) + uint64(2)) * uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return int64(bits ^ (bits >> uint64(31)))
