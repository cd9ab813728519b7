// Finds a quote in the user's messages, ignoring punctuation, markup, whitespace and case, and tolerating typos.

import type { Quote, RecordedMessage } from "../transcript/record-format.ts";
import { foldText, getWordKeys, type TextRange, tokenizeWords, type WordToken } from "../utils/text.ts";
import {
	expandQuote,
	expandToSentences,
	findSentenceRanges,
	isQuestion,
	LIST_MARKER_PATTERN,
	type LogicalLine,
	type QuoteExtent,
	splitLogicalLines,
} from "./quote-context.ts";

/** The normalized words of a quote, split into segments at its ellipses. */
type QuoteSegments = readonly (readonly string[])[];

const ELLIPSIS_PATTERN = /…|\.(?: ?\.){2,}/;
/** The maximum number of words that an ellipsis can omit. */
const MAX_GAP_WORDS = 80;

function splitQuoteSegments(quote: string): QuoteSegments {
	return quote
		.split(ELLIPSIS_PATTERN)
		.map(getWordKeys)
		.filter((keys) => keys.length > 0);
}

/** Returns the typo limit for a quote: about one per four words. */
const getTypoLimit = (segments: QuoteSegments): number => Math.floor((segments.flat().length + 2) / 4);

/**
 * Returns true if `a` and `b` differ by one plausible typo: an insertion, a transposition or a substitution. Rejects
 * differences that can change the meaning: in numbers, in short words (not/now), and in most cases at the start or end
 * of a word, where one letter is often a negation (never, kein, cant).
 */
function isTypo(a: string, b: string): boolean {
	const [shorter, longer] = a.length <= b.length ? [a, b] : [b, a];
	if (longer.length - shorter.length > 1 || shorter.length < 3) return false;
	let mismatchIndex = 0;
	while (mismatchIndex < shorter.length && shorter[mismatchIndex] === longer[mismatchIndex]) mismatchIndex++;
	if (mismatchIndex === 0 || /\P{L}/u.test(shorter + longer)) return false;
	const hasVowelAtMismatch = (word: string): boolean => "aeiou".includes(word.charAt(mismatchIndex));
	const isInterior = mismatchIndex < longer.length - 1;
	if (shorter.length < longer.length)
		return (
			shorter.slice(mismatchIndex) === longer.slice(mismatchIndex + 1) &&
			longer.length >= 5 &&
			(isInterior || longer[mismatchIndex] === longer[mismatchIndex - 1] || hasVowelAtMismatch(longer))
		);
	const isTransposition =
		shorter[mismatchIndex] === longer[mismatchIndex + 1] &&
		shorter[mismatchIndex + 1] === longer[mismatchIndex] &&
		shorter.slice(mismatchIndex + 2) === longer.slice(mismatchIndex + 2);
	const allowsSubstitution =
		longer.length >= 6 || (longer.length === 5 && hasVowelAtMismatch(longer) && hasVowelAtMismatch(shorter));
	return (
		isTransposition ||
		(allowsSubstitution && isInterior && shorter.slice(mismatchIndex + 1) === longer.slice(mismatchIndex + 1))
	);
}

/** A text that caches its normalized form and its tokens for repeated searches. */
class SearchableText {
	readonly #text: string;
	readonly #foldedText: string;
	#words: readonly WordToken[] | undefined;

	constructor(text: string) {
		this.#text = text;
		this.#foldedText = foldText(text);
	}

