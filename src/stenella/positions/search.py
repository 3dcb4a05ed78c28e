"""The compiled search for every position that explains a call's arrival times.

With a the arrivals and T(x) the travel times, the misfit is χ²(x) = (a − T)ᵀ P (a − T). P is the inverse covariance
of the arrivals with the emission time and the set-up's errors integrated out, so only x, y and z are left to search.
The search descends from the closed-form solutions at three depths. Around each minimum it then integrates along
depth, which is often the ill-determined, bounded and curved direction, and takes x and y as Gaussian at each depth.
"""

import math

import numpy as np

from stenella.compiled import kernel
from stenella.site.medium import slowness_at

Arrays = tuple[np.ndarray, ...]  # arrays that travel together

# Columns of an arrival, after its hydrophone's x, y and z.
LEVEL, ARRIVAL, VARIANCE, COMPONENT, EAST, NORTH, ECHO_Z, ECHO_WEIGHT = range(3, 11)
# Columns of a solution, after its x, y and z. The covariance is 3 × 3 in a row.
COVARIANCE, LOG_DENSITY, CHI2, RANGE, RADIUS, SOLUTION_COLUMNS = 3, 12, 13, 14, 15, 16
MOST_SOLUTIONS = 4
# Entries of `water`, after the medium's extent.
LOW, HIGH, DEPTH_SCALE, SPEED = 3, 4, 5, 6

_STARTS = 12  # two roots at each of three depths, then a ring
_FAR_M = 30_000.0  # a faint pull from this far keeps a mere bearing from running off to infinity
_RISE = 13.0  # of χ² above a minimum, where the integral along depth stops
_UNLIKELY = 30.0  # of χ² above the best minimum


@kernel
def _covariance(rows: np.ndarray, errors: Arrays, own: float, out: np.ndarray) -> None:
    """Arrival i has `own` times its variance, and Σₐ slope[i, a] θ[index[i, a]] for θ of covariance `shared`."""
    index, slope, shared = errors
    for i in range(len(rows)):
        for j in range(i + 1):
            total = (i == j) * own * rows[i, VARIANCE]
            for a in range(index.shape[1]):
                for b in range(index.shape[1]):
                    total += slope[i, a] * slope[j, b] * shared[index[i, a], index[j, b]]
            out[i, j] = out[j, i] = total


@kernel
def _weigh(rows: np.ndarray, errors: Arrays, precision: np.ndarray, work: np.ndarray) -> tuple[float, ...]:
    """Fill in P. Return the log of the TDOAs' normalising constant, and a covariance of x and y that P leaves out.

    Where the set-up's errors C are linearized about one position, the part that merely moves that position by the
    gradients A is A X Aᵀ, with X = (Aᵀ C⁻¹ A)⁻¹. It is taken out and added to the solution, since at any other position
    it would pass for a misfit.
    """
    xx = xy = yy = 0.0
    if rows[0, EAST] != 0 or rows[0, NORTH] != 0:
        _covariance(rows, errors, 0.05, precision)
        _invert(rows, precision, work)
        hxx, hxy, hyy = 1e-6, 0.0, 1e-6
        for i in range(len(rows)):
            for j in range(len(rows)):
                hxx += precision[i, j] * rows[i, EAST] * rows[j, EAST]
                hxy += precision[i, j] * rows[i, EAST] * rows[j, NORTH]
                hyy += precision[i, j] * rows[i, NORTH] * rows[j, NORTH]
        determinant = hxx * hyy - hxy * hxy
        xx, xy, yy = hyy / determinant, -hxy / determinant, hxx / determinant
    _covariance(rows, errors, 1.0, precision)
    for i in range(len(rows)):
        east, north = xx * rows[i, EAST] + xy * rows[i, NORTH], xy * rows[i, EAST] + yy * rows[i, NORTH]
        for j in range(len(rows)):
            precision[i, j] -= east * rows[j, EAST] + north * rows[j, NORTH]
    return _invert(rows, precision, work), xx, xy, yy


