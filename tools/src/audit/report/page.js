// Draws the timeline that timeline.rs describes. Text reaches the page only as text nodes and on canvases.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const HEIGHTS = { lane: 34, topic: 30, partition: 20 };
const OPEN_UP_TO = 200;
const DECISIONS_LISTED = 200;
// No reds: red means unserved.
const PALETTE = ["#8fb8f0", "#7fd1bf", "#d2aee8", "#e6cf8f", "#a9c98a", "#9fd4e8", "#b3b0f2", "#c9b8a6", "#b9c4d0", "#d9dd8b"];
const ON_PALETTE = "#1b2230";

const natural = (a, b) => a.name.localeCompare(b.name, "en", { numeric: true });
const lanes = [...data.brokers].sort(natural);
lanes.forEach((lane, place) => (lane.colour = PALETTE[place % PALETTE.length]));
const partitions = data.topics.filter((topic) => !topic.slots).flatMap((topic) => topic.partitions);
const partitionName = (topic, index) => (topic.slots ? `group slot ${index}` : `${topic.name}-${index}`);

const padded = (from, to, share) => {
  const margin = Math.max((to - from) * share, 20);
  return [Math.floor(from - margin), Math.ceil(to + margin)];
};
const earliest = lanes.flatMap((lane) => lane.health).reduce((time, spell) => Math.min(time, spell.lastSeen ?? time), data.from);
const whole = padded(earliest, data.to, 0.03);
let view = whole;
let now = data.to;
let chosen = null;
let rows = [];

// Words

const stamp = (time) => new Date(time + data.zone[1] * 1000).toISOString();
const clock = (time) => stamp(time).slice(11, 23);
const number = (value) => value.toLocaleString("en");
const theme = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

function duration(ms) {
  if (ms < 1000) return `${ms} ms`;
  return ms < 60000 ? `${(ms / 1000).toFixed(1)} s` : `${number(Math.floor(ms / 60000))}m ${Math.floor(ms / 1000) % 60}s`;
}

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

function swatch(colour) {
  const element = make("i", "swatch");
  element.style.background = colour;
  return element;
}

// The state at a moment

/** The place of the last item that began by `time`, or -1. What held before the first decision holds from the start. */
function placeAt(items, time) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (start(items[middle]) <= time) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

const start = (item) => (item.decision === null ? -Infinity : item.at);
const itemAt = (items, time) => items[placeAt(items, time)];

/** The spans in which nobody served a partition, with the tenure that each is blamed on. */
function gaps(tenures) {
  return tenures.flatMap((tenure, place) => {
    const end = tenures[place + 1]?.at ?? Infinity;
    const found = [];
    if (tenure.broker !== null && (tenure.moved || tenure.opened === null)) {
      found.push({ from: tenure.unservedFrom ?? start(tenure), to: tenure.opened ?? end, place });
    }
    if (tenure.stranded !== undefined) found.push({ from: tenure.stranded, to: Infinity, place });
    return found;
  });
}

for (const topic of data.topics) topic.partitions.forEach((tenures) => (tenures.gaps = gaps(tenures)));
const isUnserved = (tenures, time) => tenures.gaps.some((gap) => gap.from <= time && time < gap.to);

/** How many of a topic's partitions each broker leads, after each change. */
function shares(topic) {
  const changes = topic.partitions.flatMap((tenures) =>
    tenures.map((tenure, place) => ({ at: Math.max(start(tenure), whole[0]), from: tenures[place - 1]?.broker, to: tenure.broker })));
  const [counts, steps] = [data.brokers.map(() => 0), []];
  changes.sort((a, b) => a.at - b.at).forEach(({ at, from, to }, place) => {
    if (from != null) counts[from]--;
    if (to != null) counts[to]++;
    if (changes[place + 1]?.at !== at) steps.push({ at, counts: [...counts] });
  });
  return steps;
}

// Tracks

