// The panels beside the spectrograms: the chosen call, and what the review implies.
"use strict";

const ANSWERS = {
  y: ["whistle", "Call"],
  n: ["noise", "Noise"],
  m: ["machine", "Machine"],
  u: ["unsure", "Unsure"],
};

const KINDS = { whistle: "Whistle", pulsed: "Pulsed call", other: "Other call", machine: "Machine" };

function helpPanel() {
  const tip = (what, how) => html("p", {}, html("b", {}, what), " ", how);
  const { has_audio } = state.run;
  const found = state.review.calls || state.run.recordings.some(({ calls }) => calls);
  return html(
    "div",
    { class: "help" },
    html("h2", {}, found ? "Choose a call" : "No calls were found"),
    found && tip("Click one", "to see it closely. The comma and full stop keys step through them."),
    tip("Drag", "or use the arrow keys to move. Scroll to zoom, with Shift for frequency."),
    has_audio && [
      tip("Space", "plays the chosen whistle, or what is in view. Slow it down to hear high ones."),
      tip("B", "lets you drag a box around a whistle that was missed. Every edit is saved at once, and Z undoes it."),
      found && tip("R", "starts a review of a random sample, to measure the precision."),
    ],
  );
}

// While a sample is reviewed the tracer's confidence is `hidden`, so that it does not lead the eye.
function callPanel({ whistle, lanes, map: scene, bearing }, clock, width, height, hidden) {
  const several = lanes.length > 1;
  const { verdict } = whistle;
  const noun = whistle.harmonic_of == null ? "Contour" : "Harmonic";
  const facts = [
    whistle.whistle != null && `${noun} ${whistle.whistle}${several ? ` on ${whistle.hydrophone}` : ""}`,
    moment(clock, whistle.start_s),
    whistle.drawn ? "edited" : !hidden && whistle.confidence != null && `confidence ${number(whistle.confidence, 2)}`,
  ];
  const laneHeight = several
    ? clamp(Math.floor((0.5 * height - 90) / lanes.length), 62, 120)
    : clamp((height - 330) / 2, 140, 330);
  return [
    html(
      "div",
      {},
      html(
        "div",
        { class: "heading" },
        html("h2", {}, whistle.call == null ? "Machine sound" : `Call ${whistle.call}`),
        verdict && html("span", { class: "verdict" }, `Judged: ${verdict === "whistle" ? "a call" : verdict}`),
      ),
      html("p", { class: "note" }, facts.filter(Boolean).join(" · ")),
    ),
    isEditable() ? callControls(whistle) : [],
    several ? aligned(lanes, whistle, width, laneHeight) : closeUp(lanes[0], whistle, width, laneHeight),
    scene ? located(scene, height - lanes.length * laneHeight - (bearing ? 240 : 220)) : measured(whistle),
    bearing ? html("p", { class: "note", id: "bearing" }, bearingText(bearing)) : [],
  ].flat();
}

// An axis that counts from `zero_s`.
function since({ start_s, end_s }, zero_s) {
  const relative = axis([start_s - zero_s, end_s - zero_s]);
  return {
    domain: [start_s, end_s],
    label: "Seconds from its start",
    ticks: (count) => relative.ticks(count).map(([value, text]) => [value + zero_s, text]),
  };
}

// The sound as it is, and again with its contour, since a line persuades the eye.
function closeUp(lane, whistle, width, height) {
  const options = (bottom) => ({
    across: since(lane, whistle.start_s),
    margin: { left: 42, right: 2, top: 4, bottom },
    chosen: (each) => each.whistle === whistle.whistle,
  });
  return html(
    "div",
    {},
    spectrogram({ ...lane, whistles: [] }, width, height, options(0)),
    spectrogram(lane, width, height + 40, options(40)),
  );
}

function aligned(lanes, whistle, width, laneHeight) {
  const rows = lanes.map((lane, i) => {
    const bottom = i === lanes.length - 1 ? 38 : 0;
    const margin = { left: 26, right: 4, top: 3, bottom };
    const across = since(lane, whistle.start_s + (lane.delay_s ?? 0));
    return [
      spectrogram(lane, width / 2, laneHeight + bottom, {
        across,
        margin,
        label: lane.hydrophone,
        chosen: (each) => each.whistle === whistle.whistle,
      }),
      delayCurve(lane, lane.hydrophone === whistle.hydrophone, width / 2, laneHeight + bottom, { ...margin, left: 12 }),
    ];
  });
  const unit = frequencyAxis(lanes[0].band_hz).label;
  return html(
    "div",
    { class: "aligned" },
    html("p", { class: "note" }, `Aligned by delay (${unit})`),
    html("p", { class: "note" }, "Match at each lag"),
    rows,
  );
}

function delayCurve({ curve, delay_s, sigma_s, series, reach_s }, own, width, height, margin) {
  const [low, high] = extent(curve?.score ?? []);
  const up = { domain: [low, high + 0.42 * (high - low)], ticks: () => [] };
  const p = plot(width, height, axis([-reach_s, reach_s], "Delay (ms)", { unit: 0.001 }), up, {
    margin,
    grid: "x",
    name: "Delay curve",
  });
  const places = sigma_s ? clamp(1 - Math.floor(Math.log10(1000 * sigma_s)), 0, 4) : 2;
  const text = own
    ? "reference"
    : delay_s == null
      ? "no delay found"
      : `${number(1000 * delay_s, places)}${sigma_s ? ` ± ${number(1000 * sigma_s, places)}` : ""} ms`;
  const right = (delay_s ?? 0) > 0;
  p.root.classList.add("curve");
  p.add(
    delay_s != null &&
      line(p, [delay_s, delay_s], [low, high + 0.12 * (high - low)], {
        class: "line dashed",
        style: { color: "var(--soft)" },
      }),
    curve && line(p, curve.lag_s, curve.score, { style: { color: own ? "var(--soft)" : colour(series) } }),
    tag(right ? 2 : p.width - 2, 12, text, { "text-anchor": right ? "start" : "end" }),
  );
  return p.root;
}

