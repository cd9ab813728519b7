// The only parser of a dossier's Markdown. It reads input: a dossier that the user edited, or a document from the
// shelf.

import { stripNoteId } from "../record/note-lines.ts";
import { isEmptyNote } from "../record/rules.ts";
import { type DeclaredRoles, getNoteRole, type NoteRole } from "../templates/roles.ts";
import { findHeadings, normalizeHeading, REQUIRED_HEADINGS } from "../utils/markdown.ts";
import { type Audience, PI_LOOKUP_HINT } from "./dossier.ts";

/** A heading and the lines up to the next heading of any level. */
export interface ParsedSection {
	/** Empty for the lines before the first heading. */
	readonly title: string;
	/** The result of `normalizeHeading(title)`. */
	readonly key: string;
	readonly role: NoteRole | undefined;
	readonly headingLines: readonly string[];
	readonly bodyLines: readonly string[];
}

/** The titles that also count as a heading if they are bold or underlined, as in a document from another tool. */
const KNOWN_TITLE_KEYS = new Set([...REQUIRED_HEADINGS, "Task", "Next step"].map(normalizeHeading));
/**
 * Captures the goal, which is the only paragraph of a dossier's opening that has a bold label. A goal of several lines
 * is fenced.
 */
const GOAL_PATTERN = /^\*\*[^*\n]+:\*\*\s((`{3,}).*\n[\s\S]*?\n\2$|.+(?:\n.+)*)/m;

/** A dossier's Markdown, split into sections. */
export class ParsedDossier {
	/** All lines of the document belong to exactly one section. */
	readonly sections: readonly ParsedSection[];

	/** `roles` are those of the template that rendered the document, from its record. */
	constructor(markdown: string, roles?: DeclaredRoles) {
		const lines = markdown.split(/\r\n?|\n/);
		const headings = findHeadings(lines.join("\n")).filter(
			({ title, isAtx }) => isAtx || KNOWN_TITLE_KEYS.has(normalizeHeading(title)) || getNoteRole(title, roles),
		);
		this.sections = [{ title: "", lineIndex: 0, lineCount: 0 }, ...headings].map(
			({ title, lineIndex, lineCount }, index) => ({
				title,
				key: normalizeHeading(title),
				role: getNoteRole(title, roles),
				headingLines: lines.slice(lineIndex, lineIndex + lineCount),
				bodyLines: lines.slice(lineIndex + lineCount, headings[index]?.lineIndex),
			}),
		);
	}

	/** The goal in the dossier's opening, or "". */
	get goal(): string {
		return GOAL_PATTERN.exec(this.getNote("Handoff"))?.[1] ?? "";
	}

	/** The user's messages that the dossier quotes, without their labels. A message of several lines keeps its fence. */
	get userMessages(): string[] {
		const [, ...messages] = this.getNote("The user's words").split(/\n(?=- #\d)/);
		return messages.map((message) => message.replace(MESSAGE_LABEL_PATTERN, "").trim());
	}

	findSection(title: string): ParsedSection | undefined {
		const key = normalizeHeading(title);
		return this.sections.find((section) => section.key === key);
	}

	/** Returns the text under `title`, or "" for a missing section and for an empty note such as "None." */
	readonly getNote = (title: string): string => {
		const text = this.findSection(title)?.bodyLines.join("\n").trim() ?? "";
		return isEmptyNote(text) ? "" : text;
	};

	/** Returns the Markdown, with each section replaced by the result of `transform`. */
	format(transform: (section: ParsedSection) => Pick<ParsedSection, "headingLines" | "bodyLines">): string {
		return this.sections
			.map(transform)
			.flatMap(({ headingLines, bodyLines }) => [...headingLines, ...bodyLines])
			.join("\n");
	}
}

const NO_PERMISSIONS_LINES = ["None. No permission crosses from one tool to another.", ""];

/** Does for a stored document what `filterForAudience` does for a new dossier. The stored Markdown is authoritative. */
export function filterDocumentForAudience(
	markdown: string,
	roles: DeclaredRoles | undefined,
	audience: Audience,
): string {
	const { receivesPermissions, lookupHint = PI_LOOKUP_HINT } = audience;
	const filteredMarkdown = new ParsedDossier(markdown, roles).format((section) =>
		section.role === "permissions" && !receivesPermissions ? { ...section, bodyLines: NO_PERMISSIONS_LINES } : section,
	);
	// Earlier releases worded the end of this sentence differently.
	return filteredMarkdown.replace(/The `handoff` tool can .*?\.(?= |$)/m, () => lookupHint);
}

/** Matches the `- #N (remarks)` label that `formatMessageLine` puts before a message, and captures N. */
const MESSAGE_LABEL_PATTERN = /^- #(\d+)\S*(?: \(.*?\)(?=[ \n]|$))? ?/;
/** Matches the `>` prefix and the attribution suffix that a dossier puts around a quote. */
const QUOTE_MARKUP_PATTERN = /^> ?(?:later the user said: )?| \((?:message #\d+|pinned by the user)[^()]*\)$/g;

/** Returns the number of the user's message that `line` begins, if it begins one. */
export function parseMessageNumber(line: string): number | undefined {
	const messageNumber = MESSAGE_LABEL_PATTERN.exec(line)?.[1];
	return messageNumber === undefined ? undefined : Number(messageNumber);
}

export const isMessageLine = (line: string): boolean => MESSAGE_LABEL_PATTERN.test(line);
/** Returns true for the last line of a verified quote, which names the quoted message. */
export const isAttributedQuote = (line: string): boolean => /\(message #\d+[^()]*\)$/.test(line);
export const isUnverifiedQuote = (line: string): boolean => line.includes("[unverified]");

/** Removes the message label, a note's id and the quote markup from a dossier line, leaving the user's text. */
export const stripLineMarkup = (line: string): string =>
	stripNoteId(line).replace(MESSAGE_LABEL_PATTERN, "").replace(QUOTE_MARKUP_PATTERN, "");

/** Removes the reason that follows an unverified quote. */
export const stripUnverifiedReason = (line: string): string => line.replace(/ \(not the user's words\)$/, "");
