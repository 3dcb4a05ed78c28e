// The spectrograms, one lane for each hydrophone: tiles on a canvas, under axes and contours.
"use strict";

const LANE_MARGIN = { left: 50, right: 12, top: 5 };
const TILES_AT_ONCE = 3;
const TILES_KEPT = 600;
const PICK_PIXELS = 14;
const LANE_LEGEND = [
  ["Whistle", "var(--whistle)"],
  ["Harmonic", "var(--harmonic)"],
  ["Pulsed", "var(--pulsed)"],
  ["Machine", "var(--machine)"],
  ["Edited", "var(--drawn)"],
  ["Chosen", "var(--chosen)"],
  ["Noise", "repeating-linear-gradient(90deg, var(--soft) 0 2px, transparent 0 5px)"],
];

// Fetches only what is in view now, so that a long drag leaves no queue behind it.
class Tiles {
  #images = new Map();
  #loading = new Set();
  #wanted = [];

  constructor(load, arrived) {
    Object.assign(this, { load, arrived });
  }

  get(key) {
    return this.#images.get(JSON.stringify(key));
  }

  // Start on those that are missing, and return whether there are any.
  want(keys) {
    this.#wanted = keys.filter((key) => this.get(key) === undefined);
    for (const key of this.#wanted) {
      const name = JSON.stringify(key);
      if (this.#loading.size >= TILES_AT_ONCE || this.#loading.has(name)) continue;
      this.#loading.add(name);
      this.load(key).then((image) => {
        this.#loading.delete(name);
        this.#images.set(name, image);
        if (this.#images.size > TILES_KEPT) this.#images.delete(this.#images.keys().next().value);
        this.arrived(this.want(this.#wanted));
      });
    }
    return this.#wanted.length > 0;
  }
}

class Lanes {
  #plots = [];

  constructor(host, run, tiles) {
    Object.assign(this, { host, run, tiles });
    this.ground = getComputedStyle(host).getPropertyValue("--sea");
    this.canvas = html("canvas");
    this.marks = html("div", { class: "marks" });
    this.playhead = html("div", { class: "playhead", hidden: "" });
    this.pen = svg("svg", { class: "pen" });
    host.append(this.canvas, this.marks, this.pen, this.playhead);
  }

  draw({ recording, hydrophones, time_s, band_hz, inView, chosen, heard }) {
    const [width, height] = [this.host.clientWidth, this.host.clientHeight];
    const laneHeight = Math.floor((height - 40) / hydrophones.length);
    const up = this.run.command === "locate" ? { domain: band_hz, ticks: () => [] } : frequencyAxis(band_hz);
    this.#plots = hydrophones.map((hydrophone, i) => {
      const bottom = i === hydrophones.length - 1 ? 40 : 0;
      const options = { margin: { ...LANE_MARGIN, bottom }, grid: "", name: `Hydrophone ${hydrophone}` };
      const p = plot(width, laneHeight + bottom, timeAxis(time_s, recording.clock), up, options);
      Object.assign(p, { hydrophone, top: i * laneHeight + LANE_MARGIN.top });
      p.untraced = inView.untraced;
      p.whistles = inView.whistles.filter(
        (each) => each.hydrophone === hydrophone && each.end_s > time_s[0] && each.start_s < time_s[1],
      );
      const named = recording.hydrophones.length > 1;
      p.add(
        shaded(p, inView.gaps, "gap", "Not recorded"),
        shaded(p, inView.stretches, "annotated", "Fully annotated"),
        p.untraced.map(({ call, start_s }) =>
          line(p, [start_s, start_s], band_hz, {
            class: `contour ${call === chosen?.call ? "chosen" : ""}`,
            "data-call": call,
          }),
        ),
        p.whistles.map((each) => contour(p, each, this.#state(each, chosen))),
        named && tag(8, 17, hydrophone, { class: `tag light ${hydrophone === heard ? "heard" : ""}` }),
      );
      return p;
    });
    this.marks.replaceChildren(...this.#plots.map((p) => p.root));
  }

  // Paint the sound under what was last drawn, and return the keys of the tiles that it needs.
  paint({ recording, time_s }) {
    const ratio = devicePixelRatio;
    const [width, height] = [this.host.clientWidth, this.host.clientHeight].map((pixels) => Math.round(pixels * ratio));
    if (width !== this.canvas.width || height !== this.canvas.height) Object.assign(this.canvas, { width, height });
    const context = this.canvas.getContext("2d");
    context.clearRect(0, 0, width, height);
    return this.#plots.flatMap((p) => {
      context.save();
      context.setTransform(ratio, 0, 0, ratio, LANE_MARGIN.left * ratio, p.top * ratio);
      const keys = this.#paintLane(context, p, recording, time_s);
      context.restore();
      return keys;
    });
  }

  #state(whistle, chosen) {
    const chosenCall = whistle.call != null && whistle.call === chosen?.call;
    return [
      whistle.whistle === chosen?.whistle ? "chosen" : chosenCall ? "called" : "",
      whistle.verdict === "noise" ? "rejected" : "",
      whistle.drawn ? "drawn" : "",
      whistle.time_s ? "" : "boxed",
    ].join(" ");
  }

  // Paint the tiles at hand, over those of the nearest levels, and return the keys of all that should be there.
  #paintLane(context, p, recording, [start_s, end_s]) {
    context.fillStyle = this.ground;
    context.beginPath();
    context.rect(0, 0, p.width, p.height);
    context.fill();
    context.clip();
    if (!this.run.has_audio) return [];
    const { columns, finest_s, levels } = this.run.tiles;
    const best = clamp(Math.round(Math.log2((end_s - start_s) / p.width / finest_s)), 0, levels - 1);
    const keysAt = (level) => {
      const length_s = columns * finest_s * 2 ** level;
      const first = Math.floor(Math.max(start_s, recording.start_s) / length_s);
      const count = Math.ceil(Math.min(end_s, recording.end_s) / length_s) - first;
      return Array.from({ length: count }, (_, i) => ({
        recording: recording.name,
        hydrophone: p.hydrophone,
        level,
        index: first + i,
      }));
    };
    const keys = keysAt(best);
    const standIns = keys.every((key) => this.tiles.get(key)) ? [] : [3, 2, -2, 1, -1].map((step) => best + step);
    for (const key of [...standIns.filter((level) => level >= 0).flatMap(keysAt), ...keys]) {
      const image = this.tiles.get(key);
      const [left, right] = [0, 1].map((edge) =>
        Math.round(p.x((key.index + edge) * columns * finest_s * 2 ** key.level)),
      );
      if (image) context.drawImage(image, left, p.y(recording.top_hz), right - left, p.y(0) - p.y(recording.top_hz));
    }
    return keys;
  }

  // Show what a tool is dragging over, or nothing.
  sketch(tool, points = []) {
    if (points.length < 2) return void this.pen.replaceChildren();
    const [first, last, p] = [points[0], points.at(-1), points[0].plot];
    const [from_hz, to_hz] = tool === "box" ? [first.freq_hz, last.freq_hz] : [p.y.invert(0), p.y.invert(p.height)];
    const d =
      tool === "draw"
        ? path(p, ...["time_s", "freq_hz"].map((name) => points.map((each) => each[name])))
        : path(p, [first.time_s, last.time_s, last.time_s, first.time_s], [from_hz, from_hz, to_hz, to_hz]) + "Z";
    this.pen.replaceChildren(svg("path", { d, transform: `translate(${LANE_MARGIN.left},${p.top})` }));
  }

  // What is under the pointer, in the lane that it is over or in `lane`: {hydrophone, time_s, freq_hz, whistle, call}.
  at(event, lane) {
    const box = this.host.getBoundingClientRect();
    const p = lane ?? this.#plots.findLast((each) => each.top <= event.clientY - box.top) ?? this.#plots[0];
    const [x, y] = [event.clientX - box.left - LANE_MARGIN.left, event.clientY - box.top - p.top];
    const distance = (each) => {
      if (each.time_s) return Math.min(...each.time_s.map((t, i) => Math.hypot(p.x(t) - x, p.y(each.freq_hz[i]) - y)));
      const [top, bottom] = [each.high_hz == null ? 0 : p.y(each.high_hz), p.y(each.low_hz ?? 0)];
      return Math.hypot(clamp(x, p.x(each.start_s), p.x(each.end_s)) - x, clamp(y, top, bottom) - y);
    };
    const near = p.whistles.map((each) => [distance(each), each]).filter(([pixels]) => pixels < PICK_PIXELS);
    const whistle = near.sort(([a], [b]) => a - b)[0]?.[1];
    const untraced = p.untraced.filter((each) => Math.abs(p.x(each.start_s) - x) < PICK_PIXELS);
    const call = d3.least(untraced, (each) => Math.abs(p.x(each.start_s) - x))?.call;
    return { hydrophone: p.hydrophone, time_s: p.x.invert(x), freq_hz: p.y.invert(y), whistle, call, plot: p };
  }

  showPlayhead(time_s) {
    const x = time_s == null ? -1 : this.#plots[0].x(time_s);
    this.playhead.hidden = x < 0 || x > this.#plots[0].width;
    this.playhead.style.left = `${LANE_MARGIN.left + x}px`;
  }
}

// Those of these stretches that are on a lane's hydrophone, named where there is room.
function shaded(p, stretches, kind, name) {
  return stretches
    .filter((each) => each.hydrophone === p.hydrophone)
    .map(({ time_s }) => {
      const [left, right] = time_s.map((each) => clamp(p.x(each), -2, p.width + 2));
      return svg(
        "g",
        { class: kind },
        svg("rect", { x: left, width: right - left, height: p.height }),
        right - left > 110 && tag((left + right) / 2, 17, name, { "text-anchor": "middle" }),
      );
    });
}

// The whole recording in a strip. Its `mark(time_s)` shows the stretch that is in view.
function overview(width, recording) {
  const { start_s, end_s, calls, effort_s } = recording;
  const step_s = (end_s - start_s) / calls.length;
  const across = timeAxis([start_s, Math.max(end_s, start_s + 1e-3)], recording.clock);
  const up = { domain: [0, Math.max(...calls, 1)], ticks: () => [] };
  const p = plot(width, 60, across, up, {
    margin: { ...LANE_MARGIN, top: 0, bottom: 24 },
    name: "Calls through the recording",
  });
  const frame = svg("rect", { class: "window", y: 0.5, height: p.height - 1, rx: 2 });
  const analysed = effort_s.map((seconds) => (seconds ? up.domain[1] : 0));
  p.add(bars(p, start_s, step_s, analysed, { class: "effort" }), bars(p, start_s, step_s, calls), frame);
  p.mark = ([from_s, to_s]) => fill(frame, { x: p.x(from_s), width: Math.max(p.x(to_s) - p.x(from_s), 2) }, []);
  return p;
}
