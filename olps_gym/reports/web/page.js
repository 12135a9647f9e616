// The page's behaviour: one ranking at a time, and charts that can be read, thinned out and saved.

const PRINT_WIDTH = 680;
const hidden = new Set(); // agents that the reader switched off, in every chart and ranking
const zoomable = () => matchMedia("(min-width: 761px) and (pointer: fine)").matches;
const copyOf = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);
let shown = [];

class Figure {
  constructor(place, panels) {
    this.element = place.appendChild(copyOf("chart"));
    this.plot = this.part(".plot");
    const choice = this.part("select");
    choice.hidden = panels.length < 2;
    choice.append(...panels.map((panel) => new Option(panel.title)));
    choice.onchange = () => this.open(panels[choice.selectedIndex]);
    for (const button of this.element.querySelectorAll("[data-format]")) {
      button.onclick = () => save(this.chart, this.visible(), button.dataset.format);
    }
    this.open(panels[0]);
    // A tap is a click that Plotly announces no hover for.
    for (const event of ["plotly_hover", "plotly_click"]) this.plot.on(event, ({points}) => this.read(points[0].pointIndex));
  }

  part(selector) {
    return this.element.querySelector(selector);
  }

  visible() {
    return this.chart.lines.filter((line) => this.chart.stacked || !hidden.has(line.name));
  }

  open(panel) {
    const chart = (this.chart = opened(panel));
    this.part("h3").textContent = chart.title;
    this.part("figcaption p").textContent = `${chart.note}.`;
    this.keys = chart.lines.map((line) => this.key(line));
    this.part(".keys").replaceChildren(...this.keys);

    const at = this.part(".at");
    at.parentElement.hidden = chart.x_unit !== "close";
    at.type = chart.dated ? "date" : "number";
    // The last close up to the end of the chosen day, or up to the chosen period.
    const reached = (close) => (chart.dated ? close.slice(0, 10) <= at.value : close <= Number(at.value));
    at.oninput = () => at.value && this.read(Math.max(chart.x.findLastIndex(reached), 0));
    this.draw();
    this.read(chart.x.length - 1);
  }

  key(line) {
    const key = copyOf("key");
    const stroke = {stroke: line.colour, "stroke-width": this.chart.stacked ? 12 : 2.5, "stroke-dasharray": line.dashes.map((n) => 1.6 * n).join(" ")};
    for (const [name, value] of Object.entries(stroke)) key.querySelector("line").setAttribute(name, value);
    key.querySelector("span").textContent = line.name;
    if (this.chart.stacked || this.chart.lines.length < 2) return key;
    key.title = "Click to hide or show. Double-click to show it alone, or all again.";
    key.onclick = () => redraw(() => hidden.delete(line.name) || hidden.add(line.name));
    key.ondblclick = () => redraw(() => {
      const alone = this.visible().every((other) => other === line) && !hidden.has(line.name);
      hidden.clear();
      for (const other of alone ? [] : this.chart.lines) if (other !== line) hidden.add(other.name);
    });
    return key;
  }

  draw(width) {
    const lines = this.visible();
    const size = width ? {width, height: 300} : {autosize: true};
    const config = {responsive: true, displayModeBar: false};
    Plotly.react(this.plot, traces(this.chart, lines), {...layout(this.chart, lines, zoomable()), ...size}, config);
    this.chart.lines.forEach((line, k) => this.keys[k].setAttribute("aria-pressed", lines.includes(line)));
  }

  read(row) {
    const {x, x_unit, x_label, y_unit, dated, lines, stacked} = this.chart;
    const where = x_unit === "percent" ? written(x[row], x_unit) : x[row];
    const many = stacked && lines.length > DATA.mostStacked + 1;
    this.part(".reading").textContent = `${dated ? "On" : `${x_label}:`} ${where}${many ? " (any asset not named below has no weight)" : ""}`;
    lines.forEach((line, k) => {
      const band = line.band && lines.length < 2 ? ` [${line.band.map((edge) => written(edge[row], y_unit)).join(", ")}]` : "";
      this.keys[k].querySelector("output").textContent = written(line.y[row], y_unit) + band;
      this.keys[k].hidden = many && k >= DATA.mostStacked && line.y[row] === 0;
    });
  }
}

function redraw(change) {
  change();
  for (const figure of shown) if (!figure.chart.stacked) figure.draw();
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
    const panels = DATA.rankings[chosen][place.dataset.kind];
    return panels.length ? [new Figure(place, panels)] : [];
  });
  if (asked >= 0) document.querySelector("nav")?.scrollIntoView();
}

addEventListener("hashchange", show);
addEventListener("beforeprint", () => shown.forEach((figure) => figure.draw(PRINT_WIDTH)));
addEventListener("afterprint", () => shown.forEach((figure) => figure.draw()));
show();
