"""The GPU kernels that sum matrix rows by index, outside autograd.

Matrices are float32 or float64, and indices are int64 on the same device. An index of None stands for 0, 1, 2, ...
Term i of a sum is the pair `(destinations[i], sources[i])`. The kernels do not check the bounds of either.

Results do not depend on the order in which the GPU runs the programs, and no function synchronizes with it. Block sizes
are constants, and row counts are not specialized, so that a process compiles few variants of each kernel.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

BLOCK_COLUMNS = tl.constexpr(32)
_BLOCK_ELEMENTS = tl.constexpr(1024)
_BLOCK_TERMS = tl.constexpr(32)
_BLOCK_DESTINATIONS = tl.constexpr(16)

_HIGH_UNIT = tl.constexpr(2.0**-20)
_LOW_UNIT = tl.constexpr(2.0**-52)

# A range is the consecutive terms of one destination. Each step loads several terms, whose latencies overlap.
_MAX_SHORT_RANGE = tl.constexpr(32)
_SHORT_RANGE_STEP = tl.constexpr(4)
_LONG_RANGE_STEP = tl.constexpr(128)


def sum_rows(count: int, destinations: Tensor | None, rows: Tensor, sources: Tensor | None) -> Tensor:
    """Return `[count, width]`, where row d is the sum of `rows[sources[i]]` over all i with `destinations[i] == d`."""
    if destinations is None:
        return sum_sorted_rows(count, None, rows, sources)
    out = rows.new_empty(count, rows.shape[1])
    _write_unsorted_sums(out, destinations, rows, sources, accumulate=False)
    return out


def add_rows(out: Tensor, destinations: Tensor | None, rows: Tensor, sources: Tensor | None) -> None:
    """Compute `out[destinations[i]] += rows[sources[i]]` in place. `out` must be contiguous."""
    assert out.is_contiguous()
    assert out.shape[1] == rows.shape[1]
    if destinations is None:
        _write_sorted_sums(out, None, rows, sources, base=out)
    else:
        _write_unsorted_sums(out, destinations, rows, sources, accumulate=True)


def sum_sorted_rows(
    count: int, destinations: Tensor | None, rows: Tensor, sources: Tensor | None, base: Tensor | None = None
) -> Tensor:
    """Return `base + sum_rows(count, destinations, rows, sources)` for non-decreasing `destinations`, in one launch."""
    out = rows.new_empty(count, rows.shape[1])
    assert base is None or base.shape == out.shape
    _write_sorted_sums(out, destinations, rows, sources, make_contiguous(base))
    return out


def launch_kernel(kernel: triton.JITFunction, grid: tuple[int, ...], out: Tensor, *arguments: object) -> None:
    """Launch `kernel(out, *arguments)` on the current stream of the device of `out`."""
    with torch.cuda.device_of(out):
        # Triton 3.9 warns if this option is left at its default, which changes in 3.10.
        kernel[grid](out, *arguments, enable_fp_fusion=True)


def make_contiguous(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.contiguous()


def count_column_blocks(width: int) -> int:
    """Return the size of axis 1 of a launch grid."""
    return triton.cdiv(width, BLOCK_COLUMNS.value)


def _count_terms(destinations: Tensor | None, rows: Tensor, sources: Tensor | None) -> int:
    term_count = len(rows if sources is None else sources)
    assert destinations is None or len(destinations) == term_count
    return term_count


def _write_unsorted_sums(
    out: Tensor, destinations: Tensor, rows: Tensor, sources: Tensor | None, accumulate: bool
) -> None:
    """Write the sums to `out`, or add them to it, by pre-rounding (Demmel and Nguyen, 2013).

    Each value is split into a multiple of 2^-20 and a remainder, which is rounded to a multiple of 2^-52. That is an
    absolute error of at most 2^-53, and none for a float32 value of at least 2^-29. Each part is summed with float64
    atomics. If a sum has fewer than 2^22 terms, whose magnitudes add up to less than 2^32, then no addition rounds, so
    their order is irrelevant. Beyond these bounds, the last bits of the float64 sum may depend on the order.
    """
    term_count = _count_terms(destinations, rows, sources)
    width = out.shape[1]
    size = out.numel()
    parts = out.new_zeros(2, size, dtype=torch.float64)  # [high or low, count * width]
    terms = destinations.contiguous(), rows.contiguous(), make_contiguous(sources)
    grid = triton.cdiv(term_count, _BLOCK_TERMS.value), count_column_blocks(width)
    launch_kernel(_add_parts, grid, parts, *terms, term_count, size, width)
    launch_kernel(_combine_parts, (triton.cdiv(size, _BLOCK_ELEMENTS.value),), out, parts, size, accumulate)


def _write_sorted_sums(
    out: Tensor, destinations: Tensor | None, rows: Tensor, sources: Tensor | None, base: Tensor | None
) -> None:
    """Write `base` plus the sums to `out`. `base` is contiguous, and may be `out` itself."""
    term_count = _count_terms(destinations, rows, sources)
    count, width = out.shape
    terms = make_contiguous(destinations), rows.contiguous(), make_contiguous(sources)
    grid = triton.cdiv(count, _BLOCK_DESTINATIONS.value), count_column_blocks(width)
    launch_kernel(_sum_ranges, grid, out, base, *terms, term_count, count, width)


@triton.jit
def get_block_indices(block: tl.tensor, size: tl.constexpr) -> tl.tensor:
    """Return the `size` indices of block number `block`, as int64 so that no offset overflows."""
    return tl.cast(block, tl.int64) * size + tl.arange(0, size)


@triton.jit
def _load_terms(
    rows: tl.tensor, sources: tl.tensor, terms: tl.tensor, is_term: tl.tensor, columns: tl.tensor, width: tl.tensor
) -> tl.tensor:
    """Return `rows[sources[terms]][..., columns]`, with zeros outside `is_term` and `width`."""
    source_rows = terms if sources is None else tl.load(sources + terms, is_term, other=0)
    mask = tl.expand_dims(is_term, -1) & (columns < width)
    return tl.load(rows + tl.expand_dims(source_rows, -1) * width + columns, mask, other=0)


@triton.jit
def _round_to_multiple(values: tl.tensor, unit: tl.constexpr) -> tl.tensor:
    """Round to a multiple of `unit`, a power of two. The products are exact, so a fused multiply-add changes no bit."""
    return tl.floor(values * (1 / unit) + 0.5) * unit


# Without a known alignment, each thread holds one column, so a warp's atomics go to consecutive addresses.
@triton.jit(
    do_not_specialize=["term_count", "size", "width"],
    do_not_specialize_on_alignment=["destinations", "rows", "sources"],
)
def _add_parts(
    parts: tl.tensor,
    destinations: tl.tensor,
    rows: tl.tensor,
    sources: tl.tensor,
    term_count: tl.tensor,
    size: tl.tensor,
    width: tl.tensor,
) -> None:
    """Add the high and low parts of one tile of terms to `parts`. Zeros, and so masked elements, cause no atomic."""
    terms = get_block_indices(tl.program_id(0), _BLOCK_TERMS)
    columns = get_block_indices(tl.program_id(1), BLOCK_COLUMNS)
    is_term = terms < term_count
    destination_rows = tl.load(destinations + terms, is_term, other=0)
    values = _load_terms(rows, sources, terms, is_term, columns, width).to(tl.float64)
    high = _round_to_multiple(values, _HIGH_UNIT)
    low = _round_to_multiple(values - high, _LOW_UNIT)
    high_sums = parts + destination_rows[:, None] * width + columns[None, :]
    # Both comparisons are false for NaN. A non-finite value thus has a high part and no low part.
    tl.atomic_add(high_sums, high, mask=~(tl.abs(high) < _HIGH_UNIT), sem="relaxed")
    tl.atomic_add(high_sums + size, low, mask=tl.abs(low) > 0, sem="relaxed")


@triton.jit(do_not_specialize=["size"], do_not_specialize_on_alignment=["out"])
def _combine_parts(out: tl.tensor, parts: tl.tensor, size: tl.tensor, accumulate: tl.constexpr) -> None:
    """Write the sum of the two parts to one block of the elements of `out`, or add it to them."""
    elements = get_block_indices(tl.program_id(0), _BLOCK_ELEMENTS)
    mask = elements < size
    sums = tl.load(parts + elements, mask, other=0) + tl.load(parts + size + elements, mask, other=0)
    if accumulate:
        sums += tl.load(out + elements, mask, other=0)
    tl.store(out + elements, sums, mask)


@triton.jit
def _find_ranges(destinations: tl.tensor, term_count: tl.tensor, out_rows: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Return the start and end of the range of each of `out_rows`, by binary search."""
    if destinations is None:
        starts = tl.minimum(out_rows, term_count)
        ends = tl.minimum(out_rows + 1, term_count)
    else:
        starts = tl.zeros_like(out_rows)
        ends = tl.zeros_like(out_rows)
        # Each result exceeds its current value by at most `remaining`, and their sum is at most `term_count`.
        remaining = term_count
        while remaining > 0:
            step = remaining - remaining // 2
            starts += tl.where(tl.load(destinations + starts + (step - 1)) < out_rows, step, 0)
            ends += tl.where(tl.load(destinations + ends + (step - 1)) <= out_rows, step, 0)
            remaining -= step
    return starts, ends


