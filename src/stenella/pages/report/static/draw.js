// The drawing kit of the report and the viewer: elements, numbers, and plots on D3's scales and axes.
// Text only ever enters a page as text nodes and attribute values, never as markup.
/* global d3 */
"use strict";

const SERIES = 8; // colours --series-0 to --series-7 in style.css
const colour = (index) => `var(--series-${index % SERIES})`;

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (name === "style")
      for (const [property, setting] of Object.entries(value)) element.style.setProperty(property, setting);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const brand = (simulated) =>
  html(
    "div",
    { class: "brand" },
    svg("svg", { viewBox: "0 0 30 20" }, svg("path", { d: "M2 17C8 18 8 3 13 3s4 10 8 10 4-5 7-8" })),
    "stenella",
    simulated && html("span", { class: "badge" }, "Simulated data"),
  );

// Numbers and times

const formats = {}; // making one is slow
function formatted(value, options) {
  const format = (formats[JSON.stringify(options)] ??= new Intl.NumberFormat("en", options));
  return value == null ? "–" : format.format(value + 0).replace("-", "−");
}
const number = (value, digits = 0) =>
  formatted(value, { minimumFractionDigits: digits, maximumFractionDigits: digits });
const brief = (value) => formatted(value, { maximumSignificantDigits: 3 });
const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const percent = (share) => (share == null ? "–" : `${Math.round(100 * share)}%`);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

function duration(seconds) {
  if (seconds < 120) return `${brief(seconds)} s`;
  return seconds < 7200 ? `${brief(seconds / 60)} min` : `${brief(seconds / 3600)} h`;
}

// A clock is {epoch_s, utc} or {epoch_s, zone}: what it shows at second 0, written as if that were UTC.
const zoneOf = (clock) => clock.zone ?? (clock.utc ? "UTC" : "");
const iso = (clock, time_s) => new Date(Math.round((clock.epoch_s + time_s) * 1000)).toISOString();

function elapsed(time_s, digits = 0) {
  const whole = Number(Math.abs(time_s).toFixed(digits));
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  const seconds = (whole % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  return `${time_s < 0 ? "−" : ""}${hours ? `${hours}:${String(minutes).padStart(2, "0")}` : minutes}:${seconds}`;
}

const moment = (clock, time_s) =>
  clock ? `${iso(clock, time_s).slice(0, 21).replace("T", " ")} ${zoneOf(clock)}`.trim() : `${number(time_s, 1)} s`;

// Axes. One is {domain, label, ticks(count) -> [[value, text]]}.

function extent(values, margin = 0) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) if (value != null) [low, high] = [Math.min(low, value), Math.max(high, value)];
  if (low > high) return [0, 1];
  const room = high > low ? margin * (high - low) : 1;
  return [low - room, high + room];
}

const decimals = (step) => clamp(Math.ceil(-Math.log10(step) - 1e-9), 0, 9);

// About `count` ticks, but at least two, since one number gives no scale.
function enough(count, ticks) {
  const counts = d3.range(Math.round(count), Math.round(count) + 8);
  return ticks(counts.find((each) => ticks(each).length > 1) ?? count);
}

function axis(domain, label, { unit = 1, least = 0, suffix = "" } = {}) {
  const ticks = (wanted) =>
    enough(wanted, (count) => {
      const step = Math.max(d3.tickStep(...domain, count), least);
      return d3
        .ticks(...domain, (domain[1] - domain[0]) / step)
        .map((value) => [value, number(value / unit, decimals(step / unit)) + suffix]);
    });
  return { domain, label, ticks };
}

const frequencyAxis = (domain) => (domain[1] > 3000 ? axis(domain, "kHz", { unit: 1000 }) : axis(domain, "Hz"));

