"""Whatever the hints, every bound holds."""

import io
import random
from fractions import Fraction

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from networks import random_classifier
from nncheck.arithmetic.vectors import Interval
from nncheck.errors import BadInput
from nncheck.formats.msgpack import read_records
from nncheck.models.network import Activation
from nncheck.proofs.bounds import Bounds, Hints


@settings(max_examples=40)
@given(
    st.integers(0, 10**6),
    st.sampled_from([8, 16, 32, 32, 64]),
    st.sampled_from([0, 1e-6, 0.02, 0.5]),
)
def test_every_bound_contains_sampled_values(seed, bits, radius):
    """Few bits make rounding errors large enough to matter."""
    network, draw = (
        random_classifier(seed, curved=bits == 32).network().with_margins(0),
        random.Random(seed),
    )
    centre = [Fraction(draw.randint(-99, 99), 99) for _ in range(32)]
    box = [Interval(x - Fraction(radius), x + Fraction(radius)) for x in centre]
    bounds = Bounds(network, box, bits)
    for index, layer in enumerate(network.layers[1:], 1):
        lowers, uppers = (
            sorted(draw.sample(range(layer.size), draw.randint(1, layer.size))) for _ in "lu"
        )
        hints = {
            k: Hints(
                range(1, other.size), [draw.randbytes(other.size - 1) for _ in lowers + uppers]
            )
            for k, other in enumerate(network.layers)
            if isinstance(other, Activation) and draw.random() < 0.7
        }
        bounds.tighten(index, lowers, uppers, hints)
    for _ in range(6):
        point = [draw.choice(ends) for ends in box]
        truth = Bounds(network, list(map(Interval, point, point)), 256)
        for index in range(len(network.layers)):
            for outer, inner in zip(bounds.intervals(index), truth.intervals(index), strict=True):
                assert inner.upper - inner.lower < 2**-200
                assert outer.lower <= inner.upper
                assert inner.lower <= outer.upper


values = st.recursive(
    st.one_of(st.integers(-(2**63), 2**64 - 1), st.binary(max_size=300), st.text(max_size=40)),
    lambda inner: st.one_of(st.lists(inner, max_size=20), st.dictionaries(st.text(), inner)),
    max_leaves=30,
)


@given(st.lists(values, max_size=3))
def test_msgpack_is_read_as_the_library_writes_it(records):
    data = b"".join(map(msgpack.packb, records))
    assert [
        record.value for record in read_records(io.BytesIO(data), 0, len(data), "bulk")
    ] == records


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"\x92\x01", "cut short"),
        (b"\xdd\xff\xff\xff\xff", "cut short"),
        (msgpack.packb(0.5), "0xcb is not supported"),
        (msgpack.packb(True), "0xc3 is not supported"),
        (b"\x82\xa1a\x01\xa1a\x02", "distinct strings"),
        (b"\x91" * 99, "nested too deeply"),
    ],
)
def test_bad_msgpack(data, reason):
    with pytest.raises(BadInput, match=reason):
        list(read_records(io.BytesIO(data), 0, len(data), "bulk"))
