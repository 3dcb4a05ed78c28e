// Lay out the report from the content that the page carries.
/* global Plot */
"use strict";

// A summary of several folders has no pictures, measurements or lists of inputs.
const data = {
  ...{ alerts: [], findings: [], gallery: [], measurements: [], inputs: [] },
  ...JSON.parse(document.getElementById("content").textContent),
};
const totals = data.totals;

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
        !data.traced && totals.calls === totals.whistle_calls
          ? counted(totals.calls, "call")
          : counted(totals.whistle_calls, "whistle"),
        totals.pulsed_calls > 0 && counted(totals.pulsed_calls, "pulsed call"),
        totals.other_calls > 0 && counted(totals.other_calls, "other call"),
        data.map && [figure(number(totals.calls_placed), "calls located"), counted(totals.tracks, "track")],
        totals.machines > 0 && counted(totals.machines, "machine sound"),
      ),
    ),
  );
}

function alerts() {
  const failed = totals.problems > 0 && `${plural(totals.problems, "file")} of ${number(totals.files)} had a problem. `;
  const nothing =
    data.traced &&
    totals.calls + totals.rejected === 0 &&
    `No calls were found${totals.effort_s ? ` in ${duration(totals.effort_s)}` : ""}. ` +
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
        margin: { left: 54, right: 2, top: 4, bottom },
      });
    });
  });
  const note = `${totals.recordings > 1 ? `${recording}. ` : ""}${pictures[0].image ? "Lighter is further above the noise." : "The audio is not at hand."}`;
  return card(
    totals.calls ? "A busy stretch" : "A stretch of the recording",
    note,
    lanes,
    totals.calls + totals.machines > 0 && contourKey(),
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

function mapCard() {
  if (!data.map) return null;
  const mirrored = data.map.positions.some((each) => each.weight < 0.9) ? " Mirror solutions are paler." : "";
  const note = `${data.map.positions.length > MOST_ELLIPSES ? "Calls, some" : "Calls"} with their 95% ellipses, and numbered tracks.${mirrored}${sampled(data.map.positions.length, data.map.total, "positions")}`;
  const facts = [
    data.map.unresolved > 0 &&
      `Depth is not resolved for ${number(data.map.unresolved)} of ${plural(totals.calls_placed, "call")}.`,
    totals.least_animals > 0 && `It takes at least ${plural(totals.least_animals, "animal")} to explain the tracks.`,
  ];
  return card(
    "Where the animals were",
    [note, ...facts.filter(Boolean)].join(" "),
    movableMap(data.map, (width) => (data.scene ? clamp(width, 320, 526) : clamp(0.6 * width, 320, 620))),
  );
}

function measurements() {
  if (!data.measurements.length) return null;
  const histogram = ({ label, unit, first, step, counts, quartiles, whole }) => {
    const [low, median, high] = quartiles.map((value) => brief(value));
    const figure = chart(label, 130, (width) => ({
      ...{ marginLeft: 44, marginRight: 14, marginBottom: 22 },
      x: { ...numberAxis(width / 60), ...(whole && { tickFormat: (value) => (value % 1 || value < 0 ? "" : number(value)) }) },
      y: countAxis(counts, 2),
      marks: [
        Plot.rectY(counts, {
          x1: (_, i) => first + i * step,
          x2: (_, i) => first + (i + 1) * step,
          y: (count) => count,
          title: (count) => plural(count, "whistle"),
          ...{ fill: KIND_COLOURS.whistle, insetRight: 1 },
        }),
        Plot.ruleX([quartiles[1]], { strokeDasharray: "3 4" }),
      ],
    }));
    return card(unit ? `${label} (${unit})` : label, `Median ${median}; quartiles ${low} and ${high}`, figure);
  };
  const note =
    "The number of whistles, each by its clearest contour. Pulsed calls are left out." +
    (data.measured ? ` A random ${number(data.measured)} of them.` : "");
  return section(
    "measurements",
    "The whistles' measurements",
    html("p", { class: "note" }, note),
    html("div", { class: "row small" }, data.measurements.map(histogram)),
  );
}

// An axis of the seconds since the picture's call began.
function secondsAbout({ start_s, end_s, at_s }) {
  const relative = axis([start_s - at_s, end_s - at_s], null, { suffix: " s" });
  return { domain: [start_s, end_s], ticks: (count) => relative.ticks(count).map(([at, text]) => [at + at_s, text]) };
}

function gallery() {
  if (!data.gallery.length) return null;
  const example = (picture) =>
    card(
      picture.kind === "machine"
        ? "Marked as a machine"
        : picture.confidence == null
          ? KIND_NAMES[picture.kind]
          : `${KIND_NAMES[picture.kind]}, confidence ${number(picture.confidence, 2)}`,
      `No. ${picture.whistle}${totals.hydrophones > 1 ? ` on ${picture.hydrophone}` : ""}${picture.snr_db == null ? "" : `, ${number(picture.snr_db)} dB`}, at ${moment(picture.clock, picture.at_s)}`,
      fitted((width) =>
        spectrogram(picture, width, 190, {
          across: secondsAbout(picture),
          margin: { left: 52, right: 2, bottom: 22 },
          chosen: (whistle) => whistle.whistle === picture.whistle,
        }),
      ),
    );
  const note =
    "A random sample, spread from the surest to the least sure, with neighbours dashed. " +
    "To check more, and listen, use stenella view.";
  return section(
    "sample",
    "Across the range of confidence",
    html("p", { class: "note" }, note),
    html("div", { class: "row small" }, data.gallery.map(example)),
    contourKey(),
  );
}

// A table whose cells are already text: {title, note, columns, rows}, and a class for each column.
function listing({ title, note, columns, rows, classes = [] }) {
  const cells = columns.map((name, i) => [name, (values) => values[i], classes[i]?.replace("note", "remark")]);
  return fill(card(title, note, table(rows, cells)), { class: "card long" }, []);
}

function methods() {
  const { paragraph, references } = data.methods;
  const copy = async (event) => {
    getSelection().selectAllChildren(document.getElementById("paper"));
    await navigator.clipboard.writeText([paragraph, ...references].join("\n\n")).then(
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
        html(
          "div",
          { id: "paper" },
          html("p", { id: "paragraph" }, paragraph),
          references.map((reference) => html("p", { class: "note reference" }, reference)),
        ),
        html("div", {}, html("button", { onclick: copy }, "Copy")),
      ),
      data.settings && listing(data.settings),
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
    (data.scene || data.map) && row("scene", scene(), mapCard()),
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
    data.encounters.map(listing),
    gallery(),
    measurements(),
    data.inputs.length > 0 && section("inputs", "What was analysed", data.inputs.map(listing)),
    methods(),
  ),
);

// Printing does not wait for figures to be drawn again, so they are drawn at the paper's width beforehand.
function setPrinting(printing) {
  document.body.classList.toggle("printing", printing);
  for (const host of document.querySelectorAll("[data-fitted]")) host.refit();
}
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
