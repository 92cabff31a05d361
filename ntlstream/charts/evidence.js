// An alert's tags, as trends and as a table. Text only ever becomes text nodes.
"use strict";

const Evidence = (() => {
  function make(name, properties, ...children) {
    const element = Object.assign(document.createElement(name), properties);
    element.append(...children.flat().filter((child) => child !== null));
    return element;
  }
  const chip = (tone, text) => make("span", { className: `chip ${tone}` }, text);
  const small = (text) => (text ? make("small", {}, text) : null);
  const note = (text) => (text ? make("small", { className: "below" }, text) : null);
  const row = (name, ...cells) => make("tr", {}, cells.map((cell) => make(name, {}, cell)));
  const labelled = (heads, cells) => make("tr", {}, cells.map((cell, index) => {
    const element = make("td", {}, cell);
    element.dataset.label = heads[index];
    return element;
  }));

  // Call draw() once the element is on the page, where the charts can measure it.
  function trends(evidence, span) {
    const charted = evidence.filter((item) => item.trend);
    const charts = charted.map(() => make("div", { className: "trend" }));
    return {
      count: charted.length,
      key: "The line is the reading, green is the range expected, and the dot is the value that is quoted."
        + (charted.some((item) => item.trend.mean) ? " Where that is a mean, so is the dark line, and the readings are grey." : ""),
      element: make("div", { className: "trends" }, charted.map((item, index) => make("figure", {},
        make("figcaption", {}, make("b", {}, item.tag), small(item.unit)), charts[index]))),
      draw: () => charted.forEach((item, index) => Charts.trend(charts[index], item.trend, span)),
    };
  }

  const HEADS = ["Tag", "Share", "Why", "Value", "Expected", "Moved at"];
  const table = (evidence, shorten) => make("div", { className: "scroll" }, make("table", { className: "rows evidence" },
    row("th", ...HEADS),
    evidence.map((item) => labelled(HEADS, [
      [make("b", {}, item.tag), note(item.about)],
      [make("span", { className: "share", style: `--share: ${item.share * 100}%` }), `${Math.round(item.share * 100)}%`],
      item.reason, [item.reading[0], note(item.taken)], [item.reading[1] ?? "–", note(item.basis)],
      [`${shorten(item.moved)} `, item.first ? chip("first", "first") : null]]))));

  return { make, chip, small, row, labelled, trends, table };
})();
