"use strict";
// Draws a report, or a comparison, from the page's JSON. Names only ever become text nodes.

const MOST_ROWS = 2000;
const known = (value) => typeof value === "number" && Number.isFinite(value);
const sum = (values) => values.filter(known).reduce((a, b) => a + b, 0);
const most = (values) => values.filter(known).reduce((a, b) => Math.max(a, b), -Infinity);
const least = (values) => -most(values.filter(known).map((value) => -value));
const quotient = (a, b) => (known(a) && b > 0 ? a / b : null);

function scaled(value, units) {
  if (!known(value)) return null;
  let step = 0;
  while (step + 1 < units.length && Math.abs(value) >= 999.5 * 1000 ** step) step++;
  return Number((value / 1000 ** step).toPrecision(3)) + units[step];
}
const asTime = (us) => scaled(us, [" \u00b5s", " ms", " s"]);
const asCount = (count) => scaled(count, ["", "k", "M", "G", "T"]);
const asBytes = (bytes) => scaled(bytes, [" B", " kB", " MB", " GB"]);
const asFixed = (decimals, unit = "") => (value) => (known(value) ? value.toFixed(decimals) + unit : null);

function fill(node, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(key, value);
    else if (value != null) node.setAttribute(key, value);
  }
  for (const child of children.flat(2)) if (child != null) node.append(child);
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const section = (title, ...children) => html("section", {}, html("h2", {}, title), ...children);
const faint = (text) => html("p", { class: "faint" }, text);
const prose = (text) => text.split("`").map((part, i) => (i % 2 ? html("code", {}, part) : part));
const joined = (parts) => parts.filter(Boolean).join(" \u00b7 ");

const bytesOf = (layer) => sum([layer.bytes_read, layer.bytes_written]) || null;
const rateOf = (layer) => (layer.macs ? quotient(layer.macs / 1e3, layer.time_us) : null);
const titleOf = (report) => report.model?.split("/").pop() || report.tool || "Report";
// A fused layer whose name strings its nodes together is known by the first.
const nameOf = ({ name, origin }) => (origin?.length > 1 && name?.includes(origin[0]) ? `${origin[0]} +${origin.length - 1}` : name);
const blamedIn = (report) => (report.blamed ??= new Set(report.findings.flatMap((finding) => finding.layers)));
const subtitleOf = (report) => joined([report.source, report.tool, report.device, report.kind,
  known(report.threads) && `${report.threads} thread${report.threads > 1 ? "s" : ""}`]);

function figures(entries) {
  const shown = entries.filter(([, value]) => value != null);
  return html("div", { class: "figures" },
    shown.map(([label, value]) => html("div", {}, html("b", {}, value), html("span", { class: "faint" }, label))));
}

// A layer's shape in a chart. A selected finding can dim it, and a click finds its row.
function mark(tag, report, index, attributes) {
  const layer = report.layers[index];
  const shape = svg(tag, { ...attributes, click: () => report.reveal?.(index) },
    svg("title", {}, joined([layer.name, layer.op, asTime(layer.time_us), layer.reason])));
  shape.classList.add(layer.unit ?? "unknown");
  (report.marks ??= []).push({ index, shape });
  return shape;
}

function findings(report, select, title = "Findings") {
  const toggle = (finding) => (event) => {
    if (event.type === "keydown" && event.key !== "Enter") return;
    const on = event.currentTarget.getAttribute("aria-pressed") !== "true";
    for (const card of cards) card.setAttribute("aria-pressed", on && card === event.currentTarget);
    const layers = on ? new Set(finding.layers) : null;
    for (const { index, shape } of report.marks ?? []) shape.classList.toggle("dimmed", on && !layers.has(index));
    select(layers);
  };
  const cards = report.findings.map((finding) => {
    const saving = known(finding.saves_us) ? `saves ${finding.upper_bound ? "up to " : ""}${asTime(finding.saves_us)}` : "";
    return html("div", { class: "finding", role: "button", tabindex: 0, click: toggle(finding), keydown: toggle(finding) },
      html("div", {}, html("b", {}, finding.kind.replaceAll("_", " ")), html("span", { class: "faint" }, saving)),
      html("p", {}, prose(finding.text ?? "")));
  });
  return section(title, cards.length ? cards : faint("Nothing stands out."));
}

