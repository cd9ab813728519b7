// Records the origin of each user message: who sent it, what was typed and what was pasted.

import { readFileSync } from "node:fs";
import type { UserMessage } from "@earendil-works/pi-ai";
import {
	type ExtensionAPI,
	type InputEvent,
	type InputEventResult,
	stripFrontmatter,
} from "@earendil-works/pi-coding-agent";
import type { HeldPrompt } from "../../queue/prompt-queue.ts";
import { ENTRY, joinTextBlocks, type OriginData } from "../../transcript/pi/entries.ts";

/** The terminal's bracketed paste sequences. */
const [PASTE_START, PASTE_END] = ["\x1b[200~", "\x1b[201~"];
/** Pastes are remembered because a message can be resubmitted from the editor's history or from Pi's queue. */
const MAX_REMEMBERED_PASTES = 20;

/** Detects pastes in the terminal input, because Pi's editor does not mark them. Other interfaces report no pastes. */
class PasteTracker {
	#newPastes: string[] = [];
	#previousPastes: string[] = [];

	constructor(pi: ExtensionAPI) {
		pi.on("session_start", (_, { ui }) => {
			ui.onTerminalInput((data) => {
				if (data.startsWith(PASTE_START)) this.addPaste(data.slice(PASTE_START.length).replace(PASTE_END, ""));
				return undefined;
			});
		});
	}

	addPaste(paste: string): void {
		// Normalizes the text as Pi's editor does.
		const text = paste
			.replace(/\r\n?/g, "\n")
			.replaceAll("\t", "    ")
			.replace(/[^\n -\uffff]/g, "");
		// Ignores a single word, such as a path or name. Four caseless letters, as in Chinese, count as several words.
		if (/\S\s+\S|\p{Lo}{4}/u.test(text)) this.#newPastes.push(text.trim());
	}

