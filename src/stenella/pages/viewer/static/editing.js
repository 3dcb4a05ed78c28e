// Verdicts and the editing tools. The server makes every change, and saves it before it answers.
"use strict";

const SNAP_PIXELS = 12; // how far from a stroke the ridge is sought
let joining = null; // the first of the two whistles that the Join tool takes

// Each tool has a key, a name and a line of help. `drag` takes the points that the pointer passed, and `click` one.
const TOOLS = {
  choose: { key: "v", name: "Choose", help: "", click: (at) => pick(at) },
  box: {
    key: "b",
    name: "Box",
    help: "Drag a box around a whistle to get its contour.",
    drag: (points) =>
      edit("box", { ...laneOf(points[0]), time_s: ends(points, "time_s"), freq_hz: ends(points, "freq_hz") }),
  },
  draw: {
    key: "d",
    name: "Draw",
    help: "Draw along a whistle. Start on the chosen contour to redraw or extend it. Shift turns off snapping.",
    drag: (points, event) =>
      edit("draw", {
        ...laneOf(points[0]),
        points: points.map(({ time_s, freq_hz }) => [time_s, freq_hz]),
        reach_hz: event.shiftKey ? 0 : points[0].plot.y.invert(0) - points[0].plot.y.invert(SNAP_PIXELS),
        whistle: state.call?.whistle.whistle,
      }),
  },
  join: {
    key: "j",
    name: "Join",
    help: "Click two contours to join them: pieces of one whistle, or a call and its loop or harmonic.",
    click: (at) => {
      const [whistle, other] = [joining, at.whistle?.whistle];
      joining = whistle && whistle !== other ? null : other;
      return whistle && other && whistle !== other ? edit("join", { whistle, other }) : pick(at);
    },
  },
  split: {
    key: "s",
    name: "Split",
    help: "Click a contour where a second call begins.",
    click: ({ whistle, time_s }) => whistle && edit("split", { whistle: whistle.whistle, time_s }),
  },
  trim: {
    key: "t",
    name: "Trim",
    help: "Click a contour to cut off its shorter end there.",
    click: ({ whistle, time_s }) => whistle && edit("trim", { whistle: whistle.whistle, time_s }),
  },
  stretch: {
    key: "a",
    name: "Annotated",
    help: "Drag across a stretch in which every call is now right. Click a marked stretch to unmark it.",
    drag: (points) => edit("stretch", { ...laneOf(points[0]), time_s: ends(points, "time_s") }),
    click: (at) => edit("stretch", { ...laneOf(at), time_s: [at.time_s, at.time_s] }),
  },
};

const ends = (points, name) => [points[0][name], points.at(-1)[name]];
const laneOf = ({ hydrophone }) => ({ recording: state.recording.name, hydrophone });
const isEditable = () => state.run.has_audio && state.call?.whistle.whistle != null;

// A click that chooses. Looking closer at the call under review does not end the review.
function pick({ hydrophone, whistle, call }) {
  state.heard = hydrophone;
  state.reviewing &&= whistle?.call === state.review.next;
  return choose(whistle ? { whistle: whistle.whistle } : call && { call });
}

// Save one step, and show its outcome. A step is refused if another tab has made one since this page last looked.
async function edit(route, body, { follow = false } = {}) {
  const progress = await ask(route, {}, { ...body, revision: state.review.revision });
  if (!progress) return catchUp();
  state.review = progress;
  if (progress.problem) say(progress.problem);
  if (state.sheets) await drawSheets();
  else if (state.reviewing && route === "verdict") await review(true);
  else await choose(progress.chosen && { whistle: progress.chosen }, { follow });
  await recount();
}

const editChosen = (route, body = {}) => isEditable() && edit(route, { whistle: state.call.whistle.whistle, ...body });

// Take in the steps that another tab has made.
async function catchUp() {
  const progress = await ask("review");
  if (!progress || progress.revision === state.review.revision) return;
  state.review = progress;
  const whistle = state.call?.whistle.whistle;
  if (state.sheets) await drawSheets();
  else await choose(whistle && { whistle }); // if it is gone, the page says so
  await recount();
}

// The counts in the list of recordings and in the strip.
async function recount() {
  const [run, recording] = await Promise.all([ask("run"), ask("recording", { recording: state.recording.name })]);
  if (run) listRecordings(run);
  if (recording?.name === state.recording.name) Object.assign(state.recording, recording);
  drawOverview();
  redraw();
}

async function review(on) {
  state.reviewing = on && state.review.next != null && state.run.has_audio;
  if (state.reviewing) await choose({ call: state.review.next }, { follow: true });
  else drawPanels();
}

function takeTool(tool) {
  if (state.run.has_audio) [state.tool, joining] = [tool, null];
  drawTools();
}

function drawTools() {
  for (const button of $("tools").children) button.setAttribute("aria-pressed", button.value === state.tool);
  for (const name of ["undo", "redo"]) {
    $(name).disabled = !state.review[name];
    $(name).title = state.review[name] ? `${name === "undo" ? "Undo" : "Redo"} the ${state.review[name]}` : "";
  }
  $("tool-help").textContent = TOOLS[state.tool].help;
  $("lanes").dataset.tool = state.tool;
}

// The controls for the chosen contour and its call.
function callControls({ kind, label }) {
  const change = (route) => (event) => {
    const whistle = state.call.whistle.whistle;
    const body = { whistle, [route]: event.target.value };
    event.target.blur();
    inTurn(() => edit(route, body));
  };
  const option = (value) => html("option", { value, selected: value === kind && "" }, KINDS[value]);
  const button = (route, text, title) => html("button", { title, onclick: once(() => editChosen(route)) }, text);
  return html(
    "div",
    { class: "controls" },
    html("select", { "aria-label": "Kind", onchange: change("kind") }, Object.keys(KINDS).map(option)),
    html("input", {
      "aria-label": "Label",
      placeholder: "Label",
      value: label,
      maxlength: 200,
      list: "labels",
      onchange: change("label"),
    }),
    html(
      "datalist",
      { id: "labels" },
      state.review.labels.map((value) => html("option", { value })),
    ),
    button("separate", "Separate", "Make this contour a call of its own"),
    button("delete", "Delete", "Delete this contour and its harmonics (Delete)"),
  );
}

// A handler for a step that must not be taken twice by a held key or a double click.
const once = (step) => (event) => event.repeat || event.detail > 1 || inTurn(step);