function ticks(end) {
  const power = 10 ** Math.floor(Math.log10(end / 4));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => end / size <= 8);
  return step > 0 ? Array.from({ length: Math.floor(end / step) + 1 }, (_, i) => i * step) : [];
}
const xTick = (x, top, bottom, label) =>
  [svg("line", { class: "grid", x1: x, x2: x, y1: top, y2: bottom }), svg("text", { x, y: bottom + 14, "text-anchor": "middle" }, label)];
const yTick = (y, left, right, label) =>
  [svg("line", { class: "grid", x1: left, x2: right, y1: y, y2: y }), svg("text", { x: left - 6, y: y + 4, "text-anchor": "end" }, label)];

// Layers end to end: by their times, or else by cycles, operations or one step each.
function spans(report) {
  const [key, format] = [["time_us", asTime], ["cycles", (n) => asCount(n) + " cycles"], ["ops", (n) => asCount(n) + " ops"]]
    .find(([name]) => report.layers.some((layer) => layer[name] > 0)) ?? [null, String];
  let end = 0;
  const items = report.layers.map((layer, index) => {
    const length = key ? Math.max(layer[key] ?? 0, 0) : 1;
    end += length;
    return { layer, index, start: end - length, length };
  });
  return { items, end, format };
}

function timeline(report, commonEnd = 0) {
  const { items, end, format } = spans(report);
  if (!end) return faint("This report has no layers.");
  const [left, width, lane] = [44, 1090, 32];
  const lanes = [...new Set(report.layers.map((layer) => layer.unit))];
  const last = Math.max(end, commonEnd), x = (value) => left + (value / last) * width;
  const y = (layer) => lanes.indexOf(layer.unit) * lane, bottom = lanes.length * lane + 4;
  const fitting = (length, texts) => texts.find((text) => text && text.length * 6.6 + 8 < x(length) - left);
  return svg("svg", { class: "timeline", viewBox: `0 0 1160 ${bottom + 20}` },
    ticks(last).map((value) => xTick(x(value), 0, bottom, format(value))),
    lanes.map((unit, i) => svg("text", { x: 0, y: i * lane + 20 }, unit?.toUpperCase() ?? "")),
    items.map(({ layer, index, start, length }) => mark("rect", report, index,
      { class: length / last > 0.002 ? "step" : null, x: x(start), y: y(layer) + 3,
        width: Math.max(x(length) - left, 0.6), height: lane - 6 })),
    items.filter(({ index }) => blamedIn(report).has(index)).map(({ layer, start, length }) =>
      svg("rect", { class: "blamed", x: x(start), y: y(layer) + lane - 2, width: Math.max(x(length) - left, 1.5), height: 4 })),
    items.map(({ layer, start, length }) => {
      const label = fitting(length, [joined([layer.op, format(length)]), layer.op]);
      return label ? svg("text", { class: "inside", x: x(start) + 5, y: y(layer) + 20 }, label) : null;
    }));
}

const CHART = { left: 56, right: 545, top: 10, bottom: 190, box: "0 0 560 226" };
const caption = (text) => svg("text", { x: (CHART.left + CHART.right) / 2, y: 222, "text-anchor": "middle" }, text);

// From and to the nearest of 1, 2, 5, 10, ... outside the values.
function logAxis(values, from, to) {
  const step = (i) => [1, 2, 5][((i % 3) + 3) % 3] * 10 ** Math.floor(i / 3);
  let first = 3 * Math.floor(Math.log10(least(values)));
  while (step(first + 1) < least(values)) first++;
  const steps = [step(first)];
  while (steps.at(-1) <= most(values) * 1.05) steps.push(step(first + steps.length));
  const [low, high] = [steps[0], steps.at(-1)];
  const place = (value) => from + (Math.log(value / low) / Math.log(high / low)) * (to - from);
  return { place, low, high, ticks: steps.filter((_, i) => steps.length <= 10 || (first + i) % 3 === 0) };
}

