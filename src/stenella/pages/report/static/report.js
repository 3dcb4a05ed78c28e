// Lay out the report from the summary that the page carries.
"use strict";

const data = JSON.parse(document.getElementById("summary").textContent);
const { totals } = data;
const MINUTE_S = 60;

const card = (title, note, ...content) =>
  html(
    "figure",
    { class: "card" },
    html("figcaption", {}, html("h3", {}, title), note && html("p", { class: "note" }, note)),
    content,
  );
const section = (id, title, ...content) => html("section", { id }, html("h2", {}, title), content);
const row = (shape, ...cards) => html("div", { class: `row ${cards.filter(Boolean).length > 1 ? shape : ""}` }, cards);
const sampled = (shown, all, what) => (shown < all ? ` A random ${number(shown)} of ${number(all)} ${what}.` : "");
const upTo = (values) => [0, 1.08 * (Math.max(...values.map((value) => value ?? 0)) || 1)];
const rates = ({ whistles, effort_s }) =>
  whistles.map((count, i) => (effort_s[i] ? (count * MINUTE_S) / effort_s[i] : null));

function heading() {
  const figure = (value, name) => html("div", {}, html("b", {}, value), html("span", {}, name));
  const counted = (count, noun) => figure(number(count), noun + (count === 1 ? "" : "s"));
  return html(
    "header",
    {},
    html(
      "div",
      { class: "page" },
      brand(data.simulated),
      html("h1", {}, data.title),
      html("p", { class: "lead" }, data.subtitle),
      html(
        "div",
        { class: "totals" },
        totals.effort_s > 0 && figure(duration(totals.effort_s), "analysed"),
        totals.hydrophones > 1 && counted(totals.hydrophones, "hydrophone"),
        data.has_whistles && counted(totals.whistles, totals.hydrophones > 1 ? "whistle contour" : "whistle"),
        totals.hydrophones > 1 && counted(totals.calls, "call"),
        data.map && [figure(number(totals.located), "calls located"), counted(totals.tracks, "track")],
        totals.machines > 0 && counted(totals.machines, "machine sound"),
      ),
    ),
  );
}

function alerts() {
  const failed = totals.problems > 0 && `${plural(totals.problems, "file")} of ${number(totals.files)} had a problem. `;
  const nothing =
    data.has_whistles &&
    !totals.whistles &&
    `No whistles were found${totals.effort_s ? ` in ${duration(totals.effort_s)}` : ""}. ` +
      "Check below that the recording holds sound and that the band suits your animals; --preset and --band change it.";
  return [
    failed && html("p", { class: "alert" }, failed, html("a", { href: "#inputs" }, "See which.")),
    [...data.alerts, nothing].filter(Boolean).map((text) => html("p", { class: "alert" }, text)),
  ];
}

function scene() {
  if (!data.scene) return null;
  const { pictures, clock, recording } = data.scene;
  const lanes = fitted((width) => {
    const height = pictures.length === 1 ? 300 : Math.round(452 / pictures.length);
    return pictures.map((picture, i) => {
      const bottom = i === pictures.length - 1 ? 40 : 0;
      const across = timeAxis([picture.start_s, picture.end_s], clock);
      const label = totals.hydrophones > 1 && picture.hydrophone;
      return spectrogram(picture, width, height + bottom, {
        across,
        label,
        margin: { left: 42, right: 2, top: 4, bottom },
      });
    });
  });
  const note = `${totals.recordings > 1 ? `${recording}. ` : ""}${pictures[0].image ? "Lighter is further above the noise." : "The audio is not at hand."}`;
  return card(
    totals.whistles ? "A busy stretch" : "A stretch of the recording",
    note,
    lanes,
    totals.whistles + totals.machines > 0 && contourKey(),
  );
}

function contourKey() {
  const onchange = (event) => {
    document.body.classList.toggle("bare", !event.target.checked);
    for (const box of document.querySelectorAll(".key input")) box.checked = event.target.checked;
  };
  return html(
    "div",
    { class: "key" },
    legend(CONTOUR_LEGEND),
    html("label", { class: "note" }, html("input", { type: "checkbox", checked: "", onchange }), " Contours"),
  );
}

function chart() {
  if (!data.map) return null;
  const mirrored = data.map.positions.some((each) => each.weight < 0.9) ? " Mirror solutions are paler." : "";
  const note = `${data.map.positions.length > MOST_ELLIPSES ? "Calls, some" : "Calls"} with their 95% ellipses, and numbered tracks.${mirrored}${sampled(data.map.positions.length, totals.positions, "positions")}`;
  return card(
    "Where the animals were",
    note,
    movableMap(data.map, (width) => (data.scene ? clamp(width, 320, 526) : clamp(0.6 * width, 320, 620))),
  );
}

