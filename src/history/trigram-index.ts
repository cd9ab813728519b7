// Character folding, word boundaries, and a trigram Bloom filter that finds the chunks that may contain a term.

import { stripControlCharacters } from "../utils/text.ts";

/** The character kinds, each of which fits in two bits. A separator is anything but a letter, digit or emoji. */
export const SEPARATOR = 0;
const LOWER = 1;
const UPPER = 2;
/** Korean, Chinese, Japanese and emoji, in which spaces do not mark word boundaries. */
export const DENSE = 3;

const DENSE_SCRIPT_PATTERN = /[\p{sc=Hangul}\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}ー\p{Cs}]/u;
const SPACE_CODE = 32;

function computeCharacterInfo(code: number): number {
	const character = String.fromCharCode(code);
	if (!/[\p{L}\p{N}\p{M}\p{Cs}]/u.test(character) || /\p{VS}/u.test(character)) return (SEPARATOR << 16) | SPACE_CODE;
	if (DENSE_SCRIPT_PATTERN.test(character)) {
		const normalized = character.normalize("NFKC");
		const isDenseCharacter = normalized.length === 1 && DENSE_SCRIPT_PATTERN.test(normalized);
		return (DENSE << 16) | (isDenseCharacter ? normalized.charCodeAt(0) : code);
	}
	const unaccented = character.normalize("NFKD").replace(/[\u0300-\u036f]/g, "");
	const isSingleCharacter = /^[\p{L}\p{N}]$/u.test(unaccented) && !DENSE_SCRIPT_PATTERN.test(unaccented);
	const lowercase = (isSingleCharacter ? unaccented : character).toLowerCase().replace("ς", "σ");
	return ((/\p{Lu}/u.test(character) ? UPPER : LOWER) << 16) | lowercase.charCodeAt(0);
}

/** The result of `computeCharacterInfo` for each UTF-16 code unit, or 0 if it has not been computed yet. */
const CHARACTER_INFO_CACHE = new Int32Array(0x10000);

/** Returns a code unit's character kind in the upper 16 bits, and its folded code in the lower 16. */
function getCharacterInfo(code: number): number {
	const cachedInfo = CHARACTER_INFO_CACHE[code] as number;
	if (cachedInfo) return cachedInfo;
	CHARACTER_INFO_CACHE[code] = computeCharacterInfo(code);
	return CHARACTER_INFO_CACHE[code];
}

/** Returns the character kind at `position`, or `SEPARATOR` if `position` is out of range. */
export function getCharacterKind(text: string, position: number): number {
	return position >= 0 && position < text.length ? getCharacterInfo(text.charCodeAt(position)) >> 16 : SEPARATOR;
}

/**
 * Indexed by the kinds of three consecutive characters, two bits each. The value is 1 if a word, or a part of a
 * camelCase identifier, begins or ends before the middle character.
 */
const WORD_BOUNDARY_TABLE = Uint8Array.from({ length: 64 }, (_, kinds) => {
	const [left, middle, right] = [kinds >> 4, (kinds >> 2) & 3, kinds & 3];
	if (left === UPPER && middle === UPPER) return Number(right === LOWER);
	return Number(left !== middle && !(left === UPPER && middle === LOWER));
});

/** Returns true if a word, or a part of an identifier, begins or ends before `position`. */
export function isWordBoundary(text: string, position: number): boolean {
	return (
		WORD_BOUNDARY_TABLE[
			(getCharacterKind(text, position - 1) << 4) |
				(getCharacterKind(text, position) << 2) |
				getCharacterKind(text, position + 1)
		] === 1
	);
}

/**
 * Lowercases `text`, removes accents and replaces each separator with a space. The length is unchanged, so a position
 * is valid in both texts.
 */
export function foldForSearch(text: string): string {
	const bytes = Buffer.allocUnsafe(text.length * 2);
	const codes = new Uint16Array(bytes.buffer, bytes.byteOffset, text.length);
	for (let position = 0; position < text.length; position++)
		codes[position] = getCharacterInfo(text.charCodeAt(position)) & 0xffff;
	return bytes.toString("utf16le");
}

/** Strips terminal escape sequences, and composes decomposed letters (NFC), which macOS uses in file names. */
export function toSearchableText(text: string): string {
	const plain = text.includes("\x1b") ? stripControlCharacters(text) : text;
	return /[\u0300-\u036f]|[\u1100-\u11ff]|\u3099|\u309a/.test(plain) ? plain.normalize("NFC") : plain;
}

/** Replaces `ß` with `ss`. This changes the length, so it cannot be part of `foldForSearch`. */
export function expandSharpS(text: string): string {
	return text.replaceAll("ß", "ss").replaceAll("ẞ", "SS");
}

const HASH_BITS = 12;
const SLOT_COUNT = 1 << HASH_BITS;
/** Each chunk of a block uses one bit of the block's 32-bit slots. */
const CHUNKS_PER_BLOCK = 32;

/** A word of at most this length has no trigram. It matches only a whole word or a whole part of an identifier. */
export const MAX_SHORT_WORD_LENGTH = 2;

/**
 * An n-gram is a 32-bit integer into which letters are shifted. Three letters fill it, so a fourth evicts the first.
 */
const LETTER_BITS = 11;
const LETTER_MASK = (1 << LETTER_BITS) - 1;

const hashGram = (gram: number): number => Math.imul(gram, 0x9e3779b1) >>> (32 - HASH_BITS);
const packDensePair = (previousCode: number, code: number): number => (previousCode << 16) | code;