class Track {
  constructor(canvas, height) {
    canvas.style.height = `${height}px`;
    this.width = canvas.clientWidth;
    [canvas.width, canvas.height] = [this.width * devicePixelRatio, height * devicePixelRatio];
    this.pen = canvas.getContext("2d");
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.pen.font = "11px system-ui, sans-serif";
    this.pen.textBaseline = "middle";
  }

  x(time) {
    return Math.min(Math.max(((time - view[0]) / (view[1] - view[0])) * this.width, 0), this.width);
  }

  /** However short a span is, it stays visible. The label begins at `labelFrom`, and is left out if it does not fit. */
  bar(from, to, top, height, colour, { label, ink = ON_PALETTE, labelFrom = from, labelTo = to, least = 1, gap = 0 } = {}) {
    if (to < view[0] || from > view[1]) return;
    const left = this.x(from);
    this.pen.fillStyle = colour;
    this.pen.fillRect(left, top, Math.max(this.x(to) - left - gap, least), height);
    const room = this.x(labelTo) - this.x(labelFrom) - 10;
    if (label && room > 20 && this.pen.measureText(label).width < room) {
      this.pen.fillStyle = ink;
      this.pen.fillText(label, this.x(labelFrom) + 6, top + height / 2 + 0.5);
    }
  }
}

function drawAxis() {
  const track = new Track(byId("axis").lastChild, 20);
  const [second, minute, hour, day] = [1e3, 6e4, 36e5, 864e5];
  const steps = [10, 50, 100, 250, 500, ...[1, 2, 5, 15, 30].flatMap((n) => [n * second, n * minute]), hour, 3 * hour, 12 * hour];
  const wanted = ((view[1] - view[0]) * 110) / track.width;
  const step = steps.sort((a, b) => a - b).find((step) => step >= wanted) ?? Math.ceil(wanted / day) * day;
  const label = (time) => step >= day ? stamp(time).slice(0, 10)
    : step >= hour ? stamp(time).slice(5, 16).replace("T", " ") : clock(time).slice(0, step >= second ? 8 : 12);
  const shift = data.zone[1] * second;
  for (let time = Math.ceil((view[0] + shift) / step) * step - shift; time < view[1]; time += step) {
    track.bar(time, time, 2, 18, theme("rule"), { label: label(time), ink: theme("dim"), labelTo: time + step });
  }
  byId("axis").firstChild.replaceChildren(make("span", "dim", `${stamp(view[0]).slice(0, 10)} ${data.zone[0]}`));
}

function drawLane(track, lane) {
  lane.health.forEach((spell, place) => {
    if (spell.health === "removed") return;
    const options = { label: spell.health, ink: spell.health === "dead" ? "#fff" : ON_PALETTE, least: 2 };
    track.bar(start(spell), lane.health[place + 1]?.at ?? Infinity, 14, 17, theme(spell.health), options);
  });
  for (const term of lane.terms) {
    const until = term.until ?? Infinity;
    track.bar(start(term), until, 1, 11, "transparent", { label: `controller, epoch ${term.epoch}`, ink: theme("ink") });
    track.bar(start(term), until, 12, 2, theme("ink"), { least: 2, gap: 1 });
  }
}

function drawTopic(track, topic) {
  topic.shares ??= shares(topic);
  topic.shares.forEach(({ at, counts }, place) => {
    let top = 7;
    for (const lane of lanes) {
      const height = (counts[data.brokers.indexOf(lane)] / topic.partitions.length) * 20;
      if (height > 0) track.bar(at, topic.shares[place + 1]?.at ?? Infinity, top, height, lane.colour);
      top += height;
    }
  });
  topic.gaps ??= [...new Map(topic.partitions.flatMap((tenures) => tenures.gaps).map((gap) => [`${gap.from} ${gap.to}`, gap])).values()];
  const red = theme("bad");
  for (const gap of topic.gaps) track.bar(gap.from, gap.to, 2, 5, red, { least: 3 });
}

