// What the report's charts share. Observable Plot draws them.
/* global d3, Plot */
"use strict";

const KIND_NAMES = { whistle: "Whistle", pulsed: "Pulsed call", other: "Other call" };
const KIND_COLOURS = { whistle: "#0d7f8c", pulsed: "#8fbf2e", other: "#7459c9" };
const UNRECORDED = "#d5dade";
const DEAF = "#fbd9c9";

// Plot's own style sheet is not allowed by the page's security policy, and report.css stands in for it.
function unstyled(figure) {
  figure.querySelector("style").remove();
  return figure;
}

// Return an element that holds the plot of options(width).
const chart = (name, height, options) =>
  fitted((width) =>
    unstyled(
      Plot.plot({
        ...{ width, height, className: "chart", ariaLabel: name },
        ...{ marginLeft: 62, marginRight: 24, marginTop: 10, marginBottom: 8 },
        ...options(width),
      }),
    ),
  );

const colourBar = (color) =>
  unstyled(
    Plot.legend({ color, tickFormat: brief, className: "chart", width: 200, height: 34, marginTop: 2, ticks: 4 }),
  );

const panelTitle = (title, note) => html("p", { class: "panel" }, title, note && html("span", {}, ` ${note}`));

// Options for a scale. A nice domain begins and ends on a tick, so it always shows two numbers.
const numberAxis = (ticks) => ({ label: null, nice: Math.round(ticks), ticks: Math.round(ticks) });
const countAxis = (values, ticks) => ({ ...numberAxis(ticks), grid: true, domain: [0, d3.max(values) || 1] });
const hourAxis = {
  domain: [0, 24],
  ticks: d3.range(0, 25, 6),
  tickFormat: (hour) => `${hour}`.padStart(2, "0") + ":00",
};

// Options for a scale of `time_s`, with the ticks that the spectrograms and the viewer have.
function timeScale(domain, clock, width, shown = true) {
  const { ticks, label } = timeAxis(domain, clock);
  const texts = new Map(uncrowded({ domain, ticks }, width - 86).ticks(Math.max(width / 110, 2)));
  return {
    ...{ domain, label, labelAnchor: "center", labelArrow: false, axis: shown ? "bottom" : null },
    ticks: [...texts.keys()],
    tickFormat: (time_s) => texts.get(time_s),
  };
}
