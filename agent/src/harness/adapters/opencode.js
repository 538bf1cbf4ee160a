// Written by `git fence setup opencode` or `git fence up`, which replace any changes to it.
// It hands each of OpenCode's events to `git-fence harness opencode`.
import { execFile } from "node:child_process";

const { command, timeout, gitSetting } = WIRING;

export const GitFence = async ({ directory, client }) => {
  // A subagent has a session of its own, but shares the grant of the one that started it.
  const roots = new Map();
  // What is to be put before the model with its next request, by session.
  const notices = new Map();
  // The tools that have started, by call, and whether a person was asked about each.
  const calls = new Map();

  async function rootOf(id) {
    if (!roots.has(id)) {
      const session = await client.session.get({ path: { id } }).catch(() => undefined);
      const parent = session?.data?.parentID;
      roots.set(id, parent ? await rootOf(parent) : id);
    }
    return roots.get(id);
  }

  // A hook that fails blocks nothing.
  async function send(event, id, more) {
    const session = await rootOf(id);
    const agent = session === id ? undefined : id;
    const answer = await new Promise((resolve) => {
      const hook = execFile(command[0], command.slice(1), { cwd: directory, timeout }, (error, output) =>
        resolve(error ? "{}" : output),
      );
      hook.stdin?.on("error", () => {});
      hook.stdin?.end(JSON.stringify({ event, session, agent, cwd: directory, ...more }));
    });
    const { decision, message } = JSON.parse(answer || "{}");
    if (decision === "deny") throw new Error(message);
    return message;
  }

  // OpenCode does not wait for a plugin's handling of an event, so the order is kept here.
  let last = Promise.resolve();
  function inTurn(...payload) {
    const answer = last.then(() => send(...payload));
    last = answer.catch(() => {});
    return answer;
  }

  async function notify(event, id) {
    const message = await inTurn(event, id);
    if (message) notices.set(id, message);
  }

  return {
    "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
      const use = { tool, call: callID, input: args };
      await inTurn(tool === "question" ? "wait" : "before_tool", sessionID, use);
      calls.set(callID, { use, wasAsked: false });
    },
    // This comes after a person's approval, and just before the command.
    "shell.env": async ({ sessionID, callID }, { env }) => {
      if (!sessionID) return;
      env.FENCE_OPENCODE_SESSION = await rootOf(sessionID);
      if (gitSetting) {
        const inherited = env.GIT_CONFIG_PARAMETERS ?? process.env.GIT_CONFIG_PARAMETERS;
        env.GIT_CONFIG_PARAMETERS = inherited ? `${inherited} ${gitSetting}` : gitSetting;
      }
      const call = calls.get(callID);
      if (call?.wasAsked) await inTurn("approved", sessionID, call.use);
    },
    "tool.execute.after": async ({ tool, sessionID, callID, args }, result) => {
      calls.delete(callID);
      if (!result) return;
      const failed = result.isError || Boolean(result.metadata?.exit);
      const output = tool === "bash" ? result.output : undefined;
      const use = { tool, call: callID, input: args, output, failed };
      const message = await inTurn("after_tool", sessionID, use);
      if (!message) return;
      if (Array.isArray(result.content)) result.content.push({ type: "text", text: message });
      else result.output += `\n\n${message}`;
    },
    "chat.message": async ({ sessionID }) => {
      const isNew = !roots.has(sessionID);
      if (isNew) await inTurn("start", sessionID);
      await notify("prompt", sessionID);
    },
    "experimental.chat.system.transform": async ({ sessionID }, { system }) => {
      await last;
      if (notices.has(sessionID)) system.push(notices.get(sessionID));
      notices.delete(sessionID);
    },
    event: async ({ event: { type, properties } }) => {
      const id = properties?.sessionID;
      if (type === "permission.asked") {
        const call = calls.get(properties.tool?.callID);
        if (call) call.wasAsked = true;
        await inTurn("wait", id);
      } else if (type === "session.compacted") {
        await notify("resume", id);
      } else if (type === "session.idle" && roots.get(id) === id) {
        await inTurn("turn_end", id);
      }
    },
    dispose: async () => {
      for (const id of new Set(roots.values())) await inTurn("exit", id);
    },
  };
};
