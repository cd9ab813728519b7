// Compares a dossier with its edited version: which lines changed, and which text the user added.

import { findSentenceRanges } from "../record/quote-context.ts";
import type { LineDeletion } from "../redaction/deletion.ts";
import type { RecordedMessage } from "../transcript/record-format.ts";
import { getWordKeys } from "../utils/text.ts";
import {
	isMessageLine,
	isUnverifiedQuote,
	type ParsedDossier,
	type ParsedSection,
	stripLineMarkup,
	stripUnverifiedReason,
} from "./parse.ts";

export interface DossierDiff {
	/** Maps each removed line to its edited version, or to undefined if it was deleted. */
	readonly removed: ReadonlyMap<string, string | undefined>;
	/** The new and the edited lines, in document order. */
	readonly added: readonly AddedLine[];
}

export interface AddedLine {
	readonly text: string;
	/** The index in the edited text. */
	readonly lineIndex: number;
	/** The enclosing section. */
	readonly section: ParsedSection;
	/** The line before the edit, or undefined for a new line. */
	readonly originalLine?: string;
	/** The keys of its words that are in no removed line, and that the user must therefore have typed. */
	readonly newWords: ReadonlySet<string>;
}

/** A removed and an added line count as one edited line if they share this fraction of the shorter line's words. */
const MIN_SHARED_WORD_RATIO = 0.6;

/**
 * Returns the indexes of the non-empty `lines` that have no counterpart in `otherLines`. Order is ignored, so a moved
 * line is not a change. Duplicates are matched one to one.
 */
function findUnmatchedIndexes(lines: readonly string[], otherLines: readonly string[]): number[] {
	const unmatchedCounts = new Map<string, number>();
	for (const line of otherLines) unmatchedCounts.set(line, (unmatchedCounts.get(line) ?? 0) + 1);
	return lines.flatMap((line, index) => {
		const matchCount = unmatchedCounts.get(line) ?? 0;
		unmatchedCounts.set(line, matchCount - 1);
		return matchCount > 0 || !line ? [] : index;
	});
}

/** Returns the lines of `dossier`, and the enclosing section of each. */
function listLines({ sections }: ParsedDossier): [lines: string[], sections: ParsedSection[]] {
	const getLines = ({ headingLines, bodyLines }: ParsedSection): string[] => [...headingLines, ...bodyLines];
	return [
		sections.flatMap(getLines).map((line) => line.trimEnd()),
		sections.flatMap((section) => getLines(section).map(() => section)),
	];
}

/** Compares two dossiers by line. Removed and added lines of the same section are paired, most similar first. */
export function diffDossier(original: ParsedDossier, edited: ParsedDossier): DossierDiff {
	const [[oldLines, oldSections], [newLines, newSections]] = [listLines(original), listLines(edited)];
	const [removedIndexes, addedIndexes] = [
		findUnmatchedIndexes(oldLines, newLines),
		findUnmatchedIndexes(newLines, oldLines),
	];
	const getWordSet = (lines: string[], index: number): Set<string> => new Set(getWordKeys(lines[index] ?? ""));
	const addedLineWords = addedIndexes.map((newIndex) => ({
		newIndex,
		words: getWordSet(newLines, newIndex),
		sectionKey: newSections[newIndex]?.key,
	}));
	const candidatePairs = removedIndexes.flatMap((oldIndex) => {
		const [oldWords, oldSectionKey] = [getWordSet(oldLines, oldIndex), oldSections[oldIndex]?.key];
		return addedLineWords.flatMap(({ newIndex, words, sectionKey }) => {
			const sharedCount = words.intersection(oldWords).size;
			const isSimilar =
				sectionKey === oldSectionKey && sharedCount >= MIN_SHARED_WORD_RATIO * Math.min(words.size, oldWords.size);
			return sharedCount > 0 && isSimilar
				? { oldIndex, newIndex, score: sharedCount / (words.size + oldWords.size) }
				: [];
		});
	});
	const [newIndexByOld, oldIndexByNew] = [new Map<number, number>(), new Map<number, number>()];
	for (const { oldIndex, newIndex } of candidatePairs.sort((a, b) => b.score - a.score)) {
		if (newIndexByOld.has(oldIndex) || oldIndexByNew.has(newIndex)) continue;
		newIndexByOld.set(oldIndex, newIndex);
		oldIndexByNew.set(newIndex, oldIndex);
	}
	const removedWords = new Set(removedIndexes.flatMap((oldIndex) => getWordKeys(oldLines[oldIndex] ?? "")));
	return {
		removed: new Map(
			removedIndexes.map((oldIndex) => [oldLines[oldIndex] as string, newLines[newIndexByOld.get(oldIndex) ?? -1]]),
		),
		added: addedLineWords.map(({ newIndex, words }) => ({
			text: newLines[newIndex] as string,
			lineIndex: newIndex,
			section: newSections[newIndex] as ParsedSection,
			originalLine: oldLines[oldIndexByNew.get(newIndex) ?? -1],
			newWords: words.difference(removedWords),
		})),
	};
}

