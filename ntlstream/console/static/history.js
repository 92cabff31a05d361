// Any tags over any span. The address holds the view, in the API's own parameters.
"use strict";

const RANGES = { "1h": "1 h", "8h": "8 h", "24h": "24 h", "7d": "7 d", "30d": "30 d" };
const MOST_TAGS = 100, ALERTS_LISTED = 50;

const iso = (ms) => new Date(Math.round(ms)).toISOString().replace(".000Z", "Z");
const spanQuery = ([start, end]) => ({ start: iso(start), end: iso(end) });
const historyQuery = (tags, span) => new URLSearchParams([...tags.map((tag) => ["tag", tag]), ...Object.entries(span)]);
const historyPath = (tags, span = {}) => `${plantPath()}/history?${historyQuery(tags, span)}`;

// Opens the alert at that time of a timeline, or the nearest within the slack. An alarm comes before a change.
function openAlertAt(timeline, time, slack) {
  const away = (alert) => Math.max(alert.start - time, time - alert.end, 0) + (isShift(alert) ? slack : 0);
  const [nearest] = timeline.alerts.filter((alert) => away(alert) <= slack).sort((a, b) => away(a) - away(b));
  if (nearest) location.href = `${plantPath()}/alerts/${nearest.id}`;
}

const saveCsv = async (query) => save(await plantApi(`/history.csv?${query}`), "history.csv");

function tagPicker(known, chosen, choose) {
  const boxes = known.map((tag) => {
    const box = make("input", { type: "checkbox", checked: chosen().includes(tag.tag) });
    box.onchange = () => choose(box.checked ? [...chosen(), tag.tag] : chosen().filter((name) => name !== tag.tag));
    const words = [tag.tag, tag.area, tag.description].filter(Boolean).join(" ").toLowerCase();
    return Object.assign(make("label", { title: tag.description ?? "" }, box, make("span", {}, tag.tag), small(tag.area)), { box, words, tag: tag.tag });
  });
  const find = make("input", { type: "search", placeholder: "Find a tag or an area", ariaLabel: "Find a tag or an area" });
  find.oninput = () => boxes.forEach((each) => { each.hidden = !each.words.includes(find.value.trim().toLowerCase()); });
  const found = () => boxes.filter((each) => !each.hidden).map((each) => each.tag);
  const element = card("Tags", make("div", { className: "buttons" },
    control("All", () => choose([...new Set([...chosen(), ...found()])].slice(0, MOST_TAGS))), control("None", () => choose([]))),
  make("div", { className: "picker" }, find, make("div", {}, boxes)));
  return Object.assign(element, { mark: () => boxes.forEach((each) => { each.box.checked = chosen().includes(each.tag); }) });
}

