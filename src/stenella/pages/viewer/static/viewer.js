// What the keys and the pointer do, and the start of the page.
"use strict";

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
  z: once(() => state.review.undo && edit("undo", {}, { follow: true })),
  x: once(() => state.review.redo && edit("redo", {}, { follow: true })),
  Delete: once(() => editChosen("delete")),
  Backspace: once(() => editChosen("delete")),
  Escape: () => (state.tool === "choose" ? inTurn(() => review(false).then(() => choose(null))) : takeTool("choose")),
  ...Object.fromEntries(Object.entries(TOOLS).map(([tool, { key }]) => [key, () => takeTool(tool)])),
  ...Object.fromEntries(
    Object.entries(ANSWERS).map(([key, [answer]]) => [key, once(() => editChosen("verdict", { answer }))]),
  ),
};

function connectControls() {
  const key = (letter, value, text) =>
    html("button", { value, onclick: KEYS[letter] }, html("kbd", {}, letter.toUpperCase()), text);
  $("answers").append(...Object.entries(ANSWERS).map(([letter, words]) => key(letter, ...words)));
  $("tools").append(...Object.entries(TOOLS).map(([tool, each]) => key(each.key, tool, each.name)));
  $("show-sound").onclick = () => inTurn(() => showSheets(false));
  $("show-types").onclick = () => inTurn(() => showSheets(true));
  $("legend").append(legend(LANE_LEGEND));
  $("message").lastElementChild.onclick = () => say("", { lasting: true });
  const buttons = {
    earlier: ",",
    later: ".",
    "zoom-in": "+",
    "zoom-out": "-",
    "zoom-all": 0,
    play: " ",
    start: "r",
    undo: "z",
    redo: "x",
  };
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
    if (
      !action ||
      event.ctrlKey ||
      event.metaKey ||
      event.altKey ||
      event.target.matches("input:not([type=checkbox]), select")
    )
      return;
    if (state.sheets && !SHEET_KEYS.includes(event.key.toLowerCase())) return;
    event.preventDefault();
    say("");
    action(event);
  });
  addEventListener("focus", () => inTurn(catchUp));
  addEventListener("resize", () => [drawPanels, drawOverview].forEach((draw) => draw()));
  new ResizeObserver(() => redraw()).observe($("lanes"));
}

// A drag is the tool's if it has a use for one, and otherwise moves the view.
function connectPointer() {
  let held = null;
  $("lanes").onpointerdown = (event) => {
    if (event.button) return;
    document.activeElement.blur(); // so that a label that was being typed goes to its own call
    const from = [state.time_s, state.band_hz];
    held = { points: [lanes.at(event)], tool: state.tool, x: event.clientX, y: event.clientY, from, moved: false };
    $("lanes").setPointerCapture(event.pointerId);
  };
  $("lanes").onpointermove = (event) => {
    if (!held) return void $("lanes").classList.toggle("over", Boolean(lanes.at(event).whistle));
    const [across, down, { plot }] = [event.clientX - held.x, event.clientY - held.y, held.points[0]];
    held.moved ||= Math.hypot(across, down) > 4;
    if (TOOLS[held.tool].drag) {
      held.points.push(lanes.at(event, plot));
      return lanes.sketch(held.tool, held.points);
    }
    const moved = (range, scale, pixels) => range.map((edge) => edge - scale.invert(pixels) + scale.invert(0));
    if (held.moved)
      show(moved(held.from[0], plot.x, across), Math.abs(down) > 20 ? moved(held.from[1], plot.y, down) : held.from[1]);
  };
  $("lanes").onpointerup = (event) => {
    if (!held) return;
    const { points, moved, tool } = held;
    const { drag, click = pick } = TOOLS[tool];
    held = null;
    if (moved && drag) inTurn(() => drag(points, event).then(() => lanes.sketch()));
    else lanes.sketch();
    if (!moved) clicked = () => click(points[0]);
  };
  let clicked = null;
  $("lanes").onclick = (event) => {
    if (clicked) once(clicked)(event); // only a click knows whether it is the second of two
    clicked = null;
  };
  $("lanes").onpointercancel = () => (held = lanes.sketch());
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
      jumpTo(strip.x.invert(event.clientX - $("overview").getBoundingClientRect().left - LANE_MARGIN.left));
  };
}

function listRecordings({ recordings }) {
  recordings.forEach(({ name, calls }, i) => ($("recording").options[i].text = `${name} (${plural(calls, "call")})`));
  $("count").textContent = plural(
    d3.sum(recordings, (each) => each.calls),
    "call",
  );
}

async function start() {
  const run = (state.run = await ask("run"));
  document.title = `${run.title} · stenella`;
  $("title").before(brand(run.simulated));
  $("title").textContent = run.title;
  $("recording").append(...run.recordings.map(() => html("option")));
  listRecordings(run);
  $("recording").hidden = run.recordings.length < 2;
  $("play").disabled = $("toolbar").hidden = $("review").hidden = !run.has_audio;
  const load = async (key) =>
    request("tile", key)
      .then(async (response) => response && createImageBitmap(await response.blob()))
      .catch(() => null);
  lanes = new Lanes($("lanes"), run, new Tiles(load, tileArrived));
  const place = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const known = run.recordings.find(({ name }) => name === place.recording);
  state.review = await ask("review");
  await open((known ?? run.recordings.find(({ calls }) => calls) ?? run.recordings[0]).name);
  if (known && Number(place.end) > Number(place.start)) show([Number(place.start), Number(place.end)]);
  if (!run.has_audio && run.command !== "locate")
    say("These sounds were imported without their audio. To see and hear it, use: stenella run AUDIO --contours FILE");
  if (sessionStorage.notice) say(sessionStorage.notice, { lasting: true });
  delete sessionStorage.notice;
  connectControls();
  connectPointer();
  drawPanels();
}

inTurn(start);
