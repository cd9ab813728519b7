// Drives Claude Code and Codex over their JSON protocols, which offer the dialogs and modes of their terminal UIs.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { onTestFinished } from "vitest";
import { EventLog } from "../support/event-log.ts";
import { writeFixture } from "../support/home.ts";
import { startTerminal } from "../support/tmux.ts";

/** Starts a program that exchanges JSON lines. `handleMessage` may return a message to send in response. */
function startJsonProcess(home, [program, ...args], handleMessage) {
	const child = spawn(program, args, { cwd: home.project, env: home.env, stdio: ["pipe", "pipe", "ignore"] });
	onTestFinished(() => void child.kill());
	const closed = once(child, "close");
	const messages = new EventLog();
	const sendMessage = (message) => child.stdin.write(`${JSON.stringify(message)}\n`);
	createInterface(child.stdout).on("line", (line) => {
		const message = JSON.parse(line);
		messages.add(message);
		const response = handleMessage(message);
		if (response) sendMessage(response);
	});
	return {
		/** Sends `message`, and resolves to the first later message that satisfies `predicate`. */
		sendAndWait(message, predicate) {
			const response = messages.waitFor(predicate, messages.items.length);
			sendMessage(message);
			return response;
		},
		async close() {
			child.stdin.end();
			await closed;
		},
	};
}

/** Starts Claude Code with `args`. Every permission dialog is accepted, with the input that `updateInput` returns. */
export function startClaude(home, { args = [], updateInput = ({ input }) => input } = {}) {
	const protocolArgs = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"];
	const command = ["claude", "-p", ...protocolArgs, "--permission-prompt-tool", "stdio", ...args];
	const { sendAndWait, close } = startJsonProcess(home, command, ({ type, request_id, request }) => {
		if (type !== "control_request") return undefined;
		const response = { behavior: "allow", updatedInput: updateInput(request) };
		return { type: "control_response", response: { subtype: "success", request_id, response } };
	});
	return {
		close,
		promptAndWait: (content) =>
			sendAndWait({ type: "user", message: { role: "user", content } }, ({ type }) => type === "result"),
	};
}

/** Starts Claude Code's terminal UI with `settings`, and resolves when it accepts input. */
export async function startClaudeTerminal(home, settings) {
	const state = {
		hasCompletedOnboarding: true,
		customApiKeyResponses: { approved: [home.env.ANTHROPIC_API_KEY] },
		projects: { [home.project]: { hasTrustDialogAccepted: true } },
	};
	writeFixture(join(home.root, ".claude.json"), JSON.stringify(state));
	writeFixture(join(home.root, ".claude/settings.json"), JSON.stringify(settings));
	const terminal = startTerminal(home, { command: ["claude", "--permission-mode", "default"] });
	onTestFinished(terminal.close);
	await terminal.waitForScreen(/for shortcuts/);
	return terminal;
}

/** Starts Codex's terminal UI, and resolves to it with a function that submits a line. */
export async function startCodexTerminal(home) {
	appendFileSync(join(home.root, ".codex/config.toml"), `[projects."${home.project}"]\ntrust_level = "trusted"\n`);
	// For a model that it knows, Codex first offers an upgrade.
	const terminal = startTerminal(home, { command: ["codex", "--model", "scripted"] });
	onTestFinished(terminal.close);
	await terminal.waitForScreen(/scripted default/i);
	const submitInput = async (line) => {
		terminal.press("-l", line);
		// Codex takes an Enter within a burst of keys for part of a paste, so the text must be drawn first.
		await terminal.waitForScreen(new RegExp(RegExp.escape(line)));
		terminal.press("Enter");
	};
	return { ...terminal, submitInput };
}

/** Starts a thread in Codex's app server. `answerRequest` returns the result for a request to the user. */
export async function startCodex(home, { args = [], answerRequest } = {}) {
	const { sendAndWait, close } = startJsonProcess(home, ["codex", ...args, "app-server"], ({ id, method, params }) =>
		method && id !== undefined ? { id, result: answerRequest(params) } : undefined,
	);
	let requestCount = 0;
	/** Sends a request. Resolves to its result or, if `eventName` is set, waits for that notification. */
	const sendRequest = async (method, params, eventName) => {
		const id = `request-${++requestCount}`;
		const { result, error } = await sendAndWait({ id, method, params }, (message) =>
			eventName ? message.method === eventName || (message.id === id && message.error) : message.id === id,
		);
		if (error) throw new Error(`${method} failed: ${error.message}`);
		return result;
	};
	await sendRequest("initialize", {
		clientInfo: { name: "test", version: "1" },
		capabilities: { experimentalApi: true },
	});
	const { thread } = await sendRequest("thread/start", { approvalPolicy: "never" });
	const runTurn = (method, params) => sendRequest(method, { threadId: thread.id, ...params }, "turn/completed");
	return {
		close,
		runTurn,
		/** `mode` is "plan" or "default". */
		promptAndWait: (text, mode) =>
			runTurn("turn/start", {
				input: [{ type: "text", text }],
				collaborationMode: mode && { mode, settings: { model: "gpt-5.5" } },
			}),
	};
}
