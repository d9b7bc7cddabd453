"""Maps in fixed point, on operands that fill their lanes to the last bit."""

import random
from fractions import Fraction

import pytest

from nncheck.arithmetic.linear_maps import Factor, FixedMap, Forms, LinearMap
from nncheck.arithmetic.vectors import Vector


def assert_pulled_back(rows, width, forms, bits):
    dense = all(indices == range(width) for indices, _ in rows)
    found = FixedMap(rows, width, bits, dense).pull_back(forms)
    for form, result in zip(forms.rows, found.rows, strict=True):
        totals = [0] * width
        for j, coefficient in zip(forms.support, form, strict=True):
            for index, weight in zip(*rows[j], strict=True):
                totals[index] += coefficient * weight
        result = dict(zip(found.support, result, strict=True))
        assert [result.get(index, 0) for index in range(width)] == [t >> bits for t in totals]


@pytest.mark.parametrize("bits", [8, 128])
@pytest.mark.parametrize("dense", [False, True])
def test_forms_are_pulled_back_exactly_and_rounded_down(dense, bits):
    draw = random.Random(bits)

    def numbers(count):
        size = 2 ** draw.choice([0, bits, bits + 31, bits + 63, 300])
        choices = draw.choice([[0], [0, size], [0, -size], [size, -size, 1 - size, size - 1, 1]])
        return draw.choices(choices, k=count)

    for _ in range(400):
        reads = [
            range(3) if dense else draw.choices(range(3), k=draw.randint(0, 4)) for _ in "abcd"
        ]
        support = sorted(draw.sample(range(4), draw.choice([1, 3, 4])))
        forms = Forms(support, [numbers(len(support)) for _ in range(draw.randint(1, 3))])
        assert_pulled_back([(read, numbers(len(read))) for read in reads], 3, forms, bits)


@pytest.mark.parametrize("repeats", [2, 3, 8])
def test_an_index_that_one_row_reads_again_cannot_overflow_its_lane(repeats):
    rows = [([0] * repeats, range(100, 100 - repeats, -1)), ([0, 1], [1, 2]), ([1], [1])]
    for places in range(60, 67):
        for size in (4, 5, 6, 7):
            assert_pulled_back(rows, 2, Forms(range(3), [[size << places - 2, 1, 1]]), 8)


@pytest.mark.parametrize("sign", [1, -1])
def test_zero_weights_leave_room_for_the_forms_themselves(sign):
    forms = Forms(range(3), [[1, 1, 1], [sign * 2**200, -sign, 1]])
    assert_pulled_back([([0, 1], [0, 0])] * 3, 2, forms, 8)


def test_forms_that_read_only_empty_rows_stay_forms():
    assert_pulled_back([([], [])] * 3 + [([0, 1], [1, 1])], 2, Forms(range(3), [[1, 1, 1]]), 8)


def test_one_full_row_does_not_make_a_map_dense():
    linear = LinearMap([(range(2), [1, 2]), ([1, 0], [3, 4])], 2)
    assert list(linear.fixed(8).pull_back(Forms([1], [[1]])).rows[0]) == [4, 3]


def test_an_exact_vector_has_an_exact_image():
    assert LinearMap([([1, 0], [3, 4])], 2, 5).exact(Vector([1, 2], 7, 0)) == Vector([10], 35, 0)


@pytest.mark.parametrize("sign", [1, -1])
def test_factors_with_roots(sign):
    assert Factor(Fraction(sign, 512), Fraction(1, 10**6)).times(1, 8) == 500 * sign
    linear = LinearMap([([0], [5 * sign])], 1, 3, [Factor(Fraction(2), Fraction(2))])
    assert linear.fixed(8).rows == [([0], [603 * sign])]  # 256 * 5/3 * 2 / sqrt(2) is 603.4
