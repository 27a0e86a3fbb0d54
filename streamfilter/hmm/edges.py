"""Finding a number's place among sorted edges."""

from streamfilter.hmm.jit import Floats, fused_kernel


@fused_kernel
def count_up_to(edges: Floats, value: float) -> int:
    """How many edges are at or below the value."""
    low, high = 0, len(edges)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if value >= edges[middle] else (low, middle)
    return low
