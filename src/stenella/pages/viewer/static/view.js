// What is in view: drawing it, moving through the recording, and choosing a call.
"use strict";

const LANES_AT_ONCE = 6;
const OPENING_FRAMES = 1000; // 8 s for dolphins

// Drawing

// Draw at the next frame: everything, or only the tiles if nothing else has changed.
let lanes, strip;
let framed, changed;
function redraw({ tilesOnly = false } = {}) {
  $("lanes").setAttribute("aria-busy", true);
  changed ||= !tilesOnly;
  if (framed || !state.recording) return;
  framed = true;
  requestAnimationFrame(() => {
    const { recording, time_s, page, call } = state;
    if (changed) lanes.draw({ ...state, hydrophones: pages(recording)[page], chosen: call?.whistle });
    if (changed) strip.mark(time_s);
    [framed, changed] = [false, false];
    const toCome = [fetchWhistles(), lanes.tiles.want(lanes.paint(state))];
    $("lanes").setAttribute("aria-busy", toCome.includes(true));
  });
}

function drawOverview() {
  strip = overview($("overview").clientWidth, state.recording);
  $("overview").replaceChildren(strip.root);
}

// Tiles arrive many to a frame's time, and painting each at once would slow the rest.
let repainting = null;
function tileArrived(more) {
  const repaint = () => {
    repainting = clearTimeout(repainting);
    redraw({ tilesOnly: true });
  };
  if (more) repainting ??= setTimeout(repaint, 120);
  else repaint();
}

// Keep the whistles in step with the view, one request at a time, and return whether they are behind.
let fetched, fetching;
function fetchWhistles() {
  const [start_s, end_s] = state.time_s;
  const given = { recording: state.recording.name, start_s, end_s };
  const key = JSON.stringify([given, state.review.revision]);
  if (key === fetched || fetching) return fetching;
  fetching = true;
  ask("whistles", given).then((answer) => {
    [state.inView, fetched, fetching] = [answer ?? state.inView, key, false];
    const { whistles, total } = state.inView;
    const outlined = whistles.some((each) => each.time_s) || !whistles.length;
    $("hint").textContent =
      total > whistles.length
        ? `${number(whistles.length)} of ${number(total)} shown, as boxes`
        : outlined
          ? ""
          : "Shown as boxes";
    remember();
    redraw();
  });
  return true;
}

function drawPanels() {
  const { call, review, reviewing, recording } = state;
  const [width, height] = [$("call").clientWidth - 32, $("call").clientHeight - 24];
  $("call").replaceChildren(
    ...(call ? callPanel(call, recording.clock, width, height, reviewing && !call.whistle.verdict) : [helpPanel()]),
  );
  $("precision").replaceChildren(precisionChart(review, $("precision").clientWidth));
  $("progress").replaceChildren(...progressLines(review).map((text) => html("p", {}, text)));
  $("start").lastChild.textContent = reviewing ? "Stop" : "Review a sample";
  $("start").setAttribute("aria-pressed", reviewing);
  $("start").disabled = !reviewing && (review.next == null || !state.run.has_audio);
  for (const button of $("answers").children) {
    button.disabled = !isEditable();
    button.setAttribute("aria-pressed", button.value === call?.whistle.verdict);
  }
  drawTools();
}

// The address holds the place, so that a reload or a bookmark comes back to it.
let remembering;
function remember() {
  clearTimeout(remembering);
  remembering = setTimeout(() => {
    const [start, end] = state.time_s.map((time_s) => time_s.toFixed(3));
    history.replaceState(null, "", `#${new URLSearchParams({ recording: state.recording.name, start, end })}`);
  }, 150);
}

// Moving

function pages({ hydrophones }) {
  const size = Math.ceil(hydrophones.length / Math.ceil(hydrophones.length / LANES_AT_ONCE));
  return Array.from({ length: Math.ceil(hydrophones.length / size) }, (_, i) =>
    hydrophones.slice(i * size, (i + 1) * size),
  );
}

// Slide [low, high] inside the bounds, shrinking it if it is too long.
function within([low, high], [least, most], shortest) {
  const length = Math.max(Math.min(high - low, most - least), shortest);
  const start = clamp(low, least, most - length);
  return [start, start + length];
}

function show(time_s, band_hz = state.band_hz) {
  const { recording, run } = state;
  state.time_s = within(time_s, [recording.start_s, recording.end_s], 25 * run.frame_s);
  state.band_hz = within(band_hz, [0, recording.top_hz], 12 / run.frame_s);
  redraw();
}

const span = () => state.time_s[1] - state.time_s[0];
const middle = () => (state.time_s[0] + state.time_s[1]) / 2;
const centre = (time_s, length_s = span()) => show([time_s - length_s / 2, time_s + length_s / 2]);
const stretched = (range, factor, about) => range.map((edge) => about + (edge - about) * factor);
const zoom = (factor, about = middle()) =>
  show(stretched(state.time_s, Math.max(factor, (25 * state.run.frame_s) / span()), about));