@kernel
def _invert(rows: np.ndarray, precision: np.ndarray, work: np.ndarray) -> float:
    """Turn the arrivals' covariance into P, and return the log of the normalising constant of the TDOAs' density.

    The covariance need be positive only for differences between arrivals.
    """
    count, log_determinant = len(rows), 0.0
    for pivot in range(count):  # Gauss-Jordan inversion in place
        log_determinant += math.log(2 * math.pi * abs(precision[pivot, pivot]))
        scale, precision[pivot, pivot] = 1 / precision[pivot, pivot], 1.0
        for j in range(count):
            precision[pivot, j] *= scale
        for i in range(count):
            if i != pivot:
                factor, precision[i, pivot] = precision[i, pivot], 0.0
                for j in range(count):
                    precision[i, j] -= factor * precision[pivot, j]
    for leader in range(count):  # each component's unknown emission time is projected out (Sherman-Morrison)
        is_first, total = True, 0.0
        for i in range(leader):
            is_first = is_first and rows[i, COMPONENT] != rows[leader, COMPONENT]
        if is_first:
            for i in range(count):
                work[0, i] = 0.0
                for j in range(count):
                    work[0, i] += precision[i, j] * (rows[j, COMPONENT] == rows[leader, COMPONENT])
                total += work[0, i] * (rows[i, COMPONENT] == rows[leader, COMPONENT])
            for i in range(count):
                for j in range(count):
                    precision[i, j] -= work[0, i] * work[0, j] / total
            log_determinant += math.log(abs(total) / (2 * math.pi))
    return -0.5 * log_determinant


@kernel
def _descend(problem: Arrays, point: np.ndarray, low: float, high: float) -> tuple[float, ...]:
    """Move `point` to the nearest minimum with z within bounds, by Gauss-Newton steps that halve when they fail.

    Returns χ², the covariance of x and y at that depth (xx, xy, yy), and the curvature and slope of χ² / 2 along z.
    """
    rows, precision, table, water, work = problem
    count, best = len(rows), math.inf
    xx = xy = yy = curvature = slope = step_x = step_y = step_z = 0.0
    pull = 1.0 / (_FAR_M * _FAR_M)
    for _ in range(80):
        x, y, z = point[0] + step_x, point[1] + step_y, point[2] + step_z
        for i in range(count):
            east, north, up = x - rows[i, 0], y - rows[i, 1], z - rows[i, 2]
            level_range = math.sqrt(east * east + north * north + 1e-12)
            distance = math.sqrt(level_range * level_range + up * up)
            slowness, by_range, by_z = slowness_at(table, water, int(rows[i, LEVEL]), level_range, z)
            outward = slowness / distance + by_range * distance / level_range
            work[0, i], work[1, i] = outward * east, outward * north
            work[2, i] = slowness * up / distance + by_z * distance
            work[3, i] = rows[i, ARRIVAL] - slowness * distance
        hxx = hyy = pull
        hxy = hxz = hyz = hzz = gz = chi2 = 0.0
        gx, gy = pull * (rows[0, 0] - x), pull * (rows[0, 1] - y)
        cost = (gx * gx + gy * gy) / pull
        for i in range(count - 1, -1, -1):  # P ignores a term common to all rows, and removing it saves digits
            for part in range(4):
                work[part, i] -= work[part, 0]
        for i in range(1, count):
            px = py = pz = miss = 0.0
            for j in range(1, count):
                px += precision[i, j] * work[0, j]
                py += precision[i, j] * work[1, j]
                pz += precision[i, j] * work[2, j]
                miss += precision[i, j] * work[3, j]
            hxx, hxy, hyy = hxx + px * work[0, i], hxy + px * work[1, i], hyy + py * work[1, i]
            hxz, hyz, hzz = hxz + px * work[2, i], hyz + py * work[2, i], hzz + pz * work[2, i]
            gx, gy, gz = gx + px * work[3, i], gy + py * work[3, i], gz + pz * work[3, i]
            chi2 += miss * work[3, i]
        astray = rows[0, ECHO_Z] - z  # a depth from echoes has the tails of Student's t
        weight = 9.0 * rows[0, ECHO_WEIGHT] / (8.0 + rows[0, ECHO_WEIGHT] * astray * astray)
        hzz, gz = hzz + weight, gz + weight * astray
        cost += chi2 + (9.0 * math.log1p(rows[0, ECHO_WEIGHT] * astray * astray / 8.0) if weight > 0 else 0.0)
        if not cost < best:
            step_x, step_y, step_z = 0.3 * step_x, 0.3 * step_y, 0.3 * step_z
            if abs(step_x) + abs(step_y) + abs(step_z) < 1e-5:
                break
            continue
        best, point[0], point[1], point[2] = cost, x, y, z
        determinant = max(hxx * hyy - hxy * hxy, 1e-14 * hxx * hyy)
        xx, xy, yy = hyy / determinant, -hxy / determinant, hxx / determinant
        lean_x, lean_y = xx * hxz + xy * hyz, xy * hxz + yy * hyz
        curvature = max(hzz - lean_x * hxz - lean_y * hyz, pull)
        slope = gz - lean_x * gx - lean_y * gy
        step_z = min(max(z + slope / curvature, low), high) - z
        step_x, step_y = xx * gx + xy * gy - lean_x * step_z, xy * gx + yy * gy - lean_y * step_z
        if step_x * gx + step_y * gy + step_z * gz < 1e-4 + 1e-4 * cost:
            break
        shrink = min(1.0, 2.0 * distance / (abs(step_x) + abs(step_y)))
        step_x, step_y, step_z = shrink * step_x, shrink * step_y, shrink * step_z
    return best, xx, xy, yy, curvature, slope