@triton.jit
def _sum_short_ranges(
    rows: tl.tensor, sources: tl.tensor, starts: tl.tensor, lengths: tl.tensor, columns: tl.tensor, width: tl.tensor
) -> tl.tensor:
    """Return the sums of a block of ranges, which are processed in parallel."""
    sums = tl.zeros((_SHORT_RANGE_STEP, _BLOCK_DESTINATIONS, BLOCK_COLUMNS), rows.dtype.element_ty)
    for first_position in range(0, tl.max(lengths, 0), _SHORT_RANGE_STEP):
        positions = first_position + tl.arange(0, _SHORT_RANGE_STEP)[:, None]
        sums += _load_terms(rows, sources, starts[None, :] + positions, positions < lengths[None, :], columns, width)
    return tl.sum(sums, 0)


@triton.jit
def _sum_long_range(
    rows: tl.tensor, sources: tl.tensor, start: tl.tensor, end: tl.tensor, columns: tl.tensor, width: tl.tensor
) -> tl.tensor:
    """Return the sum of the terms from `start` to `end`, with all threads of the program working on them."""
    sums = tl.zeros((_LONG_RANGE_STEP, BLOCK_COLUMNS), rows.dtype.element_ty)
    for first_term in range(start, end, _LONG_RANGE_STEP):
        terms = first_term + tl.arange(0, _LONG_RANGE_STEP).to(tl.int64)
        sums += _load_terms(rows, sources, terms, terms < end, columns, width)
    return tl.sum(sums, 0)


