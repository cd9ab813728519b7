// Appends a numbered note that the dossier omitted to the first tool result about a file that the note names. Unlike an
// edit of the dossier, that keeps the provider's cache valid.

import type { ToolResultEvent, ToolResultEventResult } from "@earendil-works/pi-coding-agent";
import { collectNumberedNotes } from "../../dossier/collect-notes.ts";
import { formatNoteLine } from "../../record/numbered-notes.ts";
import { createPiToolCall } from "../../transcript/pi/annotations.ts";
import { APPENDED_NOTES_PREFIX, joinTextBlocks } from "../../transcript/pi/entries.ts";
import type { NumberedNote } from "../../transcript/record-format.ts";
import { estimateTextTokens } from "../../utils/text.ts";
import { selectWithinBudget } from "../../utils/truncate.ts";
import { createCurrentRedactor } from "../redaction.ts";
import type { Session } from "../session.ts";
import { getCurrentTranscript } from "../transcript.ts";

/** The rest follows with the next result about the file. It exceeds the size of the largest entry. */
const MAX_APPENDED_TOKENS = 3200;

/** Returns the words of `text` that look like the name or the path of a file. */
function findPaths(text: string): string[] {
	return text.split(/[^\p{L}\p{N}_./@-]+/u).flatMap((word) => {
		const path = word.replace(/^(?:\.{0,2}\/)+|\.{1,3}$/g, "");
		return /[^.]\.[a-z]\w{0,7}$|\w\/\w|^\.\w|[a-z]file$/i.test(path) ? path : [];
	});
}

const isSameFile = (a: string, b: string): boolean => `/${a}`.endsWith(`/${b}`) || `/${b}`.endsWith(`/${a}`);

/** The omitted notes of one session that its agent has not been shown yet. */
export class NoteAppender {
	readonly #session: Session;
	readonly #pathsByNoteId: Map<string, string[]>;

	constructor(session: Session) {
		this.#session = session;
		const appendedText = session.ctx.sessionManager
			.buildSessionProjection()
			.messages.map((message) => (message.role === "toolResult" ? joinTextBlocks(message.content) : ""))
			.map((text) => text.split(APPENDED_NOTES_PREFIX)[1] ?? "")
			.join("");
		const notes = this.#listOmittedNotes().filter(({ id }) => !appendedText.includes(`\n- ${id}: `));
		this.#pathsByNoteId = new Map(notes.map(({ id, text }) => [id, findPaths(text)]));
	}

	appendNotes({ toolName, input, content }: ToolResultEvent): ToolResultEventResult | undefined {
		const { action } = createPiToolCall(toolName, input);
		const paths = "paths" in action ? action.paths : findPaths(action.kind === "shell" ? action.command : "");
		const isNamed = (id: string): boolean =>
			this.#pathsByNoteId.get(id)?.some((notePath) => paths.some((path) => isSameFile(notePath, path))) ?? false;
		if (!this.#pathsByNoteId.keys().some(isNamed)) return undefined;
		// They are read again, because the user may have changed them since.
		const namedNotes = this.#listOmittedNotes().filter(({ id }) => isNamed(id));
		const notes = selectWithinBudget(
			namedNotes,
			MAX_APPENDED_TOKENS,
			({ text }) => estimateTextTokens(text),
			() => 0,
		);
		if (notes.length === 0) return undefined;
		for (const { id } of notes) this.#pathsByNoteId.delete(id);
		const lines = createCurrentRedactor(this.#session).redactText(notes.map(formatNoteLine).join("\n"));
		return { content: [...content, { type: "text", text: `\n${APPENDED_NOTES_PREFIX}\n${lines}` }] };
	}

	#listOmittedNotes(): NumberedNote[] {
		return collectNumberedNotes(getCurrentTranscript(this.#session.ctx).turns).notes.entries.filter(
			({ omitted }) => omitted,
		);
	}
}
