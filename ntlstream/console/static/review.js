// The review queue.
"use strict";

const WINDOW_VERDICTS = { fault: "Fault", normal: "Normal", unfit: "Leave out" };
const LOOK_MS = 1000; // a window takes no verdict sooner, as that click was meant for the one before

function reviewPage() {
  const estimate = region(), queue = region(), shown = region(), undo = region();
  const answered = [];
  let chosen, drawn;
  main.append(heading("review", "Windows of history, chosen to be unlike each other. Your answers label the next training."),
    estimate, make("div", { className: "columns queue" }, make("div", { className: "stack" }, shown, undo), card("Waiting", null, queue)));

  function choices(current) {
    const buttons = Object.entries(WINDOW_VERDICTS).map(([verdict, label]) => button(label, async () => {
      await plantApi(`/review/${current.id}/verdict`, { verdict });
      answered.push({ ...current, label });
    }, "", { ariaDisabled: true }));
    setTimeout(() => buttons.forEach((each) => { each.ariaDisabled = false; }), LOOK_MS);
    return make("div", { className: "buttons" }, buttons);
  }

  poll(async () => {
    const { waiting, contamination } = await plantApi("/review");
    const current = waiting.find((each) => each.id === chosen) ?? waiting[0], last = answered.at(-1);
    estimate.hidden = contamination === null;
    estimate.show(contamination, () => text("note", `By the answers, about ${(100 * contamination).toFixed(1)}% of the history is faults.`));
    undo.hidden = !last;
    undo.show(last ?? null, () => last && make("p", { className: "note bar" }, `You answered “${last.label}” for ${when(last.start)}.`,
      button("Undo", async () => {
        await plantApi(`/review/${last.id}/undo`, {});
        [chosen, drawn] = [answered.pop().id, null];
      }, "slim")));
    queue.show([waiting, current], () => (waiting.length ? waiting.map((each) => make("button",
      { className: "item", ariaCurrent: each === current, onclick: () => { chosen = each.id; refresh(); } }, when(each.start)))
      : text("empty", "No window waits.")));
    if (!current) {
      drawn = null;
      shown.show(null, () => card("Start a review",
        button("Draw 20 windows", async () => { await plantApi("/review", {}); answered.length = 0; }, "primary"),
        text("empty", "It takes a few minutes to judge them, and each answer is kept as you give it.")));
    } else if (drawn !== current.id) {
      const why = await plantApi(`/review/${current.id}`), trends = Evidence.trends(why.evidence, why.span);
      drawn = current.id;
      if (shown.show([current.id, answered.length], () => card(`${when(current.start)} to ${when(current.end)}`, choices(current), trends.element,
        text("small", trends.count ? "The tags that stand out most. Green is the range expected, the dot is where each is furthest out, and red is the window."
          : "No tag stands out in this window.")))) trends.draw();
    }
  }, 15);
}

addPage("review", "Review", reviewPage, { charts: true });