function roofline(report) {
  const points = report.layers.map((layer, index) => ({ layer, index, x: quotient(layer.macs, bytesOf(layer)), y: rateOf(layer) }))
    .filter((point) => point.x > 0 && point.y > 0);
  if (!points.length) return faint("This needs each layer's MACs, bytes and time. For a vendor's report, --model adds the MACs.");
  // The roof is the device's where it is stated, or implied by the layers' floors, and else the best that was reached.
  const floored = points.every(({ layer }) => layer.floor_us > 0), key = floored ? "floor_us" : "time_us";
  // A method that saves multiplications has a lower floor, and its layers may lie above the roof of the rest.
  const rates = points.map(({ layer }) => layer.macs / layer[key]).sort((a, b) => a - b);
  const peak = (report.peak_macs_per_us ?? rates.at(floored ? rates.length >> 1 : -1)) / 1e3;
  const bandwidth = (report.peak_bytes_per_us ?? most(report.layers.map((layer) => quotient(bytesOf(layer), layer[key])))) / 1e3;
  const x = logAxis(points.map((point) => point.x), CHART.left, CHART.right);
  const y = logAxis([peak, ...points.map((point) => point.y)], CHART.bottom, CHART.top);
  const within = (value) => Math.min(Math.max(value, x.low), x.high);
  const roof = [within(y.low / bandwidth), within(peak / bandwidth), x.high]
    .map((at) => `${x.place(at)},${y.place(Math.min(peak, at * bandwidth))}`);
  const longest = most(points.map(({ layer }) => layer.time_us));
  return svg("svg", { class: "roofline", viewBox: CHART.box },
    x.ticks.map((value) => xTick(x.place(value), CHART.top, CHART.bottom, asCount(value))),
    y.ticks.map((value) => yTick(y.place(value), CHART.left, CHART.right, asCount(value))),
    svg("polyline", { class: "roof", points: roof.join(" ") }),
    points.map((point) => mark("circle", report, point.index,
      { cx: x.place(point.x), cy: y.place(point.y), r: 2 + 7 * Math.sqrt(point.layer.time_us / longest) })),
    caption(`GMAC/s against MACs per byte; ${floored || report.peak_macs_per_us ? "roof" : "best reached"}: ` +
      `${asCount(peak)} GMAC/s, ${asCount(bandwidth)} GB/s`));
}

function memory(report) {
  const live = report.layers.some((layer) => layer.live_bytes > 0);
  const sizeOf = live ? (layer) => layer.live_bytes : bytesOf;
  const { items, end, format } = spans(report), peak = most(report.layers.map(sizeOf));
  if (!(peak > 0)) return faint("This report states no sizes.");
  const x = (value) => CHART.left + (value / end) * (CHART.right - CHART.left);
  const y = (value) => CHART.bottom - (value / peak) * (CHART.bottom - CHART.top);
  return svg("svg", { class: "memory", viewBox: CHART.box },
    ticks(end).map((value) => xTick(x(value), CHART.top, CHART.bottom, format(value))),
    ticks(peak).map((value) => yTick(y(value), CHART.left, CHART.right, asBytes(value))),
    items.filter(({ layer }) => sizeOf(layer) > 0).map(({ layer, index, start, length }) => mark("rect", report, index,
      { x: x(start), y: y(sizeOf(layer)), width: x(length) - CHART.left + 0.3, height: CHART.bottom - y(sizeOf(layer)) })),
    caption(`${live ? "Working memory in use" : "Bytes that each layer reads and writes"}; peak ${asBytes(peak)}`));
}

const charts = (report, suffix = "") => html("div", { class: "pair" },
  section("Roofline" + suffix, roofline(report)), section("Memory over time" + suffix, memory(report)));

