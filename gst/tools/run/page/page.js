// SPDX-License-Identifier: LGPL-2.1-or-later
// Shows /state and /frame. Whatever comes from the server is only ever added as text.
import {draw, findBand} from "./preview.js";

const SILENT_MS = 3000;
const MOST_LANES = 32;
const byId = id => document.getElementById(id);

function make(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

// Leaves a part alone if it has not changed, so that its text can be selected.
function fill(id, nodes, otherwise) {
  const fresh = byId(id).cloneNode();
  fresh.append(...(nodes.length || !otherwise ? nodes : [make("div", "dim", otherwise)]));
  if (!fresh.isEqualNode(byId(id))) byId(id).replaceChildren(...fresh.childNodes);
}

function quantity(value, unit, digits = 3) {
  const power = Math.min(Math.max(Math.floor(Math.log10(Math.abs(value)) / 3), 0), 5);
  const number = Number((value / 1000 ** power).toPrecision(digits));
  return `${number} ${["", "k", "M", "G", "T", "P"][power]}${unit}`.trim();
}

function clock(seconds) {
  const two = number => String(Math.floor(number) % 60).padStart(2, "0");
  return `${Math.floor(seconds / 3600)}:${two(seconds / 60)}:${two(seconds)}`;
}

function duration(seconds) {
  const [size, unit] = [[86400, "days"], [3600, "h"], [60, "min"]]
    .find(([length]) => seconds >= 2 * length) || [1, "s"];
  return `${Math.round(seconds / size)} ${unit}`;
}

function sized(side, share) {
  const node = make("span", "");
  node.style[side] = `${100 * share}%`;
  return node;
}

const ends = (className, ...parts) =>
  make("div", `ends ${className}`, ...parts.map(part => make("span", "", part)));
const isSilent = row => row["silent-ms"] >= SILENT_MS;
const isFilling = (row, state) => row["seconds-until-full"] < state["disk-warning"];

function makeCard(row, stats) {
  const counted = [["bytes", "bits", "b/s"], ["packets", "packets", "pps"], ["frames", "frames", "fps"]]
    .filter(([counter]) => counter in stats);
  const rates = counted.filter(([counter], i) => i === 0 || stats[counter] > 0)
    .map(([, what, unit]) => quantity(row[`${what}-per-second`], unit));
  const paths = Object.entries(stats).filter(([, value]) => typeof value === "string");
  const losses = Object.entries(row.loss).map(([name, count]) => `${name} ${count}`);
  return make("div", "card",
    make("div", "ends", make("b", "", row.name), make("span", "dim", row.factory)),
    make("div", "", make("span", "rate", rates[0] || ""), make("span", "dim", rates.slice(1).join(" · "))),
    make("div", "paths", ...paths.map(path => make("span", "", path.join("=")))),
    make("div", "warning", isSilent(row) ? `Silent for ${duration(row["silent-ms"] / 1000)}` : ""),
    make("div", "bad", losses.length ? `Lost: ${losses.join(", ")}` : ""));
}

// An element stands to the right of its inputs, and on the line of the topmost if there is room.
function showPipeline(rows, state) {
  const places = new Map(), lineEnds = [];
  fill("pipeline", rows.map(row => {
    const inputs = row.inputs.map(name => places.get(name)).filter(Boolean)
      .sort((one, other) => one.line - other.line);
    const column = Math.max(0, ...inputs.map(input => input.column)) + 1;
    const follows = inputs.length > 0 && lineEnds[inputs[0].line] === inputs[0].column;
    const line = follows ? inputs[0].line : lineEnds.length;
    const card = makeCard(row, state.elements[row.name]);
    lineEnds[line] = column;
    places.set(row.name, {line, column});
    card.style.gridArea = `${line + 1} / ${column}`;
    card.classList.toggle("follows", inputs.length > 0);
    if (inputs.length > (follows ? 1 : 0)) card.append(make("div", "dim", `From ${row.inputs.join(", ")}`));
    return card;
  }), "No element of this pipeline has counters.");
}

function showLoss(state) {
  const step = state["bin-seconds"], count = Math.max(Math.floor(state.seconds / step) + 1, 30);
  const charts = state.loss.map(({element, counter, bins}) => {
    const most = Math.max(...bins);
    return make("div", "", ends("", `${element}: ${counter}`, `up to ${most} in ${step} s`),
      make("div", "bins", ...bins.slice(0, count).map(lost =>
        sized("height", lost && Math.max(lost / most, 0.05)))));
  });
  fill("loss", charts.length ? [...charts, ends("dim", clock(0), clock(count * step))] : [],
    "Nothing has been lost.");
}

function showLanes(rows) {
  const lanes = rows.flatMap(row => Object.entries(row["lane-loss"] || {})
    .map(([lane, lost]) => ({name: `${row.name}, lane ${lane}`, lost})))
    .sort((one, other) => other.lost - one.lost);
  const bars = lanes.slice(0, MOST_LANES).map(({name, lost}) => make("div", "lane",
    make("span", "", name), make("div", "bar bad", sized("width", lost / lanes[0].lost)),
    make("span", "", quantity(lost, ""))));
  if (lanes.length > MOST_LANES) bars.push(make("div", "dim", `${lanes.length - MOST_LANES} more have loss.`));
  fill("lanes", bars, "No lane is listed with loss.");
}

function showDisks(rows, state) {
  fill("disks", rows.filter(row => "location" in row).map(row => {
    const left = row["seconds-until-full"], level = isFilling(row, state) ? "bad" : "good";
    return make("div", "",
      ends("", row.location, make("b", level, left >= 0 ? `Full in ${duration(left)}` : "Not filling")),
      make("div", `bar ${level}`, sized("width", 1 - row["disk-free"] / row["disk-size"])),
      make("div", "dim", `${quantity(row["disk-free"], "B")} free of ${quantity(row["disk-size"], "B")}`));
  }), "Nothing is recorded to a disk.");
}

function showMessages(state) {
  const levels = {ERROR: "bad", WARNING: "warning"};
  fill("messages", state.messages.map(({seconds, text}) => make("p", "",
    make("span", "dim", clock(seconds)), make("span", levels[text.split(":")[0]] || "", text))),
  "There are none.");
}

function showStatus(level, text) {
  byId("status").className = level;
  byId("status").textContent = text;
  document.title = `${text} · gst-daqiri`;
}

// The choice stays as long as its element gives frames. At first it is the last of them.
function offerTaps(rows) {
  const names = rows.filter(row => row["has-frames"]).map(row => row.name), tap = byId("tap");
  const chosen = names.includes(tap.value) ? tap.value : names[names.length - 1];
  fill("tap", names.map(name => new Option(name, name)));
  if (tap.value !== chosen) tap.value = chosen;
  tap.hidden = !names.length;
}

async function get(path) {
  const answer = await fetch(path, {signal: AbortSignal.timeout(10000)});
  if (!answer.ok) throw new Error(await answer.text());
  return answer;
}

async function updateState() {
  const state = await get("state").then(answer => answer.json()).catch(() => null);
  document.body.classList.toggle("stale", !state);
  if (!state) return showStatus("bad", "The run has ended, or cannot be reached");
  const rows = state.pipeline.map(row => ({...state.elements[row.name], ...row}));
  const troubles = [[state.lost, "Data was lost"], [rows.some(isSilent), "An input is silent"],
    [rows.some(row => isFilling(row, state)), "A disk is nearly full"]]
    .filter(([holds]) => holds).map(([, text]) => text);
  showStatus(state.lost ? "bad" : troubles.length ? "warning" : "good", troubles.join(" · ") || "No loss");
  byId("clock").textContent = `Running for ${clock(state.seconds)}` +
    ("progress" in state ? `, ${Math.floor(100 * state.progress)}% read` : "");
  showPipeline(rows, state);
  showLoss(state);
  showLanes(rows);
  showDisks(rows, state);
  showMessages(state);
  offerTaps(rows);
}

function showFrame(element, frame, samples) {
  byId("view").hidden = "error" in frame;
  if (frame.error) return fill("caption", [`These frames cannot be shown. ${frame.error}`]);
  const range = draw(byId("picture"), element, frame, new Float32Array(samples)), band = findBand(frame);
  ["low", "high"].forEach((id, i) =>
    fill(id, [frame.kind === "picture" ? `${Number(range[i].toPrecision(5))}` : `${range[i].toFixed(0)} dB`]));
  fill("axis", (band ? [band[0], (band[0] + band[1]) / 2, band[1]] : [])
    .map(hertz => make("span", "", quantity(hertz, "Hz", 6))));
  const holes = frame.slots ? `${frame.missing} of its ${frame.slots} slots are empty` : "Its holes are unknown";
  fill("caption", [`Frame ${frame.index} has ${frame.shape} samples of ` +
    `${frame.complex ? "complex " : ""}${frame.format}. ${holes}.`]);
}

let shown;

async function updateFrame() {
  const element = byId("tap").value;
  if (!element) return;
  const body = await get(`frame?element=${encodeURIComponent(element)}`)
    .then(answer => answer.arrayBuffer()).catch(() => new ArrayBuffer(0));
  const end = new Uint8Array(body).indexOf(10);
  if (end < 0) return;
  const header = new TextDecoder().decode(body.slice(0, end));
  if (element + header !== shown) showFrame(element, JSON.parse(header), body.slice(end + 1));
  shown = element + header;
}

// A tab that nobody sees asks for nothing.
async function repeat(update, milliseconds) {
  try {
    if (!document.hidden) await update();
  } finally {
    setTimeout(repeat, milliseconds, update, milliseconds);
  }
}

repeat(updateState, 1000);
repeat(updateFrame, 250);
