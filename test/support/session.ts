// Builds and reads session files in Pi's format. Assistant messages are attributed to the scripted model.
import { randomInt, randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";

let idCounter = randomInt(2 ** 32);

/** Returns eight hex digits that are unique in this process. Random ids would collide in a large session. */
const createEntryId = () => (Math.imul(idCounter++, 0x9e3779b1) >>> 0).toString(16).padStart(8, "0");

const NO_USAGE = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };

/** Builds a linear session; `toString()` returns the file's text. The `add` methods are chainable. */
export class SessionWriter {
	entries = [];

	/** `typed: false` omits the `handoff-origin` entries, as in a session that predates the extension's installation. */
	constructor(cwd, { parentSession, startedAt = Date.now() - 600_000, typed = true } = {}) {
		this.clockMs = startedAt;
		this.typed = typed;
		const timestamp = new Date(startedAt).toISOString();
		this.header = { type: "session", version: 3, id: randomUUID(), timestamp, cwd, parentSession };
	}

	/** Appends `entry` as a child of the last entry, one millisecond later. */
	add(entry) {
		const parentId = this.entries.at(-1)?.id ?? null;
		this.entries.push({
			id: createEntryId(),
			parentId,
			timestamp: new Date(++this.clockMs).toISOString(),
			...entry,
		});
		return this;
	}

	addUserMessage(text) {
		const timestamp = this.clockMs;
		if (this.typed)
			this.add({ type: "custom", customType: "handoff-origin", data: { version: 1, timestamp, source: "typed" } });
		return this.add({ type: "message", message: { role: "user", content: [{ type: "text", text }], timestamp } });
	}

	addAssistantContent(content, stopReason) {
		const usage = { ...NO_USAGE, totalTokens: 0, cost: { ...NO_USAGE, total: 0 } };
		const modelFields = { api: "anthropic-messages", provider: "scripted", model: "main" };
		return this.add({
			type: "message",
			message: { role: "assistant", content, ...modelFields, usage, stopReason, timestamp: this.clockMs },
		});
	}

	addAssistantMessage(text) {
		return this.addAssistantContent([{ type: "text", text }], "stop");
	}

	/** Adds a tool call and its result. If `output` is undefined, the result is omitted. */
	addToolCall(name, args, output, { isError = false, stopReason = "toolUse" } = {}) {
		const id = `call_${createEntryId()}`;
		this.addAssistantContent([{ type: "toolCall", id, name, arguments: args }], stopReason);
		if (output === undefined) return this;
		const content = [{ type: "text", text: output }];
		return this.add({
			type: "message",
			message: { role: "toolResult", toolCallId: id, toolName: name, content, isError, timestamp: this.clockMs },
		});
	}

	toString() {
		return `${[this.header, ...this.entries].map((entry) => JSON.stringify(entry)).join("\n")}\n`;
	}
}

/** Parses every line of a session file, including the header. */
export function readSessionEntries(file) {
	return readFileSync(file, "utf8")
		.split("\n")
		.filter(Boolean)
		.map((line) => JSON.parse(line));
}
