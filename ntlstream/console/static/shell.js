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
const VERDICTS = { fault: "Real fault", normal: "False alarm", unfit: "Maintenance" };
// A change or a trend is about the plant, as an anomaly is, but it is no alarm.
const isShift = (alert) => alert.kind === "change" || alert.kind === "trend";
const isHealth = (alert) => alert.kind !== "anomaly" && !isShift(alert);

class Cancelled extends Error {}
class NoAnswer extends Error {}

// fields: {name: [label, input's properties]}. Stays open, with the cause, while `submit` fails.
function ask(title, about, fields, verb, submit) {
  return new Promise((resolve, reject) => {
    const error = make("p", { className: "error", hidden: true });
    const form = make("form", {}, make("h2", {}, title), text("small", about),
      Object.entries(fields).map(([name, [label, more]]) =>
        make("label", {}, label, make("input", { name, required: true, ...more }))),
      error, make("div", { className: "buttons" },
        make("button", { type: "button", className: "button", onclick: () => dialog.close() }, "Cancel"),
        make("button", { className: "button primary" }, verb)));
    const dialog = make("dialog", { onclose: () => { dialog.remove(); reject(new Cancelled("Sign in to see this.")); } }, form);
    form.onsubmit = async (event) => {
      event.preventDefault();
      try {
        resolve(await submit(Object.fromEntries(new FormData(form))));
        dialog.close();
      } catch (failure) {
        Object.assign(error, { hidden: false, textContent: failure.message });
      }
    };
    document.body.append(dialog);
    dialog.showModal();
  });
}

const request = (path, token, body) => fetch(`/api${path}`, {
  method: body ? "POST" : "GET", body: body && JSON.stringify(body),
  headers: token ? { Authorization: `Bearer ${token}` } : {},
  signal: AbortSignal.timeout(body ? 120000 : 20000),
}).catch(() => { throw new NoAnswer("The daemon does not answer."); });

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

async function api(path, body) {
  if (body && !(localStorage.token && localStorage.author)) await signIn();
  const response = await request(path, localStorage.token, body && { ...body, author: localStorage.author });
  if (response.status === 401) {
    localStorage.removeItem("token");
    drawNav();
    if (declined && !body) throw new Cancelled("Sign in to see this.");
    await signIn().catch((error) => { declined = true; throw error; });
    return api(path, body);
  }
  const content = await response.json();
  if (!response.ok) throw new Error(content.error);
  return content;
}
const plantApi = (path, body) => api(plantPath() + path, body);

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
  if (plant && timeZone !== (timeZone = plant.timezone)) drawNav();
}

// Calls update(status) every so many seconds, and after each action. On the list of plants it is given all of them.
// A page that cannot reach the daemon must not go on looking healthy.
let refresh = async () => {};
function poll(update, seconds) {
  let due = 0;
  async function check(forced) {
    try {
      const status = await (plantName ? plantApi("") : api("/plants"));
      showStatus([status].flat());
      if (forced || performance.now() >= due) {
        await update(status);
        due = performance.now() + seconds * 1000;
      }
      if (main.classList.contains("lost")) complain("");
      main.classList.remove("lost");
    } catch (error) {
      const silent = error instanceof NoAnswer;
      if (silent) showStatus([], true);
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

// Redraws only on a change, so that polling takes no focus and no selection away.
function region(className = "") {
  const element = make("div", { className });
  let shown;
  element.show = (data, draw) => {
    if (shown === (shown = JSON.stringify(data))) return false;
    element.querySelectorAll(".trend").forEach(Charts.remove);
    element.replaceChildren(...[draw()].flat().filter(Boolean));
    return true;
  };
  return element;
}

function button(label, act, className = "", more = {}) {
  const element = make("button", { className: `button ${className}`, ...more }, label);
  element.onclick = async () => {
    element.disabled = true;
    complain("");
    try {
      await act();
      await refresh();
    } catch (error) {
      if (!(error instanceof Cancelled)) complain(`Not done: ${error.message}`);
    }
    element.disabled = false;
  };
  return element;
}

const verdictButtons = (path, given, labels = VERDICTS) => Object.entries(labels).map(([verdict, label]) =>
  button(label, () => plantApi(`${path}/verdict`, { verdict }), "", { ariaPressed: verdict === given }));

async function askSilence(alert) {
  if (!(localStorage.token && localStorage.author)) await signIn();
  const fields = { duration: ["For", { value: "2h" }], reason: ["Reason", {}] };
  if (!alert) {
    fields.tag = ["Only this tag (optional)", { required: false, placeholder: "FT2*" }];
    fields.area = ["Only this area (optional)", { required: false }];
  }
  await ask(alert ? `Silence alert ${alert.id}` : "Silence the plant",
    `Nobody is notified until it ends, in at most 30d${alert ? ", or until something new joins" : ""}. Detection goes on.`, fields, "Silence",
    (given) => plantApi("/silences", { ...given, tag: given.tag || null, area: given.area || null, alert_id: alert?.id }));
}

// A page's file calls this, and index.html loads the files in the order of their tabs.
// `path` follows the plant's; null is the list of plants.
const pages = new Map();
const addPage = (path, name, show, { tab = true } = {}) => pages.set(path, { path, name, show, tab });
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
  shownPage.show();
});
