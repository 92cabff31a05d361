// The report's lists and the chosen alert. Text only ever becomes text nodes.
"use strict";

(() => {
  const PAGE = 100;
  const ENDINGS = { settled: ", then settled into a change", model_changed: ", until a new model" };
  const byId = (id) => document.getElementById(id);
  const data = JSON.parse(byId("data").textContent);
  const overlaps = (a, b) => a[0] <= b[1] && b[0] <= a[1];
  const buttons = new Map();

  const { make, chip, small } = Evidence;
  const verdict = (alert) =>
    alert.verdict === "fault" ? chip("good", "labelled fault")
      : alert.verdict === "false" ? chip("bad", "false alert")
        : alert.verdict === "repeat" ? chip("first", "repeat")
          : alert.kind === "anomaly" ? null : chip("first", alert.kind);
  const anomalies = data.alerts.filter((alert) => alert.kind === "anomaly");

  Charts.setZone(data.zone);
  const zoom = Charts.timeline(byId("timeline"), data.timeline, (time) => {
    const under = anomalies.findLast((alert) => overlaps(alert.span, [time, time]));
    if (under) choose(under);
  });
  byId("reset").onclick = () => zoom();

  function choose(entry) {
    zoom(entry.view);
    const alert = entry.id ? entry : anomalies.find((other) => other.id === entry.announcer);
    show(entry, alert);
  }

  function show(entry, alert) {
    buttons.forEach((button, other) => button.setAttribute("aria-current", other === entry));
    const detail = byId("detail");
    detail.querySelectorAll(".trend").forEach(Charts.remove);
    if (entry && !entry.id && !entry.delay) {
      showMissed(entry, detail);
      return;
    }
    if (!alert) {
      const text = entry ? "No listed alert belongs to this fault." : "There was no alert.";
      detail.replaceChildren(make("p", { className: "empty" }, text));
      return;
    }
    const trends = Evidence.trends(alert.evidence, alert.span);
    detail.replaceChildren(
      make("div", { className: "bar" }, make("h3", {}, alert.headline), verdict(alert),
        make("p", { className: "small" },
          `Started ${alert.started} · detected ${later(alert.detected, alert)} · lasted ${alert.lasted}${ENDINGS[alert.resolution] ?? ""}`
          + (alert.kind === "anomaly" ? ` · peak score ${Number(alert.peak?.toPrecision(3))}` : "")
          + ` · ${alert.id}`)),
      trends.element,
      make("p", { className: "small" }, trends.count
        ? `${trends.key} Red is the alert.`
        : "Only the strongest alerts have trends."),
      Evidence.table(alert.evidence, (time) => later(time, alert)));
    trends.draw();
  }

  function showMissed(fault, detail) {
    const trends = Evidence.trends(fault.closest, fault.span), rounded = (score) => Number(score?.toPrecision(3));
    const open = anomalies.find((alert) => overlaps(alert.span, fault.span));
    detail.replaceChildren(
      make("div", { className: "bar" }, make("h3", {}, "No alert opened for this fault"), chip("bad", "missed"),
        make("p", { className: "small" }, `Started ${fault.started} · lasted ${fault.lasted} · `
          + (fault.peak === null ? "no row of it has a score" : `peak score ${rounded(fault.peak)}, against an alert level of ${rounded(data.timeline.level)}`)
          + (open ? ` · alert ${open.id} was open` : ""))),
      trends.element,
      make("p", { className: "small" }, trends.count
        ? "These tags stood out most. Green is the range expected, the dot is where each was furthest out, and red is the fault." : ""));
    trends.draw();
  }

  // A time on the day that the alert started needs no date.
  const later = (time, alert) => time.replace(alert.started.slice(0, 11), "");

  function item(entry) {
    const [badge, text] = entry.id ? [verdict(entry), entry.headline]
      : entry.delay ? [chip("good", "announced"), `Detected after ${entry.delay}`]
        : [chip("bad", "missed"), "No alert opened for it"];
    const button = make("button", { className: "item", title: text, onclick: () => choose(entry) },
      make("span", {}, make("b", {}, entry.started), small(entry.inAlarm ? `${entry.inAlarm} in alarm` : entry.lasted)), badge, make("span", {}, text));
    buttons.set(entry, button);
    return button;
  }

  function extend(entries) {
    const list = byId("list");
    list.append(...entries.slice(buttons.size, buttons.size + PAGE).map(item));
    if (buttons.size === entries.length) return;
    const more = make("button", { className: "more" }, `Show more (${entries.length - buttons.size} left)`);
    more.onclick = () => { more.remove(); extend(entries); };
    list.append(more);
  }

  const groups = [
    ["Alerts", anomalies],
    ["False", data.alerts.filter((alert) => alert.verdict === "false")],
    ["Faults", data.faults],
    ["Missed", data.faults.filter((fault) => !fault.delay)],
    ["Changes and trends", data.alerts.filter((alert) => alert.kind !== "anomaly")],
  ].filter(([name, entries]) => name === "Alerts" || entries.length);
  const tabs = groups.map(([name, entries]) => {
    const tab = make("button", { role: "tab" }, `${name} ${entries.length.toLocaleString("en")}`);
    tab.onclick = () => {
      tabs.forEach((other) => other.setAttribute("aria-selected", other === tab));
      buttons.clear();
      byId("list").replaceChildren();
      extend(entries);
    };
    return tab;
  });
  byId("tabs").append(...tabs);
  tabs[0].click();
  const opening = anomalies.find((alert) => alert.evidence[0]?.trend) ?? data.alerts[0];
  show(opening, opening);
})();