@triton.jit(do_not_specialize=["term_count", "count"], do_not_specialize_on_alignment=["destinations", "sources"])
def _sum_ranges(
    out: tl.tensor,
    base: tl.tensor,
    destinations: tl.tensor,
    rows: tl.tensor,
    sources: tl.tensor,
    term_count: tl.tensor,
    count: tl.tensor,
    width: tl.tensor,
) -> None:
    """Write one tile of `out`. The order of the additions in a range depends only on its length."""
    out_rows = get_block_indices(tl.program_id(0), _BLOCK_DESTINATIONS)
    columns = get_block_indices(tl.program_id(1), BLOCK_COLUMNS)
    starts, ends = _find_ranges(destinations, term_count, out_rows)
    is_long = ends - starts > _MAX_SHORT_RANGE
    sums = _sum_short_ranges(rows, sources, starts, tl.where(is_long, 0, ends - starts).to(tl.int32), columns, width)

    # The long ranges are summed sequentially.
    pending_starts = tl.where(is_long, starts, term_count)
    start = tl.min(pending_starts, 0)
    while start < term_count:
        is_current = pending_starts == start
        end = tl.max(tl.where(is_current, ends, 0), 0)
        range_sum = _sum_long_range(rows, sources, start, end, columns, width)
        sums = tl.where(is_current[:, None], range_sum[None, :], sums)
        pending_starts = tl.where(is_current, term_count, pending_starts)
        start = tl.min(pending_starts, 0)

    offsets = out_rows[:, None] * width + columns[None, :]
    mask = (out_rows < count)[:, None] & (columns < width)[None, :]
    if base is not None:
        sums += tl.load(base + offsets, mask, other=0)
    tl.store(out + offsets, sums, mask)
