// The kept models.
"use strict";

const trainingInWords = ({ state, cause, last }) => ({
  running: "A new model is being trained now.",
  failed: `The last training failed, and will be tried again: ${cause}`,
  off: "Retraining is switched off (training.retrain_every), so false alarms are learned only when somebody runs ntlstream train.",
  queued: "Training is queued. It starts a minute after the last alert was marked false, once the plant's data is up to date.",
  too_few_rows: "Training is queued, and waits until more history is stored.",
  idle: last ? `No training is waiting. The last began ${when(last.added_at)}, and its model ${last.promoted ? "passed the gate." : `was refused: ${last.reason}`}`
    : "No training is waiting.",
})[state];

function modelsPage() {
  const content = region("stack");
  main.append(heading("models", ["Change the active one with", make("code", {}, "ntlstream models")]), content);
  poll(async () => {
    const found = await plantApi("/models"), training = await plantApi("/training");
    content.show([found, training], () => (found.models.length ? [
      text("note", trainingInWords(training)),
      found.hold && text("warning", found.hold.text),
      card("History", null, table(["Model", "Added", "Trained for", "Gate", "Why"], found.models.map((model) => [
        [make("b", {}, `${model.version} `), model.version === found.active ? chip("good", "active") : null],
        make("time", {}, when(model.added_at)), model.cause, model.promoted ? chip("plain", "passed") : chip("bad", "refused"), model.reason]))),
      card("The active model", null, make("pre", {}, found.description.join("\n"))),
    ] : card("History", null, text("empty", "There is no model yet."))));
  }, 15);
}

addPage("models", "Models", modelsPage);
