// Splits a message in any language into lines, sentences, paragraphs, lists and headings, and expands a quote to its
// context, so that e.g. "push to main" cannot be extracted from a prohibition.

import { type TextRange, takeHead, takeTail } from "../utils/text.ts";

/** A non-blank line joined with its wrapped continuation lines. `start` and `end` are offsets in the message. */
export interface LogicalLine {
	readonly start: number;
	readonly end: number;
	readonly text: string;
	readonly indent: number;
	readonly isListItem: boolean;
	/** The Markdown heading level, 7 for a bold or 【bracketed】 title, or 0 if the line is not a heading. */
	readonly headingLevel: number;
	readonly startsParagraph: boolean;
	readonly isPasted: boolean;
	/** True if the line ends with sentence-ending punctuation. */
	readonly endsWithTerminator: boolean;
}

/** Matches a bullet or an item number at the start of a line, with the surrounding whitespace. */
export const LIST_MARKER_PATTERN: RegExp =
	/^[ \t]*(?:[-*+–—]\s|-(?=\p{L})|[•·‣◦▪・❌✅🚫⛔✗✓]|\(?(?:\p{Nd}{1,3}|[a-z])[.)]\s|[(（]?[\p{Nd}一二三四五六七八九十]{1,3}[、）．])\s*/u;
/** Lines shorter than this are assumed not to have been wrapped by an editor. */
const MIN_WRAPPED_LINE_LENGTH = 50;
const CLOSING_PUNCTUATION = "[\"'”’“»)）」』*_`]*";
const TRAILING_TERMINATOR_PATTERN = new RegExp(`\\p{STerm}${CLOSING_PUNCTUATION}\\s*$`, "u");

/** Matches only unambiguous sentence ends. After "e.g." or "3." there is no match, so the quote is expanded further. */
const SENTENCE_BOUNDARY_PATTERN = new RegExp(
	[
		`\\.(?<!(?:^|[\\s.(])(?:\\p{LC}|\\d\\d?|etc|vs|incl|esp|bzw|ggf|ca)\\.|\\.\\.)${CLOSING_PUNCTUATION}\\s+`,
		`[!?]${CLOSING_PUNCTUATION}\\s+`,
		`(?![.!?])\\p{STerm}+[”’）」』]*\\s*`,
	].join("|"),
	"gu",
);

const hasSentenceTerminator = (text: string): boolean => TRAILING_TERMINATOR_PATTERN.test(text.slice(-20));
const endsWithColon = (text: string): boolean => /[:：][*_\s]*$/.test(text.slice(-20));
/** Returns true if `text` ends with a question mark, ignoring trailing punctuation. */
export const isQuestion = (text: string): boolean => /[?？؟][\p{P}\s]*$/u.test(text.slice(-20));

/** Matches a quotation or inline code. Punctuation inside it does not end the enclosing sentence. */
const QUOTED_SPAN_PATTERN =
	/(?<![\p{L}\p{N}])"[^"\n]{1,400}"|[“„][^“”\n]{1,400}[”“]|«[^»\n]{1,400}»|「[^」\n]{1,400}」|`[^`\n]{1,400}`/gu;

/** Returns the ranges of the sentences in `text`. The ranges are contiguous and cover all of it. */
export function findSentenceRanges(text: string): TextRange[] {
	const maskedText = text.replace(QUOTED_SPAN_PATTERN, (match, offset: number) => {
		const isAtSentenceEnd = /^\s+\p{Lu}/u.test(text.slice(offset + match.length, offset + match.length + 4));
		return isAtSentenceEnd ? match.slice(-2).padStart(match.length, "_") : "_".repeat(match.length);
	});
	const endOffsets = Array.from(
		maskedText.matchAll(SENTENCE_BOUNDARY_PATTERN),
		({ 0: match, index }) => index + match.length,
	);
	if (endOffsets.at(-1) !== text.length) endOffsets.push(text.length);
	return endOffsets.map((end, index) => [endOffsets[index - 1] ?? 0, end]);
}

/**
 * Returns true if `nextLine` continues `line`. In punctuated text a line can wrap anywhere; in unpunctuated text a line
 * break ends the sentence. `nextLine` has already been joined with its own continuation lines.
 */
