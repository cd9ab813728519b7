// String helpers: sanitizing, truncation, formatting, token estimates and word tokenization.

import { stripVTControlCharacters } from "node:util";

/**
 * Makes `text` safe to display by removing terminal escape sequences, control characters and bidirectional overrides.
 * Keeps tabs and line breaks, and converts line endings to LF.
 */
export function stripControlCharacters(text: string): string {
	return stripVTControlCharacters(text)
		.replace(/\r\n?/g, "\n")
		.replace(/[^\P{Cc}\n\t]|[\u202A-\u202E\u2066-\u2069]/gu, "");
}

/** Trims `text` and replaces each run of whitespace, including line breaks, with one space. */
export function collapseWhitespace(text: string): string {
	return text.replace(/\s+/g, " ").trim();
}

/** Returns up to `maxLength` UTF-16 code units from the start of `text`, without splitting a surrogate pair. */
export function takeHead(text: string, maxLength: number): string {
	return text.length <= maxLength ? text : text.slice(0, Math.max(0, maxLength)).replace(/[\uD800-\uDBFF]$/, "");
}

/** Returns up to `maxLength` UTF-16 code units from the end of `text`, without splitting a surrogate pair. */
export function takeTail(text: string, maxLength: number): string {
	return text.length <= maxLength ? text : text.slice(text.length - maxLength).replace(/^[\uDC00-\uDFFF]/, "");
}

/** Formats `text` as one printable line of at most `maxLength` characters, with an ellipsis if it is truncated. */
export function formatPreview(text: string, maxLength: number): string {
	const line = collapseWhitespace(stripControlCharacters(text));
	return line.length <= maxLength ? line : `${takeHead(line, maxLength - 1)}…`;
}

