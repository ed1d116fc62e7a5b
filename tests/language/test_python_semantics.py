"""Each function runs as plain Python and as kernel code on run-time values, and must give the same number."""

import collections
import copy
import dataclasses
import enum
import functools
import itertools
import math
from typing import NamedTuple

import numpy as np
import pytest

import pyasc

CASES = []
INPUTS = list(itertools.product([-7, -1, 0, 1, 2, 5, 12], [-3, 1, 2, 9]))


def case(function):
    CASES.append(function)
    return function


@pyasc.kernel
def evaluate(out, function, a, b):
    result = pyasc.GlobalTensor()
    result.SetGlobalBuffer(out)
    result.SetValue(0, function(a, b))


@case
def division_floors(a, b):
    quotient, rest = divmod(a, b)
    return 1000 * quotient + 100 * rest + 10 * (a // 4) + a % 4 + a / b + a // -2 + a % -4


@case
def float_division(a, b):
    return (a * 1.5) // b + (a * 0.75) % b + a % 2.5


@case
def bits(a, b):
    return (a & b) + (a | 8) * 3 + (a ^ b) * 5 + (~a << 3) + (a >> 1) + (1 << abs(b)) + a.bit_length()


@case
def powers(a, b):
    return a**2 + a**3 + 2 ** abs(a) + b ** abs(a) + abs(b) ** 0.5 + 2.0**a + pow(a, 0)


@case
def booleans_are_numbers(a, b):
    return (a > 0) + (b > 1) * 2 - (not a) + ~(a > b) * 0 + int(a == b) + bool(a) + ((a > 0) & (b > 0))


@case
def short_circuits(a, b):
    return (a and 10 // a) + (a or b) * 100 + (a != 0 and b % a == 0) * 7 + (0 < a < 10 // a)


@case
def extremes(a, b):
    return min(a, b, 3) + 10 * max(a, b * 0.5) + 100 * max([a, b], key=abs) + sum((a, b, 1)) + round(a / 4)


@case
def math_functions(a, b):
    x = abs(a) + 0.5
    return (
        math.sqrt(x)
        + math.exp(-x)
        + math.log(x, 2)
        + math.floor(a / 3)
        + math.ceil(a / 3)
        + math.sin(a)
        + math.atan2(a, b)
        + math.gcd(a, b)
        + math.isqrt(abs(a))
        + math.isnan(x)
        + math.erf(a)
        + math.trunc(-x)
        + math.hypot(a, b)
        + math.copysign(2, a)
        + math.prod((a, b))
        + math.log2(x)
        + math.fabs(b)
    )


@case
def ranges(a, b):
    total = 0
    for i in range(a, 10, b):
        total = total * 3 + i
    for i in reversed(range(b, a)):
        total = total * 2 - i
    return total + len(range(a, b)) + (3 in range(a, 10, b))


@case
def the_index_outlives_its_loop(a, b):
    i = -100
    for i in range(a):  # noqa: B007
        pass
    return i


@case
def break_continue_else(a, b):
    total = 0
    for i in range(a):
        if i == b:
            break
        if i % 2:
            continue
        total += i
    else:
        total += 1000
    return total


@case
def while_else(a, b):
    while a > 0:
        a -= 2
        if a == b:
            break
    else:
        a -= 50
    return a


@case
def return_from_nested_loops(a, b):
    for i in range(6):
        j = 0
        while True:
            if i * j == a:
                return 10 * i + j
            j += 1
            if j > b:
                break
    return -1


@case
def jumps_in_an_unrolled_loop(a, b):
    total = 0
    for item in (1, 2, 5, 9):
        if item == a:
            continue
        if item == b:
            break
        total += item
        if total > 7:
            return -total
    return total


@case
def an_integer_becomes_a_float(a, b):
    total = 0
    for i in range(a):
        total += i / b
    return total


@case
def swaps_are_simultaneous(a, b):
    x, y = 0, 1
    for _ in range(a):
        x, y = y, x + y
    return 100 * x + y


@case
def set_by_an_earlier_iteration(a, b):
    total = 0
    for i in range(a):
        if i > 0:
            total += previous  # noqa: F821
        if i % 3 == 0:
            sometimes = i
        previous = i * b + sometimes  # noqa: F841
    return total


@case
def none_until_set(a, b):
    best = None
    for i in range(a):
        if best is None or i * b % 5 > best:
            best = i * b % 5
    return -1 if best is None else best


@case
def bound_in_one_branch(a, b):
    if a > 0:
        x = a * b
    return x if a > 0 else 0


@case
def strings_and_functions_are_chosen(a, b):
    mode = "sum" if a > b else "product"
    function = abs if a % 2 else lambda x: x * x
    return function(a + b if mode == "sum" else a * b)


class Colour(enum.IntEnum):
    RED = 1
    BLUE = 5


@case
def enums_are_chosen(a, b):
    colour = Colour.RED if a > b else Colour.BLUE
    return (colour is Colour.RED) + 10 * colour.value + (a == Colour.BLUE) + (a in (1, 2))


@case
def sequences_take_run_time_indices(a, b):
    table, slots = (3, 1.5, a), [0, 0, 0]
    for i in range(5):
        slots[(i + a) % 3] += table[(i + b) % 3 - 3]
    return slots[0] + 10 * slots[1] + 100 * slots[-1]


@case
def a_list_grows_in_a_constant_loop(a, b):
    items = []
    for i in range(4):
        items.append(a * i)
    n = 8
    while n > 1:
        items += [n]
        n //= 2
    first, *rest = items
    return first + sum(x * k for k, x in enumerate(rest)) + len({k: v for k, v in zip("ab", items)})  # noqa: C416


@case
def closures_share_variables(a, b):
    count = 0

    def bump(step=b):
        nonlocal count
        if step > 1:
            count += step
            return
        count -= 1

    for i in range(a):
        bump()
        bump(step=i)
    return count


class Counter:
    scale = 2

    def __init__(self, start):
        self.value = self.__secret = start

    def add(self, amount):
        if amount < 0:
            return self
        self.value += amount * self.scale
        return self

    @property
    def distance(self):
        return self.value - self.__secret if self.value > 3 else 0

    @staticmethod
    def twice(x):
        return 2 * x

    @classmethod
    def starting_at(cls, start):
        return cls(start)

    def __add__(self, other):
        return Counter(max(self.value, other.value))


class Capped(Counter):
    def __init__(self, start, cap=20):
        super().__init__(start)
        self.cap = cap

    def add(self, amount):
        super().add(amount)
        if self.value > self.cap:
            self.value, self.scale = self.cap, 1
        return self


@case
def objects(a, b):
    plain, capped = Counter(a), Capped.starting_at(b)
    for i in range(-2, a):
        (plain if i % 3 else capped).add(i).add(b)
    return plain.distance + 100 * capped.distance + capped.twice(capped.scale) + (plain + capped).value


@case
def an_object_is_replaced_in_a_loop(a, b):
    counter = Counter(0)
    for i in range(a):
        counter = Counter(counter.value + i).add(b)
    return counter.value


def fresh_counter(a, b):
    counter = Counter(a)
    if a > b:
        counter.value = 1
        return counter
    counter.value += 2
    return counter


@case
def a_new_object_leaves_by_several_returns(a, b):
    return fresh_counter(a, b).value


@dataclasses.dataclass
class Span:
    start: int
    stop: int = 4

    def __post_init__(self):
        if self.stop < self.start:
            self.stop = self.start


class Pair(NamedTuple):
    left: int
    right: int


@case
def records(a, b):
    span, pair = Span(a), Pair(a, right=b) if a < b else Pair(b, a)
    for _ in range(b):
        span.stop += 1
        pair = pair._replace(left=pair.left + 1)
    return span.stop - span.start + 100 * pair.left + pair[1] + (pair == (2, 1))


@case
def a_local_class(a, b):
    class Doubler(Counter):
        def add(self, amount):
            return super().add(2 * amount)

    return Doubler(a).add(b).value


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs) + 1

    return wrapper


@logged
def weigh(first, /, *others, weight=1, **extra):
    return (first + sum(others) + extra.get("bonus", 0)) * weight


def factorial(n):
    return 1 if n <= 1 else n * factorial(n - 1)


@case
def calling_conventions(a, b):
    extra = {"bonus": a}
    return weigh(a, *[b, 2], weight=b, **extra) + functools.partial(weigh, 3)(a) + factorial(5) + (c := a) * c


class Box:
    def __init__(self, value):
        self.value = value

    def bump(self):
        self.value += 1


@dataclasses.dataclass(frozen=True, slots=True)
class Cursor:
    place: int
    step: int = 2


@case
def names_for_one_new_object_stay_one(a, b):
    if a > 0:
        box, items = Box(1), [1]
        bump, same = box.bump, items
    else:
        box, items = Box(5), [2]
        bump, same = box.bump, items
    bump()
    same[0] += b
    return 100 * box.value + items[0]


@case
def a_chosen_struct_is_the_original(a, b):
    params = [pyasc.DataCopyParams(1, 1, 0, 0) for _ in range(3)]
    for i in range(2):
        params[(a + i) % 3].block_len = 7 + i
    return 100 * params[0].block_len + 10 * params[1].block_len + params[2].block_len


@case
def copies_are_carried_through_loops(a, b):
    cursor, box, window, state = Cursor(0), Box(0), [1, 2, 3], {"sum": 0}
    recent = collections.deque([1, 2])
    for i in range(a):
        cursor = dataclasses.replace(cursor, place=cursor.place + cursor.step)
        box = copy.copy(box)
        box.bump()
        window, state = window[1:] + [i], {"sum": state["sum"] + window[0]}
        recent.append(recent.popleft() + b)
    return cursor.place + box.value + state["sum"] + recent[0]


@case
def dicts_take_run_time_keys(a, b):
    table = {0: 3, 1: 5}
    table[a % 2] += b
    return table[0] + 10 * table.get(a, -1)


@case
def folds_short_circuit_and_filter(a, b):
    return any(10 // a if k else a == 0 for k in range(2)) + sum(k * b for k in range(4) if k < a)


@case
def constant_loops_give_constants(a, b):
    size, numbers = 1, itertools.count()
    while size < 5:
        size *= 2
    for _ in range(3):
        a += next(numbers)
    return sum(a * k for k in pyasc.static_range(size))


@case
def attributes_that_one_path_sets(a, b):
    box = Box(0)
    if a > 0:
        box.extra = b
    return hasattr(box, "extra") + getattr(box, "extra", 10)


@case
def constants_beyond_64_bits(a, b):
    return (a < 2**63) + min(a, 2**64 - 1) + abs(b) % 2**64


ON_ONE_LINE = (lambda a, b: a + b, lambda a, b: a - b, lambda a, b: a + 2 * b)
CASES += ON_ONE_LINE


@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_kernel_code_agrees_with_python(function):
    out = np.zeros(1)
    for a, b in INPUTS:
        evaluate[1](out, function, a, b)
        assert out[0] == pytest.approx(function(a, b), rel=1e-14), (a, b)


@pytest.mark.parametrize(
    "function, a, b, expected",
    [
        (lambda a, b: a * b, 2**62, 4, 0),
        (lambda a, b: a // b, -(2**63), -1, -(2.0**63)),
        (lambda a, b: a % b, -(2**63), -1, 0),
        (lambda a, b: a / b, 1.0, 0.0, math.inf),
        (lambda a, b: a // b, -1.0, 0.0, -math.inf),
        (lambda a, b: math.sqrt(a), -1.0, 0, math.nan),
        (lambda a, b: math.exp(a), 1e4, 0, math.inf),
        (lambda a, b: int(a), 1e30, 0, 2.0**63),
        (lambda a, b: a << b, 1, 64, 0),
        (lambda a, b: 0xFFFFFFFFFFFFFFFF >> a, 60, 0, 15),
        (lambda a, b: pyasc.half(a), 1 + 2**-11 + 2**-40, 0, 1 + 2**-10),
    ],
)
def test_integers_wrap_and_floats_follow_ieee(function, a, b, expected):
    out = np.zeros(1)
    evaluate[1](out, function, a, b)
    np.testing.assert_equal(out[0], expected)
