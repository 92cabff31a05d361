// The timeline and the trend chart, for any page that has loaded Plotly.
// Times are milliseconds since the epoch, and are shown in UTC.
// Plotly reads markup in its labels, so it is never given a tag's name or unit.
"use strict";

const Charts = (() => {
  const BLUE = "#1f5fa8", RED = "#c2352b", GREY = "#5a6878", RULE = "#e9edf1";
  const SHADE = "rgba(214,69,55,0.16)";
  const LANES = { faults: "#17222e", ntlstream: RED, blind: "#d99a1c" };
  const MOST_POINTS = 2500;

  // Plotly takes a number as local time, but text as it is written.
  const stamp = (ms) => new Date(ms).toISOString().slice(0, -1);
  const instant = (text) => {
    const [day, clock = ""] = text.split(/[ T]/);
    const [hours = 0, minutes = 0, seconds = 0] = clock.split(":").map(Number);
    return Date.parse(day) + ((hours * 60 + minutes) * 60 + seconds) * 1000;
  };

  const frame = (margin) => ({
    margin, showlegend: false, paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: "system-ui, 'Segoe UI', sans-serif", size: 11, color: GREY },
    hovermode: "x unified",
  });
  const axis = (more) => ({ gridcolor: RULE, zeroline: false, fixedrange: true, ...more });
  const clock = (view, more) => axis({
    type: "date", range: view.map(stamp), hoverformat: "%Y-%m-%d %H:%M:%S", ...more,
  });
  const options = { displayModeBar: false, responsive: true, doubleClick: false, showTips: false };

  // One trace for all the spans, since thousands of Plotly shapes are slow.
  // The outline keeps the briefest one visible.
  function boxes(spans, view, [bottom, top], colour, yaxis) {
    const x = [], y = [];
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
    const x = [], y = [];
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

  // data: {time, score, ddcl, level, regions, lanes: [{name, kind, spans}]}.
  // Returns zoom(view), which shows everything when given nothing. Call it again with new data.
  function timeline(element, data, onClick) {
    const whole = [data.time[0], data.time.at(-1)];
    const lanesEnd = 0.06 * data.lanes.length;
    const step = (color) => ({ mode: "lines", line: { color, width: 1.2, shape: "hv" } });

    function zoom(view = whole) {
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
        ...frame({ l: 112, r: 14, t: 2, b: 36 }),
        hoversubplots: "axis",
        xaxis: clock(view, { anchor: "y3", fixedrange: false }),
        yaxis: axis({ ...scoreAxis(heights, data.level), domain: [lanesEnd + 0.21, 1], title: { text: "Score" } }),
        yaxis2: axis({ domain: [lanesEnd + 0.03, lanesEnd + 0.17], nticks: 3, title: { text: "DDCL" } }),
        yaxis3: axis({
          domain: [0, lanesEnd], range: [data.lanes.length - 0.5, -0.5], ticklabelstandoff: 6,
          tickvals: data.lanes.map((_, row) => row), ticktext: data.lanes.map((lane) => lane.name),
        }),
        shapes: [{ type: "line", visible: data.level !== null, xref: "paper", x0: 0, x1: 1, y0: level, y1: level,
          line: { color: RED, width: 1.2, dash: "4px,3px" } }],
      }, options);
    }

    zoom();
    for (const event of ["relayout", "doubleclick", "click"]) element.removeAllListeners(`plotly_${event}`);
    element.on("plotly_relayout", (change) => {
      if ("xaxis.range[0]" in change || "xaxis.range[1]" in change) {
        zoom(element.layout.xaxis.range.map(instant));
      }
    });
    element.on("plotly_doubleclick", () => zoom());
    element.on("plotly_click", (event) => onClick(instant(event.points[0].x)));
    return zoom;
  }

  // data: {time, value, low, high, mark: [time, value]}. `span` is shaded.
  // With `mean`, the band and the mark belong to that line, and the readings are drawn faintly.
  function trend(element, data, span) {
    const x = data.time.map(stamp);
    const band = { x: [], y: [] };
    for (let first = 0, i = 0; i <= x.length; i++) {
      if (i < x.length && data.low[i] !== null) continue;
      const times = x.slice(first, i);
      band.x.push(...times, ...[...times].reverse(), null);
      band.y.push(...data.low.slice(first, i), ...data.high.slice(first, i).reverse(), null);
      first = i + 1;
    }
    const pale = "rgba(46,150,104,0.26)";
    const curve = (y, color, name) =>
      ({ x, y, mode: "lines", line: { color, width: 1.3 }, hovertemplate: `${name}%{y:,.12~g}<extra></extra>` });
    return Plotly.react(element, [
      { ...band, mode: "lines", fill: "toself", fillcolor: pale, line: { color: pale, width: 1.5 }, hoverinfo: "skip" },
      ...(data.mean ? [curve(data.value, "#a9b4c0", "reading "), curve(data.mean, "#17222e", "mean ")] : [curve(data.value, "#17222e", "")]),
      { x: [stamp(data.mark[0])], y: [data.mark[1]], mode: "markers", hoverinfo: "skip", cliponaxis: false,
        marker: { color: RED, size: 9, line: { color: "#fff", width: 1.5 } } },
    ], {
      ...frame({ l: 8, r: 4, t: 4, b: 34 }),
      xaxis: clock([data.time[0], data.time.at(-1)], { nticks: 4, showgrid: false, tickangle: 0 }),
      yaxis: axis({ automargin: true, nticks: 5, tickformat: ",.12~g" }),
      shapes: [{ type: "rect", yref: "paper", y0: 0, y1: 1, x0: stamp(span[0]), x1: stamp(span[1]),
        fillcolor: "rgba(214,69,55,0.09)", line: { width: 1, color: SHADE }, layer: "below" }],
    }, options);
  }

  return { timeline, trend, remove: (element) => Plotly.purge(element) };
})();
