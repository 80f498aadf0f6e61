"""Tells a change from noise, in series whose neighbouring values are correlated."""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Series: TypeAlias = NDArray[np.float64]

_STANDARD_ERRORS = 3
_MOST_CORRELATION = 0.9
_LEAST_STEPS_FOR_SLOPE = 12
# For a normal distribution: the standard error of a median over that of a mean, and sigma over MAD.
_MEDIAN_ERROR, _SIGMA_PER_MAD = 1.25, 1.48


def noise_of_means(before: Series, after: Series) -> float | None:
    """How far the two means could differ by chance. None if there is one value of each."""
    variance = sum(_variance_of_mean(run) for run in (before, after))
    if len(before) == len(after):
        # One kernel often runs on many sizes. Comparing in pairs takes that spread out.
        variance = min(variance, _variance_of_mean(after - before))
    return _bound(variance, before, after)


def noise_of_medians(before: Series, after: Series) -> float | None:
    variance = sum(_variance_of_mean(_without_outliers(run)) for run in (before, after))
    return _bound(_MEDIAN_ERROR**2 * variance, before, after)


def at_equal_cpu_speed(idle: list[Series], pace: list[Series]) -> list[Series]:
    """How much longer each step of two runs was because the CPU was slower than usual.

    On a shared machine the CPU's speed wanders by 10% or more, for seconds at a time, and a GPU
    that waits for it idles more. `pace` is each step's usual time between two launches. Idle time
    is regressed on it within the runs, as in an analysis of covariance.
    """
    if min(map(len, pace)) < _LEAST_STEPS_FOR_SLOPE or np.isnan(np.concatenate(pace)).any():
        return [np.zeros(len(run)) for run in idle]
    x, y = (
        np.concatenate([(kept := _without_outliers(run)) - kept.mean() for run in runs])
        for runs in (pace, idle)
    )
    slope = max(float(x @ y / (x @ x)), 0) if x.any() else 0
    before, after = (float(np.median(run)) for run in pace)
    # A difference in pace that neither run shows within itself is the program's own.
    wander = _STANDARD_ERRORS * math.sqrt(sum(map(_slow_variance, pace)))
    shift = float(np.clip(after - before, -wander, wander))
    return [slope * (pace[0] - before), slope * (pace[1] - after + shift)]


def _bound(variance: float, before: Series, after: Series) -> float | None:
    freedom = max(len(before), len(after)) - 1
    # Few values show their spread poorly; this widens the bound about as Student's t does.
    return _STANDARD_ERRORS * (1 + 3 / freedom) * math.sqrt(variance) if freedom > 0 else None


def _variance_of_mean(run: Series) -> float:
    if len(run) < 2 or not (variance := float(run.var(ddof=1))):
        return 0
    correlation = min(_slow_variance(run) / variance, _MOST_CORRELATION)
    return variance / len(run) * (1 + correlation) / (1 - correlation)


def _slow_variance(run: Series) -> float:
    """The covariance of neighbours, less what independent values could show by chance."""
    centred = run - run.mean()
    chance = 2 * centred.var() / math.sqrt(len(run))
    return max(float(np.mean(centred[1:] * centred[:-1]) - chance), 0)


def _without_outliers(run: Series) -> Series:
    median = np.median(run)
    reach = _STANDARD_ERRORS * _SIGMA_PER_MAD * np.median(np.abs(run - median))
    return np.clip(run, median - reach, median + reach)
