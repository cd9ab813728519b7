// Fits text and lists into token budgets, and replaces repetitive text with cut markers.

import { estimateTextTokens, formatCount, sumBy, takeHead, takeTail } from "./text.ts";

/** Formats the placeholder for omitted text. The tool's `read` action returns the full text for `id`. */
export function formatCutMarker(id: string, description?: string): string {
	return `[${description ? `${description} ` : ""}cut; read id ${id}]`;
}

/** Matches a result of `formatCutMarker`, even without its closing bracket. */
export const CUT_MARKER_PATTERN = /\[[^[\]]*cut; read id [^\]]*\]?/;

/** Returns whether `text` has the default marker of `truncateMiddle`. Markers with a description do not match. */
export const hasCutMarker = (text: string): boolean => text.includes(" [cut; read id ");

/** Estimates the tokens of a list with one line per item, counting one token for each line break. */
export function estimateListTokens<Item>(items: readonly Item[], formatLine: (item: Item) => string): number {
	return sumBy(items, (item) => estimateTextTokens(formatLine(item)) + 1);
}

/** Truncates `text` to about `maxTokens` tokens plus `marker`: 60% from its start and 40% from its end. */
export function truncateMiddle(text: string, maxTokens: number, id: string, marker = formatCutMarker(id)): string {
	const totalTokens = estimateTextTokens(text);
	// Truncation must save more than the roughly 10 tokens that the marker adds.
	if (totalTokens <= maxTokens + 10) return text;
	const keptLength = Math.floor((text.length * maxTokens) / totalTokens);
	return `${takeHead(text, Math.ceil(keptLength * 0.6))} ${marker} ${takeTail(text, Math.floor(keptLength * 0.4))}`;
}

/**
 * Selects the items that fit in `tokenBudget` and returns them in their original order. Higher ranks are selected
 * first, and later items win ties. An item with infinite rank is selected even if it exceeds the budget.
 */
export function selectWithinBudget<Item>(
	items: readonly Item[],
	tokenBudget: number,
	getCost: (item: Item) => number,
	getRank: (item: Item, index: number) => number,
): Item[] {
	const ranked = items.map((item, index) => ({ item, index, rank: getRank(item, index) }));
	const selectedIndexes = new Set<number>();
	let remainingTokens = tokenBudget;
	// Ranks are compared instead of subtracted, because Infinity - Infinity is NaN.
	for (const { item, index, rank } of ranked.sort((a, b) =>
		a.rank === b.rank ? b.index - a.index : a.rank < b.rank ? 1 : -1,
	)) {
		const cost = getCost(item);
		// Stopping keeps the newest items contiguous. Continuing would fill the budget with unrelated short items.
		if (cost > remainingTokens && rank !== Number.POSITIVE_INFINITY) break;
		selectedIndexes.add(index);
		remainingTokens -= cost;
	}
	return items.filter((_, index) => selectedIndexes.has(index));
}

const STOP_WORDS = new Set("the and for with that this from into then now all are not you make sure please".split(" "));

/** Returns a function that scores a text by the fraction (0 to 1) of the terms of `goal` that it contains. */
export function createRelevanceScorer(goal: string): (text: string) => number {
	if (!goal) return () => 0;
	// Chinese and Japanese have no spaces and Korean attaches particles to words, so their terms are character pairs.
	const matches = goal
		.toLowerCase()
		.match(/[\p{sc=Han}\p{sc=Hangul}\p{sc=Hiragana}\p{sc=Katakana}]{2}|[\p{L}\p{N}]{3,}/gu);
	const terms = [...new Set(matches ?? [])].filter((term) => !STOP_WORDS.has(term)).slice(0, 50);
	if (terms.length === 0) return () => 0;
	return (text) => {
		const lowercase = text.toLowerCase();
		return (
			terms.filter((term) => lowercase.includes(term.length > 4 ? term.replace(/(ing|ed|es|s)$/, "") : term)).length /
			terms.length
		);
	};
}

/** Text with fewer lines is never treated as a log, because it may be a list that the user typed. */
const MIN_LOG_LINES = 30;
/** A feature is common if it occurs in `minLines` lines, and also in `minRatio` of all lines or in 20 lines. */
const COMMON_FEATURE_THRESHOLD = { minLines: 5, minRatio: 0.01 };
/** A numeric column with more distinct values holds timestamps or ids, so a rare value in it is not significant. */
const MAX_COLUMN_VALUES = 8;
/** A run with fewer non-blank lines is not collapsed. */
const MIN_COLLAPSED_LINES = 3;
/** The number of frames kept at the top of a stack trace. */
const MAX_STACK_FRAMES = 3;
const STACK_FRAME_PATTERN = /^\s+at \S.*[:)]\d*\)?\s*$/;

/**
 * Returns the features by which lines are compared: their words, and those numbers whose column has few distinct
 * values, such as status codes. A column is a word index among lines with the same word count.
 */
