// The viewer's state, and talking to the server.
"use strict";

const $ = (id) => document.getElementById(id);
const state = {
  run: null,
  recording: null,
  page: 0,
  time_s: [0, 1],
  band_hz: [0, 1],
  heard: null,
  inView: { whistles: [], untraced: [], stretches: [], gaps: [] },
  call: null,
  review: null,
  reviewing: false,
  tool: "choose",
  sheets: false,
};

// A `lasting` message is about something that is still wrong, and stays until it is closed. The next step clears others.
let lastingMessage = "";
function say(text, { lasting = false } = {}) {
  if (lasting) lastingMessage = text;
  $("message").hidden = !(text || lastingMessage);
  $("message").firstElementChild.textContent = text || lastingMessage;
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
    const text = await response.text();
    if (response.status === 409) {
      // A run has renumbered the whistles. The message has to outlive the reload.
      if (body) sessionStorage.notice = `${text} Your last verdict or edit was not saved: please make it again.`;
      location.reload();
    } else say(text, { lasting: route === "tile" });
  } catch {
    const lost = body ? ", and your last verdict or edit was not saved" : "";
    say(`The viewer has stopped${lost}. Start it again with stenella view.`, { lasting: true });
  }
  return null;
}

const ask = async (...given) => (await request(...given))?.json();

// Steps that depend on the last one's answer, as verdicts typed quickly do, run in turn.
let queue = Promise.resolve();
const inTurn = (step) => (queue = queue.then(step).catch((error) => say(error.message)));
