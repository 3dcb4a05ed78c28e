// The viewer's state, and what the keys and the pointer do to it.
"use strict";

const LANES_AT_ONCE = 6;
const OPENING_FRAMES = 1000; // 8 s for dolphins
const $ = (id) => document.getElementById(id);
const state = {
  run: null,
  recording: null,
  page: 0,
  time_s: [0, 1],
  band_hz: [0, 1],
  heard: null,
  whistles: [],
  call: null,
  review: null,
  reviewing: false,
};
const undoable = [];
let lanes, strip;

// Talking to the server

function say(text) {
  Object.assign($("message"), { textContent: text, hidden: !text });
}

const address = (route, given = {}) =>
  `api/${route}?${new URLSearchParams({ ...given, ...(state.run && { stamp: state.run.stamp }) })}`;

// Return the response, or say what went wrong and return null.
async function request(route, given, body) {
  const options = body && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  try {
    const response = await fetch(address(route, given), options);
    if (response.ok) return response;
    if (response.status === 409) location.reload();
    say(await response.text());
  } catch {
    say(`The viewer has stopped${body ? ", and that verdict was not saved" : ""}. Start it again with stenella view.`);
  }
  return null;
}

const ask = async (...given) => (await request(...given))?.json();

// Steps that depend on the last one's answer, as verdicts typed quickly do, run in turn.
let queue = Promise.resolve();
const inTurn = (step) => (queue = queue.then(step).catch((error) => say(error.message)));

// Drawing

// Draw at the next frame: everything, or only the tiles if nothing else has changed.
let [framed, changed] = [false, false];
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
let [fetched, fetching] = ["", false];
function fetchWhistles() {
  const [start_s, end_s] = state.time_s;
  const given = { recording: state.recording.name, start_s, end_s };
  const key = JSON.stringify(given);
  if (key === fetched || fetching) return fetching;
  fetching = true;
  ask("whistles", given).then((answer) => {
    [state.whistles, fetched, fetching] = [answer?.whistles ?? [], key, false];
    const outlined = state.whistles.some((each) => each.time_s) || !state.whistles.length;
    $("hint").textContent =
      answer?.total > state.whistles.length
        ? `${number(state.whistles.length)} of ${number(answer.total)} shown, as boxes`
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
    ...(call ? callPanel(call, recording.clock, width, height, reviewing && !call.verdict) : [helpPanel()]),
  );
  $("precision").replaceChildren(precisionChart(review, $("precision").clientWidth));
  $("progress").textContent = progressText(review);
  $("start").lastChild.textContent = reviewing ? "Stop" : "Review a sample";
  $("start").setAttribute("aria-pressed", reviewing);
  $("start").disabled = !reviewing && (review.next == null || !state.run.has_audio);
  for (const button of $("answers").children) {
    button.disabled = button.value === "undo" ? !undoable.length : !call || !state.run.has_audio;
    button.setAttribute("aria-pressed", button.value === call?.verdict);
  }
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
  Object.assign(state, { recording, page: 0, heard: recording.hydrophones[0], whistles: [], call: null });
  $("recording").selectedIndex = state.run.recordings.findIndex((each) => each.name === name);
  $("hydrophones").replaceChildren(
    ...pages(recording).map((names) => html("option", {}, `${names[0]} to ${names.at(-1)}`)),
  );
  $("hydrophones").hidden = pages(recording).length < 2;
  drawOverview();
  const length_s = OPENING_FRAMES * state.run.frame_s;
  show([recording.first_s - 0.1 * length_s, recording.first_s + 0.9 * length_s], [0, recording.usual_top_hz]);
}

function goTo(text) {
  const { clock } = state.recording;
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
    return say(`"${text}" is not in this recording. Type seconds from its start, or a time as the axis shows it.`);
  centre(time_s, closeSpan());
  $("time").blur();
}

async function choose(number, { follow = false } = {}) {
  const call = number == null ? null : await ask("call", { whistle: number });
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
      Math.max(state.band_hz[1], 1.05 * whistle.high_hz),
    ];
    centre((whistle.start_s + whistle.end_s) / 2, Math.max(closeSpan(), 1.3 * (whistle.end_s - whistle.start_s)));
  }
  drawPanels();
  redraw();
}