// A column is [title, value of a row, format of a number]. Those in which nothing is known are left out.
function table(title, allColumns, rows, footers) {
  const columns = allColumns.filter(([, get]) => rows.some((row) => get(row) != null));
  const state = { column: null, direction: 1, filter: () => true };
  const largestShare = most(rows.map((row) => row.share));
  const line = (row, blank) => html("tr", { title: row.hint, mouseenter: row.point, mouseleave: row.point },
    columns.map(([heading, get, format]) => {
      const text = (format ? format(get(row), row) : get(row)) ?? blank;
      if (heading === "Share" && row.share > 0)
        return html("td", { class: "number share", style: `--part: ${(100 * row.share) / largestShare}%` }, text);
      return html("td", { class: format ? "number" : get(row) === row.verdict ? row.verdict : null }, text);
    }));
  const order = (a, b) => {
    const [x, y] = [a, b].map(state.column[1]);
    if (x == null || y == null) return (x == null) - (y == null);
    return state.direction * (state.column[2] ? x - y : x.localeCompare(y));
  };
  const draw = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    const shown = rows.filter((row) => {
      row.words ??= [row.hint, ...columns.map(([, get, format]) => (format ? "" : get(row)))].join(" ").toLowerCase();
      return state.filter(row) && words.every((word) => row.words.includes(word));
    });
    if (state.column) shown.sort(order);
    body.replaceChildren(...shown.slice(0, MOST_ROWS).map((row) => line(row, "\u2013")));
    count.textContent = `${Math.min(shown.length, MOST_ROWS)} of ${rows.length} rows`;
  };
  const sortBy = (column) => (event) => {
    state.direction = state.column === column ? -state.direction : column[2] ? -1 : 1;
    state.column = column;
    for (const head of heads) head.removeAttribute("aria-sort");
    event.currentTarget.setAttribute("aria-sort", state.direction > 0 ? "ascending" : "descending");
    draw();
  };
  const heads = columns.map((column) =>
    html("th", { class: column[2] ? "number" : null, click: sortBy(column) }, html("button", {}, column[0])));
  const search = html("input", { type: "search", placeholder: "Search names, operators and kernels", "aria-label": "Search", input: draw });
  const body = html("tbody", {}), count = html("span", { class: "faint" });
  draw();
  const node = section(title, search, count, html("div", { class: "scroll" },
    html("table", {}, html("thead", {}, html("tr", {}, heads)), body, html("tfoot", {}, footers.map((row) => line(row, ""))))));
  const keep = (filter) => {
    state.filter = filter;
    draw();
  };
  const reveal = (filter) => {
    search.value = "";
    keep(filter);
    count.append(" ", html("button", { click: () => keep(() => true) }, "show all"));
    node.scrollIntoView({ block: "nearest" });
  };
  return { node, keep, reveal };
}