	/** Returns the typed segments of `message`, or undefined if it contains no paste. */
	extractTypedText(message: string): string[] | undefined {
		const pastes = [...this.#newPastes, ...this.#previousPastes.filter((paste) => message.includes(paste))];
		this.#previousPastes = [...this.#previousPastes, ...this.#newPastes.splice(0)].slice(-MAX_REMEMBERED_PASTES);
		let remainingText = message;
		for (const paste of pastes) {
			if (remainingText.includes(paste)) remainingText = remainingText.replaceAll(paste, "\0");
			else if (!message.includes(paste)) {
				// The paste was edited, so its lines are matched individually.
				const lines = new Set(paste.split("\n").map((line) => line.trim()));
				remainingText = remainingText.replace(/^.*\S.*$/gm, (line) => (lines.has(line.trim()) ? "\0" : line));
			}
		}
		return remainingText === message ? undefined : remainingText.split("\0").flatMap((segment) => segment.trim() || []);
	}
}

/** An input that has not yet become a user message. */
interface PendingInput extends Pick<OriginData, "source" | "held" | "byHand"> {
	/** The text that is passed on to Pi. */
	readonly text: string;
	/** The text as first received. It differs from `text` if another extension rewrote it. */
	readonly raw: string;
	/** True if the input starts a run instead of waiting in Pi's queue. */
	readonly startsRun: boolean;
	/** True if Pi's queue was empty at a later input, so this one was probably withdrawn. */
	isStale?: boolean;
}

export function getInputSource({ source }: InputEvent): HeldPrompt["source"] {
	return source === "extension" ? "extension" : "typed";
}

const parseCommandArguments = (command: string): string[] => command.match(/[^\s"']+/g)?.slice(1) ?? [];

function readTemplateBody(templatePath: string): string | undefined {
	try {
		return stripFrontmatter(readFileSync(templatePath, "utf8")).trim();
	} catch {
		return undefined;
	}
}

/**
 * Matches each user message to its `input` event and stores the result as an origin entry. Only that event shows who
 * sent a message and what they typed.
 */
export class InputOriginTracker {
	readonly #pasteTracker: PasteTracker;
	readonly #pi: ExtensionAPI;
	#pendingInputs: PendingInput[] = [];
	/**
	 * The held prompt that is being delivered. `sent`: it has not reached the `input` hooks. `filtering`: they are
	 * running. `consumed`: one of them handled it, so it will not become a message.
	 */
	outgoing: { readonly prompt: HeldPrompt; readonly status: "sent" | "filtering" | "consumed" } | undefined;
	/** The most recently delivered held prompt and the message that it became. */
	lastDelivered: { readonly promptId: string; readonly message: UserMessage } | undefined;

	constructor(pi: ExtensionAPI) {
		this.#pi = pi;
		this.#pasteTracker = new PasteTracker(pi);
		pi.on("input", (_, ctx) => {
			if (this.#pendingInputs.length > 0 && !ctx.hasPendingMessages())
				for (const input of this.#pendingInputs) input.isStale = true;
		});
		pi.on("message_end", ({ message }) => {
			if (message.role === "user") this.#recordOrigin(message);
		});
		pi.on("agent_settled", (_, ctx) => {
			// Any remaining input was consumed by another extension or returned to the editor.
			if (!ctx.hasPendingMessages()) this.#pendingInputs = [];
		});
	}

	/** Returns the typed segments of a terminal input that contains a paste. Call it exactly once for each input. */
	extractTypedText(event: InputEvent): OriginData["byHand"] {
		return event.source === "interactive" ? this.#pasteTracker.extractTypedText(event.text) : undefined;
	}

	/** Call it when `text` is put into the editor, so that only its `typedSegments` count as typed once it is sent. */
	markAsPasted(text: string, typedSegments: readonly string[] = []): void {
		const remainingText = typedSegments.reduce((rest, segment) => rest.replace(segment, "\0"), text);
		for (const paste of remainingText.split("\0")) this.#pasteTracker.addPaste(paste);
	}

	/** Registers an input that the hooks passed on with `result`, to be matched with its message later. */
	trackInput(
		event: InputEvent,
		result: InputEventResult,
		typedText: OriginData["byHand"],
		source: OriginData["source"] = getInputSource(event),
		promptId?: string,
	): void {
		const { text: raw, streamingBehavior } = event;
		const text = result.action === "transform" ? result.text : raw;
		this.#pendingInputs.push({ text, raw, source, held: promptId, byHand: typedText, startsRun: !streamingBehavior });
	}

	/** Sends a held prompt to Pi. Skills and prompt templates are expanded only if the user typed it. */
	sendPrompt(prompt: HeldPrompt): void {
		this.outgoing = { prompt, status: "sent" };
		const content = [{ type: "text" as const, text: prompt.text }, ...prompt.images];
		this.#pi.sendUserMessage(content, { deliverAs: "steer", expandPromptTemplates: prompt.source === "typed" });
	}

	/** Returns the prompt from `sendPrompt` if `event` is that prompt. Pass the hooks' result to `trackHeldPrompt`. */
	claimOutgoingPrompt({ source, text }: InputEvent): HeldPrompt | undefined {
		const { prompt, status } = this.outgoing ?? {};
		if (status !== "sent" || source !== "extension" || text !== prompt?.text) return undefined;
		this.outgoing = { prompt, status: "filtering" };
		return prompt;
	}

	trackHeldPrompt(prompt: HeldPrompt, event: InputEvent, result: InputEventResult): void {
		this.outgoing = result.action === "handled" ? { prompt, status: "consumed" } : undefined;
		if (!this.outgoing) this.trackInput(event, result, prompt.byHand, prompt.source, prompt.id);
	}

	/** Returns the file of the skill or prompt template that `text` invokes, if any. */
	#findCommandFile(text: string): string | undefined {
		const name = /^\/(\S+)/.exec(text)?.[1];
		return name && this.#pi.getCommands().find((command) => command.name === name)?.sourceInfo.path;
	}

	/**
	 * Returns true if `messageText` contains the whole input or, for a command, all its arguments. A template that uses
	 * no arguments also counts.
	 */
	#isInputPreserved({ raw }: PendingInput, messageText: string): boolean {
		const file = this.#findCommandFile(raw);
		if (!file) return raw !== "" && messageText.includes(raw);
		return (
			parseCommandArguments(raw).every((word) => messageText.includes(word)) ||
			readTemplateBody(file) === messageText.trim()
		);
	}

	/** Returns the pending input that most likely became `messageText`. */
	#findPendingInput(messageText: string): PendingInput | undefined {
		const activeInputs = this.#pendingInputs.filter(({ isStale }) => !isStale);
		const candidates = activeInputs.length > 0 ? activeInputs : this.#pendingInputs;
		const matches = candidates.filter((input) => this.#isInputPreserved(input, messageText));
		return (
			this.#pendingInputs.find(({ text }) => text === messageText) ??
			// Pi appends a note to the text when it resizes an image.
			this.#pendingInputs.find(({ text }) => messageText.startsWith(`${text}\n\n`)) ??
			// Prefers the match with the most arguments: "/go push" also matches the message of "/go do not push".
			matches.find(({ raw }) => !matches.some((other) => hasSubsetOfArguments(raw, other.raw))) ??
			candidates.findLast(({ startsRun }) => startsRun) ??
			candidates[0]
		);
	}

	#recordOrigin(message: UserMessage): void {
		const messageText = joinTextBlocks(message.content);
		const input = this.#findPendingInput(messageText);
		this.#pendingInputs = this.#pendingInputs.filter((pendingInput) => pendingInput !== input);
		const origin = input ? this.#createOrigin(input, messageText) : { source: "extension" as const };
		const promptId = input?.held;
		this.#pi.appendEntry<OriginData>(ENTRY.origin, {
			version: 1,
			timestamp: message.timestamp,
			held: promptId,
			...origin,
		});
		if (promptId) this.lastDelivered = { promptId, message };
	}

	#createOrigin(input: PendingInput, messageText: string): Pick<OriginData, "source" | "raw" | "path" | "byHand"> {
		const { source, raw, byHand: typedText } = input;
		if (source !== "typed") return { source };
		if (raw === messageText) return { source, byHand: typedText };
		const path = this.#findCommandFile(raw);
		if (raw === "" || this.#isInputPreserved(input, messageText)) return { source, raw, path, byHand: typedText };
		// Another extension removed text. The removed words must not be stored, and the rest is not the user's wording.
		const remainingText = raw.replace(/(?<=[\s"'])[^\s"']+/g, (word) => (messageText.includes(word) ? word : "…"));
		return path ? { source: "unknown", raw: remainingText, path } : { source: "unknown" };
	}
}

/** Returns true if `otherCommand` has all the arguments of `command`, and more. */
function hasSubsetOfArguments(command: string, otherCommand: string): boolean {
	const [commandArguments, otherArguments] = [parseCommandArguments(command), parseCommandArguments(otherCommand)];
	return (
		commandArguments.length < otherArguments.length && commandArguments.every((word) => otherArguments.includes(word))
	);
}
