// The report's section on time: calls, noise and recall, the diel pattern, and delays.
/* global d3, Plot */
"use strict";

const DAY_MS = 86_400_000;
const perMinute = (count, effort_s) => (effort_s ? (60 * count) / effort_s : null);

// Calls above the noise and the recall, in panels that share the time axis.
function timeline({ timeline: { first_s, step_s, effort_s, calls }, conditions, clock }) {
  const steps = d3.range(effort_s.length);
  const known = effort_s.some(Boolean);
  const span = { x1: (i) => first_s + i * step_s, x2: (i) => first_s + (i + 1) * step_s };
  const shaded = (chosen, fill) => Plot.rectX(steps.filter(chosen), { ...span, fill, shapeRendering: "crispEdges" });
  const deaf = (i) => conditions?.deaf?.[i];
  const level = (values) => ({
    y: { ...numberAxis(3), grid: true, domain: [d3.min(values) - 3, d3.max(values) + 3] },
    marks: [
      Plot.ruleY(steps, { ...span, y: (i) => values[i], stroke: "var(--ink)", strokeWidth: 2, strokeLinecap: "round" }),
    ],
  });

  const kinds = Object.keys(calls);
  const bars = kinds.flatMap((kind) =>
    steps.map((i) => ({ kind, i, height: known ? perMinute(calls[kind][i], effort_s[i]) : calls[kind][i] })),
  );
  const heights = d3.rollup(
    bars,
    (stack) => d3.sum(stack, (bar) => bar.height),
    (bar) => bar.i,
  );
  const tip = ({ kind, i }) =>
    `${moment(clock, span.x1(i))}: ${plural(calls[kind][i], KIND_NAMES[kind].toLowerCase())}` +
    (known ? ` in ${duration(effort_s[i])}` : "");
  const panels = [
    {
      title: known ? "Calls a minute analysed" : "Calls",
      height: 160,
      y: countAxis(heights.values(), 4),
      marks: [
        Plot.rectY(
          bars.filter((bar) => bar.height),
          {
            ...{ x1: ({ i }) => span.x1(i), x2: ({ i }) => span.x2(i), y: "height", title: tip },
            ...{ fill: ({ kind }) => KIND_COLOURS[kind], shapeRendering: "crispEdges" },
          },
        ),
        Plot.ruleY([0]),
      ],
    },
  ];
  if (effort_s.slice(1, -1).some((seconds) => seconds > 0 && seconds < 0.98 * step_s)) {
    const shares = effort_s.map((seconds) => (100 * seconds) / step_s);
    const marks = [
      Plot.rectY(steps, { ...span, y: (i) => shares[i], fill: "var(--faint)", shapeRendering: "crispEdges" }),
    ];
    panels.push({ title: "Effort", note: "% of the time", height: 44, y: countAxis(shares, 1), marks });
  }
  const measured = (name) => conditions?.[name]?.some((value) => value != null);
  const where = conditions && conditions.unit + (totals.hydrophones > 1 ? `, on ${conditions.hydrophone}` : "");
  if (measured("noise_db")) panels.push({ title: "Noise", note: where, height: 90, ...level(conditions.noise_db) });
  if (measured("half_recall_db")) {
    const title = "Level at which half of the simulated whistles are found";
    panels.push({ title, note: conditions.unit, height: 90, ...level(conditions.half_recall_db) });
  }
  if (measured("recall"))
    panels.push({
      ...level(conditions.recall.map((share) => (share == null ? null : 100 * share))),
      title: "Recall",
      note: `% of whistles received at ${number(d3.max(conditions.recall_level_db))} ${conditions.unit}`,
      height: 80,
      y: countAxis([100], 2),
    });
  if (measured("noise_db") && conditions.bands_hz.length > 1) panels.push(longTermSpectrogram(conditions, span));

  const drawn = panels.map(({ title, note, height, marks, ...options }, i) => {
    const last = i === panels.length - 1;
    return [
      panelTitle(title, note),
      chart(title, height + 34 * last, (width) => ({
        ...options,
        marginBottom: last ? 42 : 8,
        x: timeScale([first_s, first_s + steps.length * step_s], clock, width, last),
        marks: [
          known && shaded((i) => !effort_s[i], UNRECORDED),
          !options.color && shaded(deaf, DEAF),
          ...marks,
        ].filter(Boolean),
      })),
    ];
  });
  const key = legend([
    ...kinds.map((kind) => [KIND_NAMES[kind], KIND_COLOURS[kind]]),
    ...(known && !effort_s.every(Boolean) ? [["Not recorded", UNRECORDED]] : []),
    ...(steps.some(deaf) ? [["Much deafer than usual", DEAF]] : []),
  ]);
  if (panels.at(-1).color) key.append(colourBar(panels.at(-1).color));
  const note = `In steps of ${duration(step_s)}.${known ? "" : " The effort is not known."}`;
  return card("Calls over time", note, drawn, key);
}