const splitIntoSentences = (text: string): string[] => findSentenceRanges(text).map((range) => text.slice(...range));

/** Returns each pair of adjacent word keys, or the single key of a one-word text. */
function getBigrams(text: string): string[] {
	const keys = getWordKeys(text);
	return keys.length > 1 ? keys.slice(1).map((key, index) => `${keys[index]} ${key}`) : keys;
}

/** Text that the user wrote. If `isReworded`, they added words to sentences that are mostly a model's. */
interface UserText {
	readonly text: string;
	readonly isReworded: boolean;
}

/**
 * Returns the sentences of an added line that the user wrote, and those that they reworded. `deletedNgrams` maps each
 * word and bigram of the removed lines to whether it came from a user message.
 */
function extractUserTexts(
	{ text, originalLine, section, newWords }: AddedLine,
	deletedNgrams: ReadonlyMap<string, boolean>,
): UserText[] {
	const isHeading = section.headingLines.some((line) => line.trimEnd() === text);
	if (isHeading || isUnverifiedQuote(text) || (originalLine && isMessageLine(originalLine))) return [];
	// By removing the `[unverified]` label from a rule, the user confirms its whole text.
	if (section.role === "rules" && isUnverifiedQuote(originalLine ?? ""))
		return [{ text: stripUnverifiedReason(stripLineMarkup(text)), isReworded: false }];
	// A model's sentence that was only shortened or rewrapped is not attributed to the user.
	const inheritedNgrams = new Set(originalLine ? [...getWordKeys(originalLine), ...getBigrams(originalLine)] : []);
	const isNew = (sentence: string): boolean => {
		const bigrams = getBigrams(sentence);
		const inheritedCount = bigrams.filter(
			(bigram) => inheritedNgrams.has(bigram) || deletedNgrams.get(bigram) === false,
		).length;
		const newCount = bigrams.filter((bigram) => !deletedNgrams.has(bigram)).length;
		return inheritedCount === 0 || (section.role === "rules" ? newCount > 0 : newCount >= inheritedCount * 2);
	};
	const isReworded = (sentence: string): boolean =>
		!isNew(sentence) && getWordKeys(sentence).some((key) => newWords.has(key));
	const sentences = splitIntoSentences(stripLineMarkup(text));
	return [
		{ text: sentences.filter(isReworded).join("").trimEnd(), isReworded: true },
		{ text: sentences.filter(isNew).join("").trimEnd(), isReworded: false },
	];
}

/**
 * Converts added lines to user messages, numbered from `messageCount + 1`. Lines of one section that are at most one
 * line apart form one message, so that a list stays with its introduction.
 */
export function collectAddedMessages(
	lines: readonly AddedLine[],
	deletions: readonly LineDeletion[],
	messageCount: number,
): { message: RecordedMessage; isRule: boolean }[] {
	const deletedNgrams = new Map<string, boolean>();
	for (const { before, isUserText } of deletions)
		for (const ngram of [...getWordKeys(before), ...getBigrams(before)])
			deletedNgrams.set(ngram, isUserText || (deletedNgrams.get(ngram) ?? false));
	const blocks: { text: string; isReworded: boolean; lastLine: AddedLine }[] = [];
	for (const line of lines)
		for (const { text, isReworded } of extractUserTexts(line, deletedNgrams)) {
			const block = blocks.at(-1);
			if (getWordKeys(text).length === 0 && !text.startsWith("```")) continue;
			const lineDistance = line.lineIndex - (block?.lastLine.lineIndex ?? 0);
			if (block?.lastLine.section === line.section && block.isReworded === isReworded && lineDistance <= 2) {
				block.text += "\n".repeat(lineDistance) + text;
				block.lastLine = line;
			} else blocks.push({ text, isReworded, lastLine: line });
		}
	return blocks.map(({ text, isReworded, lastLine }, index) => {
		const place = messageCount + index + 1;
		return {
			message: { id: `added-${place}`, place, kind: "added", text, ...(isReworded && { reworded: true }) },
			isRule: lastLine.section.role === "rules",
		};
	});
}