function drawPartition(track, tenures) {
  tenures.forEach((tenure, place) => {
    if (tenure.broker === null) return;
    const [broker, next] = [data.brokers[tenure.broker], tenures[place + 1]];
    const [labelFrom, labelTo] = [tenure.moved ? tenure.opened ?? Infinity : start(tenure), next?.unservedFrom ?? next?.at ?? Infinity];
    track.bar(start(tenure), next?.at ?? Infinity, 1, 18, broker.colour, { label: broker.name, labelFrom, labelTo, gap: 1 });
  });
  const red = theme("bad");
  for (const gap of tenures.gaps) track.bar(gap.from, gap.to, 1, 18, red, { label: "unserved", ink: "#fff", least: 3 });
  const place = tenures.indexOf(chosen);
  if (place >= 0) {
    const [left, right] = [track.x(chosen.unservedFrom ?? start(chosen)), track.x(tenures[place + 1]?.at ?? Infinity)];
    [track.pen.strokeStyle, track.pen.lineWidth] = [theme("ink"), 2];
    track.pen.strokeRect(left + 1, 1, Math.max(right - left - 2, 2), 18);
  }
}

/** A label and a track. `choose` gets the time that was clicked, the time that a pixel spans, and the height. */
function row(kind, label, onLabel, draw, choose) {
  const [button, canvas] = [make("button", "", ...label), make("canvas")];
  button.title = button.textContent;
  button.onclick = onLabel;
  canvas.choose = choose;
  const element = make("div", `row ${kind}`, button, canvas);
  element.draw = () => draw(new Track(canvas, HEIGHTS[kind]));
  return element;
}

function showLanes() {
  const elements = lanes.map((lane) => {
    const choose = (time, pixel, y) => {
      const item = itemAt(y < 14 && itemAt(lane.terms, time) ? lane.terms : lane.health, time + 2 * pixel);
      if (item) explainDecision(item.decision);
    };
    return row("lane", [swatch(lane.colour), lane.name], () => choose(now, 0, 20), (track) => drawLane(track, lane), choose);
  });
  byId("lanes").replaceChildren(...elements);
  elements.forEach((element) => element.draw());
}

function listRows() {
  const [wanted, onlyMoved] = [byId("search").value.trim().toLowerCase(), byId("moved").checked];
  let top = 0;
  rows = [];
  for (const topic of data.topics) {
    const named = topic.name.toLowerCase().includes(wanted);
    const shown = [...topic.partitions.keys()].filter((index) =>
      (named || partitionName(topic, index).toLowerCase().includes(wanted)) &&
      (!onlyMoved || topic.partitions[index].some((tenure) => tenure.moved)));
    if (shown.length === 0) continue;
    rows.push({ at: top, topic, size: shown.length, open: topic.open || !named });
    top += HEIGHTS.topic;
    for (const index of rows.at(-1).open ? shown : []) {
      rows.push({ at: top, topic, index });
      top += HEIGHTS.partition;
    }
  }
  byId("rows").style.height = `${top}px`;
  showRows();
}

/** Only the rows in sight exist, so the page stays quick however many partitions there are. */
function showRows() {
  const { scrollTop, clientHeight } = byId("scroller");
  const inSight = rows.slice(Math.max(placeAt(rows, scrollTop), 0), placeAt(rows, scrollTop + clientHeight) + 1);
  const elements = inSight.map(({ at, topic, index, size, open }) => {
    const tenures = topic.partitions[index];
    const toggle = () => {
      topic.open = !topic.open;
      listRows();
    };
    const choose = (time, pixel) => {
      const gap = tenures.gaps.find((gap) => gap.from - 3 * pixel <= time && time <= gap.to + 3 * pixel);
      explainTenure(topic, index, gap?.place ?? Math.max(placeAt(tenures, time), 0));
    };
    const element = tenures
      ? row("partition", [partitionName(topic, index)], () => choose(now, 0), (track) => drawPartition(track, tenures), choose)
      : row("topic", [`${open ? "▾" : "▸"} ${topic.name} `, make("span", "dim", number(size), topic.partitions[0].at(-1)?.broker === null ? ", deleted" : "")], toggle, (track) => drawTopic(track, topic), toggle);
    element.style.top = `${at}px`;
    return element;
  });
  byId("rows").replaceChildren(...elements);
  elements.forEach((element) => element.draw());
}

