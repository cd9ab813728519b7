// Builds session files in the formats of Claude Code 2.1 and Codex 0.177. test/real-agents verifies the formats against
// the real programs.
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { writeFixture } from "./home.ts";

/** Base class of the JSONL builders. Timestamps start one hour ago and advance by 10 ms. */
class TranscriptBuilder {
	lines = [];
	id = randomUUID();
	#clockMs = Date.now() - 3_600_000;

	constructor(cwd) {
		this.cwd = cwd;
	}

	nextTimestamp() {
		this.#clockMs += 10;
		return new Date(this.#clockMs).toISOString();
	}

	toString() {
		return this.lines.map((line) => `${JSON.stringify(line)}\n`).join("");
	}

	/** Writes the file to the path at which the agent stores it under the directory `home`, and returns that path. */
	saveToHome(home) {
		return writeFixture(this.getPath(home), this.toString());
	}
}

/** Builds a Claude Code session, in which each row points to its parent. The `add` methods are chainable. */
export class ClaudeSession extends TranscriptBuilder {
	/** The uuid of the last row, which becomes the `parentUuid` of the next one. */
	leaf = null;
	version = "2.1.358";

	getPath(home, configDirectory = ".claude") {
		return join(home, configDirectory, "projects", this.cwd.replace(/[^a-zA-Z0-9]/g, "-"), `${this.id}.jsonl`);
	}

	addRow(fields) {
		const { leaf: parentUuid, cwd, id: sessionId, version } = this;
		this.leaf = randomUUID();
		const metadata = { parentUuid, isSidechain: false, uuid: this.leaf, timestamp: this.nextTimestamp() };
		this.lines.push({ ...metadata, cwd, sessionId, version, ...fields });
		return this;
	}

	/** Adds a user-role row without the fields that mark it as a typed prompt. */
	addUserMessage(content, fields) {
		return this.addRow({ type: "user", message: { role: "user", content }, ...fields });
	}

	addPrompt(content) {
		return this.addUserMessage(content, { promptSource: "typed", origin: { kind: "human" } });
	}

	addAssistantBlock(block, id = randomUUID(), fields = {}) {
		return this.addRow({ type: "assistant", message: { id, role: "assistant", content: [block] }, ...fields });
	}

	addAssistantMessage(text) {
		return this.addAssistantBlock({ type: "text", text });
	}

	addToolResult(id, content, { failed = false, ...fields } = {}) {
		return this.addUserMessage([{ type: "tool_result", tool_use_id: id, content, is_error: failed }], fields);
	}

	addToolCall(name, input, output = "", fields = {}) {
		const id = `toolu_${this.lines.length}`;
		return this.addAssistantBlock({ type: "tool_use", id, name, input }).addToolResult(id, output, fields);
	}

	/** Adds a slash command, followed by its `expansion` or, without one, by the output of a local command. */
	addSlashCommand(name, args, expansion) {
		this.addUserMessage(
			`<command-message>${name}</command-message>\n<command-name>/${name}</command-name>\n<command-args>${args}</command-args>`,
		);
		return expansion
			? this.addUserMessage(expansion, { isMeta: true })
			: this.addUserMessage("<local-command-stdout>Done</local-command-stdout>");
	}

	addCompaction(summary) {
		this.addRow({ type: "system", subtype: "compact_boundary", parentUuid: null, logicalParentUuid: this.leaf });
		return this.addUserMessage(summary, { isCompactSummary: true });
	}

	addQuotaError() {
		return this.addAssistantBlock({ type: "text", text: "API Error: 429 Usage limit reached" }, undefined, {
			isApiErrorMessage: true,
		});
	}
}

/** Builds a Codex rollout. `header` overrides fields of its `session_meta` line. The `add` methods are chainable. */
export class CodexSession extends TranscriptBuilder {
	constructor(cwd, header = {}) {
		super(cwd);
		const instructions = { text: "You are Codex. ".repeat(1400) };
		this.add("session_meta", {
			id: this.id,
			timestamp: this.nextTimestamp(),
			cwd,
			source: "cli",
			...header,
			base_instructions: instructions,
		});
		this.addMessage("developer", "<permissions instructions>All is allowed.</permissions instructions>");
		this.addMessage("user", `<environment_context><cwd>${cwd}</cwd></environment_context>`);
	}

	getPath(home, configDirectory = ".codex") {
		return join(home, configDirectory, "sessions/2027/01/04", `rollout-2027-01-04T10-00-00-${this.id}.jsonl`);
	}

	add(type, payload) {
		this.lines.push({ timestamp: this.nextTimestamp(), type, payload });
		return this;
	}

	addEvent(type, fields) {
		return this.add("event_msg", { type, ...fields });
	}

	addCompletedItem(type, fields) {
		return this.addEvent("item_completed", { item: { type, id: randomUUID(), ...fields } });
	}

	addMessage(role, text) {
		return this.add("response_item", { type: "message", role, content: [{ type: "input_text", text }] });
	}

	addPrompt(text) {
		return this.addMessage("user", text).addCompletedItem("UserMessage", { content: [{ type: "text", text }] });
	}

	addAssistantMessage(text) {
		return this.addCompletedItem("AgentMessage", { content: [{ type: "Text", text }] }).addMessage("assistant", text);
	}

	/** Adds a call and its output. A string `args` produces a `custom_tool_call`, whose input is free text. */
	addToolCall(name, args, output, call_id = `call_${this.lines.length}`) {
		const [type, inputFields] =
			typeof args === "string"
				? ["custom_tool_call", { input: args }]
				: ["function_call", { arguments: JSON.stringify(args) }];
		return this.add("response_item", { type, name, call_id, ...inputFields }).add("response_item", {
			type: `${type}_output`,
			call_id,
			output,
		});
	}

	addShellCall(cmd, exitCode, output = "") {
		return this.addToolCall(
			"exec_command",
			{ cmd },
			`Chunk ID: 1\nWall time: 0.1 seconds\nProcess exited with code ${exitCode}\nOutput:\n${output}`,
		);
	}
}