function timeAxis(domain, clock) {
  if (!clock && domain[1] < 180) return axis(domain, "Time (s)");
  const offset = clock ? clock.epoch_s : 0;
  const [first, last] = domain.map((time_s) => new Date(1000 * (time_s + offset)));
  const text = (time_s, step) => {
    if (!clock) return elapsed(time_s, decimals(step));
    const stamp = iso(clock, time_s);
    if (step >= 3600 && stamp.includes("T00:00")) return stamp.slice(0, 10);
    return stamp.slice(11, step >= 60 ? 16 : step >= 1 ? 19 : 20 + decimals(step));
  };
  const ticks = (wanted) =>
    enough(0.7 * wanted, (count) => {
      const times_s = d3.utcTicks(first, last, count).map((date) => date / 1000 - offset);
      const step = Math.round(1000 * (times_s[1] - times_s[0])) / 1000 || 1;
      return times_s.map((time_s) => [time_s, text(time_s, step)]);
    });
  const label = clock && `${zoneOf(clock) || "Recorder's time"}, from ${iso(clock, domain[0]).slice(0, 10)}`;
  return { domain, ticks, label: label || "Time since the start" };
}

function scale(domain, range) {
  const linear = d3.scaleLinear(domain, range);
  return Object.assign((value) => Math.round(10 * linear(value)) / 10, { invert: linear.invert });
}

const LETTER_PIXELS = 6.8; // the width of a figure in a tick's label

// The same axis with every second tick, or fewer, if its labels would run together in this width.
function uncrowded({ domain, ticks }, width) {
  const thinned = (count) => {
    const all = ticks(count);
    const apart = all.length > 1 ? (width * (all[1][0] - all[0][0])) / (domain[1] - domain[0]) : width;
    const needed = 1.3 * LETTER_PIXELS * d3.max(all, ([, text]) => text.length); // those at the ends are moved in
    const stride = clamp(Math.ceil(needed / apart), 1, Math.max(all.length - 1, 1));
    return all.filter((_, i) => i % stride === 0);
  };
  return { domain, ticks: thinned };
}

// Draw an axis with D3's `generator`, and return its ticks.
function drawAxis(parent, generator, range, { domain, ticks }, count) {
  const texts = new Map(ticks(Math.max(count, 2)));
  const drawn = generator(d3.scaleLinear(domain, range))
    .tickValues([...texts.keys()])
    .tickFormat((value) => texts.get(value))
    .tickSize(4);
  const group = parent.append("g").call(drawn).attr("font-size", null).attr("font-family", null);
  group.select(".domain").remove();
  return group.selectAll(".tick");
}

// Plots

const MARGIN = { left: 62, right: 12, top: 8, bottom: 40 };

// Return {root, add, x, y, width, height}: marks given to `add` are in pixels of the data area, and clipped to it.
function plot(outerWidth, outerHeight, across, up, { margin = {}, grid = "y", name } = {}) {
  const m = { ...MARGIN, ...margin };
  const [width, height] = [Math.max(outerWidth - m.left - m.right, 10), Math.max(outerHeight - m.top - m.bottom, 10)];
  const [x, y] = [scale(across.domain, [0, width]), scale(up.domain, [height, 0])];
  const area = svg("svg", { width, height, class: "area" });
  const rules = svg("g", { class: "axes" });
  const bottom = d3.select(rules).append("g").attr("transform", `translate(0,${height})`);
  const xTicks = drawAxis(bottom, d3.axisBottom, [0, width], uncrowded(across, width), width / 85);
  const yTicks = drawAxis(d3.select(rules), d3.axisLeft, [height, 0], up, height / (grid === "xy" ? 85 : 45));
  if (grid.includes("x")) xTicks.append("line").attr("class", "grid").attr("y2", -height);
  if (grid.includes("y")) yTicks.append("line").attr("class", "grid").attr("x2", width);
  if (m.bottom < 16) xTicks.selectAll("text, line:not(.grid)").remove();
  if (m.left <= 16) yTicks.selectAll("text, line:not(.grid)").remove();
  // A label at the end of an axis is moved in, so that the edge of the picture does not cut it.
  xTicks.select("text").attr("x", function (value) {
    const half = (LETTER_PIXELS / 2) * this.textContent.length;
    return clamp(x(value), half - m.left, width + m.right - half) - x(value);
  });
  yTicks.select("text").attr("y", (value) => clamp(y(value), 6 - m.top, height + m.bottom - 6) - y(value));
  if (across.label && m.bottom >= 36)
    rules.append(svg("text", { class: "label", x: width / 2, y: height + 35, "text-anchor": "middle" }, across.label));
  if (up.label && m.left >= 36) {
    const transform = `translate(${12 - m.left},${height / 2}) rotate(-90)`;
    rules.append(svg("text", { class: "label", transform, "text-anchor": "middle" }, up.label));
  }
  const root = svg(
    "svg",
    { class: "plot", viewBox: `0 0 ${outerWidth} ${outerHeight}`, role: "img", "aria-label": name ?? up.label },
    svg("g", { transform: `translate(${m.left},${m.top})` }, rules, area),
  );
  return { root, x, y, width, height, add: (...marks) => fill(area, {}, marks) };
}

