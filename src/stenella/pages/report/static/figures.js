// The figures that the report and the viewer both show: contours on spectrograms, and the map.
"use strict";

const CONTOUR_LEGEND = [
  ["Whistle", "var(--whistle)"],
  ["Pulsed call", "var(--pulsed)"],
  ["Harmonic", "var(--harmonic)"],
  ["Machine", "var(--machine)"],
];
const MOST_ELLIPSES = 120; // in view, as more only blot the map
const ELLIPSE_SIGMAS = 2.4477; // holds 95% of a two-dimensional Gaussian

// A whistle has time_s and freq_hz, or is only a box: start_s, end_s, low_hz and high_hz.
function contour(p, whistle, state = "") {
  const voiced = whistle.kind === "pulsed" ? "pulsed" : "whistle";
  const kind = whistle.kind === "machine" ? "machine" : whistle.harmonic ? "harmonic" : voiced;
  const { start_s, end_s, low_hz, high_hz } = whistle;
  const [low, high] = [low_hz ?? p.y.invert(p.height - 1), high_hz ?? p.y.invert(1)];
  const d = whistle.time_s?.length
    ? path(p, whistle.time_s, whistle.freq_hz)
    : path(p, [start_s, end_s, end_s, start_s], [low, low, high, high]) + "Z";
  return svg("path", { class: `contour ${kind} ${state}`, d, "data-whistle": whistle.whistle });
}

// A picture is {image, start_s, end_s, band_hz, whistles}, and covers exactly those times and frequencies.
function spectrogram(picture, width, height, { across, margin, label, chosen = () => true } = {}) {
  across ??= axis([picture.start_s, picture.end_s], "Time (s)");
  const p = plot(width, height, across, frequencyAxis(picture.band_hz), { margin, grid: "", name: "Spectrogram" });
  const x = p.x(picture.start_s);
  p.add(
    svg("rect", { class: "sea", width: p.width, height: p.height }),
    picture.image &&
      svg("image", {
        href: picture.image,
        x,
        width: p.x(picture.end_s) - x,
        height: p.height,
        preserveAspectRatio: "none",
      }),
    picture.whistles.map((whistle) => contour(p, whistle, chosen(whistle) ? "" : "other")),
    label && tag(8, 17, label, { class: "tag light" }),
  );
  return p.root;
}

// Half axes in metres and the long axis's angle from east, in degrees anticlockwise.
function ellipse(sigma_x, sigma_y, correlation) {
  const [xx, yy, xy] = [sigma_x ** 2, sigma_y ** 2, (correlation ?? 0) * sigma_x * sigma_y];
  const spread = Math.hypot((xx - yy) / 2, xy);
  const halfAxis = (sign) => ELLIPSE_SIGMAS * Math.sqrt(Math.max((xx + yy) / 2 + sign * spread, 0));
  return [halfAxis(1), halfAxis(-1), (90 / Math.PI) * Math.atan2(2 * xy, xx - yy)];
}

// Bounds that hold the hydrophones, the tracks and all but the farthest positions, at one scale both ways.
function mapBounds({ hydrophones, positions, tracks = [] }, outerWidth, outerHeight) {
  const [width, height] = [outerWidth - MARGIN.left - MARGIN.right, outerHeight - MARGIN.top - MARGIN.bottom];
  const bounds = ["x_m", "y_m"].map((name) => {
    const sorted = [positions, tracks.map((track) => track[name])]
      .flat(2)
      .map((each) => each?.[name] ?? each)
      .filter(Number.isFinite)
      .sort((a, b) => a - b);
    const trim = Math.floor(0.01 * sorted.length);
    return extent([sorted[trim], sorted.at(-1 - trim), ...hydrophones.flatMap((each) => each[name])], 0.12);
  });
  const metresPerPixel = Math.max((bounds[0][1] - bounds[0][0]) / width, (bounds[1][1] - bounds[1][0]) / height);
  return bounds.map(([low, high], i) =>
    [-1, 1].map((side) => (low + high + side * metresPerPixel * [width, height][i]) / 2),
  );
}

const trackColour = (track) => (track == null ? "var(--faint)" : colour(track - 1 + SERIES));

function positionMarks(p, positions) {
  const pixelsPerMetre = p.width / (p.x.invert(p.width) - p.x.invert(0));
  const onMap = positions.filter(
    ({ x_m, y_m }) => clamp(p.x(x_m), 0, p.width) === p.x(x_m) && clamp(p.y(y_m), 0, p.height) === p.y(y_m),
  );
  const shown = onMap.length > MOST_ELLIPSES ? onMap : positions;
  return shown.map((each, i) => {
    const outlined = (i * 0.618034) % 1 < MOST_ELLIPSES / Math.max(onMap.length, MOST_ELLIPSES); // an even share, in no pattern
    const [cx, cy] = [p.x(each.x_m), p.y(each.y_m)];
    const [long, short, angle] = ellipse(each.sigma_x_m, each.sigma_y_m, each.corr_xy);
    const [rx, ry] = [long, short].map((metres) => Math.min(metres * pixelsPerMetre, 1e4).toFixed(1));
    return svg(
      "g",
      { class: "position", style: { color: trackColour(each.track), "--weight": 0.25 + 0.75 * (each.weight ?? 1) } },
      outlined &&
        rx > 2 &&
        svg("ellipse", {
          cx,
          cy,
          rx,
          ry,
          transform: `rotate(${-angle.toFixed(1)} ${cx} ${cy})`,
          class: rx > p.width / 8 && "vague",
        }),
      svg("circle", { cx, cy, r: positions.length > 500 ? 1.5 : 2.6 }),
    );
  });
}

