// What every page uses: the API, signing in, dialogs and polling. Text only becomes text nodes.
"use strict";

const { make, chip, small, row } = Evidence;
const main = document.querySelector("main");
const [, , plantName, section = "", pageId] = location.pathname.split("/").map(decodeURIComponent);
const plantPath = (name = plantName) => `/plants/${encodeURIComponent(name)}`;

// The plant's, once its status has come. Swedish writes a time as 2026-03-02 06:00:00.
let timeZone = "UTC";
const when = (stamp, zone = timeZone) => new Date(stamp).toLocaleString("sv", { timeZone: zone });
const dayOf = (stamp, zone) => when(stamp, zone).slice(0, 10);
const clockOf = (stamp, zone) => when(stamp, zone).slice(11);
const text = (className, ...children) => make("p", { className }, ...children);
const card = (title, ...children) =>
  make("section", { className: "card" }, make("div", { className: "bar" }, make("h2", {}, title), children.shift()), ...children);
const figure = (title, value, detail, tone = "") =>
  make("div", { className: `figure ${tone}` }, make("h2", {}, title), make("strong", {}, value), make("p", {}, detail));
const line = (left, right, below, more = {}) => make(more.href ? "a" : "div", { className: "line", ...more },
  make("span", {}, left), make("span", { className: "chips" }, right), below ? make("p", {}, below) : null);
const heading = (name, about) => make("header", {}, make("h1", {}, `${plantName} `, make("small", {}, name)), text("", about));
// Each cell knows its heading, since a narrow screen shows a row as a list.
const table = (heads, rows) => make("div", { className: "scroll" }, make("table", { className: "rows" }, row("th", ...heads),
  rows.map((cells) => Evidence.labelled(heads, cells))));
const grouped = (items, keyOf) => items.reduce((groups, item) => {
  groups.get(keyOf(item))?.push(item) ?? groups.set(keyOf(item), [item]);
  return groups;
}, new Map());
const lengthOf = (ms) => {
  const [size, unit] = [[864e5, "d"], [36e5, "h"], [6e4, "min"]].find(([least]) => ms >= 2 * least) ?? (ms < 1e3 ? [1, "ms"] : [1e3, "s"]);
  return `${Math.round(ms / size)} ${unit}`;
};
const legend = () => make("p", { className: "legend" },
  make("i", { className: "region" }), "alert", make("i", { className: "level" }), "alert level");
const DDCL = "The score combines all the detectors, and decides alerts. DDCL (dynamic deterministic contrastive loss) is the LNT network's own score.";
const VERDICTS = { fault: "Real fault", normal: "False alarm", unfit: "Maintenance" };
// A change or a trend is about the plant, as an anomaly is, but it is no alarm.
const isShift = (alert) => alert.kind === "change" || alert.kind === "trend";
const isHealth = (alert) => alert.kind !== "anomaly" && !isShift(alert);

class Cancelled extends Error {}
class NoAnswer extends Error {}

// The one guard against doing a thing twice. It ignores a click while the last one is being carried out, and the second
// of a double click, which may have landed on whatever took the first one's place. Unlike `disabled`, it keeps the focus.
addEventListener("click", (event) => {
  const target = event.target.closest?.("button.acts");
  if (!target || !(event.detail > 1 || target.ariaDisabled === "true")) return;
  event.preventDefault();
  event.stopPropagation();
}, true);
async function busy(element, act) {
  element.ariaDisabled = true;
  try {
    await act();
  } finally {
    element.ariaDisabled = false;
  }
}

// fields: {name: [label, input's properties]}. Stays open, with the cause, while `submit` fails.
function ask(title, about, fields, verb, submit) {
  return new Promise((resolve, reject) => {
    const error = make("p", { className: "error", hidden: true }), confirm = make("button", { className: "button primary acts" }, verb);
    const form = make("form", {}, make("h2", {}, title), text("small", about),
      Object.entries(fields).map(([name, [label, more]]) =>
        make("label", {}, label, make("input", { name, required: true, ...more }))),
      error, make("div", { className: "buttons" },
        make("button", { type: "button", className: "button", onclick: () => dialog.close() }, "Cancel"), confirm));
    const dialog = make("dialog", { onclose: () => { dialog.remove(); reject(new Cancelled("Sign in to see this.")); } }, form);
    form.onsubmit = async (event) => {
      event.preventDefault();
      try {
        await busy(confirm, async () => resolve(await submit(Object.fromEntries(new FormData(form)))));
        dialog.close();
      } catch (failure) {
        Object.assign(error, { hidden: false, textContent: failure.message });
      }
    };
    document.body.append(dialog);
    dialog.showModal();
  });
}