@kernel
def _start(rows: np.ndarray, speed: float, sign: float, point: np.ndarray) -> bool:
    """Set x and y to a root of the spherical intersection at the point's z. False if the hydrophones are in line.

    Schau and Robinson (1987): x and y are linear in the range R to the first hydrophone, which solves a quadratic.
    """
    xx = xy = yy = ax = ay = bx = by = 0.0
    z = point[2] - rows[0, 2]
    for i in range(1, len(rows)):
        east, north, up = rows[i, 0] - rows[0, 0], rows[i, 1] - rows[0, 1], rows[i, 2] - rows[0, 2]
        further = speed * (rows[i, ARRIVAL] - rows[0, ARRIVAL])
        known = 0.5 * (east * east + north * north + up * up - further * further) - up * z
        xx, xy, yy = xx + east * east, xy + east * north, yy + north * north
        ax, ay, bx, by = ax + east * known, ay + north * known, bx - east * further, by - north * further
    determinant = xx * yy - xy * xy
    if not determinant > 1e-4 * (xx + yy) * (xx + yy):
        return False
    ax, ay = (yy * ax - xy * ay) / determinant, (xx * ay - xy * ax) / determinant
    bx, by = (yy * bx - xy * by) / determinant, (xx * by - xy * bx) / determinant
    square, half = bx * bx + by * by - 1.0, ax * bx + ay * by
    root = math.sqrt(max(half * half - square * (ax * ax + ay * ay + z * z), 0.0))
    reach = min(abs((sign * root - half) / (square + 1e-12)), _FAR_M)
    point[0], point[1] = rows[0, 0] + ax + bx * reach, rows[0, 1] + ay + by * reach
    return True


@kernel
def _integrate(
    problem: Arrays, water: np.ndarray, minimum: np.ndarray, point: np.ndarray, solution: np.ndarray
) -> None:
    """Walk up and down from a minimum, and leave the mean, covariance and log mass of its peak in `solution`."""
    low, high, scale = water[LOW], water[HIGH], water[DEPTH_SCALE]
    solution[:], mass = 0.0, 1e-300
    for way in (-1.0, 1.0):
        point[0], point[1], point[2] = minimum[0], minimum[1], minimum[2]
        gap = step = last_rise = 0.0
        for _ in range(60):
            x, y, z = point[0], point[1], point[2]
            point[2] = min(max(z + way * gap, low), high)
            chi2, xx, xy, yy, curvature, slope = _descend(problem, point, point[2], point[2])
            rise = max(chi2 - minimum[3], -50.0)
            if gap > 0 and rise > last_rise + 6.0:  # too coarse a step for this peak
                point[0], point[1], point[2], gap = x, y, z, 0.5 * gap
                continue
            gap = abs(point[2] - z)
            thinning = 1.0 + (high - point[2]) / scale
            step = min(0.7 / math.sqrt(curvature), min(high - low, 2.0 * scale * thinning) / 8)
            room = high - point[2] if way > 0 else point[2] - low
            if gap == 0:
                step = min(step, 0.4 / (abs(slope) + 1e-12))
            elif abs(rise - last_rise) > 0.2:
                step = min(step, gap)
            step = min(step, room)
            weight = 0.5 * (gap + step) * math.exp(-0.5 * rise) * math.sqrt(max(xx * yy - xy * xy, 0.0))
            weight /= thinning * thinning
            mass += weight
            for a in range(3):
                solution[a] += weight * (point[a] - minimum[a])
                for b in range(3):
                    spread = 0.0 if a == 2 or b == 2 else xy if a != b else xx if a == 0 else yy
                    solution[COVARIANCE + 3 * a + b] += weight * (
                        spread + (point[a] - minimum[a]) * (point[b] - minimum[b])
                    )
            if rise > _RISE or room <= 0:
                break
            gap, last_rise = step, rise
    for column in range(LOG_DENSITY):
        solution[column] /= mass
    for a in range(3):
        for b in range(3):
            solution[COVARIANCE + 3 * a + b] -= solution[a] * solution[b]
    for a in range(3):
        solution[a] += minimum[a]
    solution[CHI2] = minimum[3]
    solution[LOG_DENSITY] = math.log(2 * math.pi * mass * (1.0 / (high - low) + 1.0 / scale)) - 0.5 * minimum[3]


