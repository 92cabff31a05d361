// The plant's areas and tags: their health, what stands, and what is out of service.
"use strict";

const HEALTH = {
  in_alert: ["bad", "in an alert"], no_reading: ["bad", "no reading"], drifting: ["first", "drifting"], changed: ["first", "at a new level"],
  suspended: ["first", "suspended"], stopped: ["plain", "stopped"], not_learned: ["plain", "not learned"], ok: ["good", "ok"],
};
const TAGS_LISTED = 200;

const amount = (value, unit, digits = 6) => `${value.toLocaleString("en", { maximumSignificantDigits: digits })} ${unit ?? ""}`.trim();

async function askSuspension(tag) {
  await beSignedIn();
  const { warning } = await ask(`Suspend ${tag}`, "It is not judged, not even by its limits, and no model learns from it. Its readings are still stored.",
    { duration: ["For, up to 90 days", { value: "8h" }], reason: ["Reason", {}] }, "Suspend", (given) => plantApi("/tags/suspend", { ...given, tag }));
  if (warning) complain(`${tag} is suspended. ${warning}`);
}

const resumeButton = (tag) => button("Resume", () => plantApi("/tags/resume", { tag }), "slim", { ariaLabel: `Resume ${tag}` });

function tagCells(tag, firing) {
  const alert = firing.find((each) => each.causes.includes(tag.tag) && isShift(each) !== (tag.health === "in_alert"));
  const health = chip(...HEALTH[tag.health]);
  return [
    [make("a", { href: historyPath([tag.tag]) }, make("b", {}, make("u", {}, tag.tag))), small(tag.description)],
    alert ? make("a", { href: `${plantPath()}/alerts/${alert.id}` }, health) : health,
    tag.value === null ? null : amount(tag.value, tag.unit),
    [tag.kind, tag.role === "input" ? "input" : null].filter(Boolean).join(", ") || null,
    tag.drift ? `${amount(tag.drift, tag.unit, 3)}, at ${amount(tag.drift_a_day, tag.unit, 2)} a day` : null,
    tag.suspension ? resumeButton(tag.tag) : button("Suspend…", () => askSuspension(tag.tag), "slim", { ariaLabel: `Suspend ${tag.tag}` }),
  ];
}

function areaCard(area, tags, firing) {
  const order = Object.keys(HEALTH), byHealth = grouped(tags, (tag) => tag.health);
  const worstFirst = order.flatMap((health) => byHealth.get(health) ?? []);
  return card(area, [make("span", { className: "chips" }, order.filter((health) => byHealth.has(health)).map((health) =>
    chip(HEALTH[health][0], `${byHealth.get(health).length} ${HEALTH[health][1]}`))),
  make("a", { className: "button slim", href: historyPath(worstFirst.slice(0, MOST_TAGS).map((tag) => tag.tag)) }, "Chart")],
  table(["Tag", "Health", "Newest", "Kind", "Drift", ""], worstFirst.slice(0, TAGS_LISTED).map((tag) => tagCells(tag, firing))),
  tags.length > TAGS_LISTED ? text("small", `${TAGS_LISTED} of ${tags.length}, the least healthy first. Find the others by name.`) : null);
}

const standingLine = (alert) => line(
  [make("a", { href: `${plantPath()}/alerts/${alert.id}` }, make("b", {}, make("u", {}, alert.causes.join(", ") || alert.id))), small(`since ${when(alert.started_at)}`)],
  [chip("first", alert.kind), button("Accept", () => plantApi(`/alerts/${alert.id}/verdict`, { verdict: "normal" }), "slim",
    { ariaLabel: `Accept the ${alert.kind} of ${alert.causes.join(", ")}` })], alert.headline);

const suspensionLine = ({ tag, ends_at: end, author, reason }) =>
  line(make("b", {}, tag), resumeButton(tag), small(`Until ${when(end)}, by ${author}: ${reason}`));

function tagsPage() {
  const exceptions = region("columns halves"), areas = region("stack areas");
  const find = make("input", { type: "search", placeholder: "Find a tag or an area", ariaLabel: "Find a tag or an area" });
  let tags = [], firing = [];
  function drawAreas() {
    const sought = find.value.trim().toLowerCase(), named = tags.some((tag) => tag.area);
    const found = tags.filter((tag) => [tag.tag, tag.area, tag.description].join(" ").toLowerCase().includes(sought));
    areas.show([found, firing.map((alert) => alert.id)], () => (found.length
      ? [...grouped(found, (tag) => tag.area ?? (named ? "In no area" : "Tags"))].map(([area, own]) => areaCard(area, own, firing))
      : card("Tags", null, text("empty", tags.length ? "No tag matches." : "No tags are known yet."))));
  }
  find.oninput = drawAreas;
  main.append(heading("tags", find), exceptions, areas);
  poll(async (plant) => {
    [tags, firing] = [await plantApi("/tags"), plant.firing];
    const standing = firing.filter(isShift), suspended = tags.flatMap((tag) => tag.suspension ?? []);
    exceptions.show([standing, suspended], () => [
      card("Standing changes and trends", null, standing.length ? standing.map(standingLine) : text("empty", "None stands.")),
      card("Suspended", null, suspended.length ? suspended.map(suspensionLine) : text("empty", "No tag is out of service."))]);
    drawAreas();
  }, 5);
}

addPage("tags", "Tags", tagsPage);