/**
 * Sets `bit` in the slot of each n-gram in `codes`. The n-grams are:
 * - any three consecutive letters, ignoring separators, so that `getUser` and `get_user` have the same trigrams;
 * - each word that is too short for a trigram.
 *
 * This loop runs for every character of the history. Word boundaries defeat branch prediction, so it uses masks of all
 * ones or all zeros instead of branches. A call that is not inlined slows it, even in a branch that is never
 * taken, so `CHARACTER_INFO_CACHE` must already have every character of `codes`.
 */
function setGramBits(slots: Int32Array, bit: number, codes: Uint16Array, length: number): void {
	// Local aliases keep module-level lookups out of the loop.
	const infoCache = CHARACTER_INFO_CACHE;
	const boundaryTable = WORD_BOUNDARY_TABLE;
	const shortWordBits = MAX_SHORT_WORD_LENGTH * LETTER_BITS;
	const dense = DENSE;
	let info = infoCache[codes[0] as number] as number;
	let kinds = info >> 16;
	let trigram = 0;
	let word = 0;
	for (let position = 1; position < length; position++) {
		const nextInfo = infoCache[codes[position] as number] as number;
		kinds = ((kinds << 2) | (nextInfo >> 16)) & 63;
		const boundaryMask = -(boundaryTable[kinds] as number);
		const shortWordMask = ((word >>> shortWordBits) - 1) >> 31;
		const isLetterMask = -(info >> 16) >> 31;
		const isNotDenseMask = ((info >> 16) - dense) >> 31;
		const code = info & 0xffff & isLetterMask;
		(slots[hashGram(word)] as number) |= bit & boundaryMask & shortWordMask;
		word = ((word & ~boundaryMask) << LETTER_BITS) | (code & LETTER_MASK);
		trigram = (trigram << (LETTER_BITS & isLetterMask)) ^ code;
		(slots[hashGram(trigram)] as number) |= bit & isNotDenseMask;
		info = nextInfo;
	}
}

/**
 * Sets `bit` in the slot of each dense character of `text`, alone and paired with the previous one. It also adds all
 * non-ASCII characters of `text` to `CHARACTER_INFO_CACHE`.
 */
function setDenseGramBits(slots: Int32Array, bit: number, text: string): void {
	let previousDenseCode = 0;
	for (const run of text.match(/[\u0080-\uffff]+/g) ?? []) {
		for (let position = 0; position < run.length; position++) {
			const info = getCharacterInfo(run.charCodeAt(position));
			if (info >> 16 !== DENSE) continue;
			const code = info & 0xffff;
			(slots[hashGram(code)] as number) |= bit;
			(slots[hashGram(packDensePair(previousDenseCode, code))] as number) |= bit;
			previousDenseCode = code;
		}
	}
}

/** Returns the slots that `TrigramFilter` sets for every chunk that contains the folded `letters`. */
export function getTermSlots(letters: string): number[] {
	const grams: number[] = [];
	let trigram = 0;
	let word = 0;
	let previousDenseCode = 0;
	for (let position = 0; position < letters.length; position++) {
		const code = letters.charCodeAt(position);
		trigram = (trigram << LETTER_BITS) ^ code;
		word = (word << LETTER_BITS) | (code & LETTER_MASK);
		if (getCharacterKind(letters, position) === DENSE) {
			grams.push(code, ...(previousDenseCode ? [packDensePair(previousDenseCode, code)] : []));
			previousDenseCode = code;
		} else if (position >= MAX_SHORT_WORD_LENGTH) grams.push(trigram);
	}
	return [...new Set(grams.length > 0 ? grams : [word])].map(hashGram);
}

/**
 * A Bloom filter for each chunk of text, bit-sliced so that one AND tests 32 chunks. It can return false positives but
 * no false negatives. Unlike an inverted word index, it is built in one pass without allocating strings.
 */
export class TrigramFilter {
	readonly #blocks: Int32Array[] = [];
	#chunkCount = 0;
	/** A reusable copy of the chunk's code units, which a loop reads faster than a sliced string. */
	#codes = new Uint16Array(0);
	#bytes = Buffer.alloc(0);

	constructor() {
		// `setGramBits` reads ASCII characters from the cache without computing them.
		for (let code = 0; code < 0x80; code++) getCharacterInfo(code);
	}

	/** Adds a chunk. Chunks are numbered from 0 in the order in which they are added. */
	addChunk(text: string): void {
		// Two trailing zeros terminate the last word.
		const length = text.length + 2;
		if (length > this.#codes.length) {
			this.#codes = new Uint16Array(2 * length);
			this.#bytes = Buffer.from(this.#codes.buffer);
		}
		this.#bytes.write(text, "utf16le");
		this.#codes.fill(0, text.length, length);
		if (this.#chunkCount % CHUNKS_PER_BLOCK === 0) this.#blocks.push(new Int32Array(SLOT_COUNT));
		const slots = this.#blocks.at(-1) as Int32Array;
		const bit = 1 << (this.#chunkCount++ % CHUNKS_PER_BLOCK);
		setDenseGramBits(slots, bit, text);
		setGramBits(slots, bit, this.#codes, length);
	}

	/** Calls `visit` with the index of each chunk that has all of `slots` set. `slots` must not be empty. */
	forEachCandidate(slots: readonly number[], visit: (chunkIndex: number) => void): void {
		for (let blockIndex = 0; blockIndex < this.#blocks.length; blockIndex++) {
			const block = this.#blocks[blockIndex] as Int32Array;
			let candidateBits = -1;
			for (let index = 0; index < slots.length && candidateBits !== 0; index++)
				candidateBits &= block[slots[index] as number] as number;
			for (; candidateBits !== 0; candidateBits &= candidateBits - 1)
				visit(blockIndex * CHUNKS_PER_BLOCK + 31 - Math.clz32(candidateBits & -candidateBits));
		}
	}
}