// Return an element that calls draw(width) for its content whenever its width changes. Its `refit` does so at once.
function fitted(draw, attributes = {}) {
  const host = html("div", { ...attributes, "data-fitted": "" });
  let drawn = 0;
  host.refit = () => {
    const width = host.clientWidth;
    if (width && width !== drawn) host.replaceChildren(...[draw(width)].flat());
    drawn = width;
  };
  new ResizeObserver(() => requestAnimationFrame(host.refit)).observe(host);
  return host;
}

// Marks. A null in the data breaks a line.

const path = (p, xs, ys) => d3.line(p.x, (_, i) => p.y(ys[i])).defined((x, i) => x != null && ys[i] != null)(xs) ?? "";

const line = (p, xs, ys, attributes = {}) => svg("path", { class: "line", d: path(p, xs, ys), ...attributes });

function dots(p, xs, ys, attributes = {}) {
  const d = xs.map((x, i) => (x == null || ys[i] == null ? "" : `M${p.x(x)} ${p.y(ys[i])}h0`)).join("");
  return svg("path", { class: "dots", d, ...attributes });
}

// Bar i spans first + i * step to the next; `tip(i)` is shown on hovering.
function bars(p, first, step, heights, { tip, ...attributes } = {}) {
  const full = p.x(first + step) - p.x(first);
  const width = full > 4 ? full - Math.min(full / 6, 2) : Math.max(full, 1);
  const bar = (value, i) =>
    svg(
      "rect",
      { x: p.x(first + i * step), width, y: Math.min(p.y(value), p.height - 1), height: p.height },
      tip && svg("title", {}, tip(i)),
    );
  return svg(
    "g",
    { class: "bars", ...attributes },
    heights.map((value, i) => (value > 0 ? bar(value, i) : null)),
  );
}

const tag = (x, y, text, attributes = {}) => svg("text", { class: "tag", x, y, ...attributes }, text);

const legend = (entries) =>
  html(
    "div",
    { class: "legend" },
    entries.map(([text, background]) => html("span", {}, html("i", { style: { background } }), text)),
  );

// Columns are [heading, cell(row), class]; a column in which every cell is empty is left out.
function table(rows, columns) {
  const shown = columns.filter(([, cell]) => rows.some((row) => ![null, undefined, "", "–"].includes(cell(row))));
  const across = (name, text) =>
    html(
      "tr",
      {},
      shown.map((column) => html(name, { class: column[2] }, text(column))),
    );
  const body = rows.map((row) => across("td", ([, cell]) => cell(row)));
  return html(
    "div",
    { class: "scrolls" },
    html(
      "table",
      {},
      html(
        "thead",
        {},
        across("th", ([text]) => text),
      ),
      html("tbody", {}, body),
    ),
  );
}
