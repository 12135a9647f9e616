// The page's behaviour: one ranking at a time, with charts to read, zoom and save.

const PRINT_WIDTH = 680;
const withMouse = matchMedia("(min-width: 761px) and (pointer: fine)");
const everyAgent = DATA.sections.flatMap((kinds) => Object.values(kinds).flat())
  .flatMap((chart) => (chart.stacked ? [] : chart.lines.map((line) => line.name)));
const hidden = new Set(); // agents that the reader switched off, in every chart and ranking
const copyOf = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);
let shown = [];

class Figure {
  zoom = {};

  constructor(place, panels) {
    this.element = place.appendChild(copyOf("chart"));
    this.plot = this.part(".plot");
    this.box = this.part(".at");
    this.box.oninput = () => {
      Plotly.Fx.unhover(this.plot);
      this.readBox();
    };
    const choice = this.part("select");
    choice.hidden = panels.length < 2;
    choice.append(...panels.map((panel) => new Option(panel.title)));
    choice.onchange = () => this.open(panels[choice.selectedIndex]);
    for (const button of this.element.querySelectorAll("[data-format]")) {
      button.onclick = () => save(this.chart, this.visible(), this.zoom, button.dataset.format);
    }
    this.open(panels[0]);
    // Plotly reports a tap as a click, without a hover.
    for (const event of ["plotly_hover", "plotly_click"]) {
      this.plot.on(event, ({points: [point]}) => this.readRow(point.customdata ?? point.pointIndex));
    }
    this.plot.on("plotly_relayout", (changes) => this.zoomed(Object.keys(changes)));
  }

  part(selector) {
    return this.element.querySelector(selector);
  }

  // A chart that has none of the chosen agents shows all of its own, so that it is never blank.
  visible() {
    const chosen = this.chart.lines.filter((line) => !hidden.has(line.name));
    return this.chart.stacked || !chosen.length ? this.chart.lines : chosen;
  }

  // Another panel over time keeps the chosen date and the zoomed dates.
  open(panel) {
    const chart = (this.chart = opened(panel));
    const overTime = chart.x_unit === "close";
    this.part("h3").textContent = chart.title;
    this.part("figcaption p").textContent = `${chart.note}.`;
    this.switchable = !chart.stacked && chart.lines.length > 1;
    this.keys = chart.lines.map((line) => this.key(line));
    this.part(".keys").replaceChildren(...this.keys);
    this.box.parentElement.hidden = !overTime;
    this.box.type = chart.intraday ? "datetime-local" : chart.dated ? "date" : "number";
    this.box.step = chart.intraday ? "any" : 1;
    this.zoom = overTime ? {x: this.zoom.x} : {};
    this.draw();
    if (overTime && this.box.value) this.readBox();
    else this.readRow(chart.x.length - 1);
  }

  key(line) {
    const key = copyOf("key");
    const stroke = {stroke: line.colour, "stroke-width": this.chart.stacked ? 12 : 2.5, "stroke-dasharray": line.dashes.map((n) => 1.6 * n).join(" ")};
    for (const [name, value] of Object.entries(stroke)) key.querySelector("line").setAttribute(name, value);
    key.querySelector("span").textContent = line.name;
    key.disabled = !this.switchable;
    key.onclick = () => choose(() => hidden.delete(line.name) || hidden.add(line.name));
    key.ondblclick = () => choose(() => {
      const wasAlone = this.visible().every((other) => other === line);
      hidden.clear();
      for (const name of wasAlone ? [] : everyAgent) if (name !== line.name) hidden.add(name);
    });
    return key;
  }

  draw(width) {
    const lines = this.visible();
    const {data, layout} = plotted(this.chart, lines, this.zoom, withMouse.matches);
    const size = width ? {width, height: 300} : {autosize: true};
    Plotly.react(this.plot, data, {...layout, ...size}, {responsive: true, displayModeBar: false, doubleClick: "autosize"});
    this.chart.lines.forEach((line, k) => this.keys[k].setAttribute("aria-pressed", lines.includes(line)));
    const verb = withMouse.matches ? "click" : "tap";
    const hint = `To hide or show a line, ${verb} its key. Double-${verb} to show it alone, or all again.`;
    this.part(".hint").textContent = this.switchable ? hint : "";
  }

