"""The hinge problem: the lottery over rankings that maximises `utility - cost . unmet need`.

Column generation. A column is the best ranking of every request at one price vector. A small LP
mixes the columns so far, and its duals are the next prices. Any prices in `[0, cost]` give an
upper bound, so the gap to the mix's true value certifies the answer whatever the rounding.
"""

import numpy as np

from rankgym._core.jit import inlined, linked, unlocked
from rankgym.solvers.lists import NO_GROUP, Lists
from rankgym.solvers.objective import ProblemSpec, assign, dot, total_hinge
from rankgym.solvers.response import respond_in_total

_TOLERANCE = 1e-11
_SMALLEST_PIVOT = 1e-10


@unlocked
def solve_hinge(
    spec: ProblemSpec, lists: Lists, need: np.ndarray, cost: np.ndarray, prices: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return `(member_prices, probabilities, gap)`, and write the clearing `prices`.

    The lottery has m + 1 members, each the best rankings at its row of `member_prices`. Its value
    is within `gap` of the optimum.
    """
    m = len(need)
    # Columns: m shortfalls, m surpluses, then rankings. Rows: m constraints, then "sums to one".
    capacity = 8 * m + 24
    columns, gains = np.zeros((capacity, m + 1)), np.zeros(capacity)
    exposures, asked = np.zeros((capacity, m)), np.zeros((capacity, m))
    inverse, levels, duals = np.zeros((m + 1, m + 1)), np.ones(m + 1), np.zeros(m + 1)
    basis, mixed = np.full(m + 1, 2 * m), np.empty(m)
    units = row_units(spec, lists, m)

    # Everything is measured from the first column, the rankings at no price.
    first = 2 * m
    origin, magnitude = respond_in_total(spec, lists, asked[first], exposures[first])
    columns[first, m] = inverse[m, m] = 1.0
    for row in range(m):
        short = (need[row] - exposures[first, row]) / units[row]
        columns[row, row], gains[row] = 1.0, -cost[row] * units[row]
        columns[m + row, row] = -1.0
        basis[row] = row if short > 0 else m + row
        inverse[row, row], levels[row] = (1.0 if short > 0 else -1.0), abs(short)
        prices[row] = 0.0

    used, upper, gap = first + 1, 0.0, np.inf
    smoothing = 0.0 if m <= 3 else 0.7
    for _ in range(500 + 200 * m):
        tolerance = _TOLERANCE * (magnitude + abs(upper))
        moved = maximise(columns[:used], gains, basis, inverse, levels, duals, 0.1 * tolerance)
        gap = upper - _mix(gains, exposures, basis, levels, mixed) + total_hinge(cost, need, mixed)
        stalled = moved == 0 and used > first + 1
        if gap <= tolerance or (stalled and _asked_at(duals, units, cost, asked[used - 1])):
            break
        if used == capacity:
            used = _drop_columns(columns, gains, exposures, asked, basis, duals, first)
        # With many constraints the duals swing widely; staying near the best prices saves rounds.
        weight = 0.0 if stalled else smoothing
        for row in range(m):
            dual = _price(duals[row], units[row], cost[row])
            asked[used, row] = dual + weight * (prices[row] - dual)
        gains[used] = respond_in_total(spec, lists, asked[used], exposures[used])[0] - origin
        columns[used, m] = 1.0
        for row in range(m):
            columns[used, row] = (exposures[used, row] - exposures[first, row]) / units[row]
        bound = gains[used] + dot(asked[used], exposures[used]) - dot(asked[used], need)
        if bound < upper:
            upper = bound
            assign(prices, asked[used])
        used += 1

    member_prices = np.zeros((m + 1, m))
    _keep_probabilities(basis, levels)
    for member in range(m + 1):
        assign(member_prices[member], asked[basis[member]])
    return member_prices, levels, max(gap, 0.0)


@linked
def row_units(spec: ProblemSpec, lists: Lists, m: int) -> np.ndarray:
    """The size of each constraint's exposure in one step, to keep an LP's numbers near one."""
    units, largest = np.zeros(m), 0.0 if spec.impact else 1.0
    for row in range(len(lists.begins) if spec.impact else 0):
        for cell in range(lists.begins[row], lists.ends[row]):
            if lists.scores[cell] > -np.inf:
                largest = max(largest, abs(lists.scores[cell]))
    largest *= spec.exposure_weights[0]
    for kind in range(len(lists.groups)):
        for entry in range(lists.groups.shape[1]):
            j = lists.groups[kind, entry]
            if j != NO_GROUP:
                units[j] = max(units[j], abs(lists.weights[kind, entry]) * largest)
    for row in range(m):
        if units[row] == 0:
            units[row] = 1.0
    return units


@inlined
def _price(dual: float, unit: float, cost: float) -> float:
    return min(max(-dual / unit, 0.0), cost)


@inlined
def _asked_at(duals: np.ndarray, units: np.ndarray, cost: np.ndarray, asked: np.ndarray) -> bool:
    same = True
    for row in range(len(cost)):
        same &= asked[row] == _price(duals[row], units[row], cost[row])
    return same


@linked
def _mix(
    gains: np.ndarray,
    exposures: np.ndarray,
    basis: np.ndarray,
    levels: np.ndarray,
    exposure: np.ndarray,
) -> float:
    """The utility of the basis's lottery, from the columns themselves. Writes its `exposure`."""
    m = len(exposure)
    utility, mass = 0.0, 0.0
    for member in range(m + 1):
        mass += levels[member] if basis[member] >= 2 * m else 0.0
    for row in range(m):
        exposure[row] = 0.0
    for member in range(m + 1):
        if basis[member] >= 2 * m:
            utility += levels[member] / mass * gains[basis[member]]
            for row in range(m):
                exposure[row] += levels[member] / mass * exposures[basis[member], row]
    return utility


@inlined
def _keep_probabilities(basis: np.ndarray, levels: np.ndarray) -> None:
    mass = 0.0
    for member in range(len(basis)):
        if basis[member] < 2 * (len(basis) - 1):
            levels[member] = 0.0
        mass += levels[member]
    for member in range(len(basis)):
        levels[member] /= mass


@linked
def _drop_columns(
    columns: np.ndarray,
    gains: np.ndarray,
    exposures: np.ndarray,
    asked: np.ndarray,
    basis: np.ndarray,
    duals: np.ndarray,
    first: int,
) -> int:
    """Drop the rankings that are further than average from entering. Returns the columns left."""
    mean_slope = 0.0
    for column in range(first + 1, len(gains)):
        mean_slope += (gains[column] - dot(duals, columns[column])) / (len(gains) - first - 1)
    kept = first + 1
    for column in range(first + 1, len(gains)):
        if is_basic(basis, column) or gains[column] - dot(duals, columns[column]) > mean_slope:
            for member in range(len(basis)):
                if basis[member] == column:
                    basis[member] = kept
            gains[kept] = gains[column]
            assign(columns[kept], columns[column])
            assign(exposures[kept], exposures[column])
            assign(asked[kept], asked[column])
            kept += 1
    return min(kept, len(gains) - 1)


@linked
def maximise(
    columns: np.ndarray,
    gains: np.ndarray,
    basis: np.ndarray,
    inverse: np.ndarray,
    levels: np.ndarray,
    duals: np.ndarray,
    tolerance: float,
) -> int:
    """Maximise `gains . x` over x >= 0, keeping `x @ columns` as it is. Returns the pivots made.

    `basis`, its `inverse` and its variables' `levels` come in feasible and go out optimal.
    """
    rows = len(basis)
    direction = np.empty(rows)
    pivots = 0
    while True:
        for row in range(rows):
            duals[row] = 0.0
        for member in range(rows):
            for row in range(rows):
                duals[row] += gains[basis[member]] * inverse[member, row]
        entering, steepest = -1, tolerance
        for column in range(len(columns)):
            slope = gains[column]
            for row in range(rows):
                slope -= duals[row] * columns[column, row]
            if slope > steepest and not is_basic(basis, column):
                entering, steepest = column, slope
        if entering < 0 or pivots > 50 * rows:
            return pivots

        for member in range(rows):
            direction[member] = dot(inverse[member], columns[entering])
        leaving = _leaving_member(levels, direction)
        if leaving < 0:
            return pivots
        step = levels[leaving] / direction[leaving]
        for row in range(rows):
            inverse[leaving, row] /= direction[leaving]
        for member in range(rows):
            if member != leaving:
                levels[member] = max(0.0, levels[member] - step * direction[member])
                for row in range(rows):
                    inverse[member, row] -= direction[member] * inverse[leaving, row]
        basis[leaving], levels[leaving] = entering, step
        pivots += 1


@inlined
def is_basic(basis: np.ndarray, column: int) -> bool:
    found = False
    for member in basis:
        found |= member == column
    return found


@inlined
def _leaving_member(levels: np.ndarray, direction: np.ndarray) -> int:
    """Harris's ratio test: of the variables that reach zero about first, the largest pivot."""
    longest = np.inf
    for member in range(len(levels)):
        if direction[member] > _SMALLEST_PIVOT:
            longest = min(longest, (levels[member] + 1e-14) / direction[member])
    leaving, largest = -1, _SMALLEST_PIVOT
    for member in range(len(levels)):
        if direction[member] > largest and levels[member] / direction[member] <= longest:
            leaving, largest = member, direction[member]
    return leaving