function chosenInView() {
  const whistle = state.call?.whistle;
  return whistle && whistle.end_s > state.time_s[0] && whistle.start_s < state.time_s[1] ? whistle : null;
}

async function step(later) {
  const from = chosenInView();
  const given = from ? { time_s: from.start_s, whistle: from.whistle } : { time_s: middle() };
  const answer = await ask("neighbour", { recording: state.recording.name, later, ...given });
  state.reviewing = false;
  if (answer?.whistle != null) await choose(answer.whistle, { follow: true });
}

// Reviewing

async function review(on) {
  state.reviewing = on && state.review.next != null && state.run.has_audio;
  if (state.reviewing) await choose(state.review.next, { follow: true });
  else drawPanels();
}

async function save(whistle, answer, sampled) {
  const progress = await ask("verdict", {}, { whistle, answer, sampled });
  if (progress) [state.review, fetched] = [progress, ""];
  return Boolean(progress);
}

async function judge(answer) {
  if (!state.call) return;
  const { whistle, verdict } = state.call;
  const sampled = state.reviewing && whistle.whistle === state.review.next;
  if (!(await save(whistle.whistle, answer, sampled))) return;
  undoable.push([whistle.whistle, verdict]);
  state.call.verdict = answer;
  await review(state.reviewing);
  redraw();
}

async function undo() {
  if (!undoable.length || !(await save(...undoable.at(-1), false))) return;
  await choose(undoable.pop()[0], { follow: true });
}

// Listening

let [speaker, playing] = [null, null];
async function play() {
  if (playing) return void (playing = playing.stop());
  if (!state.run.has_audio) return;
  speaker ??= new AudioContext(); // browsers allow this only on a key or a click
  const room_s = 25 * state.run.frame_s;
  const chosen = chosenInView();
  const [start_s, end_s] = chosen ? [chosen.start_s - room_s, chosen.end_s + room_s] : state.time_s;
  const speed = Number($("speed").value);
  const response = await request("sound", {
    recording: state.recording.name,
    hydrophone: state.heard,
    start_s,
    end_s,
    speed,
  });
  if (!response) return;
  const source = new AudioBufferSourceNode(speaker, {
    buffer: await speaker.decodeAudioData(await response.arrayBuffer()),
  });
  const began_s = speaker.currentTime;
  playing?.stop();
  playing = source;
  source.onended = () => playing === source && (playing = null);
  source.connect(speaker.destination);
  source.start();
  const follow = () => {
    $("play").textContent = playing ? "Stop" : "Play";
    lanes.showPlayhead(playing === source ? start_s + speed * (speaker.currentTime - began_s) : null);
    if (playing === source) requestAnimationFrame(follow);
  };
  follow();
}

// Controls

const KEYS = {
  ArrowLeft: () => centre(middle() - span() / 3),
  ArrowRight: () => centre(middle() + span() / 3),
  "+": () => zoom(0.5),
  "=": () => zoom(0.5),
  "-": () => zoom(2),
  0: () => show([state.recording.start_s, state.recording.end_s], [0, state.recording.top_hz]),
  ",": () => inTurn(() => step(false)),
  ".": () => inTurn(() => step(true)),
  " ": play,
  c: () => $("contours").click(),
  r: () => inTurn(() => review(!state.reviewing)),
  z: () => inTurn(undo),
  Escape: () => inTurn(() => review(false).then(() => choose(null))),
  ...Object.fromEntries(
    Object.entries(ANSWERS).map(([key, [answer]]) => [key, (event) => event.repeat || inTurn(() => judge(answer))]),
  ),
};