// Causes

const step = (time, subject, text, tone, sequence) =>
  make("tr", "", make("td", "dim", clock(time)), make("td", "", make("b", "", subject), " ", make("span", tone, text)),
    make("td", "dim", sequence ? `#${sequence}` : ""));

function steps(place, about) {
  const decision = data.decisions[place];
  const lines = decision.lines.filter(([subject]) => about === undefined || subject === about);
  return lines.map(([subject, text, tone]) => step(decision.time, subject, text, tone, !decision.rejected && decision.sequence));
}

function explain(title, table, ...sentences) {
  byId("cause").replaceChildren(make("h2", "", title), make("table", "", ...table), ...sentences.map((text) => make("p", "", text)));
  showRows();
}

const decider = ({ by, epoch, rejected }) => `${rejected ? "Written" : "Decided"} by ${by}, controller epoch ${epoch}.`;
const EARLIER = "It was so before this report begins.";

function explainDecision(place) {
  chosen = null;
  if (place === null) return explain("No decision here", [], EARLIER);
  const decision = data.decisions[place];
  explain(decision.rejected ? "A rejected write" : `Decision #${decision.sequence}`, steps(place), decider(decision));
}

/** The outgoing leader's changes of health since it was last well, and any election among them. */
function evidence(tenure, previous) {
  const lane = data.brokers[previous.broker];
  const spells = lane.health.filter(({ decision }) => decision > (previous.decision ?? -1) && decision <= tenure.decision && decision !== null);
  const trouble = spells.slice(spells.slice(0, -1).findLastIndex((spell) => spell.health === "alive") + 1);
  const seen = trouble.findLast((spell) => spell.lastSeen !== null)?.lastSeen;
  const places = new Map(trouble.map((spell) => [`${spell.decision} ${lane.name}`, [spell.decision, lane.name]]));
  for (const { name, terms } of data.brokers) {
    for (const { at, decision } of terms) {
      if (decision !== null && decision <= tenure.decision && at >= (seen ?? tenure.at)) places.set(`${decision} ${name}`, [decision, name]);
    }
  }
  const told = [...places.values()].sort((a, b) => a[0] - b[0]).flatMap(([place, name]) => steps(place, name));
  return seen === undefined ? told : [step(seen, lane.name, "last seen", "plain"), ...told];
}

/** The last change of health before a move for balance. */
function upset(tenure) {
  const latest = data.brokers.flatMap(({ name, health }) => health.map(({ decision }) => [decision, name]))
    .filter(([decision]) => decision !== null && decision <= tenure.decision).sort((a, b) => a[0] - b[0]).at(-1);
  return latest ? steps(...latest) : [];
}

function explainTenure(topic, index, place) {
  const [name, tenure, previous] = [partitionName(topic, index), topic.partitions[index][place], topic.partitions[index][place - 1]];
  if (!tenure) return;
  if (tenure.broker === null) return explainDecision(tenure.decision);
  chosen = tenure;
  const [leader, decision] = [data.brokers[tenure.broker].name, data.decisions[tenure.decision]];
  const title = `${name} on ${leader}, leader epoch ${tenure.epoch}`;
  const stranded = tenure.stranded === undefined ? [] : [`${leader} was last seen at ${clock(tenure.stranded)}, and nobody inherited.`];
  if (!decision) return explain(title, [], EARLIER, ...stranded);
  const moved = tenure.moved && previous?.broker != null;
  const table = !moved ? [] : tenure.forBalance ? upset(tenure) : evidence(tenure, previous);
  const from = moved ? `${data.brokers[previous.broker].name} ` : "";
  table.push(step(decision.time, name, `${from}→ ${leader}: ${tenure.why}`, "plain", decision.sequence));
  if (tenure.error) table.push(step(tenure.at, name, `failed to open: ${tenure.error}`, "bad"));
  if (tenure.opened !== null) {
    const offset = tenure.firstOffset === undefined ? "" : ` at offset ${tenure.firstOffset}`;
    table.push(step(tenure.opened, name, `opened by ${leader}${offset}`, "good"));
  }
  const unserved = tenure.opened === null ? [`${leader} did not report opening it.`] : !moved ? []
    : tenure.unservedFrom === null ? ["The journal does not show for how long it was unserved."]
      : [`Unserved for at most ${duration(tenure.opened - tenure.unservedFrom)}.`];
  explain(title, table, ...unserved, ...stranded, decider(decision));
}

