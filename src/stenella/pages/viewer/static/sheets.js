// The catalogue: a sheet of spectrograms for each type, on which types are named, merged and corrected.
"use strict";

const SHEET_KEYS = ["z", "x", "c"]; // the keys that also work here
const THUMBNAIL = { width: 168, height: 118 };
const CALLS_AT_FIRST = 8;
const CALLS_AT_ONCE = 48;
const SHEETS_AT_ONCE = 40;
const SHEETS_HELP =
  "Name a type, or give it another's name to merge them. Click calls to move them; double-click to listen.";
const sheets = { shown: SHEETS_AT_ONCE, lengths: new Map(), picked: new Set(), pictures: new Map() };

async function showSheets(on) {
  Object.assign(state, { sheets: on, reviewing: false });
  $("sheets").hidden = !on;
  document.body.classList.toggle("sheets", on);
  $("show-types").setAttribute("aria-pressed", on);
  $("show-sound").setAttribute("aria-pressed", !on);
  sheets.pictures.clear(); // their contours may have been edited
  stopPlaying();
  if (on) await drawSheets();
  else await choose(null);
}

async function drawSheets() {
  const answer = await ask("types");
  if (!answer) return;
  sheets.picked.clear();
  const { types, alone } = answer;
  if (!types) {
    const how = html("p", {}, "Run stenella catalog on this folder, and its call types will be shown here.");
    return $("sheets").replaceChildren(html("div", { class: "help" }, html("h2", {}, "No catalogue yet"), how));
  }
  const more = () => {
    sheets.shown += SHEETS_AT_ONCE;
    return drawSheets();
  };
  const [scrolled, left] = [$("sheets").scrollTop, types.length - sheets.shown];
  unseen.disconnect();
  $("sheets").replaceChildren(
    sheetsBar(types),
    ...types.slice(0, sheets.shown).map(sheet),
    left > 0 ? html("button", { onclick: once(more) }, plural(left, "more type")) : "",
    alone.length ? sheet({ name: "", calls: alone }) : "",
  );
  $("sheets").scrollTop = scrolled;
  showPicked();
}

function sheetsBar(types) {
  const move = (call_type) => sheets.picked.size && edit("move_calls", { calls: [...sheets.picked], call_type });
  const target = html("input", { list: "type-names", placeholder: "Type", "aria-label": "Move to type", required: "" });
  const submit = (event) => {
    event.preventDefault();
    inTurn(() => move(target.value));
  };
  const history = (name, text) =>
    html("button", { onclick: once(() => edit(name, {})), disabled: !state.review[name] && "" }, text);
  return html(
    "div",
    { class: "bar" },
    html("h2", {}, plural(types.length, "type")),
    html("span", { class: "note", id: "sheets-help" }, SHEETS_HELP),
    html(
      "form",
      { id: "picked", class: "group", onsubmit: submit },
      html("span", { class: "note" }),
      target,
      html("button", {}, "Move"),
      html("button", { type: "button", onclick: once(() => move("")) }, "Like no other"),
    ),
    html("span", { class: "spacer" }),
    html("span", { class: "group" }, history("undo", "Undo"), history("redo", "Redo")),
    html(
      "datalist",
      { id: "type-names" },
      types.map(({ name }) => html("option", { value: name })),
    ),
  );
}

function showPicked() {
  const { size } = sheets.picked;
  [$("picked").hidden, $("sheets-help").hidden] = [!size, size > 0];
  $("picked").firstChild.textContent = `${plural(size, "call")} to`;
}

// A short sheet spans its type, from the most typical call to the least, which is where mistakes are.
function sheet({ name, calls, signature }) {
  const count = Math.min(sheets.lengths.get(name) ?? CALLS_AT_FIRST, calls.length);
  const stride = name ? (calls.length - 1) / Math.max(count - 1, 1) : 1;
  const rename = ({ target }) =>
    inTurn(() => edit("name_type", { call_type: name, name: target.value.trim() || name }));
  const more = () => sheets.lengths.set(name, count + CALLS_AT_ONCE) && drawSheets();
  const field = { value: name, list: "type-names", maxlength: 200, "aria-label": `Name of ${name}`, onchange: rename };
  return html(
    "div",
    { class: "sheet", "data-type": name },
    html(
      "div",
      { class: "group" },
      name ? html("input", field) : html("h3", {}, "Like no other"),
      html("span", { class: "note" }, plural(calls.length, "call")),
      signature && html("span", { class: "verdict" }, "Signature whistle"),
      count < calls.length && html("button", { onclick: once(more) }, "Show more"),
    ),
    html(
      "div",
      { class: "thumbnails" },
      d3.range(count).map((i) => thumbnail(calls[Math.round(i * stride)])),
    ),
  );
}

function thumbnail(call) {
  const onclick = () => {
    if (!sheets.picked.delete(call)) sheets.picked.add(call);
    button.setAttribute("aria-pressed", sheets.picked.has(call));
    showPicked();
  };
  const listen = async () => {
    await showSheets(false);
    await choose({ call }, { follow: true });
    await play();
  };
  const style = { width: `${THUMBNAIL.width}px`, height: `${THUMBNAIL.height}px` };
  const button = html("button", {
    "data-call": call,
    "aria-label": `Call ${call}`,
    style,
    onclick,
    ondblclick: () => inTurn(listen),
  });
  unseen.observe(button);
  return button;
}

// A picture is fetched when it is first scrolled into view.
const unseen = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((each) => each.isIntersecting)) {
    const { call } = target.dataset;
    unseen.unobserve(target);
    if (!sheets.pictures.has(call)) sheets.pictures.set(call, ask("sheet", { call }));
    sheets.pictures.get(call).then((picture) => {
      if (!picture) return;
      const options = { across: since(picture, picture.start_s), margin: { left: 22, right: 0, top: 0, bottom: 20 } };
      target.title = `Call ${call} of ${picture.recording}`;
      target.replaceChildren(spectrogram(picture, THUMBNAIL.width, THUMBNAIL.height, options));
    });
  }
});
