// What happened in a shift or a week. The daemon writes the page, as it does for `ntlstream report`.
"use strict";

function handoverPage() {
  const SPANS = { "8h": "8 hours", "12h": "12 hours", "24h": "24 hours", "7d": "7 days", "30d": "30 days" };
  const given = new URLSearchParams(location.search);
  const span = { start: given.get("start") || "12h", end: given.get("end") || "0s" };
  const content = region(), stored = thrifty();
  let html;

  const go = (chosen) => { location.search = new URLSearchParams(chosen); };
  const field = (name, label) => make("label", {}, label,
    make("input", { name, type: "datetime-local", required: name === "start", value: span[name] }));
  const form = make("form", { className: "span" }, field("start", "From"), field("end", "To"), make("button", { className: "button" }, "Show"));
  form.onsubmit = (event) => { event.preventDefault(); go(new FormData(form)); };
  const download = make("button", { className: "button", disabled: true }, "Download");
  download.onclick = () => save(new Blob([html], { type: "text/html" }), "report.html");
  main.append(heading("handover", download),
    make("div", { className: "spans" }, make("div", { className: "buttons" }, Object.entries(SPANS).map(([start, label]) =>
      make("button", { className: "button", ariaPressed: start === span.start && span.end === "0s", onclick: () => go({ start }) }, label))), form),
    content);

  poll(async () => {
    if (stored.resting()) return;
    ({ html } = await stored.read(`/handover/page?${new URLSearchParams(span)}`));
    download.disabled = false;
    content.show(html, () => {
      // The daemon has escaped users' text, and a parsed document runs no script.
      const page = new DOMParser().parseFromString(html, "text/html").querySelector(".handover");
      for (const id of page.querySelectorAll("[data-alert]")) {
        id.replaceChildren(make("a", { href: `${plantPath()}/alerts/${id.textContent}` }, id.textContent));
      }
      return page;
    });
  }, 60);
}

addPage("handover", "Handover", handoverPage);