// The moment and the view

function showLayout() {
  const [loads, canvas] = [data.brokers.map(() => 0), byId("grid")];
  const size = Math.max(Math.min(Math.floor(Math.sqrt((canvas.clientWidth * 200) / partitions.length)), 22), 2);
  const columns = Math.max(Math.floor(canvas.clientWidth / size), 1);
  const { pen } = new Track(canvas, Math.ceil(partitions.length / columns) * size);
  const [red, absent, side] = [theme("bad"), theme("rule"), size > 3 ? size - 1 : size];
  let unserved = 0;
  partitions.forEach((tenures, place) => {
    const [broker, down] = [itemAt(tenures, now)?.broker ?? null, isUnserved(tenures, now)];
    if (down) unserved++;
    if (broker !== null) loads[broker]++;
    pen.fillStyle = down ? red : data.brokers[broker]?.colour ?? absent;
    pen.fillRect((place % columns) * size, Math.floor(place / columns) * size, side, side);
  });
  const line = (colour, name, state, load) =>
    make("tr", "", make("td", "", swatch(colour), name), make("td", "", state), make("td", "", number(load)));
  const lines = lanes.filter((lane) => itemAt(lane.health, now)).map((lane) => {
    const term = itemAt(lane.terms, now);
    const role = term && now < (term.until ?? Infinity) ? ", controller" : "";
    return line(lane.colour, lane.name, itemAt(lane.health, now).health + role, loads[data.brokers.indexOf(lane)]);
  });
  const heads = make("tr", "", ...["broker", "health", "partitions"].map((head) => make("th", "", head)));
  byId("layout").replaceChildren(heads, ...lines, ...(unserved ? [line(red, "unserved", "", unserved)] : []));
}

const trackBox = () => byId("axis").lastChild.getBoundingClientRect();
const leftOf = (clientX) => `${clientX - byId("tracks").getBoundingClientRect().left}px`;

function moveTo(time) {
  now = Math.min(Math.max(Math.round(time), view[0]), view[1]);
  byId("slider").value = now - view[0];
  byId("now").textContent = byId("moment").textContent = clock(now);
  byId("cursor").style.left = leftOf(trackBox().left + ((now - view[0]) / (view[1] - view[0])) * trackBox().width);
  showLayout();
}

function goToDecision(place) {
  const decision = data.decisions[place];
  if (!decision) return;
  const half = Math.ceil((view[1] - view[0]) / 2);
  if (decision.at < view[0] || decision.at > view[1]) zoom([decision.at - half, decision.at + half]);
  moveTo(decision.at);
  explainDecision(place);
}

function showDecisions() {
  const [first, last] = [placeAt(data.decisions, view[0] - 1) + 1, placeAt(data.decisions, view[1])];
  const lines = data.decisions.slice(first, Math.min(last + 1, first + DECISIONS_LISTED)).flatMap((decision, offset) =>
    decision.lines.slice(0, DECISIONS_LISTED).map(([subject, text, tone]) => {
      const line = make("tr", "", make("td", "dim", clock(decision.time)), make("td", "dim", decision.rejected ? "" : `#${decision.sequence}`),
        make("td", "", subject), make("td", tone, text));
      line.onclick = () => {
        goToDecision(first + offset);
        byId("timeline").scrollIntoView({ block: "nearest" });
      };
      return line;
    }));
  const more = last + 1 - first - DECISIONS_LISTED;
  byId("decisions").replaceChildren(...lines, ...(more > 0 ? [make("caption", "dim", `${number(more)} later ones are left out: zoom in.`)] : []));
}