function bearingText({ bearing_deg, azimuth_deg }) {
  const azimuth = azimuth_deg == null ? "" : `; azimuth ${number(azimuth_deg)}°`;
  return `Bearing ${number(bearing_deg, 1)}° from the array's axis${azimuth}.`;
}

function rivalsText(best, positions) {
  const equals = positions.filter((each) => each.weight > 0.8 * best.weight).length;
  if (equals > 1) return `; one of ${equals} solutions that the delays cannot tell apart`;
  return positions.length > 1 ? `; the likeliest of ${positions.length}, at ${percent(best.weight)}` : "";
}

function located(scene, height) {
  const best = scene.positions.reduce((a, b) => (b.weight > a.weight ? b : a), scene.positions[0]);
  const places = (sigma) => (sigma < 0.095 ? 2 : sigma < 3 ? 1 : 0);
  const metres = (value, sigma) => `${number(value, places(sigma))} ± ${number(sigma, places(sigma))} m`;
  const text = best
    ? `East ${metres(best.x_m, best.sigma_x_m)}, north ${metres(best.y_m, best.sigma_y_m)}, up ${metres(best.z_m, best.sigma_z_m)}` +
      rivalsText(best, scene.positions) +
      (best.track == null ? "" : `; track ${best.track}`)
    : `Not located${scene.reason ? `: ${scene.reason}` : ""}.`;
  return [
    movableMap({ ...scene, ringed: true }, () => Math.max(height, 240)),
    html("p", { class: "note", id: "position" }, text),
  ];
}

function measured(whistle) {
  const unit = whistle.high_hz > 3000 ? [1000, "kHz"] : [1, "Hz"];
  const hertz = (value, per = "") => value != null && `${brief(value / unit[0])} ${unit[1]}${per}`;
  const facts = [
    ["Duration", `${brief(whistle.end_s - whistle.start_s)} s`],
    ["Over the noise", whistle.snr_db != null && `${number(whistle.snr_db)} dB`],
    ["Lowest", hertz(whistle.low_hz)],
    ["Highest", hertz(whistle.high_hz)],
    ["Start", hertz(whistle.start_hz)],
    ["End", hertz(whistle.end_hz)],
    ["Mean", hertz(whistle.mean_hz)],
    ["Mean slope", hertz(whistle.mean_slope_hz_s, "/s")],
    ["Inflections", whistle.inflections?.toString()],
    ["Steps", whistle.steps?.toString()],
    ["Species", whistle.species],
  ];
  return [
    html(
      "dl",
      {},
      facts.filter(([, value]) => value).map(([name, value]) => [html("dt", {}, name), html("dd", {}, String(value))]),
    ),
    whistle.file &&
      html("p", { class: "note" }, `${number(whistle.file_offset_s, 2)} s into ${whistle.file.split(/[\\/]/).at(-1)}`),
  ].filter(Boolean);
}

function precisionChart({ precision: points, sampled }, width) {
  const column = (name) => points.map((point) => point[name]);
  const thresholds = column("threshold");
  const across = axis([(thresholds[0] ?? 0) - 0.04, 0.94], "Lowest confidence kept", { least: 0.1 });
  const p = plot(width, 146, across, axis([-0.04, 1.26], "Precision", { unit: 0.01, suffix: "%", least: 0.5 }), {
    margin: { left: 56, top: 0, right: 4 },
  });
  if (!sampled) {
    p.add(
      tag(p.width / 2, p.y(0.72), "The precision at each threshold appears here as you review.", {
        "text-anchor": "middle",
        style: { color: "var(--soft)" },
      }),
    );
    return p.root;
  }
  const target = ({ threshold, kept, precision, low, high }) =>
    svg(
      "rect",
      { class: "target", x: p.x(threshold - 0.05), width: p.x(0.1) - p.x(0), height: p.height },
      svg(
        "title",
        {},
        `${plural(kept, "call")} at ${threshold} or more: ${percent(precision)} real (95% interval ${percent(low)} to ${percent(high)})`,
      ),
    );
  p.add(
    svg("path", {
      class: "interval",
      d: path(p, [...thresholds, ...[...thresholds].reverse()], [...column("high"), ...column("low").reverse()]),
    }),
    points.length === 1 && line(p, [thresholds[0], thresholds[0]], [points[0].low, points[0].high]),
    line(p, thresholds, column("precision")),
    dots(p, thresholds, column("precision")),
    points.map(
      (each) =>
        each.precision != null &&
        tag(p.x(each.threshold), p.y(each.precision) - 8, percent(each.precision), { "text-anchor": "middle" }),
    ),
    points.map(target),
  );
  return p.root;
}

function progressLines({ judged, sampled, calls, unmatched, next, recall }) {
  const saved = judged
    ? `${number(judged)} of ${plural(calls, "traced call")} judged, ${number(sampled)} at random.`
    : `No verdicts yet on ${plural(calls, "traced call")}.`;
  const kept = unmatched ? ` ${number(unmatched)} more, on contours of an earlier run, are kept.` : "";
  const left = next == null && calls ? " None are left." : sampled ? " Intervals are 95%." : "";
  if (!recall?.calls) return [saved + kept + left];
  const { found, low, high, seconds } = recall;
  const interval = `${percent(low)} to ${percent(high)}`;
  const share = `${percent(found / recall.calls)} (${interval}): ${found} of ${recall.calls} in ${duration(seconds)}`;
  return [saved + kept + left, `Recall ${share} fully annotated.`];
}