/** Formats a count with a regular English plural, such as "1 file" or "2 files". */
export function formatCount(count: number, noun: string): string {
	return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** Returns `prefix` and "and N more" for the `omittedCount` items that a list omits, or "" if it omits none. */
export function formatOmittedCount(omittedCount: number, prefix = ""): string {
	return omittedCount > 0 ? `${prefix}and ${omittedCount} more` : "";
}

export function sumBy<Item>(items: readonly Item[], getValue: (item: Item) => number): number {
	return items.reduce((total, item) => total + getValue(item), 0);
}

/** Formats `value` as, for example, "950", "2.1k", "96k" or "1.4M". */
export function formatCompactNumber(value: number): string {
	if (value < 1000) return `${value}`;
	const [scaled, unit] = value < 999_500 ? [value / 1000, "k"] : [value / 1e6, "M"];
	return `${scaled.toFixed(scaled < 10 ? 1 : 0)}${unit}`;
}

/** Formats the time since `timestampMs`, such as "5 min ago". */
export function formatAge(timestampMs: number): string {
	const minutes = Math.floor((Date.now() - timestampMs) / 60_000);
	if (minutes < 1) return "just now";
	if (minutes < 60) return `${minutes} min ago`;
	return minutes < 48 * 60 ? `${Math.floor(minutes / 60)} h ago` : `${Math.floor(minutes / (24 * 60))} days ago`;
}

/** Formats an ISO timestamp in UTC as "2027-01-04 09:30 UTC". */
export function formatUtcTime(isoTime: string): string {
	return `${isoTime.slice(0, 16).replace("T", " ")} UTC`;
}

/**
 * Estimates one token per four UTF-8 bytes. It counts bytes because a Korean or Chinese character takes about three
 * times the tokens of an English one.
 */
export function estimateTextTokens(text: string): number {
	return Math.ceil(Buffer.byteLength(text) / 4);
}

/** Escapes the tags that would let session text open or close its wrapper in a request for notes. */
export function escapeWrapperTags(text: string): string {
	return text.replace(/<(?=\/?handoff-(?:request|transcript)>)/gi, "&lt;");
}

/** Formats the local date of `timestamp` as in 2027-01-08. It avoids `Intl`, which is slow to load. */
export function formatDate(timestamp: number): string {
	return new Date(timestamp - new Date(timestamp).getTimezoneOffset() * 60_000).toISOString().slice(0, 10);
}

/** Like `formatDate`, but returns "" for today and for an unknown time. */
export function formatEarlierDate(timestamp: number | undefined): string {
	const date = timestamp ? formatDate(timestamp) : "";
	return date === formatDate(Date.now()) ? "" : date;
}

/** Returns all strings nested in `value`, such as a tool call's arguments. Object keys are not included. */
export function collectStrings(value: unknown): string[] {
	const strings: string[] = [];
	const visitValue = (item: unknown): void => {
		if (typeof item === "string") strings.push(item);
		else if (typeof item === "object" && item) for (const child of Object.values(item)) visitValue(child);
	};
	visitValue(value);
	return strings;
}

// Word tokenization for any language.

/** Offsets in UTF-16 code units. `end` is exclusive. */
export type TextRange = readonly [start: number, end: number];

/** Replaces each of `ranges`, which may be in any order, with `marker`. Overlapping ranges share one marker. */
export function replaceRanges(text: string, ranges: readonly TextRange[], marker: string): string {
	let [result, copiedOffset] = ["", 0];
	for (const [start, end] of ranges.toSorted((a, b) => a[0] - b[0])) {
		if (start >= copiedOffset) result += text.slice(copiedOffset, start) + marker;
		copiedOffset = Math.max(copiedOffset, end);
	}
	return result + text.slice(copiedOffset);
}

/** A word and its offsets in the source text. */
export interface WordToken {
	/** The word after `foldText`, for comparisons. */
	readonly key: string;
	readonly start: number;
	readonly end: number;
}

/** Scripts in which spaces between words are absent or inconsistent. Each character counts as one word. */
const UNSPACED_SCRIPTS =
	"\\p{sc=Han}\\p{sc=Hangul}\\p{sc=Hiragana}\\p{sc=Katakana}\\p{sc=Thai}\\p{sc=Lao}\\p{sc=Khmer}\\p{sc=Myanmar}";
const LETTER_SEQUENCE = `[[\\p{L}\\p{N}\\p{M}]--[${UNSPACED_SCRIPTS}]]+`;
const WORD_PATTERN = new RegExp(`[${UNSPACED_SCRIPTS}]|${LETTER_SEQUENCE}(?:['’]${LETTER_SEQUENCE})*`, "gv");
/** Matches apostrophes, combining accents, Arabic vowel marks and the Arabic tatweel. */
const OPTIONAL_MARKS_PATTERN = /['’]|[\u0300-\u036f]|[\u064b-\u065f]|\u0670|\u0640/g;

/** Normalizes `text` for comparisons that ignore case, accents and apostrophes. */
export function foldText(text: string): string {
	const lowercase = text.toLowerCase();
	// Fast path: ASCII text without an apostrophe needs only lowercasing.
	return /[^\0-&(-~]/.test(lowercase)
		? lowercase.normalize("NFKD").replace(OPTIONAL_MARKS_PATTERN, "").replaceAll("ß", "ss").replaceAll("ς", "σ")
		: lowercase;
}

/** Splits `text` into words, omitting punctuation and whitespace. */
export function tokenizeWords(text: string): WordToken[] {
	return Array.from(text.matchAll(WORD_PATTERN), ({ 0: word, index }) => ({
		key: foldText(word),
		start: index,
		end: index + word.length,
	}));
}

/** Returns the comparison key of each word in `text`. */
export const getWordKeys = (text: string): string[] => tokenizeWords(text).map(({ key }) => key);

/** Returns a key that ignores case, whitespace and a final period. Other punctuation counts, because it may be code. */
export const getTextKey = (text: string): string => collapseWhitespace(text).toLowerCase().replace(/\.$/, "");