function timeline(recording) {
  const { first_s, step_s, whistles, effort_s, full_s } = recording.timeline;
  const perMinute = rates(recording.timeline);
  const across = timeAxis([first_s, first_s + step_s * whistles.length], recording.clock);
  const tip = (i) =>
    `${moment(recording.clock, first_s + i * step_s)}: ${plural(whistles[i], "whistle")}` +
    (effort_s[i] ? ` in ${duration(effort_s[i])}` : "");
  const known = effort_s.some(Boolean);
  const draw = (width) => {
    const heights = known ? perMinute : whistles;
    const p = plot(width, known ? 170 : 230, across, axis(upTo(heights), known ? "Whistles a minute" : "Whistles"), {
      margin: { bottom: known ? 6 : 40 },
    });
    p.add(bars(p, first_s, step_s, heights, { tip }));
    if (!known) return p.root;
    const effort = plot(
      width,
      72,
      across,
      { domain: [0, 1], label: "Effort", ticks: () => [[1, "all"]] },
      { margin: { top: 6 } },
    );
    effort.add(
      bars(
        effort,
        first_s,
        step_s,
        effort_s.map((seconds) => seconds / full_s),
        { tip, class: "bars effort" },
      ),
    );
    return [p.root, effort.root];
  };
  const note =
    `In steps of ${duration(step_s)}. ` +
    (known
      ? "For each hydrophone and minute analysed; the grey strip shows how much of each step was analysed."
      : "The effort is not known.");
  return card("Whistles over time", note, fitted(draw));
}

function hours() {
  if (!data.hours) return null;
  const perMinute = rates(data.hours);
  const across = {
    domain: [0, 24],
    label: data.hours.label,
    ticks: () => [0, 6, 12, 18, 24].map((hour) => [hour, `${hour}`]),
  };
  const tip = (i) =>
    `${i}:00 to ${i + 1}:00: ${plural(data.hours.whistles[i], "whistle")} in ${duration(data.hours.effort_s[i])}`;
  const draw = (width) => {
    const p = plot(width, 170, across, axis(upTo(perMinute), "Whistles a minute"), { margin: { bottom: 6 } });
    p.add(bars(p, 0, 1, perMinute, { tip }));
    const effort = plot(
      width,
      72,
      across,
      { domain: [0, Math.max(...data.hours.effort_s)], label: "Effort", ticks: () => [] },
      { margin: { top: 6 } },
    );
    effort.add(bars(effort, 0, 1, data.hours.effort_s, { tip, class: "bars effort" }));
    return [p.root, effort.root];
  };
  return card("By hour of day", "All dated recordings together.", fitted(draw));
}

function delays({ pairs, clock, delays: all }) {
  if (!pairs.length) return null;
  const { bearings } = pairs[0];
  const [times, values] = ["time_s", "values"].map((name) => pairs.flatMap((pair) => pair[name]));
  const [across, range] = [timeAxis(extent(times, 0.03), clock), extent(values, 0.08)];
  const up = bearings ? axis(range, "Bearing", { suffix: "°" }) : axis(range, "Delay (ms)", { unit: 0.001 });
  const panel = ({ name, time_s, values, tracks }) =>
    fitted((width) => {
      const p = plot(width, pairs.length < 3 ? 280 : 190, across, up);
      const size = time_s.length > 400 ? 2.5 : 5;
      const colours = tracks.map((track) => (data.map ? trackColour(track) : "var(--accent)"));
      const only = (color) => values.map((value, i) => (colours[i] === color ? value : null));
      p.add(
        [...new Set(colours)].map((color) => dots(p, time_s, only(color), { style: { color, "stroke-width": size } })),
      );
      return [html("p", { class: "pair" }, name), p.root];
    });
  const note =
    (bearings
      ? "The angle from each pair's axis. "
      : "The arrival at the second hydrophone minus that at the first. ") +
    (data.map ? "Colours are the map's tracks. " : "") +
    (times.length < all ? `${number(times.length)} of ${plural(all, "delay")} are shown.` : "");
  return card(
    bearings ? "Bearings over time" : "Delays over time",
    note,
    html("div", { class: "pairs" }, pairs.map(panel)),
  );
}

function overTime() {
  const drawn = data.recordings.filter((each) => each.timeline || each.pairs.length);
  if (!drawn.length) return null;
  const host = html("div", { class: "stack" });
  const show = (recording) =>
    host.replaceChildren(
      ...[recording.timeline && row("wide", timeline(recording), hours()), delays(recording)].filter(Boolean),
    );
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
  return section("time", "Over time", choice, host, byRecording());
}

