// The page's state: the filter, and the row that the charts are about.

const TONES = { failed: "bad", slower: "bad", "not comparable": "bad", gone: "doubt", unsure: "doubt", faster: "good" };
const column = (title, key, more) => ({ title, value: (item) => item[key], ...more });

const count = (value) => Math.round(value).toLocaleString("en");
const figure = (value, verdict) => (verdict.clock === "counts" ? count(value) : seconds(value));

const VERDICT_COLUMNS = [
  column("verdict", "verdict", { tone: (verdict) => TONES[verdict.verdict] }),
  column("row", "name"),
  column("clock", "clock"),
  column("old", "old", { text: figure }),
  column("new", "new", { text: figure }),
  column("change", "change", { text: percent, tone: (verdict) => TONES[verdict.verdict] }),
  column("interval", "low", { text: (low, verdict) => `${percent(low)} to ${percent(verdict.high)}` }),
  column("note", "note"),
];
const FAILED_COLUMNS = [column("row", "name"), column("status", "status", { tone: () => "bad" }), column("cause", "cause")];
const WINNER_COLUMNS = [
  column("kernel", "kernel"),
  column("device", "device"),
  column("fastest", "winner"),
  column("next", "runner_up"),
  column("wins", "wins", { text: (wins, winner) => `${wins} of ${winner.cases}` }),
  column("lead", "lead", { text: (lead, winner) => (winner.is_tie ? "tie" : ratio(lead)) }),
  column("speed-up", "speedup", { text: ratio }),
];
const perSecond = (key) => (row) => (row[key] ? row[key] / row.time / 1e9 : null);
const changeText = (change, { verdict, clock }) => (verdict.clock === clock ? "" : `${verdict.clock} `) + percent(change);
const ROW_COLUMNS = [
  column("case", "case"),
  column("device", "device"),
  column("implementation", "implementation"),
  column("time", "time", { text: seconds }),
  column("±", "spread", { text: (spread) => `${(100 * spread).toFixed(1)}%` }),
  { title: "wall", value: (row) => (row.clock === "device" ? row.wall : null), text: seconds },
  column("wall p99", "p99", { text: seconds }),
  column("speed-up", "speedup", { text: (speedup, row) => (row.tie ? "tie" : ratio(speedup)) }),
  column("instructions", "instructions", { text: count }),
  column("peak MB", "peak_memory", { text: (bytes) => threeDigits(bytes / 1e6) }),
  { title: "GB/s", value: perSecond("bytes"), text: threeDigits },
  { title: "GFLOP/s", value: perSecond("flops"), text: threeDigits },
  column("error", "error", { text: errorText, blank: "unchecked" }),
  { title: "change", value: (row) => row.verdict?.change, text: changeText, tone: (row) => TONES[row.verdict?.verdict] },
  { title: "note", value: (row) => row.notes, tone: () => "hint" },
];

class Page {
  constructor(data) {
    this.data = data;
    this.named = new Map(data.rows.map((row) => [row.name, row]));
    this.forgetWishes();
    for (const verdict of data.verdicts.toReversed()) {
      if (this.named.has(verdict.name)) this.named.get(verdict.name).verdict = verdict;
    }
    const isMixed = distinct(data.rows.map((row) => row.run)).length > 1;
    for (const row of data.rows) {
      row.notes = [...row.warnings, ...(isMixed ? [`from ${data.runs[row.run].label}`] : [])].join("; ");
      const words = [row.name, row.kernel, row.case, seriesOf(row), ...row.dtypes.slice(0, 1), row.verdict?.verdict ?? ""];
      row.words = words.join(" ").toLowerCase();
    }
    this.addTables();
    this.addFilters();
    this.showEnvironment();
    this.filter();
  }

  forgetWishes() {
    this.wishes = { size: null, clock: null, fixed: new Map() };
  }

  addTables() {
    const choose = (row) => {
      this.wishes.fixed.clear();
      this.choose(row);
      byId("sweep").scrollIntoView({ behavior: "smooth" });
    };
    const noRace = "No case here has two implementations that were timed the same way.";
    this.tables = {
      verdicts: new Table("verdicts", VERDICT_COLUMNS, { page: 10, choose, rowOf: (v) => this.named.get(v.name) }),
      winners: new Table("winners", WINNER_COLUMNS, { page: 12, empty: noRace, choose, rowOf: (s) => this.named.get(s.row) }),
      failed: new Table("failed", FAILED_COLUMNS, { page: 10 }),
      rows: new Table("rows", ROW_COLUMNS, { page: 50, empty: "No row matches the filter.", choose, rowOf: (row) => row }),
    };
    byId("headline").className = TONES[this.data.verdicts[0]?.verdict] ?? "";
    const say = (className) => (text) => element("p", { className }, text);
    byId("notes").append(...this.data.failures.map(say("bad")), ...this.data.notes.map(say("doubt")));
  }

  addFilters() {
    const devices = distinct(this.data.rows.map((row) => row.device));
    byId("device").append(new Option("all devices", ""), ...devices.map((name) => new Option(name, name)));
    byId("device").hidden = devices.length < 2;
    byId("device").onchange = byId("filter").oninput = () => this.filter();
  }

  showEnvironment() {
    for (const facts of this.data.environments) {
      const pairs = Object.entries(facts).flatMap(([key, value]) => [element("dt", {}, key), element("dd", {}, value)]);
      byId("environments").append(element("dl", {}, ...pairs));
    }
    const columns = [column("run", "label"), column("date", "date"), column("commit", "commit")];
    new Table("runs", columns, { page: 12 }).show(this.data.runs);
  }

