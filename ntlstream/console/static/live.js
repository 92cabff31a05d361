// The list of plants, and one plant as it runs.
"use strict";

function statusFigures(plant) {
  const why = plant.detail || "rows are arriving and being scored";
  const anomalies = plant.firing.filter((alert) => alert.kind === "anomaly").length;
  const alarms = alarmsOf(plant), shifts = plant.firing.length - alarms.length;
  return [
    figure("Monitor", plant.title, plant.shadow ? `${why}; shadow mode, so nobody is notified` : why, tone(plant)),
    figure("Plant", anomalies ? "Abnormal" : { ok: "Normal", plant_stopped: "Stopped" }[plant.status] ?? "Unknown",
      (plant.score === null ? "no score" : `score ${plant.score.toFixed(1)}`)
      + (shifts ? `; ${shifts} standing ${shifts === 1 ? "change or trend" : "changes or trends"}` : ""),
      anomalies ? "bad" : plant.status === "ok" ? "good" : ""),
    figure("Firing", `${alarms.length}`,
      `${alarms.filter((alert) => !alert.acknowledged).length} unacknowledged, ${alarms.filter(isHealth).length} about health`,
      alarms.length ? "bad" : ""),
    figure("Newest row", plant.newest_row ? clockOf(plant.newest_row, plant.timezone) : "None",
      [plant.newest_row && dayOf(plant.newest_row, plant.timezone), plant.model_version && `model ${plant.model_version}`,
        plant.hold && `held by ${plant.hold.author}`].filter(Boolean).join(" · ")),
  ];
}

const ENDINGS = {
  model_changed: ["plain", "closed by a new model"], settled: ["first", "settled into a change"], accepted: ["plain", "accepted"],
};

function alertChips(alert) {
  const firing = alert.state === "firing";
  return [
    alert.verdict && !isShift(alert) ? chip("plain", VERDICTS[alert.verdict].toLowerCase()) : null,
    alert.silence ? chip("plain", "silenced") : null,
    alert.in_maintenance ? chip("plain", "in maintenance") : null,
    alert.acknowledged ? chip("plain", "acknowledged") : null,
    alert.kind === "anomaly" ? null : chip("first", isShift(alert) ? alert.kind : "health"),
    !firing ? chip(...ENDINGS[alert.resolution] ?? ["good", "resolved"])
      : isShift(alert) ? chip("first", alert.verdict === "normal" ? "being accepted" : "standing") : chip("bad", `firing, ${alert.severity}`),
  ].filter(Boolean);
}

const alertLine = (alert, zone) => line(
  [make("b", {}, make("time", {}, when(alert.started_at, zone))), small([alert.id, alert.area].filter(Boolean).join(" · "))], alertChips(alert), alert.headline,
  { href: `${plantPath(alert.plant)}/alerts/${alert.id}`, className: `line ${alert.state === "firing" && isShift(alert) ? "standing" : alert.state}` });

function plantsPage() {
  const list = region("stack");
  main.append(make("h1", {}, "Plants"), list);
  poll((plants) => {
    list.show(plants, () => plants.map((plant) => card(make("a", { href: plantPath(plant.plant) }, plant.plant),
      make("a", { href: plantPath(plant.plant), className: "button slim" }, "Open"),
      make("div", { className: "figures" }, statusFigures(plant)), plant.firing.map((alert) => alertLine(alert, plant.timezone)))));
  }, 3);
}

function livePage() {
  const figures = region("figures"), ranges = region("buttons"), list = region(), side = region("stack");
  const chart = make("div", { className: "timeline" }), nothing = text("empty", "No row is stored yet.");
  let ticks = 1440, zoomed = false, drawn, listed = 20;
  const stored = thrifty(), scores = card("Score", legend(), chart, nothing, text("small", DDCL));
  scores.firstChild.append(ranges);
  main.append(make("header", {}, make("h1", {}, plantName), button("Silence…", () => askSilence())),
    figures, scores, make("div", { className: "columns" }, card("Alerts", null, list), side));

  async function drawScores(plant) {
    const key = `${ticks} ${plant.newest_row}`;
    if (zoomed || drawn === key || (drawn && stored.resting())) return;
    const data = await stored.read(`/scores?ticks=${ticks}`);
    drawn = key;
    nothing.hidden = !(chart.hidden = !data);
    if (!data) return;
    Charts.timeline(chart, data, (time, slack) => openAlertAt(data, time, slack));
    const drawRanges = () => ranges.show([ticks, zoomed], () => [
      zoomed ? small("Paused while zoomed") : null,
      ...[360, 1440, 8640, 86400].map((count) => control(lengthOf(count * data.period),
        () => { [ticks, zoomed, drawn] = [count, false, null]; refresh(); }, { ariaPressed: count === ticks && !zoomed })),
      make("a", { className: "button slim", href: historyPath([], { duration: "7d" }) }, "Further back")]);
    chart.on("plotly_relayout", (change) => { zoomed ||= "xaxis.range[0]" in change; drawRanges(); });
    chart.on("plotly_doubleclick", () => { [zoomed, drawn] = [false, null]; });
    drawRanges();
  }

  poll(async (plant) => {
    const alerts = await plantApi(`/alerts?limit=${listed}`);
    figures.show(plant, () => statusFigures(plant));
    list.show(alerts, () => (alerts.length ? [...alerts.map((alert) => alertLine(alert)), alerts.length < listed ? null
      : make("button", { className: "more", onclick: () => { listed += 100; refresh(); } }, "Show more")]
      : text("empty", "There has been no alert.")));
    side.show([plant.channels, plant.silences, plant.maintenance], () => [
      card("Channels", null, plant.channels.length ? plant.channels.map((channel) => line(
        [make("b", {}, channel.name), small(channel.type)],
        [channel.waiting ? chip("plain", `${channel.waiting} waiting`) : null,
          channel.cause ? chip("bad", "failing") : chip("good", "no failure")],
        channel.cause && small(`Since ${when(channel.failing_since)}: ${channel.cause}`)))
        : text("empty", "None is set, so nobody is notified.")),
      card("Silences", null, plant.silences.length ? plant.silences.map((silence) => line(
        make("b", {}, silence.covers), liftButton(silence, "Lift", "slim"), small(silenceTerms(silence))))
        : text("empty", "None is in force.")),
      plant.maintenance.length ? card("Maintenance", null, plant.maintenance.map((each) => line(
        make("b", {}, `${when(each.from)} to ${when(each.to)}`), chip("plain", each.planned ? "planned" : "under way"),
        small("Alerts about the plant page nobody.")))) : null]);
    await drawScores(plant);
  }, 2);
}

addPage(null, "Plants", plantsPage, { tab: false });
addPage("", "Live", livePage, { charts: true });
