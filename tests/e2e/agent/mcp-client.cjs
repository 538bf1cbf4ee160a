// Drives `git fence mcp` with the official client. Steps come as JSON on standard input: each is
// a tool call, [name, arguments, metadata], or a shell command. It prints what each step said.
const { execSync } = require("node:child_process");
const { readFileSync } = require("node:fs");
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");

async function main() {
  const client = new Client({ name: "test", version: "1" });
  await client.connect(new StdioClientTransport({ command: "git", args: ["fence", "mcp"], env: process.env }));
  const said = [(await client.listTools()).tools.map((tool) => tool.name).join(" ")];
  for (const step of JSON.parse(readFileSync(0, "utf8"))) {
    if (typeof step === "string") {
      execSync(step);
    } else {
      const text = await client.callTool({ name: step[0], arguments: step[1], _meta: step[2] }).then(
        (result) => (result.isError ? "error " : "") + result.content[0].text,
        (error) => `protocol error ${error.code}`,
      );
      said.push(text);
    }
  }
  await client.close();
  console.log(JSON.stringify(said));
}

main();