// The daemon gives only JSON and CSV. Anything else is a proxy's own page, as when it cannot reach the daemon.
async function request(path, token, body) {
  const response = await fetch(`/api${path}`, {
    method: body ? "POST" : "GET", body: body && JSON.stringify(body),
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(body ? 120000 : 20000),
  }).catch(() => null);
  if (/^(application\/json|text\/csv)/.test(response?.headers.get("Content-Type"))) return response;
  if (response?.status === 414) throw new Error("The address is too long for the proxy. Choose fewer tags.");
  throw new NoAnswer("The daemon does not answer.");
}

let signingIn = null, declined = false;
function signIn() {
  const fields = {
    token: ["Token", { type: "password", autocomplete: "current-password" }],
    author: ["Your name", { required: false, value: localStorage.author ?? "", autocomplete: "username" }],
  };
  const about = "Your own token carries your name. The shared one, http.token, needs a name for the journal.";
  return signingIn ??= ask("Sign in", about, fields, "Sign in", async (given) => {
    const token = given.token.trim(), answer = /^[!-~]+$/.test(token) && await request("/token", token, {});
    if (!answer || answer.status === 401) throw new Error("That is not a token in force.");
    const { name, role, error } = await answer.json(), author = name ?? given.author.trim();
    if (error || !author) throw new Error(error ?? "Give your name.");
    Object.assign(localStorage, { author, token, role });
    drawNav();
  }).finally(() => { signingIn = null; });
}

const beSignedIn = async () => (localStorage.token && localStorage.author) || signIn();

async function api(path, body) {
  if (body) await beSignedIn();
  const response = await request(path, localStorage.token, body && { ...body, author: localStorage.author });
  if (response.status === 401) {
    localStorage.removeItem("token");
    drawNav();
    if (declined && !body) throw new Cancelled("Sign in to see this.");
    await signIn().catch((error) => { declined = true; throw error; });
    return api(path, body);
  }
  if (response.headers.get("Content-Type")?.startsWith("text/csv")) return response.blob();
  const content = await response.json();
  if (!response.ok) throw new Error(content.error);
  return content;
}
const plantApi = (path, body) => api(plantPath() + path, body);

