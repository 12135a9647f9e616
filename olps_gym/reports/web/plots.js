// From a chart's data to Plotly's traces and layout.

const escaped = (text) => text.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");

function unpacked({dtype, bdata}) {
  const bytes = Uint8Array.from(atob(bdata), (character) => character.charCodeAt(0));
  return Array.from(new (dtype === "f4" ? Float32Array : Float64Array)(bytes.buffer));
}

function opened(chart) {
  const lines = chart.lines.map((line) => ({...line, y: unpacked(line.y), band: line.band?.map(unpacked)}));
  return {...chart, x: DATA.axes[chart.x], lines};
}

function written(value, unit) {
  if (Number.isNaN(value)) return "–";
  if (unit === "percent") return `${(100 * value).toFixed(2).replace(/^-(0\.00)$/, "$1")}%`;
  if (unit === "whole") return String(value);
  if (unit !== "money") return value.toFixed(3);
  // Seven digits are all that the page holds.
  if (value >= 1e7) return `$${value.toPrecision(6)}`;
  const digits = value < 1e5 ? 2 : 0;
  return `$${value.toLocaleString("en-US", {minimumFractionDigits: digits, maximumFractionDigits: digits})}`;
}

// Of many assets, a picture can tell only the largest apart. The keys still name them all.
function stackedLines({lines, x}) {
  if (lines.length <= DATA.mostStacked + 1) return lines;
  const rest = lines.slice(DATA.mostStacked);
  const y = x.map((_, k) => rest.reduce((sum, line) => sum + line.y[k], 0));
  return [...lines.slice(0, DATA.mostStacked), {...rest[0], name: `${rest.length} others`, y}];
}

function areas(chart) {
  const side = (line, sign) => ({
    x: chart.x,
    y: line.y.map((weight) => (sign * weight > 0 ? weight : 0)),
    name: escaped(line.name),
    stackgroup: String(sign),
    fillcolor: line.colour,
    line: {width: 0, shape: "vh"},
    showlegend: sign > 0,
    hoverinfo: "none",
  });
  return stackedLines(chart).flatMap((line) =>
    line.y.some((weight) => weight < 0) ? [side(line, 1), side(line, -1)] : [side(line, 1)]);
}

function curves(chart, lines) {
  const x = chart.x_unit === "category" ? chart.x.map(escaped) : chart.x;
  const bands = lines.filter((line) => line.band).flatMap((line) =>
    line.band.map((y, upper) => ({
      x, y, mode: "lines", line: {width: 0}, fill: upper ? "tonexty" : "none",
      fillcolor: `${line.colour}26`, hoverinfo: "skip", showlegend: false,
    })));
  // A label of more agents than this would be taller than the chart; the keys read them all.
  const labelled = lines.length <= 14;
  return [...bands, ...lines.map((line) => ({
    x,
    y: line.y,
    name: escaped(line.name),
    mode: x.length < 30 ? "lines+markers" : "lines",
    line: {color: line.colour, width: 1.7, dash: line.dashes.map((n) => `${1.6 * n}px`).join(",") || "solid"},
    ...(labelled ? {text: line.y.map((value) => written(value, chart.y_unit)), hovertemplate: "%{text}"} : {hoverinfo: "none"}),
  }))];
}

const traces = (chart, lines) => (chart.stacked ? areas(chart) : curves(chart, lines));

function moneyAxis(lines) {
  const logs = lines.flatMap((line) => line.y).filter((value) => value > 0).map(Math.log10);
  const [low, high] = [Math.min, Math.max].map((pick) => logs.reduce((a, b) => pick(a, b), 3));
  if (high - low < 1) return {type: "log", tickformat: "$,.0f", dtick: `L${roundStep(10 ** high - 10 ** low)}`};
  const labels = low > -3 && high < 7 ? {tickformat: "$,~r"} : {tickprefix: "$", exponentformat: "e"};
  return {type: "log", minorloglabels: "complete", ...labels};
}

function roundStep(span) {
  const least = Math.max(span / 7, 1);
  const decade = 10 ** Math.floor(Math.log10(least));
  return decade * [1, 2, 5, 10].find((digit) => digit * decade >= least);
}

function layout(chart, lines, zoomable) {
  const axis = (title, unit) => ({
    title: {text: escaped(title)},
    automargin: true,
    fixedrange: !zoomable,
    ...({percent: {tickformat: ".3~p"}, category: {type: "category"}, whole: {tickformat: "d"}}[unit]),
  });
  const intraday = chart.dated && chart.x.some((close) => close.length > 10);
  return {
    margin: {l: 10, r: 14, t: 10, b: 10},
    font: {family: "system-ui, sans-serif", size: 12},
    showlegend: false,
    hovermode: "x unified",
    hoverlabel: {namelength: 30},
    dragmode: zoomable ? "zoom" : false,
    xaxis: {
      ...axis(chart.x_label, chart.x_unit),
      ...(chart.dated && {type: "date", hoverformat: intraday ? "%Y-%m-%d %H:%M" : "%Y-%m-%d"}),
    },
    yaxis: {
      ...axis(chart.y_label, chart.y_unit),
      ...(chart.y_unit === "money" && moneyAxis(lines)),
      ...(chart.y_unit === "whole" && {dtick: Math.ceil(chart.y_range[0] / 12)}),
      ...(chart.y_range && {range: [...chart.y_range]}),
    },
  };
}

// A saved picture stands alone, so it gets the title, the terms and a legend.
function save(chart, lines, format) {
  const count = chart.stacked ? stackedLines(chart).length : lines.length;
  const note = escaped(chart.note).replace(/(.{100,}?[;,]) /g, "$1<br>");
  const alone = {
    ...layout(chart, lines, false),
    title: {text: escaped(chart.title), subtitle: {text: note}},
    showlegend: true,
    legend: {itemwidth: 40, traceorder: "normal"},
    margin: {l: 20, r: 20, t: 110, b: 20},
  };
  const size = {width: 1100, height: Math.max(560, 200 + 19.5 * count), scale: format === "png" ? 2 : 1};
  const filename = chart.title.toLowerCase().replace(/[^a-z0-9]+/g, "-");
  return Plotly.downloadImage({data: traces(chart, lines), layout: alone}, {format, filename, ...size});
}