function reportPage(report) {
  const layersUs = sum(report.layers.map((layer) => layer.time_us));
  const whole = report.source === "measured" ? report.total_us : Math.max(report.total_us ?? 0, layersUs);
  const point = (index) => (event) => {
    for (const mark of report.marks ?? []) mark.shape.classList.toggle("pointed", mark.index === index && event.type === "mouseenter");
  };
  const rows = report.layers.map((layer, index) => ({
    ...layer, index, share: quotient(layer.time_us, whole / 100), point: point(index), hint: [layer.name, ...layer.origin].join("\n"),
  }));
  const unlessAlike = (key) => (rows.length > 1 && rows.every((row) => row[key] === rows[0][key]) ? () => null : (row) => row[key]);
  const footers = [{ name: "Remainder", time_us: report.remainder_us, hint: report.remainder }, { name: "Total", time_us: report.total_us }];
  const layers = table("Layers", [
    ["#", (row) => row.index, asFixed(0)], ["Layer", nameOf], ["Op", (row) => row.op], ["Unit", unlessAlike("unit")],
    ["Kernel", (row) => row.kernel], ["Type", unlessAlike("precision")], ["Output", (row) => row.shape],
    ["MACs", (row) => row.macs, asCount], ["Operations", (row) => (known(report.macs) ? null : row.ops), asCount],
    ["Bytes", bytesOf, asBytes], ["Cycles", (row) => (layersUs ? null : row.cycles), asCount],
    ["Time", (row) => row.time_us, (us, row) => asTime(us) ?? (row.unit === "cpu" ? "not costed" : null)],
    ["Floor", (row) => row.floor_us, asTime], ["Share", (row) => row.share, asFixed(1, "%")], ["GMAC/s", rateOf, asFixed(1)],
    ["Tuning", (row) => row.tuning_us, asTime], ["Reason", (row) => row.reason],
  ], rows, footers.filter((row) => known(row.time_us)));
  const error = known(report.error_percent) ? `; error ${report.error_percent.toFixed(1)}% on data left out of the fit` : "";
  const calibration = report.calibration && `${report.calibration.replace(/^on /, "Calibrated on ")}${error}.`;
  report.reveal = (index) => layers.reveal((row) => row.index === index);
  return [
    html("h1", { title: report.model }, titleOf(report)), faint(subtitleOf(report)),
    figures([["per run", asTime(report.total_us)], ["p90", report.runs >= 10 ? asTime(report.latency.p90_us) : null], ["fps", asFixed(1)(report.fps)],
      ["layers", String(rows.length)], ["MACs", asCount(report.macs)], ["operations", asCount(report.ops)],
      ["parameters", asCount(report.parameters)], ["peak memory", asBytes(report.peak_memory_bytes)],
      ["power", asFixed(2, " W")(report.power_w)], ["tuning", asTime(report.tuning_us)]]),
    [calibration, ...report.notes].filter(Boolean).map((note) => faint(prose(note))),
    findings(report, (chosen) => layers.keep((row) => !chosen || chosen.has(row.index))),
    section("Timeline", timeline(report)), charts(report), layers.node,
  ];
}

function comparisonPage(data) {
  const sides = ["a", "b"], label = (side) => side.toUpperCase();
  const listed = (group, side, key) => group[side].layers.map((index) => data[side].layers[index][key] ?? "?");
  const rows = [...data.groups, ...data.unmatched].map((group) => ({
    ...group, hint: sides.flatMap((side) => listed(group, side, "name")).join("\n"),
    verdict: !group.a.layers.length ? "only in B" : !group.b.layers.length ? "only in A" : group.verdict,
  }));
  const groups = table("Layer beside layer", [
    ["Layer", (row) => row.name],
    ...sides.map((side) => [`In ${label(side)}`, (row) => listed(row, side, "op").join(", ") || null]),
    ...sides.map((side) => [label(side), (row) => row[side].time_us, asTime]),
    ["Change", (row) => row.change_us, asTime], ["B/A", (row) => row.ratio, asFixed(2)], ["B is", (row) => row.verdict],
  ], rows, [data.total]);
  for (const side of sides) data[side].reveal = (index) => groups.reveal((row) => row[side].layers.includes(index));
  const timesOf = (side) => sum(data[side].layers.map((layer) => layer.time_us));
  const end = sides.every(timesOf) ? most(sides.map(timesOf)) : 0;
  return [
    html("h1", {}, "Comparison"), sides.map((side) => faint(`${label(side)}: ${joined([data[side].model, subtitleOf(data[side])])}`)),
    figures([...sides.map((side) => [label(side), asTime(data[side].total_us)]),
      [joined(["B/A", data.total.verdict]), asFixed(2, "\u00d7")(data.total.ratio)],
      ...sides.map((side) => [`layers of ${label(side)} matched`, `${data.matched[side].layers} of ${data.matched[side].of_layers}`])]),
    sides.map((side) => findings(data[side],
      (chosen) => groups.keep((row) => !chosen || row[side].layers.some((index) => chosen.has(index))), `Findings in ${label(side)}`)),
    sides.map((side) => section(`Timeline of ${label(side)}`, timeline(data[side], end))),
    sides.map((side) => charts(data[side], ` of ${label(side)}`)), groups.node,
  ];
}

const data = JSON.parse(document.getElementById("data").textContent);
document.title = `${data.groups ? "Comparison" : titleOf(data)} \u2013 Lamina`;
fill(document.querySelector("main"), {}, data.groups ? comparisonPage(data) : [data, ...data.other_series].flatMap(reportPage));