const closeSpan = () => Math.min(span(), 2 * OPENING_FRAMES * state.run.frame_s);

async function open(name) {
  const recording = await ask("recording", { recording: name });
  if (!recording) return;
  stopPlaying();
  const inView = { whistles: [], untraced: [], stretches: [], gaps: [] };
  Object.assign(state, { recording, page: 0, heard: recording.hydrophones[0], inView, call: null });
  $("recording").selectedIndex = state.run.recordings.findIndex((each) => each.name === name);
  $("hydrophones").replaceChildren(
    ...pages(recording).map((names) => html("option", {}, `${names[0]} to ${names.at(-1)}`)),
  );
  $("hydrophones").hidden = pages(recording).length < 2;
  drawOverview();
  const length_s = OPENING_FRAMES * state.run.frame_s;
  show([recording.first_s - 0.1 * length_s, recording.first_s + 0.9 * length_s], [0, recording.usual_top_hz]);
}

// A click on the strip. A bar may stand for far more time than is in view, so it leads to a call or to sound.
function jumpTo(time_s) {
  const { start_s, end_s, landing_s } = state.recording;
  const step_s = (end_s - start_s) / landing_s.length;
  const bar = clamp(Math.floor((time_s - start_s) / step_s), 0, landing_s.length - 1);
  if (step_s < closeSpan() / 2 && landing_s[bar] != null) return centre(time_s, closeSpan());
  const steps = (value, i) => (value == null ? Infinity : Math.abs(i - bar) - (state.recording.calls[i] ? 1.5 : 0));
  const landing = landing_s[d3.minIndex(landing_s, steps)] ?? time_s;
  centre(landing + 0.4 * closeSpan(), closeSpan());
}

// Takes the forms that the page itself shows: "12.5 s", "1:05", "12:00:03" and "2024-05-01 12:00:03.5 UTC".
function goTo(typed) {
  const { clock } = state.recording;
  const text = typed.replace(/\s*(UTC|s)$/i, "").replace(/,(?=\d{3}\b(.*\.))/g, "");
  const dated = clock && /^\d{4}-\d\d-\d\d/.test(text);
  const parts = text.replace(",", ".").split(":").map(Number);
  let time_s = dated
    ? Date.parse(text.replace(" ", "T").replace(/Z?$/, text.length > 10 ? "Z" : "")) / 1000 - clock.epoch_s
    : parts.reduce((sum, part) => 60 * sum + part);
  if (clock && !dated && parts.length > 1) {
    // As on the axis: a time of day, on the day in view.
    const midnight_s = Math.floor((clock.epoch_s + middle()) / 86400) * 86400 - clock.epoch_s;
    time_s = midnight_s + (parts.length === 2 ? 60 * time_s : time_s);
    time_s += time_s < state.recording.start_s ? 86400 : time_s > state.recording.end_s ? -86400 : 0;
  }
  if (!(time_s >= state.recording.start_s && time_s <= state.recording.end_s))
    return say(`"${typed}" is not in this recording. Type seconds from its start, or a time as the axis shows it.`);
  centre(time_s, closeSpan());
  $("time").blur();
}

// Choose {whistle} or {call} by its number, or nothing.
async function choose(which, { follow = false } = {}) {
  const call = which ? await ask("call", which) : null;
  const whistle = call?.whistle;
  if (whistle && whistle.recording !== state.recording.name) await open(whistle.recording);
  state.call = call;
  if (whistle) {
    state.heard = whistle.hydrophone;
    state.page = $("hydrophones").selectedIndex = pages(state.recording).findIndex((names) =>
      names.includes(whistle.hydrophone),
    );
  }
  if (whistle && follow) {
    state.band_hz = [
      Math.min(state.band_hz[0], whistle.low_hz ?? 0),
      Math.max(state.band_hz[1], 1.05 * (whistle.high_hz ?? 0)),
    ];
    centre((whistle.start_s + whistle.end_s) / 2, Math.max(closeSpan(), 1.3 * (whistle.end_s - whistle.start_s)));
  }
  drawPanels();
  redraw();
}

function chosenInView() {
  const whistle = state.call?.whistle;
  return whistle && whistle.end_s >= state.time_s[0] && whistle.start_s <= state.time_s[1] ? whistle : null;
}

async function step(later) {
  const from = chosenInView();
  const given = { time_s: from?.start_s ?? state.time_s[later ? 0 : 1], call: from?.call ?? 0 };
  const answer = await ask("neighbour", { recording: state.recording.name, later, ...given });
  state.reviewing = false;
  if (answer?.call != null) await choose(answer, { follow: true });
}