function zoom([from, to]) {
  view = [Math.max(Math.floor(from), whole[0]), Math.min(Math.ceil(Math.max(to, from + 10)), whole[1])];
  byId("slider").max = view[1] - view[0];
  drawAxis();
  showLanes();
  showRows();
  showDecisions();
  moveTo(now);
}

byId("tracks").onpointerdown = (down) => {
  if (down.target.tagName !== "CANVAS" || down.button !== 0) return;
  const [box, brush] = [down.target.getBoundingClientRect(), byId("brush")];
  const pixel = (view[1] - view[0]) / box.width;
  const timeAt = (event) => view[0] + (event.clientX - box.left) * pixel;
  onpointermove = (move) => {
    brush.hidden = false;
    [brush.style.left, brush.style.width] = [leftOf(Math.min(down.clientX, move.clientX)), `${Math.abs(move.clientX - down.clientX)}px`];
  };
  onpointerup = (up) => {
    [onpointermove, onpointerup, brush.hidden] = [null, null, true];
    if (Math.abs(up.clientX - down.clientX) > 5) return zoom([timeAt(down), timeAt(up)].sort((a, b) => a - b));
    down.target.choose?.(timeAt(up), pixel, up.clientY - box.top);
    moveTo(timeAt(up));
  };
};

for (const button of document.querySelectorAll("#incidents button")) {
  button.onclick = () => {
    document.querySelector(".chosen")?.classList.remove("chosen");
    button.classList.add("chosen");
    zoom(padded(Number(button.dataset.from) - 250, Number(button.dataset.to) + 250, 0.5));
    goToDecision(Number(button.dataset.decision));
  };
}
byId("slider").oninput = () => moveTo(view[0] + byId("slider").valueAsNumber);
byId("previous").onclick = () => goToDecision(placeAt(data.decisions, now - 1));
byId("next").onclick = () => goToDecision(placeAt(data.decisions, now) + 1);
byId("out").onclick = () => zoom(padded(...view, 1));
byId("whole").onclick = () => zoom(whole);
byId("search").oninput = byId("moved").onchange = listRows;
byId("scroller").onscroll = showRows;
onresize = matchMedia("(prefers-color-scheme: dark)").onchange = () => zoom(view);
byId("key").append(swatch("var(--bad)"), "unserved", ...lanes.slice(0, 5).flatMap((lane) => [swatch(lane.colour), lane.name]));

/** The page opens on the move that hurt most. */
function begin() {
  let worst = { ms: -1 };
  for (const topic of data.topics.filter((topic) => !topic.slots)) {
    topic.open = partitions.length <= OPEN_UP_TO;
    topic.partitions.forEach((tenures, index) => tenures.gaps.forEach(({ from, to, place }) => {
      const ms = Math.min(to, data.to) - Math.max(from, whole[0]);
      if (ms > worst.ms) worst = { ms, topic, index, place, during: Math.min(to - 1, tenures[place].stranded ?? tenures[place].at) };
    }));
  }
  if (worst.topic?.partitions.length <= OPEN_UP_TO) worst.topic.open = true;
  now = worst.during ?? now;
  listRows();
  zoom(whole);
  if (!worst.topic) return explain("Cause", [], "Click a bar to see why it begins there.");
  const { at } = rows.find(({ topic, index }) => topic === worst.topic && index === (topic.open ? worst.index : undefined));
  byId("scroller").scrollTop = at < byId("scroller").clientHeight - HEIGHTS.topic ? 0 : at - byId("scroller").clientHeight / 2;
  explainTenure(worst.topic, worst.index, worst.place);
}

begin();
