// The kept models.
"use strict";

function modelsPage() {
  const content = region("stack");
  main.append(heading("models", ["Change the active one with", make("code", {}, "ntlstream models")]), content);
  poll(async () => {
    const found = await plantApi("/models");
    content.show(found, () => (found.models.length ? [
      found.hold && text("warning", found.hold.text),
      card("History", null, table(["Model", "Added", "Trained for", "Gate", "Why"], found.models.map((model) => [
        [make("b", {}, `${model.version} `), model.version === found.active ? chip("good", "active") : null],
        make("time", {}, when(model.added_at)), model.cause, model.promoted ? chip("plain", "passed") : chip("bad", "refused"), model.reason]))),
      card("The active model", null, make("pre", {}, found.description.join("\n"))),
    ] : card("History", null, text("empty", "There is no model yet."))));
  }, 15);
}

addPage("models", "Models", modelsPage);
