"""The log's own time. An event's position is the share of the training log that came before it.

Trends fade by position, so they mean the same on a busy day, in a quiet month and on a site of any size.
"""

import time
from dataclasses import dataclass
from typing import Self

import numpy as np

from nvhcf.arrays import Array, Floats

_KNOTS = 8192
_FEWEST_TIMES = 16  # with fewer distinct ones, times say too little about order
_DAY = 86_400.0


@dataclass
class Clock:
    time: float  # of the newest event, NaN if none has one
    position: float
    step: float  # by which one event moves the position
    knot_times: Array  # of the training log, with
    knot_positions: Array
    is_timed: bool  # whether the training log has an order to learn from

    @classmethod
    def of(cls, times: Array) -> Self:
        known = np.sort(times[~np.isnan(times)])
        if not len(known):
            return cls(np.nan, 1.0, 1 / max(len(times), 1), np.zeros(0), np.zeros(0), False)
        known = known[: np.searchsorted(known, _horizon(known[len(known) // 2]), "right")]
        knots = np.unique(np.append(known[:: len(known) // _KNOTS + 1], known[-1]))
        positions = 1 - (len(known) - np.searchsorted(known, knots, "right")) / len(times)
        is_timed = len(knots) >= _FEWEST_TIMES and 2 * len(known) >= len(times)
        return cls(float(known[-1]), 1.0, 1 / len(times), knots, positions, is_timed)

    def until(self, end: float) -> Self:
        """As it stood at the last knot before `end`."""
        count = max(int(np.searchsorted(self.knot_times, end)), 1)
        times, positions = self.knot_times[:count], self.knot_positions[:count]
        return type(self)(float(times[-1]), float(positions[-1]), self.step, times, positions, self.is_timed)

    def positions(self, times: Array) -> Floats:
        """Where these times fall in the training log. A later one is now, and an unknown one is at the start."""
        if not len(self.knot_times):
            return np.full(len(times), self.position, np.float32)
        positions = np.interp(times, self.knot_times, self.knot_positions, left=0, right=self.position)
        positions[~(times <= _horizon(self.time))] = 0
        return positions.astype(np.float32)

    def advance(self, times: Array, steps: int) -> Floats:
        """Move on by at most so many steps, and give the positions of the events that have arrived."""
        positions = self.positions(times)
        is_plausible = times <= _horizon(self.time)
        if self.is_timed:
            is_new = is_plausible & (times > self.knot_times[-1])  # the others fill in the past
            new_times = times[is_new]
            distance = min(steps, len(new_times)) * self.step
            positions[is_new] += distance * np.searchsorted(np.sort(new_times), new_times, "right") / is_new.sum()
        else:
            distance = steps * self.step
            positions[:] = self.position + distance
        self.position += distance
        self.time = float(np.fmax.reduce(times[is_plausible], initial=self.time))
        return positions


def _horizon(usual_time: float) -> float:
    """A date after tomorrow is a mistake, unless the whole log is set in the future."""
    tomorrow = time.time() + _DAY
    return np.inf if usual_time > tomorrow else tomorrow
