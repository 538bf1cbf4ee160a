// npm's launcher. It runs a native program from the package for this platform. Hooks never come
// this way: `git fence up` and `git fence setup` give them a copy of the native program.
"use strict";

const { spawn } = require("node:child_process");
const { constants } = require("node:os");
const path = require("node:path");
const { version, optionalDependencies } = require("./package.json");

const SIGNALS = ["SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM"];

function fail(text) {
  console.error(`git-fence: ${text}`);
  process.exit(1);
}

function folderOfThePrograms() {
  const platform = `${process.platform}-${process.arch}`;
  const name = `@git-fence/${platform}`;
  if (!(name in optionalDependencies)) {
    fail(`there are no programs for ${platform}. On Linux or macOS, build them with install.sh.`);
  }
  const files = `./git-fence-${version}.tgz ./git-fence-${platform}-${version}.tgz`;
  const remedy = `Install both files together: npm install --global --offline ${files}`;
  let manifest;
  try {
    manifest = require.resolve(`${name}/package.json`);
  } catch {
    fail(`the package with its programs for ${platform} is missing. ${remedy}`);
  }
  const found = require(manifest).version;
  if (found !== version) fail(`its launcher is ${version}, but its programs are ${found}. ${remedy}`);
  return path.join(path.dirname(manifest), "bin");
}

module.exports = function launch(name) {
  const program = path.join(folderOfThePrograms(), name);
  const child = spawn(program, process.argv.slice(2), { stdio: "inherit" });
  for (const signal of SIGNALS) process.on(signal, () => child.kill(signal));
  child.on("error", (error) => fail(`cannot run ${program}: ${error.code}. Install it again.`));
  child.on("exit", (code, signal) => process.exit(code ?? 128 + constants.signals[signal]));
};
