// What operators have done.
"use strict";

function journalPage() {
  const content = region();
  main.append(heading("journal", "What operators have done, the newest first."), content);
  poll(async () => {
    const entries = await plantApi("/journal");
    content.show(entries, () => card("Actions", null, entries.length ? table(["When", "Who", "Did", "Alert", "Detail"], entries.map((entry) => [
      when(entry.at), entry.author, entry.action,
      entry.alert_id && make("a", { href: `${plantPath()}/alerts/${entry.alert_id}` }, make("u", {}, entry.alert_id)), entry.detail || null]))
      : text("empty", "Nobody has acted yet.")));
  }, 5);
}

addPage("journal", "Journal", journalPage);