function hydrophoneMarks(p, hydrophones) {
  const taken = [];
  return hydrophones.map(({ name, x_m, y_m }) => {
    const [x, y] = [p.x(x_m.at(-1)), p.y(y_m.at(-1))];
    const free = taken.every(([u, v]) => Math.abs(u - x) > 36 || Math.abs(v - y) > 14);
    if (free) taken.push([x, y]);
    return svg(
      "g",
      { class: "hydrophone" },
      x_m.length > 1 && line(p, x_m, y_m),
      svg("path", { class: "marker", d: `M${x} ${y - 7}l6.5 11.5h-13z` }, svg("title", {}, name)),
      free && tag(x + 10, y + 4, name),
    );
  });
}

// Tracks, hydrophones and curves have arrays x_m and y_m; positions are rows of positions.csv.
function map(scene, width, height, bounds) {
  const { hydrophones, positions, tracks = [], curves = [] } = scene;
  const origin = bounds.map(([low]) => (Math.abs(low) > 1e5 ? 1000 * Math.floor(low / 1000) : 0)); // as in UTM
  const [across, up] = ["East", "North"].map((name, i) => {
    const shifted = axis(
      bounds[i].map((metres) => metres - origin[i]),
      origin[i] ? `${name} of ${number(origin[i])} (m)` : `${name} (m)`,
    );
    return {
      ...shifted,
      domain: bounds[i],
      ticks: (count) => shifted.ticks(count).map(([value, text]) => [value + origin[i], text]),
    };
  });
  const p = plot(width, height, across, up, { grid: "xy", name: "Map" });
  p.root.classList.add("map");
  p.root.firstChild.prepend(svg("rect", { class: "water", width: p.width, height: p.height }));
  p.add(
    curves.map((curve) =>
      line(p, curve.x_m, curve.y_m, { class: "line hyperbola", style: { stroke: colour(curve.series) } }),
    ),
    positionMarks(p, positions),
    scene.ringed &&
      positions.map((each) => svg("circle", { class: "ring", cx: p.x(each.x_m), cy: p.y(each.y_m), r: 7 })),
    tracks.map(({ track, x_m, y_m, weight }) =>
      svg(
        "g",
        { class: "track", style: { color: trackColour(track), opacity: 0.5 + 0.5 * (weight ?? 1) } },
        line(p, x_m, y_m),
        x_m.length === 1 && svg("circle", { class: "ring", cx: p.x(x_m[0]), cy: p.y(y_m[0]), r: 5 }),
        tracks.length <= 24 &&
          tag(p.x(x_m[y_m.indexOf(Math.max(...y_m))]), p.y(Math.max(...y_m)) - 8, `${track}`, {
            "text-anchor": "middle",
          }),
      ),
    ),
    hydrophoneMarks(p, hydrophones),
  );
  return p;
}

// A map that zooms by its buttons or a double click, and pans by dragging. Until it has been moved, + zooms in on
// `scene.focus`, if there is one.
function movableMap(scene, heightFor) {
  let [zoom, centre, p, redraw] = [1, null, null, null];
  const sheet = fitted((width) => {
    const height = heightFor(width);
    const whole = mapBounds(scene, width, height);
    const draw = () => {
      centre ??= whole.map(([low, high]) => (low + high) / 2);
      p = map(
        scene,
        width,
        height,
        whole.map(([low, high], i) => [-1, 1].map((side) => centre[i] + (side * (high - low)) / 2 / zoom)),
      );
      return p.root;
    };
    redraw = () => sheet.replaceChildren(draw());
    return draw();
  });
  const under = (event) => {
    const box = sheet.querySelector(".water").getBoundingClientRect();
    return [p.x.invert(event.clientX - box.left), p.y.invert(event.clientY - box.top)];
  };
  const move = (factor, to = centre) => {
    [zoom, centre] = [clamp(zoom * factor, 1 / 64, 4096), to];
    redraw();
  };
  let [held, focus] = [null, scene.focus];
  fill(
    sheet,
    {
      class: "draggable",
      ondblclick: (event) => move(3, under(event)),
      onpointerdown: (event) => {
        [held, focus] = [under(event), undefined];
        sheet.setPointerCapture(event.pointerId);
      },
      onpointermove: (event) =>
        event.buttons &&
        held &&
        move(
          1,
          under(event).map((metres, i) => centre[i] + held[i] - metres),
        ),
      onpointerup: () => (held = null),
    },
    [],
  );
  const button = (text, title, onclick) => html("button", { title, "aria-label": title, onclick }, text);
  const tools = [
    button("+", "Zoom in", () => move(2, focus)),
    button("−", "Zoom out", () => move(0.5)),
    button("Fit", "Show everything", () => {
      focus = scene.focus;
      move(1 / zoom, null);
    }),
  ];
  return html("div", { class: "movable" }, sheet, html("div", { class: "tools" }, tools));
}