function isWrappedLine(previousLine: LogicalLine | undefined, line: LogicalLine, nextLine: LogicalLine): boolean {
	if (
		nextLine.startsParagraph ||
		nextLine.isListItem ||
		nextLine.headingLevel ||
		line.headingLevel ||
		line.isPasted !== nextLine.isPasted
	)
		return false;
	if (line.isListItem && nextLine.indent > line.indent) return true;
	if (hasSentenceTerminator(line.text) || endsWithColon(line.text)) return false;
	const lineTail = line.text.slice(-20);
	if (/[,，、،(]$/.test(lineTail)) return true;
	const looksLikeContinuation =
		/^\s*\p{Ll}/u.test(nextLine.text) || (/^\s*\p{Lo}/u.test(nextLine.text) && /\p{Lo}$/u.test(lineTail));
	// Consecutive short lines are a list, even if the last one ends with a period.
	const isInShortLineRun =
		!line.startsParagraph &&
		!previousLine?.endsWithTerminator &&
		line.text.length < MIN_WRAPPED_LINE_LENGTH &&
		/\S\s+\S|\p{Lo}{3}/u.test(line.text);
	return looksLikeContinuation && !line.isListItem && !isInShortLineRun && nextLine.endsWithTerminator;
}

/** Splits `text` into logical lines. Lines in `pastedRanges`, such as a log, are never joined with typed lines. */
export function splitLogicalLines(text: string, pastedRanges: readonly TextRange[] = []): LogicalLine[] {
	const pasteMask = new Uint8Array(pastedRanges.length > 0 ? text.length : 0);
	for (const [start, end] of pastedRanges) pasteMask.fill(1, start, end);
	const physicalLines: LogicalLine[] = [];
	for (const { 0: match, index: start } of text.matchAll(/.+/g)) {
		const line = match.trimEnd();
		if (!line) continue;
		const indent = line.length - line.trimStart().length;
		const end = start + line.length;
		physicalLines.push({
			start,
			end,
			text: line,
			indent,
			isListItem: LIST_MARKER_PATTERN.test(line),
			headingLevel:
				/^ {0,3}(#{1,6})\s/.exec(line)?.[1]?.length ??
				(/^(?:\*\*[^*]+\*\*|【.+】)$/.test(line) && !hasSentenceTerminator(line) ? 7 : 0),
			startsParagraph: physicalLines.length === 0 || /\n\s*\n/.test(text.slice(physicalLines.at(-1)?.end, start)),
			isPasted: pasteMask[start + indent] === 1 && pasteMask[end - 1] === 1,
			endsWithTerminator: hasSentenceTerminator(line),
		});
	}
	const lines: LogicalLine[] = [];
	for (const [index, line] of [...physicalLines.entries()].reverse()) {
		const nextLine = lines.at(-1);
		if (nextLine && /^\s*(?:={3,}|-{3,})$/.test(nextLine.text) && !nextLine.startsParagraph && !line.isListItem)
			lines[lines.length - 1] = { ...line, end: nextLine.end, headingLevel: 2 };
		else if (nextLine && isWrappedLine(physicalLines[index - 1], line, nextLine)) {
			const { end, endsWithTerminator } = nextLine;
			lines[lines.length - 1] = { ...line, end, endsWithTerminator, text: text.slice(line.start, end) };
		} else lines.push(line);
	}
	return lines.reverse();
}

/** The unit to which a quote is expanded: `sentence` for a rule, `paragraph` for a permission and its conditions. */
export type QuoteExtent = "sentence" | "paragraph";

/** The maximum expansion in each direction, in characters. Normally reached only in logs and similar text. */
const MAX_EXPANSION_LENGTH = { sentence: 600, paragraph: 4000 };
/** The maximum distance, in lines, between a lead-in and an item of a list without bullets. */
const MAX_UNMARKED_LIST_LINES = 10;
const MAX_LEAD_IN_LINES = 3;

/** An inclusive range of line indexes. */
type LineSpan = readonly [firstIndex: number, lastIndex: number];

function getLineSpan(lines: readonly LogicalLine[], [start, end]: TextRange): LineSpan {
	return [lines.findIndex((line) => line.end > start), lines.findIndex((line) => line.end >= end)];
}

/** Matches a period that may end a sentence or belong to a number or an initial, as in "port 80. Never". */
const POSSIBLE_BOUNDARY_PATTERN = /(?:\d|(?<=\p{L}\s)\p{Lu})\.\s+(?=\p{Lu})/gu;

/**
 * Expands `range` to the whole sentences that it overlaps. An ambiguous sentence end counts if `range` starts or ends
 * there.
 */
export function expandToSentences(lines: readonly LogicalLine[], range: TextRange): TextRange {
	const [firstLine, lastLine] = getLineSpan(lines, range).map((index) => lines[index]) as [LogicalLine, LogicalLine];
	const listBoundaries = ({ text, start }: LogicalLine): number[] => {
		const markerLength = LIST_MARKER_PATTERN.exec(text)?.[0].length ?? 0;
		const confirmedEnds = [...text.matchAll(POSSIBLE_BOUNDARY_PATTERN)].flatMap(({ 0: match, index }) => {
			const [periodOffset, end] = [start + index + 1, start + index + match.length];
			const isAtEdge = end === range[0] || (periodOffset <= range[1] && range[1] <= end);
			return isAtEdge && index >= markerLength ? end : [];
		});
		return [start, ...findSentenceRanges(text).map(([, to]) => start + to), ...confirmedEnds].sort((a, b) => a - b);
	};
	return [
		listBoundaries(firstLine).findLast((offset) => offset <= range[0]) ?? firstLine.start,
		listBoundaries(lastLine).find((offset) => offset >= range[1]) ?? lastLine.end,
	];
}

/** Returns the index of the last line that `lines[index]` introduces: a list, sub-items or the text after a colon. */
function findLastDependentLine(lines: readonly LogicalLine[], index: number): number {
	const line = lines[index] as LogicalLine;
	const introducesBlock = endsWithColon(line.text) || line.headingLevel > 0;
	const isDependent = (nextLine: LogicalLine, isAdjacent: boolean): boolean => {
		if (nextLine.headingLevel) return false;
		if (line.isListItem) return nextLine.indent > line.indent;
		if (!introducesBlock) return false;
		return nextLine.isListItem || isAdjacent || (!nextLine.startsParagraph && !lines[index + 1]?.isListItem);
	};
	let lastIndex = index;
	while (lines[lastIndex + 1] && isDependent(lines[lastIndex + 1] as LogicalLine, lastIndex === index)) lastIndex++;
	return lastIndex;
}

/** Expands a span of lines to its paragraph, including any list that it belongs to or introduces. */
function expandToParagraph(lines: readonly LogicalLine[], [from, to]: LineSpan): LineSpan {
	let [firstIndex, lastIndex] = [from, to];
	const hasSamePasteState = (index: number): boolean => lines[index]?.isPasted === lines[from]?.isPasted;
	while (!lines[firstIndex]?.startsParagraph && hasSamePasteState(firstIndex - 1)) firstIndex--;
	// A sentence fragment may be an item of a list without bullets, whose lead-in is in an earlier paragraph.
	const isFragment = ({ endsWithTerminator, isListItem, headingLevel }: LogicalLine): boolean =>
		!endsWithTerminator && !isListItem && !headingLevel;
	const minIndex = Math.max(0, firstIndex - MAX_UNMARKED_LIST_LINES);
	if (isFragment(lines[from] as LogicalLine))
		while (
			firstIndex > minIndex &&
			hasSamePasteState(firstIndex - 1) &&
			isFragment(lines[firstIndex] as LogicalLine) &&
			!endsWithColon(lines[firstIndex]?.text ?? "")
		)
			firstIndex--;
	// Continues across blank lines within a list and after a colon, because that text can contain conditions.
	for (let nextLine = lines[lastIndex + 1]; nextLine; nextLine = lines[++lastIndex + 1]) {
		const isAfterColon = endsWithColon(lines[lastIndex]?.text ?? "");
		const continuesParagraph = !nextLine.startsParagraph || nextLine.isListItem || nextLine.indent > 0;
		if (!isAfterColon && !(continuesParagraph && hasSamePasteState(lastIndex + 1))) break;
	}
	return [firstIndex, lastIndex];
}

/** Returns true if `line` introduces a list without bullets that includes `linesBetween` and `quotedLine`. */
function startsUnmarkedList(line: LogicalLine, linesBetween: readonly LogicalLine[], quotedLine: LogicalLine): boolean {
	if (line.isListItem || linesBetween.length >= MAX_UNMARKED_LIST_LINES) return false;
	const hasSameTermination = (item: LogicalLine): boolean => item.endsWithTerminator === quotedLine.endsWithTerminator;
	const isContiguousList =
		[...linesBetween, quotedLine].slice(1).every((item) => !item.startsParagraph) &&
		linesBetween.every(hasSameTermination);
	if (endsWithColon(line.text)) return isContiguousList;
	if (quotedLine.text.startsWith("|")) return line.text.startsWith("|") && line.startsParagraph && isContiguousList;
	// A complete sentence followed by lowercase fragments also introduces a list.
	return (
		line.endsWithTerminator &&
		isContiguousList &&
		!quotedLine.endsWithTerminator &&
		!quotedLine.isListItem &&
		/^\p{Ll}/u.test(quotedLine.text)
	);
}

/**
 * Returns the earlier lines that qualify `lines[index]`: parent items, list lead-ins, lines ending in a colon, and
 * headings.
 */
function findLeadInLines(lines: readonly LogicalLine[], index: number, extent: QuoteExtent): LogicalLine[] {
	const quotedLine = lines[index] as LogicalLine;
	const leadIns: LogicalLine[] = [];
	let innerLine = quotedLine;
	let headingLevel = quotedLine.headingLevel || Number.POSITIVE_INFINITY;
	let hasIntroduction = false;
	for (let previousIndex = index - 1; previousIndex >= 0; previousIndex--) {
		const line = lines[previousIndex] as LogicalLine;
		// A typed lead-in applies to a pasted list, but pasted lines never apply to typed text.
		if (line.isPasted && !quotedLine.isPasted) {
			hasIntroduction = true;
			continue;
		}
		const isOuter =
			line.indent < innerLine.indent || (innerLine.isListItem && !line.isListItem && line.indent === innerLine.indent);
		// For a permission, any earlier line ending in a colon counts, because it may attribute the text to someone else.
		const isIntroduction: boolean =
			!hasIntroduction &&
			((extent === "paragraph" && !line.isListItem && endsWithColon(line.text)) ||
				(index - previousIndex <= MAX_UNMARKED_LIST_LINES &&
					startsUnmarkedList(line, lines.slice(previousIndex + 1, index), quotedLine)));
		const hasHeading = headingLevel !== Number.POSITIVE_INFINITY;
		if (line.headingLevel ? line.headingLevel >= headingLevel : hasHeading || !(isOuter || isIntroduction)) continue;
		leadIns.unshift(line);
		headingLevel = line.headingLevel || headingLevel;
		hasIntroduction ||= isIntroduction || endsWithColon(line.text);
		// A lead-in can span several lines, so collection continues to the start of its paragraph.
		if (line.isListItem || line.startsParagraph || hasIntroduction || leadIns.length >= MAX_LEAD_IN_LINES)
			innerLine = line;
	}
	return leadIns;
}

/**
 * Returns the text at `range`, expanded to `extent`, preceded by its lead-ins and followed by the lines that it
 * introduces. Context beyond `MAX_EXPANSION_LENGTH` is replaced by an ellipsis.
 */
export function expandQuote(
	text: string,
	lines: readonly LogicalLine[],
	range: TextRange,
	extent: QuoteExtent,
): string {
	const span = getLineSpan(lines, range);
	const [firstIndex, lastIndex] = extent === "paragraph" ? expandToParagraph(lines, span) : span;
	const [firstLine, lastLine] = [lines[firstIndex], lines[lastIndex]] as [LogicalLine, LogicalLine];
	let [start, end] = extent === "paragraph" ? [firstLine.start, lastLine.end] : expandToSentences(lines, range);
	// A list item is quoted whole, even if it has several sentences.
	if (firstLine.isListItem) start = firstLine.start;
	if (lastLine.isListItem || end >= lastLine.end)
		end = (lines[findLastDependentLine(lines, lastIndex)] as LogicalLine).end;

	const maxExpansion = MAX_EXPANSION_LENGTH[end > lastLine.end ? "paragraph" : extent];
	const [textBefore, textAfter] = [text.slice(start, range[0]), text.slice(range[1], end).trimEnd()];
	const body = [
		textBefore.length > maxExpansion ? `…${takeTail(textBefore, maxExpansion)}` : textBefore,
		text.slice(...range),
		textAfter.length > maxExpansion ? `${takeHead(textAfter, maxExpansion)}…` : textAfter,
	].join("");
	const leadIns = findLeadInLines(lines, firstIndex, extent).map((line, index, leadInLines) => {
		const gap = text.slice(line.end, leadInLines[index + 1]?.start ?? start);
		const leadInText =
			line.text.length > MAX_EXPANSION_LENGTH.sentence
				? `…${takeTail(line.text, MAX_EXPANSION_LENGTH.sentence)}`
				: line.text;
		return leadInText + (gap.trim() ? "\n" : gap);
	});
	return (leadIns.join("") + body).trim();
}
