// The timeline and the trend chart, for any page that has loaded Plotly.
// Times are milliseconds since the epoch, and are shown in the zone that setZone() was given.
// Plotly reads markup in its labels, so it is never given a tag's name or unit.
"use strict";

const Charts = (() => {
  const BLUE = "#1f5fa8", RED = "#c2352b", GREY = "#5a6878", RULE = "#e9edf1";
  const SHADE = "rgba(214,69,55,0.16)";
  const LANES = { faults: "#17222e", ntlstream: RED, blind: "#d99a1c", shifts: "#7a5ea8", pending: "#c9d2dc" };
  const BAND = "rgba(46,150,104,0.26)", INK = "#17222e";
  const MOST_POINTS = 2500;

  let timeZone = "UTC";
  // Swedish writes a time as 2026-03-02 06:00:00.
  const offsetAt = (ms) =>
    Date.parse(`${new Date(ms).toLocaleString("sv", { timeZone }).replace(" ", "T")}Z`) - Math.floor(ms / 1000) * 1000;

  // Plotly knows no zones: it takes a time's text as it is written. A chart keeps the offset that holds at its end,
  // or a line would double back in an hour that comes twice. If the clocks change within it, it names that offset.
  function clocks(view) {
    const offset = offsetAt(view[1]), hours = new Date(Math.abs(offset)).toISOString().slice(11, 16);
    const note = offset === offsetAt(view[0]) ? "" : `UTC${offset < 0 ? "−" : "+"}${hours}`;
    const stamp = (ms) => new Date(ms + offset).toISOString().slice(0, -1);
    return {
      stamp,
      instant(text) {
        const [day, clock = ""] = text.split(/[ T]/);
        const [h = 0, minutes = 0, seconds = 0] = clock.split(":").map(Number);
        return Date.parse(day) + ((h * 60 + minutes) * 60 + seconds) * 1000 - offset;
      },
      xaxis: (more) => axis({
        type: "date", range: view.map(stamp), hoverformat: `%Y-%m-%d %H:%M:%S ${note}`,
        title: { text: note, standoff: 0, font: { size: 10 } }, automargin: Boolean(note), ...more,
      }),
    };
  }

  const frame = (margin) => ({
    margin, showlegend: false, paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: "system-ui, 'Segoe UI', sans-serif", size: 11, color: GREY },
    hovermode: "x unified", hoverlabel: { bgcolor: "#fff", bordercolor: "#c9d2dc", font: { color: INK } },
  });
  const axis = (more) => ({ gridcolor: RULE, zeroline: false, fixedrange: true, ...more });
  const options = { displayModeBar: false, responsive: true, doubleClick: false, showTips: false };

  // One trace for all the spans, since thousands of Plotly shapes are slow.
  // The outline keeps the briefest one visible.
  function boxes(spans, view, [bottom, top], colour, yaxis) {
    const x = [], y = [], { stamp } = clocks(view);
    for (let i = 0; i < spans.length; i += 2) {
      if (spans[i + 1] < view[0] || spans[i] > view[1]) continue;
      const start = stamp(spans[i]), end = stamp(spans[i + 1]);
      x.push(start, start, end, end, start, null);
      y.push(bottom, top, top, bottom, bottom, null);
    }
    return {
      x, y, yaxis, mode: "lines", fill: "toself", fillcolor: colour, hoverinfo: "skip",
      line: { color: colour, width: 1, simplify: false },
    };
  }

  // What is in view, as at most MOST_POINTS steps that each keep their highest value.
  function peaks(time, values, view) {
    const after = (ms) => {
      const index = time.findIndex((t) => t > ms);
      return index < 0 ? time.length - 1 : index;
    };
    const first = Math.max(after(view[0]) - 1, 0), last = after(view[1]);
    const width = (view[1] - view[0]) / MOST_POINTS;
    const x = [], y = [], { stamp } = clocks(view);
    let since = -Infinity;
    for (let i = first; i <= last; i++) {
      const value = values[i], held = y.at(-1);
      const wideGap = value === null && (i === last || time[i + 1] - time[i] > width);
      if (time[i] - since >= width || wideGap) {
        x.push(stamp(since = time[i]));
        y.push(value);
      } else if (value !== null && (held === null || value > held)) {
        y[y.length - 1] = value;
      }
    }
    return { x, y };
  }

  // Normal scores lie near 1 and a fault's reach tens, so their axis is linear near 0 and logarithmic above.
  function scoreAxis(heights, level) {
    const top = Math.max(...heights, Math.asinh(level * 1.6)) * 1.05;
    const ticks = [0, 1, 3, 10, 30, 100, 300, 1e3, 1e4, 1e5, 1e6, 1e9];
    return {
      range: [Math.min(...heights, 0), top], tickvals: ticks.map(Math.asinh),
      ticktext: ticks.map((tick) => tick.toLocaleString("en")),
    };
  }

  // Charts that are stacked share their left margin, and so their time axis.
  const leftMargin = (element) => (element.clientWidth < 500 ? 58 : 112);

  const modelLines = (models = [], stamp) => models.map(([time]) => ({ type: "line", yref: "paper", y0: 0, y1: 1,
    x0: stamp(time), x1: stamp(time), line: { color: GREY, width: 1, dash: "dot" } }));

  function listen(element, handlers) {
    for (const [event, handler] of Object.entries(handlers)) {
      element.removeAllListeners(`plotly_${event}`);
      element.on(`plotly_${event}`, handler);
    }
  }
  const dragged = (element, shown, then) => (change) => {
    if ("xaxis.range[0]" in change || "xaxis.range[1]" in change) then(element.layout.xaxis.range.map(clocks(shown()).instant));
  };

  // data: {time, score, ddcl, level, regions, lanes: [{name, kind, spans}], models: [[time, version]]}.
  // onClick gets a time, and how far off a pointer may be. With onZoom, it is for the caller to bring finer data.
  // Returns zoom(view), which shows everything when given nothing. Call it again with new data.
  function timeline(element, data, onClick, { view: whole = [data.time[0], data.time.at(-1)], onZoom } = {}) {
    const lanesEnd = 0.06 * data.lanes.length;
    const step = (color) => ({ mode: "lines", line: { color, width: 1.2, shape: "hv" } });
    let shown;

    function zoom(view = whole) {
      const { stamp, xaxis } = clocks(shown = view), narrow = leftMargin(element) < 100;
      const score = peaks(data.time, data.score, view);
      const heights = score.y.map((value) => (value === null ? null : Math.asinh(value)));
      const level = Math.asinh(data.level);
      const traces = [
        boxes(data.regions, view, [-99, 99], SHADE, "y"),
        { ...step(BLUE), x: score.x, y: heights, customdata: score.y, name: "score",
          hovertemplate: "%{customdata}" },
        { ...step("#7a5ea8"), ...peaks(data.time, data.ddcl, view), yaxis: "y2", name: "DDCL" },
        ...data.lanes.map((lane, row) =>
          boxes(lane.spans, view, [row - 0.28, row + 0.28], LANES[lane.kind] ?? "#93a1b1", "y3")),
      ];
      return Plotly.react(element, traces, {
        ...frame({ l: leftMargin(element), r: 14, t: 2, b: 36 }),
        hoversubplots: "axis",
        xaxis: xaxis({ tickangle: 0, nticks: narrow ? 4 : 0, anchor: "y3", fixedrange: false }),
        yaxis: axis({ ...scoreAxis(heights, data.level), domain: [lanesEnd + 0.21, 1], title: { text: "Score" } }),
        yaxis2: axis({ domain: [lanesEnd + 0.03, lanesEnd + 0.17], nticks: 3, title: { text: "DDCL" } }),
        yaxis3: axis({
          domain: [0, lanesEnd], range: [data.lanes.length - 0.5, -0.5], ticklabelstandoff: 6,
          tickvals: data.lanes.map((_, row) => row), ticktext: data.lanes.map((lane) => (narrow ? lane.name.split(/[ ,]/)[0].slice(0, 9) : lane.name)),
        }),
        shapes: [{ type: "line", visible: data.level !== null, xref: "paper", x0: 0, x1: 1, y0: level, y1: level,
          line: { color: RED, width: 1.2, dash: "4px,3px" } }, ...modelLines(data.models, stamp)],
        annotations: (data.models ?? []).map(([time, version]) => ({ x: stamp(time), yref: "paper", y: 1, yanchor: "top", xanchor: "left",
          text: data.models.length > 6 || narrow ? " ▾ " : "new model", hovertext: `model ${version ?? "none"}`, showarrow: false })),
      }, options);
    }

    zoom();
    listen(element, {
      relayout: dragged(element, () => shown, onZoom ?? zoom),
      doubleclick: () => zoom(),
      click: (event) => onClick(clocks(shown).instant(event.points[0].x), (data.step ?? 0) + (shown[1] - shown[0]) / 200),
    });
    return zoom;
  }

  // The area between two lines, broken wherever they are.
  function band(x, low, high, colour, width) {
    const around = { x: [], y: [] };
    for (let first = 0, i = 0; i <= low.length; i++) {
      if (i < low.length && low[i] !== null) continue;
      const times = x.slice(first, i);
      around.x.push(...times, ...[...times].reverse(), null);
      around.y.push(...low.slice(first, i), ...high.slice(first, i).reverse(), null);
      first = i + 1;
    }
    return { ...around, mode: "lines", fill: "toself", fillcolor: colour, line: { color: colour, width }, hoverinfo: "skip" };
  }

  // One tag under a timeline, whose times it shares. data: {lowest, highest, expected_low, expected_high}.
  function history(element, data, { time, regions, models }, view, onZoom) {
    const { stamp, xaxis } = clocks(view), x = time.map(stamp), { lowest, highest } = data;
    const number = (value) => Number(value.toPrecision(9)).toLocaleString("en", { maximumFractionDigits: 12 });
    const between = (low, high) => (low === high ? number(low) : `${number(low)} to ${number(high)}`);
    const words = lowest.map((low, i) => (low === null ? "" : between(low, highest[i])
      + (data.expected_low[i] === null ? "" : `, expected ${between(data.expected_low[i], data.expected_high[i])}`)));
    const alone = lowest.map((low, i) => (low !== null && (lowest[i - 1] ?? null) === null && (lowest[i + 1] ?? null) === null ? 3 : 0));
    const drawn = Plotly.react(element, [
      boxes(regions, view, [0, 1], SHADE, "y2"),
      band(x, data.expected_low, data.expected_high, BAND, 1.5),
      { ...band(x, lowest, highest, "rgba(23,34,46,0.2)", 1), line: { color: "rgba(23,34,46,0.8)", width: 1 } },
      { x, y: highest, text: words, hovertemplate: "%{text}<extra></extra>", line: { width: 0, color: INK },
        ...(alone.some(Boolean) ? { mode: "markers", marker: { size: alone, color: INK, line: { width: 0 } } } : { mode: "lines" }) },
    ], {
      ...frame({ l: leftMargin(element), r: 14, t: 2, b: 34 }),
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // a finger has to scroll past these
      xaxis: xaxis({ fixedrange: false, tickangle: 0, nticks: leftMargin(element) < 100 ? 4 : 0 }),
      yaxis: axis({ nticks: 5, tickformat: ",.12~g" }),
      yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
      shapes: modelLines(models, stamp),
    }, options);
    listen(element, { relayout: dragged(element, () => view, onZoom) });
    return drawn;
  }

  // data: {time, value, low, high, mark: [time, value]}. `span` is shaded.
  // With `mean`, the band and the mark belong to that line, and the readings are drawn faintly.
  function trend(element, data, span) {
    const { stamp, xaxis } = clocks([data.time[0], data.time.at(-1)]), x = data.time.map(stamp);
    const curve = (y, color, name) =>
      ({ x, y, mode: "lines", line: { color, width: 1.3 }, hovertemplate: `${name}%{y:,.12~g}<extra></extra>` });
    return Plotly.react(element, [
      band(x, data.low, data.high, BAND, 1.5),
      ...(data.mean ? [curve(data.value, "#a9b4c0", "reading "), curve(data.mean, INK, "mean ")] : [curve(data.value, INK, "")]),
      { x: [stamp(data.mark[0])], y: [data.mark[1]], mode: "markers", hoverinfo: "skip", cliponaxis: false,
        marker: { color: RED, size: 9, line: { color: "#fff", width: 1.5 } } },
    ], {
      ...frame({ l: 8, r: 4, t: 4, b: 34 }),
      xaxis: xaxis({ nticks: 4, showgrid: false, tickangle: 0 }),
      yaxis: axis({ automargin: true, nticks: 5, tickformat: ",.12~g" }),
      shapes: [{ type: "rect", yref: "paper", y0: 0, y1: 1, x0: stamp(span[0]), x1: stamp(span[1]),
        fillcolor: "rgba(214,69,55,0.09)", line: { width: 1, color: SHADE }, layer: "below" }],
    }, options);
  }

  return { timeline, trend, history, setZone: (name) => { timeZone = name; }, remove: (element) => Plotly.purge(element) };
})();
