"""The evidence on which a reading is replaced."""

from enum import IntEnum


class Reason(IntEnum):
    NONE = 0  # the reading was kept, or there was none
    OUT_OF_RANGE = 1
    CODE = 2
    TOO_FAST = 3
    SPIKE = 4
    FROZEN = 5
    BIAS = 6
    BALANCE = 7
    INPUT = 8  # of a derived sensor


# As the outputs give them, in the same order.
REASON_TEXTS = [
    "",
    "outside its valid range",
    "a code for no reading",
    "faster than its max_rate",
    "a jump that no other sensor shares",
    "frozen at one value",
    "an offset that related sensors contradict",
    "it breaks a balance",
    "computed from a corrected reading",
]