function connectControls() {
  const key = (letter, value, text) =>
    html("button", { value, onclick: KEYS[letter] }, html("kbd", {}, letter.toUpperCase()), text);
  $("answers").append(
    ...Object.entries(ANSWERS).map(([letter, words]) => key(letter, ...words)),
    key("z", "undo", "Undo"),
  );
  const buttons = { earlier: ",", later: ".", "zoom-in": "+", "zoom-out": "-", "zoom-all": 0, play: " ", start: "r" };
  for (const [id, letter] of Object.entries(buttons)) $(id).onclick = KEYS[letter];
  $("contours").onchange = (event) => document.body.classList.toggle("bare", !event.target.checked);
  $("recording").onchange = ({ target }) =>
    inTurn(() => open(state.run.recordings[target.selectedIndex].name).then(() => review(false)));
  $("hydrophones").onchange = ({ target }) => {
    state.page = target.selectedIndex;
    state.heard = pages(state.recording)[state.page][0];
    redraw();
  };
  $("go").onsubmit = (event) => {
    event.preventDefault();
    goTo($("time").value.trim());
  };
  addEventListener("change", ({ target }) => target.tagName === "SELECT" && target.blur()); // so that the keys work again
  addEventListener("pointerdown", () => say(""));
  addEventListener("keydown", (event) => {
    const action = KEYS[event.key.length === 1 ? event.key.toLowerCase() : event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("#time, select")) return;
    event.preventDefault();
    say("");
    action(event);
  });
  addEventListener("resize", () => [drawPanels, drawOverview, redraw].forEach((draw) => draw()));
}

function connectPointer() {
  let held = null;
  $("lanes").onpointerdown = (event) => {
    held = {
      ...lanes.at(event),
      x: event.clientX,
      y: event.clientY,
      from: [state.time_s, state.band_hz],
      moved: false,
    };
    $("lanes").setPointerCapture(event.pointerId);
  };
  $("lanes").onpointermove = (event) => {
    if (!held) return void ($("lanes").style.cursor = lanes.at(event).whistle ? "pointer" : "");
    const [across, down] = [event.clientX - held.x, event.clientY - held.y];
    held.moved ||= Math.hypot(across, down) > 4;
    const moved = (range, scale, pixels) => range.map((edge) => edge - scale.invert(pixels) + scale.invert(0));
    if (held.moved)
      show(
        moved(held.from[0], held.plot.x, across),
        Math.abs(down) > 20 ? moved(held.from[1], held.plot.y, down) : held.from[1],
      );
  };
  $("lanes").onpointerup = () => {
    const clicked = held?.moved === false && held;
    held = null;
    if (!clicked) return;
    Object.assign(state, { heard: clicked.hydrophone, reviewing: false });
    inTurn(() => choose(clicked.whistle?.whistle));
  };
  $("lanes").onpointercancel = () => (held = null);
  $("lanes").onwheel = (event) => {
    event.preventDefault();
    const { time_s, freq_hz } = lanes.at(event);
    const factor = Math.exp(clamp((event.deltaY || event.deltaX) * (event.deltaMode ? 30 : 1), -240, 240) / 400);
    if (event.shiftKey) show(state.time_s, stretched(state.band_hz, factor, freq_hz));
    else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) centre(middle() + (span() * event.deltaX) / 1000);
    else zoom(factor, time_s);
  };
  $("overview").onpointerdown = $("overview").onpointermove = (event) => {
    if (event.type === "pointerdown") $("overview").setPointerCapture(event.pointerId);
    if (event.buttons)
      centre(
        strip.x.invert(event.clientX - $("overview").getBoundingClientRect().left - LANE_MARGIN.left),
        closeSpan(),
      );
  };
}

async function start() {
  const run = (state.run = await ask("run"));
  document.title = `${run.title} · stenella`;
  $("title").before(brand(run.simulated));
  $("title").textContent = run.title;
  $("recording").append(
    ...run.recordings.map(({ name, whistles }) => html("option", {}, `${name} (${plural(whistles, "whistle")})`)),
  );
  $("recording").hidden = run.recordings.length < 2;
  $("play").disabled = !run.has_audio;
  const load = async (key) =>
    request("tile", key)
      .then(async (response) => response && createImageBitmap(await response.blob()))
      .catch(() => null);
  lanes = new Lanes($("lanes"), run, new Tiles(load, tileArrived));
  const place = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const known = run.recordings.find(({ name }) => name === place.recording);
  state.review = await ask("review");
  await open((known ?? run.recordings.find(({ whistles }) => whistles) ?? run.recordings[0]).name);
  if (known && Number(place.end) > Number(place.start)) show([Number(place.start), Number(place.end)]);
  if (!run.has_audio)
    say("These sounds were imported without their audio. To see and hear it, use: stenella run AUDIO --contours FILE");
  connectControls();
  connectPointer();
  drawPanels();
}

inTurn(start);
