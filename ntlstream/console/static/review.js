// The review queue.
"use strict";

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

addPage("review", "Review", reviewPage);
