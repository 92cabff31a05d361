// The review queue, the models and the journal; and the choice of page.
"use strict";

const heading = (name, about) => make("header", {}, make("h1", {}, `${plantName} `, make("small", {}, name)), text("", about));
const table = (heads, rows) => make("div", { className: "scroll" },
  make("table", {}, row("th", ...heads), rows.map((cells) => row("td", ...cells))));

function reviewPage() {
  const estimate = region(), queue = region(), shown = region();
  let chosen, drawn;
  main.append(heading("review", "Windows of history, chosen to be unlike each other. Your answers label the next training."),
    estimate, make("div", { className: "columns queue" }, card("Waiting", null, queue), shown));
  poll(async () => {
    const { waiting, contamination } = await plantApi("/review");
    const current = waiting.find((each) => each.id === chosen) ?? waiting[0];
    estimate.hidden = contamination === null;
    estimate.show(contamination, () => text("note", `By the answers, about ${(100 * contamination).toFixed(1)}% of the history is faults.`));
    queue.show([waiting, current], () => (waiting.length ? waiting.map((each) => make("button",
      { className: "item", ariaCurrent: each === current, onclick: () => { chosen = each.id; refresh(); } }, when(each.start)))
      : text("empty", "No window waits.")));
    if (!current) {
      shown.show(null, () => card("Start a review", button("Draw 20 windows", () => plantApi("/review", {}), "primary"),
        text("empty", "It takes a few minutes to judge them, and each answer is kept as you give it.")));
    } else if (drawn !== current.id) {
      const why = await plantApi(`/review/${current.id}`), trends = Evidence.trends(why.evidence, why.span);
      const labels = { fault: "Fault", normal: "Normal", unfit: "Leave out" };
      drawn = current.id;
      if (shown.show(current.id, () => card(`${when(current.start)} to ${when(current.end)}`,
        make("div", { className: "buttons" }, verdictButtons(`/review/${current.id}`, null, labels)), trends.element,
        text("small", trends.count ? "The tags that stand out most. Green is the range expected, the dot is where each is furthest out, and red is the window."
          : "No tag stands out in this window.")))) trends.draw();
    }
  }, 15);
}

function modelsPage() {
  const content = region("stack");
  main.append(heading("models", ["Change the active one with", make("code", {}, "ntlstream models")]), content);
  poll(async () => {
    const found = await plantApi("/models");
    content.show(found, () => (found.models.length ? [
      found.hold && text("warning", found.hold.text),
      card("History", null, table(["Model", "Added", "Trained for", "Gate", "Why"], found.models.map((model) => [
        [make("b", {}, `${model.version} `), model.version === found.active ? chip("good", "active") : null],
        make("time", {}, when(model.added_at)), model.cause, model.promoted ? chip("plain", "passed") : chip("bad", "refused"), model.reason]))),
      card("The active model", null, make("pre", {}, found.description.join("\n"))),
    ] : card("History", null, text("empty", "There is no model yet."))));
  }, 15);
}

function journalPage() {
  const content = region();
  main.append(heading("journal", "What operators have done, the newest first."), content);
  poll(async () => {
    const entries = await plantApi("/journal");
    content.show(entries, () => card("Actions", null, entries.length ? table(["When", "Who", "Did", "Alert", "Detail"], entries.map((entry) => [
      when(entry.at), entry.author, entry.action,
      entry.alert_id && make("a", { href: `${plantPath()}/alerts/${entry.alert_id}` }, make("u", {}, entry.alert_id)), detailOf(entry)]))
      : text("empty", "Nobody has acted yet.")));
  }, 5);
}

drawNav();
const pages = new Map([["alerts", alertPage], ["review", reviewPage], ["models", modelsPage], ["journal", journalPage]]);
(plantName ? pages.get(section) ?? livePage : plantsPage)();