function extractLineFeatures(lines: readonly string[]): string[][] {
	const valuesByColumn = new Map<string, Set<string>>();
	const tokenizedLines = lines.map((line) => {
		const words = line.split(/[^\p{L}\p{N}]+/u).filter(Boolean);
		return words.map((word, index) => {
			if (!/\d/.test(word)) return { word };
			const column = `${words.length} ${index}`;
			const values = valuesByColumn.getOrInsertComputed(column, () => new Set());
			if (values.size <= MAX_COLUMN_VALUES) values.add(word);
			return { word: `${column} ${word}`, values };
		});
	});
	return tokenizedLines.map((words) =>
		words.flatMap(({ word, values }) => (values && values.size > MAX_COLUMN_VALUES ? [] : word)),
	);
}

/**
 * Returns a flag for each line: true if all of its features are common and occurred in earlier lines. The last line is
 * never flagged. Returns an empty array if the text is not a log, that is, if the flagged lines are fewer than half of
 * the non-blank lines or half of `MIN_LOG_LINES`.
 */
function findRepetitiveLines(lines: readonly string[]): boolean[] {
	if (lines.length < MIN_LOG_LINES) return [];
	const features = extractLineFeatures(lines);
	const counts = new Map<string, number>();
	for (const lineFeatures of features)
		for (const feature of new Set(lineFeatures)) counts.set(feature, (counts.get(feature) ?? 0) + 1);
	const minOccurrences = Math.max(
		COMMON_FEATURE_THRESHOLD.minLines,
		Math.min(20, lines.length * COMMON_FEATURE_THRESHOLD.minRatio),
	);
	const seen = new Set<string>();
	const repetitiveFlags = features.map((lineFeatures, index) => {
		const isRepetitive = lineFeatures.every(
			(feature) => seen.has(feature) && (counts.get(feature) ?? 0) >= minOccurrences,
		);
		for (const feature of lineFeatures) seen.add(feature);
		return isRepetitive && index < lines.length - 1;
	});
	const nonBlankFlags = repetitiveFlags.filter((_, index) => lines[index]?.trim());
	return nonBlankFlags.filter(Boolean).length * 2 >= Math.max(nonBlankFlags.length, MIN_LOG_LINES)
		? repetitiveFlags
		: [];
}

/** Replaces each run of consecutive flagged `segments` with the result of `replaceRun`. */
function collapseRuns(
	segments: readonly string[],
	collapsibleFlags: readonly boolean[],
	replaceRun: (run: string[]) => string[],
): string[] {
	const runs: string[][] = [];
	for (let start = 0, end = 1; start < segments.length; start = end++) {
		while (collapsibleFlags[start] && collapsibleFlags[end]) end++;
		runs.push(collapsibleFlags[start] ? replaceRun(segments.slice(start, end)) : segments.slice(start, end));
	}
	return runs.flat();
}

/**
 * Replaces repetitive log lines and deep stack frames with cut markers for `id`. Keeps unusual lines, the first
 * occurrence of each common line, and the top of each stack trace. Other text is returned unchanged.
 */
export function collapseLog(text: string, id: string): string {
	const lines = text.split("\n");
	const repetitiveFlags = findRepetitiveLines(lines);
	let frameCount = 0;
	const collapsibleFlags = lines.map((line, index) => {
		frameCount = STACK_FRAME_PATTERN.test(line) ? frameCount + 1 : 0;
		return frameCount > MAX_STACK_FRAMES || repetitiveFlags[index] === true;
	});
	return collapseRuns(lines, collapsibleFlags, (run) =>
		run.filter((line) => line.trim()).length < MIN_COLLAPSED_LINES
			? run
			: [formatCutMarker(id, formatCount(run.length, "similar line"))],
	).join("\n");
}

/** In characters. A shorter passage, such as a rule, is assumed to be repeated on purpose. */
const MIN_REPEATED_PASSAGE_LENGTH = 200;

/**
 * Returns a stateful function that replaces each long passage of `text` that an earlier call received with a cut marker
 * for `id`. The marker has the `sourceName` of that earlier call.
 */
export function createPassageDeduplicator(): (text: string, sourceName: string, id: string) => string {
	const firstSourceBySegment = new Map<string, string>();
	return (text, sourceName, id) => {
		if (text.length < MIN_REPEATED_PASSAGE_LENGTH) return text;
		const segments = text.split(/(?<=\n|[.!?] |[。！？])/);
		const sources = segments.map((segment) => (segment.trim() ? firstSourceBySegment.get(segment.trim()) : ""));
		const collapsibleFlags = sources.map((source) => source !== undefined);
		for (const segment of segments) firstSourceBySegment.getOrInsert(segment.trim(), sourceName);
		return collapseRuns(segments, collapsibleFlags, (run) => {
			const passage = run.join("");
			if (passage.trim().length < MIN_REPEATED_PASSAGE_LENGTH) return run;
			const source = firstSourceBySegment.get(run.reduce((a, b) => (b.length > a.length ? b : a)).trim());
			const [leadingWhitespace, trailingWhitespace] = [
				/^\s*/.exec(passage)?.[0],
				passage.slice(passage.trimEnd().length),
			];
			return [`${leadingWhitespace}${formatCutMarker(id, `the same text as in ${source},`)}${trailingWhitespace}`];
		}).join("");
	};
}

/** Returns `text` unchanged if it fits `maxTokens`. Otherwise collapses repetitive lines, and then cuts the middle. */
export function truncateLog(text: string, maxTokens: number, id: string): string {
	return estimateTextTokens(text) <= maxTokens ? text : truncateMiddle(collapseLog(text, id), maxTokens, id);
}