	/** Returns the character range of each match of `segments` with at most `maxTypos` typos. */
	findMatches(segments: QuoteSegments, maxTypos: number): TextRange[] {
		// Fast path: the substring test rejects most texts without tokenizing them.
		let missingCount = 0;
		if (segments.flat().some((key) => !this.#foldedText.includes(key) && ++missingCount > maxTypos)) return [];
		this.#words ??= tokenizeWords(this.#text);
		const words = this.#words;
		const ranges: TextRange[] = [];
		for (let startIndex = 0; startIndex < words.length; startIndex++) {
			const endIndex = findMatchEnd(words, startIndex, segments, maxTypos);
			if (endIndex) ranges.push([(words[startIndex] as WordToken).start, (words[endIndex - 1] as WordToken).end]);
		}
		return ranges;
	}
}

/** Returns the number of typos in `segment` at `startIndex`, or Infinity if a word differs by more than a typo. */
function countTypos(words: readonly WordToken[], startIndex: number, segment: readonly string[]): number {
	let typoCount = 0;
	for (let index = 0; index < segment.length; index++) {
		const [key, expectedKey] = [words[startIndex + index]?.key ?? "", segment[index] as string];
		if (key === expectedKey) continue;
		if (!isTypo(key, expectedKey)) return Number.POSITIVE_INFINITY;
		typoCount++;
	}
	return typoCount;
}

/** Returns the index after the last word of the match that begins at `startIndex`, or undefined if there is none. */
function findMatchEnd(
	words: readonly WordToken[],
	startIndex: number,
	segments: QuoteSegments,
	maxTypos: number,
): number | undefined {
	let [nextIndex, remainingTypos, maxGap] = [startIndex, maxTypos, 0];
	for (const segment of segments) {
		const lastStartIndex = nextIndex + maxGap;
		while (nextIndex <= lastStartIndex && countTypos(words, nextIndex, segment) > remainingTypos) nextIndex++;
		if (nextIndex > lastStartIndex) return undefined;
		remainingTypos -= countTypos(words, nextIndex, segment);
		[nextIndex, maxGap] = [nextIndex + segment.length, MAX_GAP_WORDS];
	}
	return nextIndex;
}

/** Matches a fenced code block, a `>` quote line, or a file that Pi attached. */
const QUOTED_BLOCK_PATTERN =
	/^ {0,3}(`{3,}|~{3,})[^`\n]*$[\s\S]*?(?:^ {0,3}\1|(?![\s\S]))|^[ \t]*>.*|<file name=[\s\S]*?(?:<\/file>|(?![\s\S]))/gm;

/** Returns the ranges of `text` outside the `typedText` segments. A truncated or masked segment counts as pasted. */
function findUntypedRanges(text: string, typedText: readonly string[]): TextRange[] {
	const ranges: TextRange[] = [];
	let offset = 0;
	for (const [index, segment] of typedText.entries()) {
		// Anchors the last segment at the end, because a paste can contain the same text.
		const isAtEnd = index === typedText.length - 1 && text.endsWith(segment);
		const start = isAtEnd ? text.length - segment.length : text.indexOf(segment, offset);
		if (start < offset) continue;
		ranges.push([offset, start]);
		offset = start + segment.length;
	}
	return [...ranges, [offset, text.length] as const].flatMap(([start, end]): TextRange[] => {
		const paste = text.slice(start, end);
		return paste.trim() ? [[end - paste.trimStart().length, start + paste.trimEnd().length]] : [];
	});
}

/** Returns the ranges not attributed to the user: quoted blocks, and text that the terminal reported as pasted. */
function findPastedRanges(text: string, typedText: readonly string[] | undefined): TextRange[] {
	const quotedBlocks = Array.from(
		text.matchAll(QUOTED_BLOCK_PATTERN),
		({ 0: match, index }): TextRange => [index, index + match.length],
	);
	return [...quotedBlocks, ...(typedText ? findUntypedRanges(text, typedText) : [])];
}

/**
 * Returns true if the range starts in a paste or overlaps a multi-line paste. A path or a command pasted into a typed
 * sentence does not count.
 */
function isPasted(text: string, pastedRanges: readonly TextRange[], [start, end]: TextRange): boolean {
	return pastedRanges.some(
		([from, to]) => from < end && to > start && (from <= start || text.slice(from, to).includes("\n")),
	);
}

/**
 * Only this many of a message's first and last matches are evaluated. A pasted log can contain a phrase thousands of
 * times, and the typed occurrence is before or after it.
 */
const MAX_MATCHES_PER_END = 4;

/** The cached analysis of a message. `text` is NFC-normalized, and `structure` is computed on the first match. */
interface PreparedMessage {
	readonly text: string;
	readonly searchable: SearchableText;
	structure?: { readonly pastedRanges: readonly TextRange[]; readonly lines: readonly LogicalLine[] };
}
const preparedMessages = new WeakMap<RecordedMessage, PreparedMessage>();

function prepareMessage(message: RecordedMessage): PreparedMessage {
	const text = message.text.normalize("NFC");
	return { text, searchable: new SearchableText(text) };
}

interface QuoteCandidate {
	/** The candidate with the lowest penalty is selected. */
	readonly penalty: number;
	toQuote(): Quote;
}

function createQuote(
	{ id, place, kind, at, after, dialog, reworded, elsewhere }: RecordedMessage,
	text: string,
	pasted: boolean,
): Quote {
	return {
		id,
		place,
		kind,
		text,
		at,
		after,
		dialog,
		elsewhere,
		...(pasted && { pasted }),
		...(reworded && { reworded }),
	};
}

/** Returns the matches of `segments` in `message`, each with its penalty. */
function findCandidates(
	message: RecordedMessage,
	quote: string,
	segments: QuoteSegments,
	maxTypos: number,
	extent: QuoteExtent,
): QuoteCandidate[] {
	const preparedMessage = preparedMessages.getOrInsertComputed(message, prepareMessage);
	const { text } = preparedMessage;
	const ranges = preparedMessage.searchable.findMatches(segments, maxTypos);
	if (ranges.length === 0) return [];
	ranges.splice(MAX_MATCHES_PER_END, Math.max(0, ranges.length - 2 * MAX_MATCHES_PER_END));
	if (!preparedMessage.structure) {
		const pastedRanges = findPastedRanges(
			text,
			message.byHand?.map((segment) => segment.normalize("NFC")),
		);
		preparedMessage.structure = { pastedRanges, lines: splitLogicalLines(text, pastedRanges) };
	}
	const { pastedRanges, lines } = preparedMessage.structure;
	return ranges.map((range) => {
		const pasted = isPasted(text, pastedRanges, range);
		const [start, end] = expandToSentences(lines, range);
		const unquotedText = text.slice(start, range[0]).replace(LIST_MARKER_PATTERN, "") + text.slice(range[1], end);
		const hasSameSentenceType = isQuestion(text.slice(start, end)) === isQuestion(quote);
		// Partial matches are not penalized for a permission, because even a passing later mention can revoke it.
		const isPartialSentence = extent === "sentence" && /[\p{L}\p{N}]/u.test(unquotedText);
		return {
			penalty: (pasted ? 4 : 0) + (hasSameSentenceType ? 0 : 2) + (isPartialSentence ? 1 : 0),
			toQuote: () => createQuote(message, expandQuote(text, lines, range, extent), pasted),
		};
	});
}

/**
 * Finds `quote` in `messages` and returns the user's original wording, expanded to `extent`. Among several matches it
 * prefers, in order: typed over pasted text, the quote's sentence type (statement or question), whole sentences (for
 * rules), and the newest, because later messages take precedence.
 */
export function findQuote(
	quote: string,
	messages: readonly RecordedMessage[],
	extent: QuoteExtent = "sentence",
): Quote | undefined {
	const text = quote.normalize("NFC");
	const segments = splitQuoteSegments(text);
	const newestFirst = messages.toReversed().sort((a, b) => b.place - a.place);
	// A quote without words, such as an emoji used as an approval, must equal a whole message.
	if (segments.length === 0) {
		const message = newestFirst.find((candidate) => candidate.text === text);
		return message && createQuote(message, text, message.byHand !== undefined);
	}
	const findBestMatch = (searchSegments: QuoteSegments, maxTypos: number): Quote | undefined => {
		let best: QuoteCandidate | undefined;
		for (const message of newestFirst) {
			for (const candidate of findCandidates(message, text, searchSegments, maxTypos, extent).reverse())
				if (candidate.penalty < (best?.penalty ?? Number.POSITIVE_INFINITY)) best = candidate;
			if (best?.penalty === 0) break;
		}
		return best?.toQuote();
	};
	// Treats the first colon as an ellipsis, because a writer may join a list's lead-in to one of its items.
	const leadInSegments = splitQuoteSegments(text.replace(/[:：](?=\s|\p{Lo})/u, "…"));
	return (
		findBestMatch(segments, 0) ?? findBestMatch(segments, getTypoLimit(segments)) ?? findBestMatch(leadInSegments, 0)
	);
}

/** Returns each sentence of `text` as its normalized words, joined by spaces. */
function getSentenceKeys(text: string): string[] {
	return splitLogicalLines(text).flatMap((line) => {
		const lineText = line.text.replace(LIST_MARKER_PATTERN, "");
		return findSentenceRanges(lineText).flatMap((range) => getWordKeys(lineText.slice(...range)).join(" ") || []);
	});
}

/**
 * Returns true if every sentence of `innerText` is a whole sentence of `outerText`. For example, "Don't use tabs." does
 * not contain "Use tabs."
 */
export function containsAllSentences(outerText: string, innerText: string): boolean {
	const sentences = new Set(getSentenceKeys(outerText));
	return getSentenceKeys(innerText).every((sentence) => sentences.has(sentence));
}
