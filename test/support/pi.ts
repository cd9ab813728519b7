// An RPC client that starts and controls a real Pi process.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { promisify } from "node:util";
import { EventLog } from "./event-log.ts";
import { PI_CLI, ROOT } from "./home.ts";

const DIALOG_METHODS = ["select", "confirm", "input", "editor"];

/**
 * Starts Pi in RPC mode. The caller must `kill()` it. `answer(dialog)` returns or resolves to `{ value }` or `{
 * confirmed }`; `undefined` cancels the dialog. `pi.answer` can be replaced at any time.
 */
export function startPi(
	home,
	{ extensions = [ROOT], args = [], answer = () => undefined, cwd = home.project, cli = PI_CLI, nodeFlags = [] } = {},
) {
	const flags = [...extensions.flatMap((path) => ["-e", path]), ...args];
	const child = spawn(process.execPath, [...nodeFlags, cli, "--mode", "rpc", ...flags], { cwd, env: home.env });
	const closed = once(child, "close");
	const events = new EventLog();
	void closed.then(() => events.end());
	const writeRecord = (record) => child.stdin.write(`${JSON.stringify(record)}\n`);
	let partialLine = "";
	let commandCount = 0;
	child.stdin.on("error", () => {});
	child.stderr.setEncoding("utf8").on("data", (text) => {
		pi.stderr += text;
	});
	// Splits lines manually, because readline also splits at U+2028, which is valid inside a JSON string.
	child.stdout.setEncoding("utf8").on("data", (text) => {
		const lines = text.split("\n");
		lines[0] = partialLine + lines[0];
		partialLine = lines.pop();
		for (const event of lines.map((line) => JSON.parse(line))) {
			events.add(event);
			if (!DIALOG_METHODS.includes(event.method)) continue;
			Promise.resolve(pi.answer(event)).then((reply) =>
				writeRecord({ type: "extension_ui_response", id: event.id, ...(reply ?? { cancelled: true }) }),
			);
		}
	});
	const pi = {
		answer,
		stderr: "",
		events: events.items,
		getNotices: () => events.items.filter(({ method }) => method === "notify").map(({ message }) => message),
		getDialogs: () => events.items.filter(({ method }) => DIALOG_METHODS.includes(method)),
		getErrors: () => events.items.filter(({ type }) => type === "extension_error"),
		/** Resolves to the first event at or after `startIndex` that satisfies `predicate`. */
		waitForEvent: (predicate, startIndex = 0) =>
			events.waitFor(predicate, startIndex, () =>
				[...pi.getNotices(), JSON.stringify(pi.getErrors()), pi.stderr].join("\n"),
			),
		waitForNotice: async (pattern, startIndex = 0) =>
			(await pi.waitForEvent((event) => event.method === "notify" && pattern.test(event.message), startIndex)).message,
		waitForSettled: (startIndex) => pi.waitForEvent(({ type }) => type === "agent_settled", startIndex),
		/** Sends an RPC command and resolves to its response. Rejects if Pi exits first. */
		sendRpc(command) {
			const id = `command-${++commandCount}`;
			const startIndex = events.items.length;
			writeRecord({ id, ...command });
			return pi.waitForEvent((event) => event.type === "response" && event.id === id, startIndex);
		},
		/** Submits a prompt or a slash command. Resolves when Pi has accepted the prompt or run the command. */
		submitInput: (message, fields) => pi.sendRpc({ type: "prompt", message, streamingBehavior: "steer", ...fields }),
		/** Submits a prompt and resolves when the agent has settled. */
		async promptAndWait(message, fields) {
			const startIndex = events.items.length;
			await pi.submitInput(message, fields);
			await pi.waitForSettled(startIndex);
		},
		/** Submits `command` and resolves to the first subsequent notice that matches `pattern`. */
		async runCommand(command, pattern = /./) {
			const startIndex = events.items.length;
			await pi.submitInput(command);
			return pi.waitForNotice(pattern, startIndex);
		},
		/** Runs a handoff command and resolves to its "Handed off" notice. */
		handOff: (command = "/sh") => pi.runCommand(command, /^Handed off/),
		getState: async () => (await pi.sendRpc({ type: "get_state" })).data,
		/** Resolves when the agent is not running, which may be immediately. */
		async waitForIdle() {
			const startIndex = events.items.length;
			if ((await pi.getState()).isStreaming) await pi.waitForSettled(startIndex);
		},
		/** Resolves to the texts of the session's user messages. After a handoff, the first is the dossier. */
		async getUserMessages() {
			const { messages } = (await pi.sendRpc({ type: "get_messages" })).data;
			return messages
				.filter(({ role }) => role === "user")
				.map(({ content }) =>
					typeof content === "string" ? content : content.map((block) => block.text ?? "").join(""),
				);
		},
		getDossier: async () => (await pi.getUserMessages())[0],
		/** Closes Pi's standard input, which makes it exit normally. */
		async quit() {
			child.stdin.end();
			await closed;
		},
		async kill() {
			child.kill("SIGKILL");
			await closed;
		},
	};
	return pi;
}

/** Runs Pi with this extension and `args`, and resolves to its `stdout` and `stderr`. */
export function runPiToExit(home, ...args) {
	const execution = promisify(execFile)(process.execPath, [PI_CLI, "-e", ROOT, ...args], {
		cwd: home.project,
		env: home.env,
		maxBuffer: 1e8,
	});
	execution.child.stdin.end();
	return execution;
}
