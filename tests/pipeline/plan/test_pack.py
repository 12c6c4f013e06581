import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tokenmill._pipeline.plan.hashes import earlier_copies
from tokenmill._pipeline.plan.pack import pack, wrap

SIZE = 30
lengths = st.lists(st.integers(1, SIZE), min_size=1, max_size=120).map(
    lambda n: np.array(n, np.int32)
)


def best_fit_decreasing(sizes):
    """The textbook algorithm, one item at a time."""
    rows = []
    for size in sorted(sizes, reverse=True):
        fitting = [at for at, used in enumerate(rows) if used + size <= SIZE]
        if fitting:
            rows[max(fitting, key=rows.__getitem__)] += size
        else:
            rows.append(size)
    return sorted(rows)


@given(lengths)
def test_rows_are_those_of_best_fit_decreasing(sizes):
    layout = pack(np.arange(len(sizes)), sizes, SIZE, np.random.default_rng(0))
    assert sorted(layout.samples) == list(range(len(sizes)))
    assert layout.lengths.tolist() == sizes[layout.samples].tolist()
    assert sorted(layout.row_lengths()) == best_fit_decreasing(sizes.tolist())


def test_packed_rows_are_not_in_order_of_length():
    sizes = np.random.default_rng(0).integers(1, 1000, 5000).astype(np.int32)
    layout = pack(np.arange(5000), sizes, 1000, np.random.default_rng(0))
    longest = np.maximum.reduceat(layout.lengths, layout.offsets[:-1])
    assert abs(np.corrcoef(longest, np.arange(len(longest)))[0, 1]) < 0.1


@given(lengths, st.integers(1, 50))
def test_wrapped_rows_are_full_and_hold_every_token_in_order(sizes, size):
    layout = wrap(np.arange(len(sizes)), sizes, size)
    pieces = zip(layout.samples, layout.starts, layout.lengths, strict=True)
    tokens = [
        (example, at) for example, start, count in pieces for at in range(start, start + count)
    ]
    assert tokens == [(example, at) for example, count in enumerate(sizes) for at in range(count)]
    assert set(layout.row_lengths()[:-1]) <= {size}


@given(st.lists(st.sampled_from([0, 1, 5, 2**63, 2**64 - 1]), max_size=20))
def test_each_copy_is_paired_with_its_first(hashes):
    copies, firsts = earlier_copies(np.array(hashes, np.uint64), np.ones(len(hashes), np.bool_))
    expected = [
        (at, hashes.index(value)) for at, value in enumerate(hashes) if value in hashes[:at]
    ]
    assert list(zip(copies, firsts, strict=True)) == expected
