// Finds phrases by their fingerprints, so that text can be removed wherever it recurs without being stored.

import { createHash } from "node:crypto";
import { getWordKeys, replaceRanges, type TextRange, tokenizeWords } from "../utils/text.ts";

/** Returns a 12-bit hash: too short to reveal the word, but enough to rule out almost every non-matching word. */
function hashWordKey(key: string): number {
	let hash = key.length;
	for (let index = 0; index < key.length; index++) hash = (hash * 31 + key.charCodeAt(index)) & 0xfff;
	return hash;
}

/** The format is stored: `FIRST_WORD_HASH.WORD_COUNT.LAST_WORD_HASH.DIGEST`. */
function fingerprintWordKeys(wordKeys: readonly string[]): string {
	const digest = createHash("sha256").update(wordKeys.join(" ")).digest("base64url").slice(0, 11);
	return `${hashWordKey(wordKeys[0] ?? "")}.${wordKeys.length}.${hashWordKey(wordKeys.at(-1) ?? "")}.${digest}`;
}

/** Returns the distinct fingerprints of the `phrases` that have a word. Case, accents and punctuation are ignored. */
export function fingerprintPhrases(phrases: readonly string[]): string[] {
	return [...new Set(phrases.map(getWordKeys).flatMap((keys) => (keys.length > 0 ? fingerprintWordKeys(keys) : [])))];
}

export interface PhraseMatch {
	readonly fingerprint: string;
	readonly range: TextRange;
}

/** A set of phrases. `findMatches` takes one pass over a text regardless of their number. */
export class PhraseSet {
	readonly #fingerprints = new Set<string>();
	/** The hashes of the phrases' last words, by the hash of the first word and then by word count. */
	readonly #lastHashes = new Map<number, Map<number, Set<number>>>();
	/** Saves hashing a frequent word again and again if its 12-bit hash collides with a phrase's. */
	readonly #fingerprintsByWord = new Map<string, string>();

	constructor(fingerprints: Iterable<string> = []) {
		for (const fingerprint of fingerprints) this.add(fingerprint);
	}

	add(fingerprint: string): void {
		const [firstHash = 0, wordCount = 0, lastHash = 0] = fingerprint.split(".").map(Number);
		this.#fingerprints.add(fingerprint);
		this.#lastHashes.getOrInsert(firstHash, new Map()).getOrInsert(wordCount, new Set()).add(lastHash);
	}

	/** Returns every occurrence of a phrase in `text`. Matches may overlap. */
	findMatches(text: string): PhraseMatch[] {
		const matches: PhraseMatch[] = [];
		const words = this.#fingerprints.size > 0 ? tokenizeWords(text) : [];
		for (const [firstIndex, { key, start }] of words.entries()) {
			for (const [wordCount, lastHashes] of this.#lastHashes.get(hashWordKey(key)) ?? []) {
				const lastWord = words[firstIndex + wordCount - 1];
				if (!lastWord || !lastHashes.has(hashWordKey(lastWord.key))) continue;
				const fingerprint =
					wordCount === 1
						? this.#fingerprintsByWord.getOrInsertComputed(key, () => fingerprintWordKeys([key]))
						: fingerprintWordKeys(words.slice(firstIndex, firstIndex + wordCount).map((word) => word.key));
				if (this.#fingerprints.has(fingerprint)) matches.push({ fingerprint, range: [start, lastWord.end] });
			}
		}
		return matches;
	}

	/** Replaces the phrases that `shouldReplace` accepts with `marker`. */
	replaceMatches(text: string, marker: string, shouldReplace: (fingerprint: string) => boolean = () => true): string {
		const ranges = this.findMatches(text).flatMap(({ fingerprint, range }) =>
			shouldReplace(fingerprint) ? [range] : [],
		);
		return replaceRanges(text, ranges, marker);
	}
}