function byRecording() {
  if (totals.recordings < 2) return null;
  const rate = (each) => (each.channel_s ? (each.whistles * MINUTE_S) / each.channel_s : null);
  const most = upTo(data.recordings.map(rate))[1];
  return card(
    "By recording",
    data.recordings.length < totals.recordings && `The ${data.recordings.length} with most whistles.`,
    table(data.recordings, [
      ["Recording", (each) => each.name],
      ["Start", (each) => each.clock && moment(each.clock, 0), "figure"],
      ["Analysed", (each) => (each.effort_s ? duration(each.effort_s) : null), "figure"],
      ["Whistles", (each) => number(each.whistles), "figure"],
      ["A minute", (each) => brief(rate(each)), "figure"],
      [
        "",
        (each) =>
          rate(each) != null && html("i", { class: "meter", style: { width: `${(120 * rate(each)) / most}px` } }),
      ],
    ]),
  );
}

function measurements() {
  if (!data.measurements.length) return null;
  const histogram = ({ label, unit, first, step, counts, quartiles, whole }) => {
    const across = axis([first, first + step * counts.length], null, { least: whole ? 1 : 0 });
    const draw = (width) => {
      const p = plot(
        width,
        112,
        across,
        { domain: upTo(counts), ticks: () => [[0, ""]] },
        { margin: { left: 8, right: 8, bottom: 22 }, name: label },
      );
      p.add(
        bars(p, first, step, counts, { tip: (i) => plural(counts[i], "whistle") }),
        line(p, [quartiles[1], quartiles[1]], upTo(counts), { class: "line dashed" }),
      );
      return p.root;
    };
    const [low, median, high] = quartiles.map((value) => brief(value));
    return card(unit ? `${label} (${unit})` : label, `Median ${median}; quartiles ${low} and ${high}`, fitted(draw));
  };
  const note = `Harmonics and machines are left out.${sampled(data.measured, totals.whistles, "whistles")}`;
  return section(
    "measurements",
    "The whistles' measurements",
    html("p", { class: "note" }, note),
    html("div", { class: "row small" }, data.measurements.map(histogram)),
  );
}

function gallery() {
  if (!data.gallery.length) return null;
  const example = (picture) =>
    card(
      picture.kind === "machine"
        ? "Marked as a machine"
        : picture.confidence == null
          ? "Whistle"
          : `Confidence ${number(picture.confidence, 2)}`,
      `No. ${picture.whistle}${totals.hydrophones > 1 ? ` on ${picture.hydrophone}` : ""}${picture.snr_db == null ? "" : `, ${number(picture.snr_db)} dB`}, at ${moment(picture.clock, picture.at_s)}`,
      fitted((width) =>
        spectrogram(picture, width, 190, {
          across: axis([picture.start_s, picture.end_s], null, { suffix: " s" }),
          margin: { left: 24, right: 2, bottom: 22 },
          chosen: (whistle) => whistle.whistle === picture.whistle,
        }),
      ),
    );
  const note =
    "A random sample, spread from the surest to the least sure, with neighbours dashed. " +
    `Frequencies are in ${frequencyAxis(data.gallery[0].band_hz).label}. To check more, and listen, use stenella view.`;
  return section(
    "sample",
    "Across the range of confidence",
    html("p", { class: "note" }, note),
    html("div", { class: "row small" }, data.gallery.map(example)),
    contourKey(),
  );
}

// Tables that the summary has already put into words: {title, note, columns, rows}.
const listing = ({ title, note, columns, rows, figures = [] }) =>
  card(
    title,
    note,
    table(
      rows,
      columns.map((name, i) => [name, (cells) => cells[i], figures.includes(name) && "figure"]),
    ),
  );

function methods() {
  const copy = async (event) => {
    getSelection().selectAllChildren(document.getElementById("paragraph"));
    await navigator.clipboard.writeText(data.methods).then(
      () => (event.target.textContent = "Copied"),
      () => {},
    );
  };
  return section(
    "methods",
    "Methods and settings",
    row(
      "halves",
      card(
        "For a paper's methods",
        null,
        html("p", { id: "paragraph" }, data.methods),
        html("div", {}, html("button", { onclick: copy }, "Copy")),
      ),
      listing(data.settings),
    ),
  );
}

document.title = `${data.title} · stenella`;
document.body.append(
  heading(),
  html(
    "main",
    { class: "page" },
    alerts(),
    (data.scene || data.map) && row("scene", scene(), chart()),
    data.notes.length > 0 &&
      card(
        "Assumptions and notes",
        null,
        html(
          "ul",
          { class: "scrolls" },
          data.notes.map((note) => html("li", {}, note)),
        ),
      ),
    data.findings.map(listing),
    overTime(),
    gallery(),
    measurements(),
    data.inputs.length > 0 && section("inputs", "What was analysed", data.inputs.map(listing)),
    methods(),
  ),
);