  filter() {
    const words = byId("filter").value.toLowerCase().split(/\s+/);
    const device = byId("device").value;
    const matches = (text) => words.every((word) => text.includes(word));
    this.rows = this.data.rows.filter((row) => (!device || row.device === device) && matches(row.words));
    const kept = new Set(this.rows);
    const isKept = ({ name, verdict }) =>
      (this.named.has(name) ? kept.has(this.named.get(name)) : matches(`${name} ${verdict}`.toLowerCase()));
    const verdicts = this.data.verdicts.filter((v) => (v.verdict in TONES || v.note) && isKept(v));
    const kernels = new Set(this.rows.map((row) => `${row.kernel} ${row.device}`));
    const winners = this.data.winners.filter((s) => kernels.has(`${s.kernel} ${s.device}`));
    this.tables.verdicts.show(verdicts);
    this.tables.winners.show(winners);
    this.tables.rows.show(this.rows);
    const failed = this.data.failed_rows.filter(
      (row) => (!device || row.device === device) && matches(`${row.name} ${row.status} failed`.toLowerCase()));
    this.tables.failed.show(failed);
    byId("failed").closest("section").hidden = !failed.length;
    const regressed = verdicts.filter((v) => v.verdict === "slower").map((v) => this.named.get(v.name));
    const richest = [...groupBy(this.rows, (row) => row.kernel).values()].sort((a, b) => b.length - a.length)[0];
    this.choose([this.chosen, ...regressed].find((row) => kept.has(row)) ?? (richest && longestOf(richest)));
  }

  choose(row) {
    if (row?.kernel !== this.chosen?.kernel) this.forgetWishes();
    this.chosen = row;
    Object.values(this.tables).forEach((table) => table.mark(row));
    this.drawSoon();
  }

  // After the tables have been painted, and once however fast the reader types.
  drawSoon() {
    document.body.ariaBusy = "true";
    clearTimeout(this.pending);
    this.pending = setTimeout(async () => {
      await plotlyLoaded;
      this.drawCharts();
      document.body.ariaBusy = "false";
    }, 40);
  }

  drawCharts() {
    const { chosen } = this;
    document.querySelectorAll(".charts").forEach((charts) => { charts.style.display = chosen ? "" : "none"; });
    byId("case-title").textContent = chosen?.case ?? "";
    byId("controls").replaceChildren();
    if (!chosen) return;
    // A target row repeats another, so it is drawn only when nothing else would be.
    const drawn = this.rows.filter((row) => !row.is_target || (chosen.is_target && row.kernel === chosen.kernel));
    const ofKernel = drawn.filter((row) => row.kernel === chosen.kernel);
    const names = distinct(this.data.rows.filter((row) => row.kernel === chosen.kernel).map((row) => row.implementation));
    names.sort((a, b) => a.includes("target=") - b.includes("target="));
    const colours = names.map((_, index) => colourAt(index));
    const colourOf = (row) => colours[names.indexOf(row.implementation)];
    const choose = (row) => this.choose(row);
    const sweep = new Sweep(ofKernel, chosen, this.wishes);
    this.showControls(sweep);
    sweep.draw(colourOf, choose);
    const peers = ofKernel.filter((row) => row.case === chosen.case).slice(0, MOST_PEERS);
    const shapes = asText(chosen.shapes);
    const traced = [chosen, ...peers].find((row) => row.device_time);
    document.querySelectorAll(".on-device").forEach((figure) => { figure.hidden = !traced; });
    drawSamples(peers, colourOf);
    drawErrors(ofKernel.filter((row) => asText(row.shapes) === shapes).slice(0, MOST_POINTS), colourOf, choose);
    if (traced) {
      drawClocks(peers, choose);
      showLaunches(traced);
    }
    drawHistory(peers, this.data.runs, colourOf);
    drawRoofline(drawn.filter((row) => row.device === chosen.device), choose);
  }

  showControls(sweep) {
    const add = (label, options, value, change) => {
      const onchange = ({ target }) => { change(target.value); this.drawSoon(); };
      const select = element("select", { onchange, ariaLabel: label }, ...options.map((o) => new Option(o, o)));
      select.value = value;
      byId("controls").append(element("label", {}, `${label} `, select));
    };
    const kernels = groupBy(this.rows, (row) => row.kernel);
    add("kernel", [...kernels.keys()].sort(inNaturalOrder), this.chosen.kernel, (name) => this.choose(longestOf(kernels.get(name))));
    if (sweep.sizes.length > 1) add("against", sweep.sizes, sweep.size, (size) => { this.wishes.size = size; });
    for (const [name, { value, options }] of sweep.fixed) {
      add(name, options, value, (wish) => this.wishes.fixed.set(name, wish));
    }
    if (sweep.hasTwoClocks) {
      add("clock", ["each row's own", "wall"], this.wishes.clock ?? "each row's own", (clock) => { this.wishes.clock = clock; });
    }
  }
}

function longestOf(rows) {
  const own = rows.filter((row) => !row.is_target);
  return (own.length ? own : rows).reduce((a, b) => (b.time > a.time ? b : a));
}

async function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// Plotly comes last in the file, so that the tables need not wait for it.
const plotlyLoaded = new Promise((resolve) => addEventListener("DOMContentLoaded", resolve));
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
let page;

function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  page?.drawSoon();
}

setTheme(prefersDark.matches);
prefersDark.onchange = () => setTheme(prefersDark.matches);
byId("theme").onclick = () => setTheme(document.documentElement.dataset.theme === "light");
unpack(byId("data").textContent).then((data) => { page = new Page(data); });
