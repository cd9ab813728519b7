// Decides which phrases and secrets the user removed in one edit of a dossier, and stores their fingerprints.

import { diffArrays } from "diff";
import type { StoredDeletion } from "../transcript/record-format.ts";
import { writePrivateFile } from "../utils/atomic-write.ts";
import { getWordKeys, tokenizeWords } from "../utils/text.ts";
import { CUT_MARKER_PATTERN } from "../utils/truncate.ts";
import { type ChainMember, getDeletionPath, listChainIds } from "./deletion-store.ts";
import { isLikelyPassword } from "./detectors/classify.ts";
import { fingerprintSecret } from "./known-secrets.ts";
import { fingerprintPhrases } from "./phrases.ts";

/** A line before and after an edit, without markup. `after` is empty if the whole line was deleted. */
export interface LineDeletion {
	readonly before: string;
	readonly after: string;
	/** True if the line is from a user message, and false if it is from the notes or another part of the record. */
	readonly isUserText: boolean;
}

/** A deletion of more words is assumed to shorten the dossier, not to hide one specific word. */
const MAX_TARGETED_WORD_COUNT = 20;
const MIN_SECRET_LENGTH = 6;

/** Returns each run of consecutive words that is in `before` but not in `after`. */
function findDeletedRuns({ before, after }: LineDeletion): string[] {
	const words = tokenizeWords(before);
	let wordIndex = 0;
	return diffArrays(
		words.map(({ key }) => key),
		getWordKeys(after),
	).flatMap(({ added, removed, count }) => {
		if (added) return [];
		wordIndex += count;
		return removed ? before.slice(words[wordIndex - count]?.start, words[wordIndex - 1]?.end) : [];
	});
}

/** Returns true if `token` is capitalized in the middle of a sentence of `line`, like a short name. */
const isCapitalizedName = (token: string, line: string): boolean =>
	/^\p{Lu}.{2}/u.test(token) && new RegExp(`[\\p{L}\\p{N},] ${RegExp.escape(token)}`, "u").test(line);

/**
 * Returns true if the user cut words from within a line or from their own message, and did not just drop a whole line.
 */
const isTargeted = ({ isUserText, after }: LineDeletion): boolean => isUserText || after !== "";

/**
 * Returns the deleted phrases, which are then removed wherever else they occur.
 *
 * A phrase is included only if `isAbsent` from the edited dossier; otherwise deleting one "the" would delete every
 * "the". Single tokens of a phrase are included too if they may be names or secrets. A token with both letters and
 * digits, in a short deletion from a user message, is included even if it still occurs.
 */
function findDeletedPhrases(deletion: LineDeletion, isAbsent: (phrase: string) => boolean): string[] {
	return findDeletedRuns(deletion)
		.flatMap((run) => run.split(CUT_MARKER_PATTERN))
		.flatMap((run) => {
			const isShortCut = isTargeted(deletion) && getWordKeys(run).length <= MAX_TARGETED_WORD_COUNT;
			const isSensitiveToken = (token: string): boolean => {
				const isLong = token.length >= MIN_SECRET_LENGTH;
				if (isLong && /\d/.test(token) && /\p{L}/u.test(token))
					return (isShortCut && deletion.isUserText) || isAbsent(token);
				return isShortCut && (isLong || isCapitalizedName(token, deletion.before)) && isAbsent(token);
			};
			const tokens = run.split(/[\s=:"'`]+|\p{Lo}+/u).filter(isSensitiveToken);
			const isSignificant = deletion.isUserText || Buffer.byteLength(run) >= MIN_SECRET_LENGTH;
			return isSignificant && isAbsent(run) ? [run, ...tokens] : tokens;
		});
}

/**
 * Returns the deleted tokens that look like passwords, so that they are masked from now on, including in later messages
 * and in files. A token qualifies if it is in a short deletion from a user message, or if it is the only token deleted
 * from another line and no longer occurs in `editedText`.
 */
function findDeletedSecrets({ before, after, isUserText }: LineDeletion, editedText: string): string[] {
	const tokens = before.split(/[\s=:"'`()]+|[.,;?]+(?!\S)|\p{Lo}+/u).filter((token) => !after.includes(token));
	if (tokens.length > (isUserText ? MAX_TARGETED_WORD_COUNT : 1)) return [];
	return tokens.filter((token) => isLikelyPassword(token) && (isUserText || !editedText.includes(token)));
}

/** Returns the deletion of the edit at `timestamp`, or undefined if no phrase has disappeared from `editedText`. */
export function createDeletion(
	lines: readonly LineDeletion[],
	editedText: string,
	timestamp: number,
): StoredDeletion | undefined {
	const remainingWords = ` ${getWordKeys(editedText).join(" ")} `;
	const isAbsent = (phrase: string): boolean => !remainingWords.includes(` ${getWordKeys(phrase).join(" ")} `);
	const phrasesByLine = lines.map((line) => ({ ...line, phrases: findDeletedPhrases(line, isAbsent) }));
	const phrases = fingerprintPhrases(phrasesByLine.flatMap((line) => line.phrases));
	const hidden = fingerprintPhrases(phrasesByLine.flatMap((line) => (isTargeted(line) ? line.phrases : [])));
	const secrets = [...new Set(lines.flatMap((line) => findDeletedSecrets(line, editedText)))].map(fingerprintSecret);
	return phrases.length + secrets.length > 0 ? { at: timestamp, phrases, hidden, secrets } : undefined;
}

/** Stores `deletion` for all sessions and forks of the chains of `session`. See `readChainDeletions`. */
export function storeChainDeletion(dataDirectory: string, session: ChainMember, deletion: StoredDeletion): void {
	for (const chainId of listChainIds(session))
		writePrivateFile(getDeletionPath(dataDirectory, chainId, deletion), JSON.stringify({ version: 1, ...deletion }));
}