function historyPage() {
  const asked = () => new URLSearchParams(location.search), chosen = () => asked().getAll("tag");
  const askedSpan = () => Object.fromEntries([...asked()].filter(([name]) => ["start", "end", "duration"].includes(name)));
  const question = () => `${historyQuery(chosen(), askedSpan())}`;
  let known, picker, shown, shownFor, turn = 0, typed = false;
  const stored = thrifty();

  function go(tags, span) {
    history.pushState(null, "", historyPath(tags, span));
    typed = false;
    moved();
  }
  const look = (view) => go(chosen(), spanQuery(view));
  const shift = (before, after) => () => {
    if (!shown) return;
    const [start, end] = shown.span, width = Math.max(end - start, 1000);
    look([start + before * width, end + after * width]);
  };

  const [from, to] = ["From", "To"].map((ariaLabel) => make("input", { type: "datetime-local", step: 1, required: true, ariaLabel }));
  const exact = make("form", { className: "buttons" }, from, small("to"), to, make("button", { className: "button slim" }, "Show"));
  exact.oninput = () => { typed = true; }; // an answer that comes meanwhile must not overwrite it
  exact.onsubmit = (event) => { event.preventDefault(); go(chosen(), { start: from.value, end: to.value }); };
  const ranges = region("buttons"), side = make("div", { className: "stack" }), alerts = region();
  const problem = make("p", { className: "error", hidden: true }), nothing = text("empty", "No row is stored in this span.");
  const chart = make("div", { className: "timeline" }), about = text("small"), lines = make("div", { className: "lines" });
  const download = (label, more) => button(label, () => saveCsv(historyQuery(chosen(), { ...spanQuery(shown.span), ...more })), "slim");
  const scores = card("Score", legend(), chart, nothing, lines, about, text("small", DDCL));
  scores.firstChild.append(make("div", { className: "buttons" }, download("CSV of every row"), download("CSV as drawn", { thinned: true })));
  scores.hidden = true;
  main.append(heading("history", "Drag across a chart to zoom in, and go back to undo it."),
    make("section", { className: "card bar spans" }, ranges, make("div", { className: "buttons" },
      control("← Earlier", shift(-0.5, -0.5)), control("Zoom out", shift(-1, 1)), control("Later →", shift(0.5, 0.5))), exact),
    problem, make("div", { className: "columns picking" }, side, make("div", { className: "stack" }, scores, alerts)));

  // A chart is drawn when it comes into view, since fifty at once would take seconds.
  const figures = new Map(), inView = new Set();
  const watcher = new IntersectionObserver((entries) => entries.forEach(({ target, isIntersecting }) => {
    inView[isIntersecting ? "add" : "delete"](target);
    if (isIntersecting) target.draw();
  }), { rootMargin: "200px" });

  function drawTags({ tags, timeline, span }) {
    for (const [tag, figure] of figures) {
      if (tags.some((each) => each.tag === tag)) continue;
      watcher.unobserve(figure);
      Charts.remove(figure.lastChild);
      figure.remove();
      figures.delete(tag);
    }
    tags.forEach((data, index) => {
      const { unit, description } = known.find((each) => each.tag === data.tag) ?? {};
      const figure = figures.get(data.tag) ?? make("figure", {}, make("figcaption", {}, make("b", {}, data.tag),
        small([unit, description].filter(Boolean).join(" · "))), make("div", { className: "trend" }));
      let drawn = false;
      figure.draw = () => { drawn ||= Boolean(Charts.history(figure.lastChild, data, timeline, span, look)); };
      if (lines.children[index] !== figure) lines.insertBefore(figure, lines.children[index] ?? null);
      if (inView.has(figure)) figure.draw();
      figures.set(data.tag, figure);
      watcher.observe(figure);
    });
  }

  function draw(data, anew) {
    const { timeline, span } = data;
    if (!typed && (anew || !exact.contains(document.activeElement))) [from.value, to.value] = span.map((ms) => when(ms).replace(" ", "T"));
    scores.hidden = false;
    nothing.hidden = !(chart.hidden = about.hidden = !timeline);
    drawTags(data);
    alerts.hidden = !timeline?.alerts.length;
    if (!timeline) return;
    Charts.timeline(chart, timeline, (time, slack) => openAlertAt(timeline, time, slack), { view: span, onZoom: look });
    about.textContent = [!timeline.complete && "Some of this span is still being summarised, and will fill in.",
      timeline.step > timeline.period && `Each point covers ${lengthOf(timeline.step)}, and keeps its lowest and highest value.`,
      data.tags.length ? "Green is the range that the other tags imply, as the model was trained: it does not follow later changes or drift."
        : "Choose tags to see their readings."].filter(Boolean).join(" ");
    alerts.show(timeline.alerts, () => card("Alerts in this span", null, timeline.alerts.slice(-ALERTS_LISTED).reverse().map((alert) =>
      line(make("b", {}, when(alert.start)), isShift(alert) ? chip("first", alert.kind) : chip("plain", lengthOf(alert.end - alert.start)),
        alert.headline, { href: `${plantPath()}/alerts/${alert.id}` })),
    timeline.alerts.length > ALERTS_LISTED ? text("small", `The newest ${ALERTS_LISTED} of ${timeline.alerts.length}. Zoom in for the others.`) : null));
  }

  // Of answers that overtake each other, only the one to the newest question is drawn.
  async function load() {
    const own = ++turn, query = question(), anew = query !== shownFor;
    try {
      const data = await stored.read(`/history?${query}`);
      if (own !== turn) return;
      [shown, shownFor, problem.hidden] = [data, query, true];
      draw(data, anew);
      if (data.timeline?.complete === false) setTimeout(() => own === turn && load().catch(() => {}), 300);
    } catch (error) {
      if (error instanceof NoAnswer) throw error;
      if (own !== turn) return;
      Object.assign(problem, { hidden: false, textContent: error.message });
      scores.hidden = alerts.hidden = true;
    } finally {
      if (own === turn) scores.ariaBusy = false;
    }
  }

  function moved() {
    const { start, end, duration = "24h" } = askedSpan();
    ranges.show([start, end, duration], () => Object.entries(RANGES).map(([each, label]) =>
      control(label, () => go(chosen(), { duration: each }), { ariaPressed: !start && !end && each === duration })));
    picker?.mark();
    scores.ariaBusy = true;
    return known && load().catch(refresh);
  }
  addEventListener("popstate", () => { typed = false; moved(); });

  let newest;
  poll(async (plant) => {
    const { start, end } = askedSpan(), follows = !(start || end) || !(Date.parse(newest) >= shown?.span[1]);
    const grown = follows && newest !== plant.newest_row, failed = !problem.hidden || shownFor !== question();
    if (!known) {
      const present = await plantApi("/tags"), names = new Set(present.map((each) => each.tag));
      const former = (await plantApi("/history/tags")).filter((tag) => !names.has(tag));
      known = [...present, ...former.map((tag) => ({ tag, area: "no longer read" }))];
      side.append(picker = tagPicker(known, chosen, (tags) => go(tags, askedSpan())));
      await moved();
    } else if (failed || (grown && !stored.resting())) {
      await load();
    } else return;
    newest = plant.newest_row;
  }, 10);
}

addPage("history", "History", historyPage, { charts: true });
