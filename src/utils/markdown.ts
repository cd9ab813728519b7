// Formats Markdown so that embedded user and model text cannot change its structure, and splits it into sections.

import { formatPreview } from "./text.ts";

export const formatBlockquote = (text: string): string => text.replace(/^/gm, "> ");
const getLongestBacktickRun = (text: string): number =>
	(text.match(/`+/g) ?? []).reduce((maxLength, run) => Math.max(maxLength, run.length), 0);

/**
 * Formats `text` so that it cannot be parsed as part of the dossier. A code fence is preferred because it leaves the
 * text unchanged. Text that contains a heading becomes a blockquote, so that no line starts with `#`.
 */
function formatLiteralBlock(text: string): string {
	if (/^ {0,3}#{1,6}\s/m.test(text)) return `${formatBlockquote(text)}\n`;
	const fence = "`".repeat(Math.max(3, getLongestBacktickRun(text) + 1));
	return `${fence}\n${text}\n${fence}`;
}

/** Puts single-line `text` on the same line as `label`, and multi-line `text` in a literal block below it. */
export function formatLabelledText(label: string, text: string): string {
	return text.includes("\n") ? `${label}\n${formatLiteralBlock(text)}` : `${label} ${text}`;
}

/** Formats a code span whose delimiter is longer than any run of backticks in `text`. */
export function formatInlineCode(text: string): string {
	const delimiter = "`".repeat(getLongestBacktickRun(text) + 1);
	return delimiter.length > 1 ? `${delimiter} ${text} ${delimiter}` : `\`${text}\``;
}

/** Formats a level-3 section from the truthy `lines`. Returns "" if the body is empty. */
export function formatSection(title: string, ...lines: (string | false | undefined)[]): string {
	const body = lines.filter(Boolean).join("\n").trimEnd();
	return body ? `### ${title}\n${body}\n\n` : "";
}

/**
 * Prevents a model's `note` from changing the dossier's outline: converts its headings to plain lines, removes setext
 * underlines and closes an unclosed code fence.
 */
export function sanitizeNoteMarkdown(note: string): string {
	const text = note.replace(/^ {0,3}#{1,6}[ \t]+(.*)$/gm, "· $1").replace(/^ {0,3}(=+|-{2,})[ \t]*$/gm, "");
	return (text.match(/^ {0,3}```/gm)?.length ?? 0) % 2 === 1 ? `${text}\n\`\`\`` : text;
}

/** The headings that every shelved document must have. */
export const REQUIRED_HEADINGS = [
	"Start & intent",
	"Journey",
	"Current state",
	"What's left",
	"Open questions",
] as const;

export interface MarkdownSections {
	/** The text before the first requested heading. */
	readonly preamble: string;
	/** Section bodies, keyed by the title as the caller spelled it. Bodies of a repeated heading are concatenated. */
	readonly bodies: ReadonlyMap<string, string>;
}

/**
 * Returns a comparison key for `title`. It ignores case, punctuation, whitespace, leading numbering, a trailing
 * parenthesis, and the difference between "&" and "and".
 */
export function normalizeHeading(title: string): string {
	return title
		.toLowerCase()
		.replace(/&(amp;)?/g, "and")
		.replace(/(?<=\S) \(.*\)\W*$/, "")
		.replace(/^[\W_]*\d+[.)]/, "")
		.replace(/[^\p{L}\p{N}]/gu, "");
}

/** Matches an ATX heading (group 1) or a line that is entirely bold (group 2). */
const HEADING_PATTERN = /^ {0,3}(?:#{1,6}[ \t]*(.+)|(?:\*\*|__)(.+)(?:\*\*|__):?[ \t]*)$/;
const SETEXT_UNDERLINE_PATTERN = /^ {0,3}(?:={2,}|-{2,})[ \t]*$/;
/** Matches from an opening fence to a closing fence of at least the same length, or else to the end of the text. */
const FENCED_BLOCK_PATTERN =
	/^ {0,3}(?!`+[^`\n]+`)(([`~])\2{2,})(?:[^\n]*\n(?:[\s\S]*?\n)?? {0,3}\1\2*[ \t]*(?=\n|$)|[\s\S]*)/;
const MAX_HEADING_LENGTH = 200;

/** Splits `markdown` into lines. `isCode` is true for the lines of a fenced code block, including its fences. */
export function splitMarkdownLines(markdown: string): { text: string; isCode: boolean }[] {
	const lines: { text: string; isCode: boolean }[] = [];
	let shouldMatchFences = true;
	for (let remaining = markdown; remaining;) {
		let fencedBlock: string | undefined = shouldMatchFences ? FENCED_BLOCK_PATTERN.exec(remaining)?.[0] : undefined;
		// An unclosed fence would hide all later headings, so it and the remaining lines count as plain text.
		if (fencedBlock && !/\n {0,3}(?:`{3,}|~{3,})\s*$/.test(fencedBlock))
			[fencedBlock, shouldMatchFences] = [undefined, false];
		const chunk = remaining.slice(0, remaining.indexOf("\n", fencedBlock?.length) + 1 || undefined);
		for (const text of chunk.replace(/\n$/, "").split("\n")) lines.push({ text, isCode: fencedBlock !== undefined });
		remaining = remaining.slice(chunk.length);
	}
	return lines;
}

export interface MarkdownHeading {
	readonly title: string;
	readonly lineIndex: number;
	/** 2 for an underlined heading, and otherwise 1. */
	readonly lineCount: number;
	/** True for a line such as `## Title`. A bold or underlined line may be ordinary text. */
	readonly isAtx: boolean;
}

/**
 * Returns the ATX headings, setext headings and bold lines outside code blocks. `markdown` must have LF line endings.
 */
export function findHeadings(markdown: string): MarkdownHeading[] {
	const lines = splitMarkdownLines(markdown);
	return lines.flatMap(({ text, isCode }, lineIndex) => {
		if (isCode || text.length > MAX_HEADING_LENGTH) return [];
		const [, atxTitle, boldTitle] = HEADING_PATTERN.exec(text) ?? [];
		const isUnderlined = /^[\p{L}\p{N}]/u.test(text) && SETEXT_UNDERLINE_PATTERN.test(lines[lineIndex + 1]?.text ?? "");
		const title = atxTitle ?? boldTitle ?? (isUnderlined ? text : undefined);
		const isAtx = /^ *#+[ \t]/.test(text);
		return title === undefined ? [] : { title: title.trim(), lineIndex, lineCount: isUnderlined ? 2 : 1, isAtx };
	});
}

/** Splits a model's reply at the headings that match `titles`. Other headings remain part of a body. */
export function splitSections(markdown: string, titles: readonly string[]): MarkdownSections {
	const titlesByKey = new Map(titles.map((title) => [normalizeHeading(title), title]));
	const lines = markdown.split(/\r\n?|\n/);
	const headings = findHeadings(lines.join("\n")).filter(({ title }) => titlesByKey.has(normalizeHeading(title)));
	const linesByTitle = new Map<string, string[][]>();
	for (const [index, { title, lineIndex, lineCount }] of headings.entries()) {
		const bodyLines = lines.slice(lineIndex + lineCount, headings[index + 1]?.lineIndex);
		linesByTitle.getOrInsert(titlesByKey.get(normalizeHeading(title)) as string, []).push(bodyLines);
	}
	return {
		preamble: lines.slice(0, headings[0]?.lineIndex).join("\n").trim(),
		bodies: new Map(Array.from(linesByTitle, ([title, bodies]) => [title, bodies.flat().join("\n").trim()])),
	};
}

const MAX_SUMMARY_LENGTH = 400;

/** Returns the start of `markdown` as one line, without list markers, quote markers, code fences and bold markup. */
export function summarizeMarkdown(markdown: string): string {
	const prefix = markdown.slice(0, MAX_SUMMARY_LENGTH * 4);
	return formatPreview(prefix.replace(/^[ \t]*(?:`{3,}.*|[>*-] )|\*\*(?=\S)(.+?)\*\*/gm, "$1"), MAX_SUMMARY_LENGTH);
}
