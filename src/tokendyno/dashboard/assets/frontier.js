// The Pareto frontier and the line through it. This repeats analysis/frontier.py, since a
// report has no server to ask, and a test holds the two together.

const FAR_APART = 3; // As a ratio of two knots' x.

const isRough = (a, b) => b.x > FAR_APART * a.x && b.y > 0 && b.y < a.y;

/** The knots `{x, y}` that no other matches on one figure and beats on the other, by x. */
export function frontier(knots, highX = true, highY = true) {
  const [xSign, ySign] = [highX ? 1 : -1, highY ? 1 : -1];
  const kept = [];
  for (const knot of [...knots].sort((a, b) => xSign * (b.x - a.x) || ySign * (b.y - a.y))) {
    if (!kept.length || ySign * knot.y > ySign * kept.at(-1).y) kept.push(knot);
  }
  return kept.sort((a, b) => a.x - b.x);
}

/** The line's value at x, and null outside the knots. */
export function interpolate(knots, x) {
  if (!(x >= knots[0]?.x && x <= knots.at(-1).x)) return null;
  const right = knots.findIndex((knot) => knot.x >= x);
  if (knots[right].x === x) return knots[right].y;
  const [a, b] = knots.slice(right - 1, right + 1);
  if (isRough(a, b)) return a.y * (b.y / a.y) ** ((x - a.x) / (b.x - a.x));
  const [m0, m1] = slopes(knots).slice(right - 1, right + 1);
  const width = b.x - a.x;
  const [secant, t] = [(b.y - a.y) / width, (x - a.x) / width];
  return a.y + width * t * (m0 + t * (3 * secant - 2 * m0 - m1 + t * (m0 + m1 - 2 * secant)));
}

/** `[low, high]` for an x between knots that are far apart, and otherwise null. */
export function likelyRange(knots, x) {
  const right = knots.findIndex((knot) => knot.x >= x);
  const [a, b] = [knots[right - 1], knots[right]];
  if (!a || b.x === x || !isRough(a, b)) return null;
  const low = a.y * (b.y / a.y) ** (Math.log(x / a.x) / Math.log(b.x / a.x));
  return [low, a.y + ((b.y - a.y) * (x - a.x)) / (b.x - a.x)];
}

function slopes(knots) {
  const widths = knots.slice(1).map((knot, i) => knot.x - knots[i].x);
  const secants = knots.slice(1).map((knot, i) => (knot.y - knots[i].y) / widths[i]);
  if (secants.length === 1) return [secants[0], secants[0]];
  const inner = secants.slice(1).map((s1, i) => {
    const [s0, h0, h1] = [secants[i], widths[i], widths[i + 1]];
    const parabola = (s0 * h1 + s1 * h0) / (h0 + h1);
    const limit = Math.min(2 * Math.abs(s0), 2 * Math.abs(s1), Math.abs(parabola));
    return s0 * s1 > 0 ? Math.sign(s0) * limit : 0;
  });
  return [(3 * secants[0] - inner[0]) / 2, ...inner, (3 * secants.at(-1) - inner.at(-1)) / 2];
}
