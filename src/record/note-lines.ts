// Parses the lines with which a writer, or the user in an editor, changes the numbered notes. A line that could be read
// in two ways gets the reading that loses no text.

import { sanitizeNoteMarkdown, splitMarkdownLines } from "../utils/markdown.ts";
import { isEmptyNote } from "./rules.ts";

/** One entry of a list section, with the lines that belong to it. */
export type NoteLine =
	/** `id` is set if the line starts with one. It may be unknown. */
	| { readonly type: "text"; readonly id?: string; readonly text: string }
	/** A remark on the entry that is too short or too ambiguous to replace it. */
	| { readonly type: "remark"; readonly id: string; readonly text: string }
	| { readonly type: "retire"; readonly id: string };

/** Matches a list marker, with its checkbox if that is empty. */
const BULLET_PATTERN = /^\s*(?:(?:[-*+•]|\d{1,3}[.)])(?:\s+|$)|・|\d{1,3}、(?!\d))(?:\[ \] )?/;
const ID_SOURCE = String.raw`[DFP]\d{1,6}`;
const RETIRE_KEYWORDS = "gone|done|completed";
const UNCHANGED_KEYWORDS = "unchanged|no changes?|same|keep|carry over|still (?:holds|true|open)";
/** What may follow an id: a bracket, punctuation after an optional remark such as "(updated)", or only a keyword. */
const ID_DELIMITER_SOURCE = String.raw`[\])][*_]{0,2}[:：]?|(?: \(\p{L}+\)\*{0,2})?[:：]|\.(?=\s)| [–—→-](?=\s)|(?<=\*\*) | (?=(?:${RETIRE_KEYWORDS}|${UNCHANGED_KEYWORDS})\.?$)`;
/** Matches one or more ids with any markup and delimiter, as in `**F3:**` or `P1-P3:`. Captures the ids. */
const ID_PREFIX_PATTERN = new RegExp(
	String.raw`^[*_\x60[(]{0,3}(${ID_SOURCE}(?: ?(?:[,/–-]|and) ?${ID_SOURCE}){0,50})[*_\x60]{0,2}(?:${ID_DELIMITER_SOURCE})(?:[*_]{2}(?=\s))?\s*`,
	"iu",
);
/** Matches a step that is checked off or struck through. Captures its id. */
const CHECKED_STEP_PATTERN = /^(?:\[x\] |~~)\**(P\d{1,6})\b/i;
/** Captures whatever follows the keyword that retires an entry. */
const RETIRE_PATTERN = new RegExp(
	String.raw`^[*_\x60"✅✓ ]*(?:${RETIRE_KEYWORDS})\b[*_\x60"]*[.!]?(?: ?[✅✓])?(.*)`,
	"is",
);
const UNCHANGED_PATTERN = new RegExp(String.raw`^\W*(?:${UNCHANGED_KEYWORDS})?\W*$`, "i");
/** Captures the rows below a table's header. */
const TABLE_PATTERN = /^\|.*\n\|[ :|-]+((?:\n\|.*)+)/gm;
/** A single word of up to this many bytes, such as "erledigt", is a status and not a replacement. */
const MAX_STATUS_BYTES = 12;
const MAX_ID_RANGE = 100;

/** Rewrites a table with ids as one line for each row. Any other table is indented, which makes it one entry. */
function convertTable(table: string, body: string): string {
	const lines = body
		.trim()
		.split("\n")
		.map((row) =>
			row
				.split(/(?<!\\)\|/)
				.flatMap((cell) => cell.trim() || [])
				.join(": "),
		);
	return lines.some((line) => ID_PREFIX_PATTERN.test(line)) ? lines.join("\n") : table.replaceAll("\n", "\n  ");
}

/** Splits `section` into entries. A label such as "Discarded:" is prefixed to each bullet that follows it. */
function splitEntries(section: string): string[] {
	const lines = splitMarkdownLines(section.replace(/\r\n?/g, "\n").replace(TABLE_PATTERN, convertTable)).filter(
		({ text, isCode }) => isCode || text.trim(),
	);
	const entries: string[][] = [];
	let label = "";
	for (const [index, { text, isCode }] of lines.entries()) {
		const entry = entries.at(-1);
		const content = text.replace(BULLET_PATTERN, "").trim();
		const hasBullet = BULLET_PATTERN.test(text);
		const nextLine = lines[index + 1]?.text ?? "";
		const hasId = ID_PREFIX_PATTERN.test(content);
		if (entry && (isCode || (/^\s/.test(text) && !hasId))) entry.push(text.replace(/^(?: {1,2}|\t)/, "").trimEnd());
		else if (!hasBullet && !hasId && /^#|[:：]\**$|^\*\*[^*]+\*\*$/.test(content) && /^[-*+•\d]\S*\s/.test(nextLine))
			label = content.replace(/^[#*\s]+|[:：*]+$/g, "");
		else {
			if (!hasBullet) label = "";
			entries.push([label && !hasId && !isEmptyNote(content) ? `${label}: ${content}` : content]);
		}
	}
	return entries.map((entryLines) => entryLines.join("\n").trim());
}

/** Expands a list of ids in which `P1-P3` is a range. */
function expandIds(ids: string): string[] {
	const ranges = ids.toUpperCase().matchAll(/([DFP])(\d+)(?: ?[–-] ?\1(\d+))?/g);
	return [...ranges].flatMap(([, letter, first, last = first]) =>
		Array.from(
			{ length: Math.min(MAX_ID_RANGE, Math.max(1, Number(last) - Number(first) + 1)) },
			(_, offset) => `${letter}${Number(first) + offset}`,
		),
	);
}

/** A writer's lines state changes. In a document, a line is the whole entry, however short it is. */
type LineSource = "writer" | "document";

function parseEntry(entry: string, source: LineSource): NoteLine[] {
	const checkedId = CHECKED_STEP_PATTERN.exec(entry)?.[1];
	if (checkedId) return [{ type: "retire", id: checkedId.toUpperCase() }];
	const [prefix = "", idList = ""] = ID_PREFIX_PATTERN.exec(entry) ?? [];
	const text = sanitizeNoteMarkdown(entry.slice(prefix.length)).trim();
	if (UNCHANGED_PATTERN.test(text) && /^[\0-\x7f…]*$/.test(text)) return [];
	const ids = expandIds(idList);
	const [id] = ids;
	if (!id) return isEmptyNote(text) ? [] : [{ type: "text", text }];
	const afterKeyword = RETIRE_PATTERN.exec(text)?.[1]?.trim();
	// A finished step needs no explanation. For another entry, the explanation may be worth keeping.
	if (afterKeyword === "" || (source === "writer" && id.startsWith("P") && /^[\p{P}]/u.test(afterKeyword ?? "")))
		return ids.map((retiredId) => ({ type: "retire", id: retiredId }));
	const isStatus = afterKeyword !== undefined || (!/\s/.test(text) && Buffer.byteLength(text) <= MAX_STATUS_BYTES);
	if (isStatus && isEmptyNote(text)) return [];
	if (isStatus && source === "writer") return ids.map((remarkedId) => ({ type: "remark", id: remarkedId, text }));
	return [{ type: "text", id: ids.length === 1 ? id : undefined, text }];
}

/** Parses the body of a Decisions, Findings or Plan section. */
export function parseNoteLines(section: string, source: LineSource = "writer"): NoteLine[] {
	return splitEntries(section).flatMap((entry) => parseEntry(entry, source));
}

/** Removes the bullet and the id that begin an entry's line in a dossier. */
export const stripNoteId = (line: string): string => line.replace(/^- [DFP]\d+: /, "");
