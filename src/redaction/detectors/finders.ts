// Runs many detectors in one pass over a text. Trying a pattern with many alternatives at every position is slow, so a
// trie of keywords selects the positions, and each detector runs only where it can match.

/** A detector that is run only at positions where one of its keywords occurs. */
export interface Finder<Result> {
	/**
	 * A regex alternation of the words that a match can start with, ignoring case. Each word starts with at least two
	 * literal characters or character classes.
	 */
	readonly keywords: string;
	/** Adds the matches at `position` to `results`. Returns the position before which it need not be called again. */
	findAt(text: string, position: number, results: Result[]): number;
}

/** Five bits distinguish the ASCII letters and ignore case. A collision only causes an extra `findAt` call. */
const BITS_PER_CHARACTER = 5;
const CODE_COUNT = 1 << BITS_PER_CHARACTER;
const CHARACTER_MASK = CODE_COUNT - 1;
const TRIGRAM_MASK = CODE_COUNT ** 3 - 1;
const ALL_CODES = Array.from({ length: CODE_COUNT }, (_, code) => code);

/**
 * Returns the possible codes of each character of a keyword, for at least three characters. After the third, it stops
 * at regex syntax and at a non-ASCII letter, whose upper case may have another code.
 */
function parseKeyword(keyword: string): number[][] {
	const atoms = keyword.match(/\[.*?\]|./g) ?? [];
	const endIndex = atoms.findIndex((atom, index) => index >= 3 && /[^\w "'[\]]/.test(atom));
	const [first = [], second = [], third = ALL_CODES, ...rest] = atoms
		.slice(0, endIndex < 0 ? undefined : endIndex)
		.map((atom) => Array.from(atom.replace(/[[\]]/g, ""), (character) => character.charCodeAt(0) & CHARACTER_MASK));
	return [first, second, third, ...rest];
}

/** A trie whose first three levels are merged into one table. Node 0 means that no keyword continues. */
interface KeywordTrie {
	/** The node of each trigram, followed by `CODE_COUNT` children for each node. See `getChildIndex`. */
	readonly edges: Uint16Array;
	/** For each node, the bit mask of the finders that have a keyword which ends there. */
	readonly finderMasks: Int32Array;
}

const getChildIndex = (node: number, code: number): number => TRIGRAM_MASK + 1 + node * CODE_COUNT + code;

/** 1 for each trigram that starts a keyword of any trie. As a constant, it makes `findCandidates` twice as fast. */
const keywordTrigrams = new Uint8Array(TRIGRAM_MASK + 1);

function buildKeywordTrie(alternations: readonly string[]): KeywordTrie {
	const nodesByEdge = new Map<number, number>();
	const finderMasks = [0];
	const addNode = (edge: number): number => nodesByEdge.getOrInsertComputed(edge, () => finderMasks.push(0) - 1);
	for (const [finderIndex, alternation] of alternations.entries()) {
		for (const keyword of alternation.split(/\|(?![^(]*\))/)) {
			const characters = parseKeyword(keyword);
			const trigrams = characters
				.slice(0, 3)
				.reduce((prefixes, codes) => prefixes.flatMap((prefix) => codes.map((code) => prefix * CODE_COUNT + code)));
			for (const trigram of trigrams) keywordTrigrams[trigram] = 1;
			const lastNodes = characters
				.slice(3)
				.reduce(
					(nodes, codes) => nodes.flatMap((node) => codes.map((code) => addNode(getChildIndex(node, code)))),
					trigrams.map(addNode),
				);
			for (const node of lastNodes) (finderMasks[node] as number) |= 1 << finderIndex;
		}
	}
	const edges = new Uint16Array(getChildIndex(finderMasks.length, 0));
	for (const [edge, node] of nodesByEdge) edges[edge] = node;
	return { edges, finderMasks: Int32Array.from(finderMasks) };
}

const CHUNK_LENGTH = 1 << 14;
/** The low byte of each character in the current chunk. A loop reads bytes much faster than any kind of string. */
const chunkBytes = Buffer.alloc(CHUNK_LENGTH);
/** The result of `findCandidates`: an offset in the chunk in the high 16 bits, and its trigram in the others. */
const candidates = new Int32Array(CHUNK_LENGTH);

/**
 * Fills `candidates` with the trigrams in the first `length` bytes of the chunk that start a keyword, and returns their
 * number. This loop runs for every character of a session. It has no branch, which would often be mispredicted.
 */
function findCandidates(length: number): number {
	let count = 0;
	let trigram =
		(((chunkBytes[0] as number) & CHARACTER_MASK) << BITS_PER_CHARACTER) | ((chunkBytes[1] as number) & CHARACTER_MASK);
	for (let offset = 2; offset < length; offset++) {
		trigram = ((trigram << BITS_PER_CHARACTER) | ((chunkBytes[offset] as number) & CHARACTER_MASK)) & TRIGRAM_MASK;
		candidates[count] = (offset << 16) | trigram;
		count += keywordTrigrams[trigram] as number;
	}
	return count;
}

/** Returns a flat list of pairs: a keyword's position, then the bit mask of its finders. */
function findKeywords(text: string, { edges, finderMasks }: KeywordTrie): number[] {
	const hits: number[] = [];
	// Chunks overlap by two characters, so that each trigram is in one of them.
	for (let start = 0; start < text.length; start += CHUNK_LENGTH - 2) {
		const count = findCandidates(chunkBytes.write(text.slice(start, start + CHUNK_LENGTH), "latin1"));
		for (let index = 0; index < count; index++) {
			const candidate = candidates[index] as number;
			const position = start + (candidate >> 16) - 2;
			let finderMask = 0;
			for (let node = edges[candidate & TRIGRAM_MASK] as number, next = position + 3; node !== 0; next++) {
				finderMask |= finderMasks[node] as number;
				node = next < text.length ? (edges[getChildIndex(node, text.charCodeAt(next) & CHARACTER_MASK)] as number) : 0;
			}
			if (finderMask !== 0) hits.push(position, finderMask);
		}
	}
	return hits;
}

/** Combines at most 32 finders into one function. */
export function combineFinders<Result>(finders: readonly Finder<Result>[]): (text: string) => Result[] {
	const trie = buildKeywordTrie(finders.map(({ keywords }) => keywords));
	return (text) => {
		const results: Result[] = [];
		const hits = findKeywords(text, trie);
		if (hits.length === 0) return results;
		const resumePositions = finders.map(() => 0);
		for (let index = 0; index < hits.length; index += 2) {
			const position = hits[index] as number;
			for (let finderMask = hits[index + 1] as number; finderMask !== 0; finderMask &= finderMask - 1) {
				const finderIndex = 31 - Math.clz32(finderMask & -finderMask);
				if (position < (resumePositions[finderIndex] as number)) continue;
				resumePositions[finderIndex] = (finders[finderIndex] as Finder<Result>).findAt(text, position, results);
			}
		}
		return results;
	};
}
