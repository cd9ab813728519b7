// Scanning primitives for the detectors: matching a pattern and reading a value at a position.

import type { TextRange } from "../../utils/text.ts";

/** A candidate secret. `text` and `start` exclude its quotes. */
export interface ScannedValue {
	readonly text: string;
	readonly start: number;
	readonly isQuoted: boolean;
	/** The two characters after an unquoted value. Empty for a quoted value. */
	readonly followingText: string;
}

/** Only this many characters of a value are classified, which keeps the scan time linear. */
export const MAX_CLASSIFIED_LENGTH = 200;
/** Matches a quoted value, including inner quotes that are doubled (SQL, YAML) or written as `'\''` (shell). */
const QUOTED_VALUE_PATTERN =
	/(?:[bru@]|N)?(\\?["'`]|[“„‘「]|« ?)(?:\1\1)?((?:(?!\1)(?:[^\n\\”“’»」]|\\.)|(?<=\w)(?:\1\1|'\\''|'"'"')(?=\w)){1,200})/y;
const UNQUOTED_VALUE_PATTERN =
	/(?:(?<=\d)<(?!\/|br)|[^\s"'`\\<\u3000-\u9fff\uac00-\ud7af\uff00-\uffef]|\\(?![nrt"'\\])){1,200}/y;
const LONG_VALUE_SUFFIX_PATTERN = /[\w+/=.%~-]*/y;

/** Runs a sticky or global `pattern` from `position`. */
export function matchAt(pattern: RegExp, text: string, position: number): RegExpExecArray | null {
	pattern.lastIndex = position;
	return pattern.exec(text);
}

/** Returns the end of a sticky pattern's match at `position`. It allocates no match, so it is faster than `matchAt`. */
export function findMatchEnd(pattern: RegExp, text: string, position: number): number | undefined {
	pattern.lastIndex = position;
	return pattern.test(text) ? pattern.lastIndex : undefined;
}

/**
 * Reads up to `MAX_CLASSIFIED_LENGTH` characters of the quoted or unquoted value at `position`. An unquoted value ends
 * at the first match of `terminatorPattern`, where the surrounding syntax resumes.
 */
export function readValue(
	text: string,
	position: number,
	terminatorPattern = /&(?=[\w.-]+=)|[;,](?=[\w.-]{3,}[=:])|;(?=export$)|[.,;:)\]}]+$/,
): ScannedValue | undefined {
	const quotedMatch = matchAt(QUOTED_VALUE_PATTERN, text, position);
	if (quotedMatch) {
		const content = quotedMatch[2] as string;
		const start = position + quotedMatch[0].length - content.length;
		return { text: quotedMatch[1] === "« " ? content.trimEnd() : content, start, isQuoted: true, followingText: "" };
	}
	const unquotedText = matchAt(UNQUOTED_VALUE_PATTERN, text, position)?.[0];
	if (!unquotedText) return undefined;
	const end = position + (terminatorPattern.exec(unquotedText)?.index ?? unquotedText.length);
	return { text: text.slice(position, end), start: position, isQuoted: false, followingText: text.slice(end, end + 2) };
}

/** Returns the range of a value in `text`, including any part beyond `MAX_CLASSIFIED_LENGTH`. */
export function getValueRange(
	text: string,
	{ start, text: { length } }: Pick<ScannedValue, "start" | "text">,
): TextRange {
	const end = start + length;
	return [start, length < MAX_CLASSIFIED_LENGTH ? end : (findMatchEnd(LONG_VALUE_SUFFIX_PATTERN, text, end) ?? end)];
}

/** Returns the range of the one matched group in each match. `pattern` needs the flags `d` and `g`. */
export function findGroupRanges(text: string, pattern: RegExp): TextRange[] {
	const ranges: TextRange[] = [];
	// `matchAll` is avoided because it copies the pattern on each of thousands of calls.
	for (let match = matchAt(pattern, text, 0); match; match = pattern.exec(text)) {
		ranges.push(match.indices?.slice(1).find(Boolean) as TextRange);
	}
	return ranges;
}
