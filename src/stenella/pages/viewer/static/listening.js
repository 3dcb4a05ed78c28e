// Playing the chosen whistle, or what is in view.
"use strict";

let speaker, playing;
const stopPlaying = () => (playing = playing?.stop());

async function play() {
  if (playing) return stopPlaying();
  if (!state.run.has_audio) return;
  speaker ??= new AudioContext(); // browsers allow this only on a key or a click
  const room_s = 25 * state.run.frame_s;
  const chosen = chosenInView();
  const [start_s, end_s] = chosen ? [chosen.start_s - room_s, chosen.end_s + room_s] : state.time_s;
  const speed = Number($("speed").value);
  const { recording } = state;
  const response = await request("sound", {
    recording: recording.name,
    hydrophone: state.heard,
    start_s,
    end_s,
    speed,
  });
  if (!response) return;
  const source = new AudioBufferSourceNode(speaker, {
    buffer: await speaker.decodeAudioData(await response.arrayBuffer()),
  });
  if (state.recording !== recording) return;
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
