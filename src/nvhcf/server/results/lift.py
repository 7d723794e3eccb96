"""How much better a placement does than its control, with an interval that treats each user as one observation."""

import math
from typing import Literal, NamedTuple

LEAST_USERS = 100  # in each group
LEAST_RESPONDERS = 20  # users in each group with a click or a purchase; with fewer, the interval would be too narrow
_Z = 1.959964  # for 95%

Verdict = Literal["better", "worse", "no clear difference", "too early to say"]


class Group(NamedTuple):
    """Sums over a group's users, each of whom has x (their lists, or 1) and y (their clicks or purchases)."""

    users: int = 0
    responders: int = 0
    x: float = 0
    y: float = 0
    xx: float = 0
    xy: float = 0
    yy: float = 0

    @property
    def rate(self) -> float | None:
        return self.y / self.x if self.x else None

    @property
    def is_enough(self) -> bool:
        return self.users >= LEAST_USERS and self.responders >= LEAST_RESPONDERS

    @property
    def log_rate_variance(self) -> float:
        """By the delta method: the sum of the users' squared residuals y - rate * x, over the square of all y."""
        rate = self.y / self.x
        residuals = max(self.yy - 2 * rate * self.xy + rate**2 * self.xx, 0)
        return residuals / self.y**2 * self.users / (self.users - 1)


class Lift(NamedTuple):
    """0.1 is a tenth more than the control group."""

    lift: float | None
    low: float | None
    high: float | None
    verdict: Verdict


def lift_of(treated: Group, control: Group) -> Lift:
    if not (treated.is_enough and control.is_enough):
        return Lift(None, None, None, "too early to say")
    ratio = (treated.y / treated.x) / (control.y / control.x)
    margin = math.exp(_Z * math.sqrt(treated.log_rate_variance + control.log_rate_variance))
    low, high = ratio / margin - 1, ratio * margin - 1
    return Lift(ratio - 1, low, high, "better" if low > 0 else "worse" if high < 0 else "no clear difference")