function longTermSpectrogram({ bands_hz, bands_db, unit }, span) {
  const cells = bands_db.flatMap((levels, band) => levels.map((level_db, i) => ({ band, i, level_db })));
  const heard = cells.filter((cell) => cell.level_db != null);
  const kilo = bands_hz.at(-1) > 3000;
  return {
    title: "Long-term spectrogram",
    note: `noise in decidecade bands, ${unit}`,
    height: 150,
    color: { type: "linear", scheme: "viridis", domain: d3.extent(heard, (cell) => cell.level_db) },
    y: {
      ...{
        label: kilo ? "kHz" : "Hz",
        labelAnchor: "center",
        labelArrow: false,
        domain: [-0.5, bands_hz.length - 0.5],
      },
      ticks: d3.range(0, bands_hz.length, Math.ceil(bands_hz.length / 6)),
      tickFormat: (band) => brief(bands_hz[band] / (kilo ? 1000 : 1)),
    },
    marks: [
      Plot.rect(heard, {
        ...{ x1: ({ i }) => span.x1(i), x2: ({ i }) => span.x2(i), fill: "level_db", shapeRendering: "crispEdges" },
        ...{ y1: ({ band }) => band - 0.5, y2: ({ band }) => band + 0.5 },
      }),
    ],
  };
}

const localTime = (zone) => `Hours are in ${zone?.replace("-", "−") ?? "the recorder's time"}`;

function dayByHour({ days, rates, sun_days, sun_hours, zone }) {
  if (days.length < 2) return null;
  const cells = rates.flatMap((hours, i) => hours.map((value, hour) => ({ day: days[i], hour, value })));
  const color = { type: "sqrt", domain: [0, d3.max(cells, (cell) => cell.value) || 1], range: ["#fff", "#064b54"] };
  const at = (day) => new Date(day * DAY_MS);
  const figure = chart("Day by hour", 280, (width) => ({
    color,
    marginBottom: 26,
    x: { ...timeScale([days[0] * 86400, (days.at(-1) + 1) * 86400], { epoch_s: 0 }, width), label: null },
    y: { ...hourAxis, label: null },
    marks: [
      Plot.frame({ fill: UNRECORDED }),
      Plot.rect(
        cells.filter((cell) => cell.value != null),
        {
          ...{
            x1: ({ day }) => day * 86400,
            x2: ({ day }) => (day + 1) * 86400,
            y1: "hour",
            y2: ({ hour }) => hour + 1,
          },
          ...{ fill: "value", shapeRendering: "crispEdges" },
          title: ({ day, hour, value }) =>
            `${at(day).toISOString().slice(0, 10)}, ${hour}:00: ${brief(value)} calls a minute`,
        },
      ),
      Plot.ruleY(sun_hours, {
        ...{ x1: (_, i) => sun_days[i] * 86400, x2: (_, i) => (sun_days[i] + 1) * 86400, y: (hour) => hour },
        ...{ stroke: "#e8a200", strokeWidth: 2.5, ariaDescription: "Sunrise and sunset" },
      }),
      Plot.frame({ stroke: "var(--faint)" }),
    ],
  }));
  const key = legend([["Not recorded", UNRECORDED], ...(sun_hours.length ? [["Sunrise and sunset", "#e8a200"]] : [])]);
  key.append(colourBar(color));
  return card("Day by hour", `Calls a minute analysed. ${localTime(zone)}.`, figure, key);
}

function hourOfDay({ calls, effort_s, zone }) {
  const rates = calls.map((count, hour) => perMinute(count, effort_s[hour]));
  const [hours, span] = [d3.range(24), { x1: (hour) => hour, x2: (hour) => hour + 1 }];
  const figure = chart("By hour of day", 280, () => ({
    ...{ marginLeft: 44, marginBottom: 26, x: { ...hourAxis, label: null }, y: countAxis(rates, 4) },
    marks: [
      Plot.rectX(
        hours.filter((hour) => !effort_s[hour]),
        { ...span, fill: UNRECORDED, shapeRendering: "crispEdges" },
      ),
      Plot.rectY(hours, {
        ...{ ...span, y: (hour) => rates[hour], fill: KIND_COLOURS.whistle, insetRight: 1 },
        title: (hour) => `${hour}:00 to ${hour + 1}:00: ${plural(calls[hour], "call")} in ${duration(effort_s[hour])}`,
      }),
      Plot.ruleY([0]),
    ],
  }));
  const key = !effort_s.every(Boolean) && legend([["Not recorded", UNRECORDED]]);
  return card("By hour of day", `Calls a minute analysed. ${localTime(zone)}.`, figure, key);
}