function save(blob, name) {
  const href = URL.createObjectURL(blob);
  make("a", { href, download: `${plantName} ${name}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

function complain(message) {
  Object.assign(document.getElementById("trouble"), { hidden: !message, textContent: message });
}

const TONES = { watching: "good", blind: "bad" };
const tone = (plant) => TONES[plant.condition] ?? "first";
const alarmsOf = (plant) => plant.firing.filter((alert) => !isShift(alert));

// Every page says whether the plant is watched, in a strip that stays in view and in the tab's title.
function showStatus(plants, lost = false) {
  const unwatched = plants.filter((plant) => !plant.watching), alarms = plants.flatMap(alarmsOf).length;
  document.title = [lost ? "NO ANSWER" : unwatched.length && "NOT WATCHED", alarms && `(${alarms})`,
    [plantName, shownPage.name].filter(Boolean).join(" "), "· ntlstream"].filter(Boolean).join(" ");
  const [plant] = plantName ? plants : [];
  statusStrip.show([plant?.meaning, plant?.shadow], () => [
    plant && !plant.watching ? text(plant.condition === "blind" ? "error" : "warning", `${plant.meaning}.`) : null,
    plant?.shadow ? text("warning", "Shadow mode: alerts are recorded, and nobody is notified.") : null]);
  if (plant && timeZone !== (timeZone = plant.timezone)) {
    Charts.setZone(timeZone);
    drawNav();
  }
}

// Calls update(status) every so many seconds, and after each action. On the list of plants it is given all of them.
// A page that cannot reach the daemon must not go on looking healthy.
let refresh = async () => {};
function poll(update, seconds) {
  let due = 0;
  async function check(forced) {
    let status;
    try {
      status = await (plantName ? plantApi("") : api("/plants"));
      showStatus([status].flat());
      if (forced || performance.now() >= due) {
        await update(status);
        due = performance.now() + seconds * 1000;
      }
      if (main.classList.contains("lost")) complain("");
      main.classList.remove("lost");
    } catch (error) {
      const silent = error instanceof NoAnswer;
      if (silent || !status) showStatus([], true);
      complain(silent ? "The daemon does not answer. The plant may not be watched, and this page is out of date." : error.message);
      main.classList.add("lost");
      due = 0;
    }
  }
  refresh = () => check(true);
  const again = () => check(false).then(() => setTimeout(again, Math.min(seconds, 3) * 1000));
  again();
}

// A long history is slow to read, and the daemon has a plant to watch: rest ten times as long.
function thrifty() {
  let restUntil = 0;
  return {
    resting: () => performance.now() < restUntil,
    async read(path) {
      const began = performance.now(), data = await plantApi(path);
      restUntil = performance.now() + Math.min(10 * (performance.now() - began), 60000);
      return data;
    },
  };
}

const nameOf = (element) => `${element.tagName} ${element.href ?? element.ariaLabel ?? (element.name || element.textContent)}`;

// Redraws only on a change, and then gives the focus to what has the name of what had it.
function region(className = "") {
  const element = make("div", { className });
  let shown;
  element.show = (data, draw) => {
    if (shown === (shown = JSON.stringify(data))) return false;
    element.querySelectorAll(".trend").forEach(Charts.remove);
    const focused = element.contains(document.activeElement) && nameOf(document.activeElement);
    element.replaceChildren(...[draw()].flat().filter(Boolean));
    if (focused) {
      const same = [...element.querySelectorAll("a, button, input, textarea")].find((each) => nameOf(each) === focused);
      (same ?? Object.assign(element, { tabIndex: -1 })).focus({ preventScroll: true });
    }
    return true;
  };
  return element;
}

// A button changes something. A control only changes the view, so it may be clicked as fast as one likes.
function button(label, act, className = "", more = {}) {
  const element = make("button", { className: `button acts ${className}`, ...more }, label);
  element.onclick = () => busy(element, async () => {
    complain("");
    try {
      await act();
      await refresh();
    } catch (error) {
      if (!(error instanceof Cancelled)) complain(`Not done: ${error.message}`);
    }
  });
  return element;
}
const control = (label, onclick, more = {}) => make("button", { className: "button slim", onclick, ...more }, label);

const verdictButtons = (path, given, labels = VERDICTS) => Object.entries(labels).map(([verdict, label]) =>
  button(label, () => plantApi(`${path}/verdict`, { verdict }), "", { ariaPressed: verdict === given }));

async function askSilence(alert) {
  await beSignedIn();
  const fields = { duration: ["For", { value: "2h" }], reason: ["Reason", {}] };
  if (!alert) {
    fields.tag = ["Only this tag (optional)", { required: false, placeholder: "FT2*" }];
    fields.area = ["Only this area (optional)", { required: false }];
  }
  await ask(alert ? `Silence alert ${alert.id}` : "Silence the plant",
    `Nobody is notified until it ends, in at most 30d${alert ? ", or until something new joins" : ""}. Detection goes on.`, fields, "Silence",
    (given) => plantApi("/silences", { ...given, tag: given.tag || null, area: given.area || null, alert_id: alert?.id }));
}

const silenceTerms = (silence) =>
  `${silence.planned ? `Planned from ${when(silence.starts_at)} until` : "Until"} ${when(silence.ends_at)}, by ${silence.author}: ${silence.reason}`;

// One that covers more than a single alert is lifted only once its scope and author have been seen.
function liftButton(silence, label, className) {
  const lift = () => plantApi(`/silences/${silence.id}/lift`, {}), wide = !silence.scope.alert_id;
  const confirmed = async () => {
    await beSignedIn();
    await ask(`Lift the silence on ${silence.covers}?`, `${silenceTerms(silence)}. All that it covers will be notified again.`, {}, "Lift it", lift);
  };
  return button(wide ? `${label}…` : label, wide ? confirmed : lift, className, { ariaLabel: `Lift the silence on ${silence.covers}` });
}

// A page's file calls this, and index.html loads the files in the order of their tabs.
// `path` follows the plant's; null is the list of plants.
const pages = new Map();
const addPage = (path, name, show, { tab = true, charts = false } = {}) => pages.set(path, { path, name, show, tab, charts });
const statusStrip = region("stack");
let shownPage;

function drawNav() {
  const tabs = plantName ? [...pages.values()].filter((page) => page.tab) : [];
  const signedIn = localStorage.token && localStorage.author;
  document.querySelector("nav").replaceChildren(make("a", { href: "/" }, "ntlstream"),
    ...tabs.map(({ path, name }) => make("a", { href: `${plantPath()}${path && "/"}${path}`, ariaCurrent: path === section }, name)),
    make("div", {}, small([signedIn && localStorage.author, signedIn && localStorage.role === "read-only" && "read-only", plantName && `${timeZone} time`].filter(Boolean).join(" · ")) ?? "",
      signedIn ? button("Sign out", () => { localStorage.clear(); drawNav(); }, "slim") : button("Sign in", signIn, "slim")));
}

addEventListener("DOMContentLoaded", () => {
  shownPage = pages.get(plantName ? section : null) ?? pages.get("");
  document.getElementById("status").append(statusStrip);
  drawNav();
  if (!shownPage.charts) return shownPage.show();
  // Plotly takes a second to load, so only the pages that draw with it do. If it fails to, polling still says why.
  document.head.append(make("script", { src: "/static/plotly.js", onload: shownPage.show, onerror: shownPage.show }));
});
