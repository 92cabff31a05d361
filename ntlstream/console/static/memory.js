// On an alert's page: what it turned out to be, and the past alerts that it looks like.
"use strict";

function incidentMemory() {
  const notes = region(), past = region();
  const fact = (name, value) => (value ? make("span", { className: "fact" }, small(name), value) : null);

  // Only what was edited is sent, so that it cannot undo what a colleague wrote meanwhile.
  const askWriteUp = (alert) => ask("What did it turn out to be?", "Later alerts that look like this one will show it.", {
    cause: ["Cause", { required: false, value: alert.cause ?? "", maxLength: 500 }],
    work_order: ["Work order", { required: false, value: alert.work_order ?? "", maxLength: 500 }],
  }, "Save", async (given) => {
    const edited = Object.entries(given).filter(([name, value]) => value !== (alert[name] ?? ""));
    if (edited.length) await plantApi(`/alerts/${alert.id}/notes`, Object.fromEntries(edited));
  });
  const askNote = (alert, path, title, verb) => ask(title, "It is shown with the alert, and in the handover.",
    { note: ["Note", { maxLength: 2000, autocomplete: "off" }] }, verb, (given) => plantApi(`/alerts/${alert.id}/${path}`, given));

  const notesCard = (alert) => card("Notes", null,
    alert.cause || alert.work_order ? text("facts", fact("Cause", alert.cause), fact("Work order", alert.work_order)) : null,
    alert.notes.map((note) => line(make("b", {}, note.author), small(when(note.at).slice(5, 16)), note.text)),
    make("div", { className: "buttons choices last" },
      button("Add a note…", () => askNote(alert, "notes", "Add a note", "Add")),
      button("Cause and work order…", () => askWriteUp(alert)),
      alert.state === "firing" ? button("Take it on…", () => askNote(alert, "ack", "Acknowledge with a note", "Acknowledge")) : null));

  const pastCard = (alert, matches) => card("Similar past alerts", null, matches.length ? matches.map((match) => line(
    [make("b", {}, when(match.started_at).slice(0, 16)), small(`${Math.round(100 * match.similarity)}% alike`)],
    chip("plain", match.verdict === "normal" && isShift(alert) ? "Accepted" : VERDICTS[match.verdict] ?? "Not judged"),
    [small(match.headline), fact("Cause", match.cause), fact("Work order", match.work_order), fact(match.note?.author, match.note?.text)],
    { href: `${plantPath()}/alerts/${match.id}` })) : text("empty", "No earlier alert looks like this one."));

  return {
    notes, past,
    async show(alert) {
      notes.show([alert.state, alert.notes, alert.cause, alert.work_order], () => notesCard(alert));
      past.hidden = isHealth(alert);
      if (past.hidden) return;
      const matches = await plantApi(`/alerts/${alert.id}/similar`);
      past.show(matches, () => pastCard(alert, matches));
    },
  };
}