function delays({ pairs, clock, delays: all }) {
  const { bearings } = pairs[0];
  const unit = bearings ? 1 : 0.001;
  const [times_s, values] = ["time_s", "values"].map((name) => pairs.flatMap((pair) => pair[name]));
  const panel = ({ name, time_s, values: own, tracks }) =>
    html(
      "div",
      {},
      panelTitle(name, bearings ? "degrees" : "ms"),
      chart(name, pairs.length < 3 ? 280 : 190, (width) => ({
        marginBottom: 42,
        x: timeScale(extent(times_s, 0.03), clock, width),
        y: { ...numberAxis(4), grid: true, domain: extent(values, 0.04).map((value) => value / unit) },
        marks: [
          Plot.dot(time_s, {
            ...{ x: (at_s) => at_s, y: (_, i) => (own[i] == null ? null : own[i] / unit) },
            r: time_s.length > 400 ? 1.3 : 2.5,
            fill: (_, i) => (data.map ? trackColour(tracks[i]) : "var(--accent)"),
          }),
        ],
      })),
    );
  const note =
    (bearings
      ? "The angle from each pair's axis. "
      : "The arrival at the second hydrophone minus that at the first. ") +
    (data.map ? "Colours are the map's tracks. " : "") +
    (times_s.length < all ? `${number(times_s.length)} of ${plural(all, "delay")} are shown.` : "");
  return card(
    bearings ? "Bearings over time" : "Delays over time",
    note,
    html("div", { class: "pairs" }, pairs.map(panel)),
  );
}

function recallTest() {
  if (!data.recall) return null;
  const { above_db, counts, found, curve_db, curve } = data.recall;
  const figure = chart("Measured recall", 220, (width) => ({
    marginBottom: 42,
    x: {
      ...numberAxis(width / 90),
      label: "dB above the level at which half are found",
      labelAnchor: "center",
      labelArrow: false,
    },
    y: { ...countAxis([1], 4), tickFormat: percent },
    r: { range: [0, 7] },
    marks: [
      Plot.line(d3.zip(curve_db, curve), { stroke: "var(--ink)" }),
      Plot.dot(d3.zip(above_db, found), {
        ...{ r: counts, fill: KIND_COLOURS.whistle, fillOpacity: 0.8 },
        title: (_, i) => `${percent(found[i])} of ${number(counts[i])}`,
      }),
    ],
  }));
  const note =
    `${plural(d3.sum(counts), "simulated whistle")} were added to a sample of this audio, which was traced again. ` +
    "Dots are the shares found, and the line is the fit. Real calls, with their echoes, may be harder to find.";
  return card("Measured recall", note, figure);
}

function byRecording() {
  if (totals.recordings < 2) return null;
  const rate = (each) => perMinute(each.calls, each.effort_s);
  const most = d3.max(data.recordings, rate) || 1;
  const meter = (each) => html("i", { class: "meter", style: { width: `${(120 * rate(each)) / most}px` } });
  const rows = table(data.recordings, [
    ["Recording", (each) => each.name, "recording"],
    ["Start", (each) => each.clock && moment(each.clock, 0), "time"],
    ["Analysed", (each) => (each.effort_s ? duration(each.effort_s) : null), "figure"],
    ["Calls", (each) => number(each.calls), "figure"],
    ["A minute", (each) => brief(rate(each)), "figure"],
    ["", (each) => (rate(each) == null ? null : meter(each))],
  ]);
  const note = data.recordings.length < totals.recordings && `The ${data.recordings.length} with most calls.`;
  return fill(card("By recording", note, rows), { class: "card long" }, []);
}

function overTime() {
  const drawn = data.recordings.filter((each) => each.timeline || each.pairs);
  if (!drawn.length) return null;
  const host = html("div", { class: "stack" });
  const show = (each) => {
    const diel = each.diel && row("wide", dayByHour(each.diel), hourOfDay(each.diel));
    host.replaceChildren(...[each.timeline && timeline(each), diel, each.pairs && delays(each)].filter(Boolean));
  };
  show(drawn[0]);
  const choice =
    drawn.length > 1 &&
    html(
      "label",
      { class: "note" },
      "Recording ",
      html(
        "select",
        { onchange: (event) => show(drawn[event.target.selectedIndex]) },
        drawn.map((each) => html("option", {}, each.name)),
      ),
    );
  return section("time", "Over time", choice, host, byRecording(), recallTest());
}