  // Remember a zoom, and draw again so that the y axis and its labels fit it.
  zoomed(changes) {
    const changed = ["x", "y"].filter((axis) => changes.some((name) => name.startsWith(`${axis}axis.`)));
    for (const axis of changed) {
      const {autorange, range} = this.plot.layout[`${axis}axis`];
      this.zoom[axis] = autorange ? undefined : [...range];
    }
    if (changed.length) this.draw();
  }

  // A close as the box holds it: a number, a day, or a day and time.
  inBox(close) {
    const {dated, intraday} = this.chart;
    if (!dated) return String(close);
    return intraday ? dateOf(milliseconds(close)).replace(/(:00)?\.000$/, "") : close.slice(0, 10);
  }

  readRow(row) {
    const {x, x_unit} = this.chart;
    if (x_unit === "steps") return this.read(row, x[row].toLocaleString("en-US"));
    if (x_unit !== "close") return this.read(row, x_unit === "percent" ? written(x[row], x_unit) : x[row]);
    this.box.value = this.inBox(x[row]);
    this.read(row, this.inBox(x[row]));
  }

  // Weights are those of the period that contains the date. Other values are the latest up to it.
  readBox() {
    const {chart, box} = this;
    const at = (close) => position(chart, this.inBox(close));
    const chosen = box.value ? position(chart, box.value) : NaN;
    if (!(chosen >= at(startOf(chart, 0)) && chosen <= at(chart.x.at(-1)))) return this.read(null);
    const row = chart.stacked
      ? chart.x.findIndex((close) => at(close) >= chosen)
      : chart.x.findLastIndex((close) => at(close) <= chosen);
    this.read(row, this.inBox(box.value));
  }

  // Show a row's values in the keys, or none if the row is null.
  read(row, where) {
    const {y_unit, lines, stacked} = this.chart;
    const many = stacked && lines.length > DATA.mostStacked + 1;
    const rest = many && row !== null ? " (any asset not named below has no weight)" : "";
    this.part(".reading").textContent = this.caption(row, where) + rest;
    lines.forEach((line, k) => {
      const value = (values) => written(values[row] ?? NaN, y_unit);
      const band = line.band && lines.length < 2 ? ` [${line.band.map(value).join(", ")}]` : "";
      this.keys[k].querySelector("output").textContent = value(line.y) + band;
      this.keys[k].hidden = many && k >= DATA.mostStacked && !line.y[row] && !line.short?.[row];
    });
  }

  caption(row, where) {
    const {x, x_unit, x_label, dated, stacked, averaged} = this.chart;
    const span = (first, last) => `from ${this.inBox(startOf(this.chart, first))} to ${this.inBox(x[last])}`;
    if (row === null) return `Choose a ${x_label.toLowerCase()} ${span(0, x.length - 1)}`;
    const opening = `${dated ? "On" : `${x_label}:`} ${where}`;
    if (averaged) return `${opening}, the mean of the block ${span(row, row)}`;
    if (x_unit !== "close" || where === this.inBox(x[row])) return opening;
    return stacked ? `${opening}, in the period ${span(row, row)}` : `${opening}, as of ${this.inBox(x[row])}`;
  }
}

// After a change of the chosen agents, each chart keeps its dates and fits its y axis to them.
function choose(change) {
  change();
  for (const figure of shown.filter((each) => each.switchable)) {
    delete figure.zoom.y;
    figure.draw();
  }
}

// Only the chosen ranking is drawn, so a large study opens as fast as a small one.
function show() {
  const sections = [...document.querySelectorAll("section")];
  const asked = sections.findIndex((section) => `#${section.id}` === location.hash);
  const chosen = Math.max(asked, 0);
  for (const figure of shown) {
    Plotly.purge(figure.plot);
    figure.element.remove();
  }
  document.querySelectorAll("nav a").forEach((link, k) => link.toggleAttribute("aria-current", k === chosen));
  sections.forEach((section, k) => (section.hidden = k !== chosen));
  shown = [...(sections[chosen]?.querySelectorAll("[data-kind]") ?? [])].flatMap((place) => {
    const panels = DATA.sections[chosen][place.dataset.kind];
    return panels.length ? [new Figure(place, panels)] : [];
  });
  if (asked >= 0) document.querySelector("nav")?.scrollIntoView();
}

addEventListener("hashchange", show);
withMouse.addEventListener("change", () => shown.forEach((figure) => figure.draw()));
addEventListener("beforeprint", () => shown.forEach((figure) => figure.draw(PRINT_WIDTH)));
addEventListener("afterprint", () => shown.forEach((figure) => figure.draw()));
show();
