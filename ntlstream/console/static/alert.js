// One alert: why it was raised, what to do about it, and who was told.
"use strict";

const OUTCOMES = {
  accepted: ["good", "delivered"], rejected: ["bad", "refused"], silenced: ["plain", "silenced"],
  unrouted: ["plain", "not routed here"], null: ["first", "waiting"],
};

function aroundAlert(alert) {
  const start = Date.parse(alert.started_at), end = Date.parse(alert.ended_at ?? alert.evidence[0].at);
  const margin = Math.max(end - start, 10 * (Date.parse(alert.detected_at) - start), 18e5);
  return historyPath(alert.tags, spanQuery([start - margin, end + margin]));
}

function alertHeader(alert) {
  const path = `/alerts/${alert.id}`, firing = alert.state === "firing";
  const later = (stamp) => when(stamp).replace(when(alert.started_at).slice(0, 11), "");
  const facts = [`Alert ${alert.id} at ${alert.plant}`, alert.area, `started ${when(alert.started_at)}`,
    !isHealth(alert) && `detected ${later(alert.detected_at)}`, alert.ended_at && `ended ${later(alert.ended_at)}`,
    alert.peak_score !== null && `peak score ${Number(alert.peak_score.toPrecision(3))}`];
  return make("header", {},
    make("div", {}, make("h1", {}, alert.headline), text("", alertChips(alert).reverse(), facts.filter(Boolean).map((fact, index) => make("span", {}, index ? `· ${fact}` : fact)))),
    make("div", { className: "buttons" },
      alert.acknowledged ? null : button("Acknowledge", () => plantApi(`${path}/ack`, {}), firing ? "primary" : ""),
      firing && !alert.silence ? button("Silence…", () => askSilence(alert)) : null,
      alert.silence ? liftButton(alert.silence, "Lift the silence") : null,
      alert.evidence.length ? make("a", { className: "button", href: aroundAlert(alert) }, "Open in History") : null),
    alert.silence ? text("note", `A silence covers ${alert.silence.covers}. ${silenceTerms(alert.silence)}`) : null);
}

const alertRecord = (alert, training) => [
  alert.kind === "anomaly" ? card("What was it?", null,
    make("div", { className: "buttons choices" }, verdictButtons(`/alerts/${alert.id}`, alert.verdict)),
    text("small", "The next model must still catch a real fault, learns a false alarm as normal, and leaves maintenance out."
      + (alert.state === "firing" ? " A real fault never settles into a change." : "")),
    training ? text("note", trainingInWords(training)) : null) : null,
  isShift(alert) && alert.state === "firing" ? card("Is this the new normal?", null,
    make("div", { className: "buttons choices" }, verdictButtons(`/alerts/${alert.id}`, alert.verdict, { normal: "Accept" })),
    text("small", "It stands until its tags return or you accept it. Faults that happened meanwhile stay faults.")) : null,
  card("Journal", null, alert.journal.length ? alert.journal.map((entry) => line(
    [make("b", {}, entry.author), entry.action], small(when(entry.at).slice(5, 16)), small(entry.detail)))
    : text("empty", "Nobody has acted on it.")),
  card("Notifications", null, alert.deliveries.length ? alert.deliveries.slice(-12).map((each) => line(
    [make("b", {}, each.channel), small(`${each.event}, ${when(each.settled_at ?? each.queued_at).slice(5, 16)}`)],
    chip(...OUTCOMES[each.outcome]))) : text("empty", "No channel was told.")),
];

function alertPage() {
  const header = region(), tags = region(), record = region("stack");
  const chart = make("div", { className: "timeline short" }), scores = card("Score", legend(), chart, text("small", DDCL));
  const memory = incidentMemory(), left = make("div", { className: "stack" }, tags, memory.past, scores);
  const columns = make("div", { className: "columns" }, left, make("div", { className: "stack" }, memory.notes, record));
  const stored = thrifty();
  let explained;
  scores.hidden = true;
  main.append(header, columns);
  poll(async (plant) => {
    const path = `/alerts/${encodeURIComponent(pageId)}`;
    const alert = await plantApi(path);
    header.show(alert, () => alertHeader(alert));
    const training = alert.kind === "anomaly" && alert.verdict === "normal" ? await plantApi("/training") : null;
    record.show([alert, training], () => alertRecord(alert, training));
    await memory.show(alert);
    if (!alert.evidence.length) {
      [left.hidden, columns.className] = [true, "stack"];
      return;
    }
    const key = alert.state === "firing" ? plant.newest_row : "ended";
    if (key === explained || stored.resting()) return;
    const why = await stored.read(`${path}/explanation`), trends = Evidence.trends(why.evidence, why.span);
    explained = key;
    if (tags.show(why, () => card("Tags against their expected ranges", null, trends.element,
      text("small", trends.count ? `${trends.key} Red is the alert.`
        : "The stored history does not cover this alert."),
      Evidence.table(why.evidence, (time) => time.replace(when(alert.started_at).slice(0, 11), ""))))) trends.draw();
    scores.hidden = !why.timeline;
    if (why.timeline) Charts.timeline(chart, why.timeline, (time, slack) => openAlertAt({ alerts: why.timeline.alerts.filter((each) => each.id !== alert.id) }, time, slack));
  }, 5);
}

addPage("alerts", `alert ${pageId}`, alertPage, { tab: false, charts: true });