@kernel
def search(calls: Arrays, errors: Arrays, scratch: Arrays, thorough: bool, solutions: np.ndarray) -> None:
    """Fill `solutions` (call, solution, column), lowest χ² first. Call k has `arrivals[first[k] : first[k + 1]]`.

    The `scratch` arrays have the shapes (n, n), (4, n) and (13, 4), for calls of up to n arrivals.
    """
    (arrivals, first, table, water), (index, slope, shared), (precision, work, minima) = calls, errors, scratch
    low, high, point = water[LOW], water[HIGH], minima[_STARTS]
    for call in range(len(first) - 1):
        begin, end = first[call], first[call + 1]
        rows, count = arrivals[begin:end], end - begin
        if count < 3:
            continue
        log_constant, xx, xy, yy = _weigh(rows, (index[begin:end], slope[begin:end], shared), precision, work)
        middle_x = middle_y = radius = 0.0
        for i in range(count):
            middle_x, middle_y = middle_x + rows[i, 0] / count, middle_y + rows[i, 1] / count
        for i in range(count):
            radius = max(radius, math.hypot(rows[i, 0] - middle_x, rows[i, 1] - middle_y), 0.01)
        problem, ring = (rows, precision, table, water, work), thorough
        for start in range(_STARTS):
            minimum = minima[start]
            minimum[3] = math.inf
            share = 0.02 + 0.48 * (start % 3)
            minimum[2] = high - share / (1.0 / (high - low) + (1.0 - share) / water[DEPTH_SCALE])
            if start < 6 and not _start(rows, water[SPEED], 1.0 - 2.0 * (start % 2), minimum):
                ring = True
            elif start < 6 or ring:
                if start >= 6:
                    minimum[0] = middle_x + 1.5 * radius * math.cos(0.3 + start * math.pi / 3)
                    minimum[1] = middle_y + 1.5 * radius * math.sin(0.3 + start * math.pi / 3)
                minimum[3] = _descend(problem, minimum, low, high)[0]
        found = 0
        while found < MOST_SOLUTIONS:
            minimum = minima[0]
            for start in range(_STARTS):
                if minima[start, 3] < minimum[3]:
                    minimum = minima[start]
            if not minimum[3] < (solutions[call, 0, CHI2] + _UNLIKELY if found else math.inf):
                break
            solution = solutions[call, found]
            _integrate(problem, water, minimum, point, solution)
            minimum[3] = math.inf
            for start in range(_STARTS):  # minima on the peak just measured are done with
                same = True
                for a in range(3):
                    off = minima[start, a] - solution[a]
                    same = same and off * off < 12.0 * solution[COVARIANCE + 4 * a] + 1e-8
                if same:
                    minima[start, 3] = math.inf
            for column, added in ((0, xx), (1, xy), (3, xy), (4, yy)):
                solution[COVARIANCE + column] += added
            # Calls are heard less often from further off: the prior is a two-dimensional Cauchy about the array.
            away = math.hypot(solution[0] - middle_x, solution[1] - middle_y)
            near = 1.5 * radius + 10.0
            prior = near / (2 * math.pi * math.pow(near * near + away * away, 1.5))
            solution[LOG_DENSITY] += log_constant + math.log(prior)
            solution[RANGE], solution[RADIUS] = away, radius
            found += 1
