// node-opcua's server, for tools/sources/opcua.py, which describes the commands.
const readline = require("node:readline");
const path = require("node:path");
const fs = require("node:fs");
const ua = require("node-opcua");

const [port, password] = process.argv.slice(2);
const folders = {};
const TYPES = { boolean: "Boolean", string: "String" };
const typeOf = (value) => TYPES[typeof value] ?? "Double";

function add(space, name, row, history) {
  const namespace = space.getNamespace("urn:plant");
  const folder =
    namespace.findNode(`s=${name}`) ??
    namespace.addFolder(space.rootFolder.objects, { browseName: name, nodeId: `s=${name}` });
  const nodes = (folders[name] ??= {});
  for (const [tag, value] of Object.entries(row[1])) {
    const common = {
      organizedBy: folder,
      browseName: tag,
      nodeId: `s=${name}.${tag}`,
      description: `About ${tag}`,
      dataType: typeOf(value),
      minimumSamplingInterval: 0,
    };
    const analogue = {
      engineeringUnits: ua.standardUnits.metre,
      engineeringUnitsRange: { low: -1e9, high: 1e9 },
    };
    nodes[tag] =
      typeOf(value) === "Double"
        ? namespace.addAnalogDataItem({ ...common, ...analogue })
        : namespace.addVariable(common);
  }
  write(name, [row]);
  for (const tag of history ? Object.keys(row[1]) : []) {
    space.installHistoricalDataNode(nodes[tag], { maxOnlineValues: 1e6 });
  }
}

function write(name, rows) {
  for (const [stamp, values] of rows) {
    for (const [tag, value] of Object.entries(values)) {
      const status = value === null ? ua.StatusCodes.BadSensorFailure : ua.StatusCodes.Good;
      const variant = { dataType: typeOf(value), value: value ?? 0 };
      folders[name][tag].setValueFromSource(variant, status, stamp ? new Date(stamp) : undefined);
    }
  }
}

function load(name, every, first = Math.ceil(Date.now() / 1000) * 1000, number = 0) {
  const due = first + Math.round(number * every * 1000);
  setTimeout(() => {
    const values = Object.keys(folders[name]).map((tag, at) => [tag, (number * 7 + at) % 101]);
    write(name, [[due, Object.fromEntries(values)]]);
    load(name, every, first, number + 1);
  }, Math.max(due - Date.now(), 0));
}

async function main() {
  const manager = (name) =>
    new ua.OPCUACertificateManager({
      rootFolder: path.resolve(name),
      automaticallyAcceptUnknownCertificate: true,
    });
  const server = new ua.OPCUAServer({
    port: Number(port),
    host: "127.0.0.1",
    hostname: "127.0.0.1",
    serverCertificateManager: manager("pki"),
    userCertificateManager: manager("users"),
    serverCapabilities: { maxSessions: 100 },
    userManager: { isValidUser: (user, given) => user === "ops" && given === password },
  });
  await server.initialize();
  fs.copyFileSync(server.certificateFile, "server.pem");
  const space = server.engine.addressSpace;
  space.registerNamespace("urn:plant");
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const command = JSON.parse(line);
    if (command.add) add(space, command.add, command.row, command.history);
    if (command.write) write(command.write, command.rows);
    if (command.remove) space.deleteNode(folders[command.remove][command.tag]);
    if (command.load) load(command.load, command.every);
    if (command.listen) await server.start();
    await new Promise((resolve) => setTimeout(resolve, 0)); // for what those have queued
    console.log("done");
  }
  process.exit();
}

main();
