// Validates and redacts the document of a shelved handoff, derives its title, and adapts it to its reader.

import { filterDocumentForAudience, ParsedDossier } from "../dossier/parse.ts";
import type { RedactedText, Redactor } from "../redaction/redactor.ts";
import type { StoredRecord } from "../transcript/record-format.ts";
import { REQUIRED_HEADINGS } from "../utils/markdown.ts";
import { stripControlCharacters } from "../utils/text.ts";
import { BadRequestError } from "./errors.ts";
import { MAX_DOCUMENT_BYTES, MAX_NOTE_LENGTH } from "./handoff.ts";

export const MAX_TITLE_LENGTH = 100;

const removeByteOrderMark = (text: string): string => text.replace(/^\uFEFF/, "");

/** Throws a BadRequestError if `document` exceeds MAX_DOCUMENT_BYTES. */
function assertDocumentSize(document: string): void {
	const byteCount = Buffer.byteLength(document);
	if (byteCount > MAX_DOCUMENT_BYTES)
		throw new BadRequestError(`The document has ${byteCount} bytes, and the limit is ${MAX_DOCUMENT_BYTES}.`);
}

/** Throws a BadRequestError if `document` is too large or lacks one of REQUIRED_HEADINGS. */
export function validateDocument(document: string): void {
	assertDocumentSize(document);
	const dossier = new ParsedDossier(stripControlCharacters(removeByteOrderMark(document)));
	const missingSections = REQUIRED_HEADINGS.filter((title) => !dossier.findSection(title));
	if (missingSections.length === 0) return;
	const missingCountText = missingSections.length === 1 ? "a section" : `${missingSections.length} sections`;
	throw new BadRequestError(
		`The document lacks ${missingCountText}: ${missingSections.join(", ")}. Give each a heading, such as "## ${missingSections[0]}".`,
	);
}

/** Returns the redacted document to store. Throws if it is too large or lacks a required section. */
export function prepareDocument(text: string, redactor: Redactor): RedactedText {
	assertDocumentSize(text);
	const document = redactor.redactDocument(removeByteOrderMark(text));
	validateDocument(document);
	return document;
}

/** Throws a BadRequestError if the trimmed `text` has more than MAX_NOTE_LENGTH code points. */
export function assertNoteLength(text: string, kind: "note" | "reply"): void {
	const length = [...text.trim()].length;
	if (length <= MAX_NOTE_LENGTH) return;
	throw new BadRequestError(
		`The ${kind} is too long: it has ${length} characters, and the limit is ${MAX_NOTE_LENGTH}.`,
	);
}

/** Returns the goal with which a session was saved, or "" if it had none. A template may omit it from `document`. */
export function findSavedGoal(document: string, { words, places }: StoredRecord): string {
	return (
		new ParsedDossier(document).goal ||
		(words.find(({ kind, place }) => kind === "goal" && place === places)?.text ?? "")
	);
}

function formatLookupHint(readerInterface: string, id: string): string {
	return readerInterface === "mcp"
		? `With the id ${id}, the pi-handoff server's \`search\` searches all that went before, and its \`read\` reads any id given here.`
		: `\`pi-handoff search ${id} QUERY\` searches all that went before, and \`pi-handoff read ${id} ENTRY\` reads any id given here.`;
}

/**
 * Adapts a stored dossier, which is written for the user's own Pi, to `readerInterface`: names the history tools that
 * the reader has, and empties the Allowed section, because permissions do not transfer between tools. `record` exists
 * only for a handoff from the user's own sessions. Without it, the history is reported as unavailable.
 */
export function adaptDocumentForReader(
	readerInterface: string,
	id: string,
	document: string,
	record: StoredRecord | undefined,
): string {
	if (record && readerInterface === "pi") return document;
	const lookupHint = record?.chain.length
		? formatLookupHint(readerInterface, id)
		: "The sessions behind it cannot be searched from here, and its ids cannot be read.";
	// The Allowed section of a document without a record is someone else's claim, which stays inside its untrusted text.
	return filterDocumentForAudience(document, record?.roles, { receivesPermissions: !record, lookupHint });
}
