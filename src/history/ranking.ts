// Parses search queries, indexes texts in chunks, and ranks the chunks that match.

import { sumBy } from "../utils/text.ts";
import {
	DENSE,
	expandSharpS,
	foldForSearch,
	getCharacterKind,
	getTermSlots,
	isWordBoundary,
	MAX_SHORT_WORD_LENGTH,
	SEPARATOR,
	TrigramFilter,
	toSearchableText,
} from "./trigram-index.ts";

const MAX_QUERY_LENGTH = 2000;
/** A longer word or phrase is truncated to this length, so that it fits in the overlap of two chunks. */
const MAX_TERM_LENGTH = 64;
/** A query of at least this many words is treated as a quotation, which makes the whole phrase essential. */
const MIN_QUOTATION_WORDS = 4;

export interface QueryTerm {
	/** The term's folded letters, without separators. */
	readonly letters: string;
	/** Matches the term in folded text. It is built from letters only, so a query cannot inject regex syntax. */
	readonly pattern: RegExp;
	/** A `word` is a word of the query. A `phrase` of several words and a word's `stem` add to the score. */
	readonly role: "word" | "phrase" | "stem";
	/**
	 * True if the term counts toward `essentialScore`: a word, an identifier or a quotation. False for a stem, and for
	 * the phrase of a query that is shorter than `MIN_QUOTATION_WORDS`.
	 */
	readonly isEssential: boolean;
}

export interface Occurrence {
	readonly position: number;
	/** 1 for a whole word, and less for the start, the end or the middle of a longer word. */
	readonly quality: number;
}

const isDense = (text: string, position = 0): boolean => getCharacterKind(text, position) === DENSE;

/** Returns the folded words of `text`, with identifiers split into their parts. */
export function splitFoldedWords(text: string): string[] {
	const folded = foldForSearch(text);
	const words: string[] = [];
	let start = 0;
	for (let position = 1; position <= text.length; position++) {
		if (!isWordBoundary(text, position)) continue;
		if (getCharacterKind(text, start) !== SEPARATOR) words.push(folded.slice(start, position));
		start = position;
	}
	return words;
}

/**
 * Returns the overlapping character pairs of a dense word. Any pair may be a word, followed by a particle or the next
 * word.
 */
function getCharacterPairs(word: string): string[] {
	const letters = [...word];
	return letters.length === 1 ? letters : letters.slice(1).map((letter, index) => letters[index] + letter);
}

/**
 * Returns `word` without its ending, which handles English plurals, German cases and Korean particles alike. Returns
 * undefined for a word that is too short, has a digit or is otherwise dense.
 */
function findStem(word: string): string | undefined {
	if (/^\p{sc=Hangul}{2}$/u.test(word)) return word.slice(0, 1);
	if (isDense(word) || word.length < 5 || /\d/.test(word)) return undefined;
	return word.slice(0, Math.max(4, word.length - 3));
}

/** Converts a query to its words, phrases and stems. Throws if it has no word or exceeds `MAX_QUERY_LENGTH`. */
export function parseQuery(query: string): QueryTerm[] {
	if (query.length > MAX_QUERY_LENGTH) {
		throw new Error(`The query has ${query.length} characters, and the limit is ${MAX_QUERY_LENGTH}. Use a few words.`);
	}
	const identifiers = expandSharpS(toSearchableText(query)).split(/\s+/).map(splitFoldedWords);
	const words = identifiers.flat();
	if (words.length === 0) throw new Error("The query needs a word or a number. Punctuation is not searched.");
	const terms = new Map<string, QueryTerm>();
	const addTerm = (role: QueryTerm["role"], parts: readonly string[], isEssential = role !== "stem"): void => {
		const spaced = parts.join(" ").slice(0, MAX_TERM_LENGTH).trimEnd();
		const letters = spaced.replaceAll(" ", "");
		if (terms.has(letters) || (parts.length > 1 && letters.length <= MAX_SHORT_WORD_LENGTH)) return;
		terms.set(letters, { letters, role, isEssential, pattern: new RegExp(spaced.replaceAll(" ", " {0,12}"), "g") });
	};
	for (const word of words.flatMap((word) => (isDense(word) ? getCharacterPairs(word) : [word])))
		addTerm("word", [word]);
	for (const parts of [...words.map((word) => [word]), ...identifiers]) if (parts.length > 0) addTerm("phrase", parts);
	addTerm("phrase", words, identifiers.length >= MIN_QUOTATION_WORDS);
	for (const stem of words.map(findStem)) if (stem) addTerm("stem", [stem]);
	return [...terms.values()];
}

/** Returns the occurrences of `term` in `text`. `folded` must be `foldForSearch(text)`. */
export function findOccurrences(term: QueryTerm, text: string, folded: string): Occurrence[] {
	const occurrences: Occurrence[] = [];
	term.pattern.lastIndex = 0;
	for (let match = term.pattern.exec(folded); match; match = term.pattern.exec(folded)) {
		const position = match.index;
		const end = position + match[0].length;
		const startsWord = isDense(text, position) || isWordBoundary(text, position);
		const endsWord = isDense(text, end - 1) || isWordBoundary(text, end) || term.role === "stem";
		if (term.letters.length > MAX_SHORT_WORD_LENGTH)
			occurrences.push({ position, quality: startsWord ? (endsWord ? 1 : 0.7) : endsWord ? 0.5 : 0.3 });
		else if (startsWord && endsWord && (end === position + 1 || !isWordBoundary(text, position + 1)))
			occurrences.push({ position, quality: 1 });
		else term.pattern.lastIndex = position + 1;
	}
	return occurrences;
}

/** The distance between the starts of two chunks, and so about the maximum distance between the words of a match. */
const CHUNK_STEP_LENGTH = 1400;
const CHUNK_OVERLAP_LENGTH = 2 * MAX_TERM_LENGTH;

/** The range from `start` to `end` of an owner's text, which is scored as a unit. */
interface Chunk<Owner> {
	readonly owner: Owner;
	/** The owner's whole text, in its searchable form. */
	readonly text: string;
	readonly start: number;
	readonly end: number;
}

export interface TextIndex<Owner> {
	readonly chunks: readonly Chunk<Owner>[];
	readonly filter: TrigramFilter;
}

const getChunkText = ({ text, start, end }: Chunk<unknown>): string => expandSharpS(text.slice(start, end));

/** Splits each owner's text into overlapping chunks, and adds them to a trigram filter. */
export function buildTextIndex<Owner extends { readonly text: string }>(owners: readonly Owner[]): TextIndex<Owner> {
	const chunks: Chunk<Owner>[] = [];
	const filter = new TrigramFilter();
	for (const owner of owners) {
		const text = toSearchableText(owner.text);
		for (let start = 0, end = 0; end < text.length; start += CHUNK_STEP_LENGTH) {
			end = Math.min(start + CHUNK_STEP_LENGTH + CHUNK_OVERLAP_LENGTH, text.length);
			const chunk = { owner, text, start, end };
			chunks.push(chunk);
			filter.addChunk(getChunkText(chunk));
		}
	}
	return { chunks, filter };
}

/** A search stops after scoring this many chunks, provided that it has enough matches. */
const MAX_SCORED_CHUNKS = 150;
/** Terms that occur within this many characters of each other get a proximity bonus. */
export const PROXIMITY_WINDOW_LENGTH = 200;
/** Estimated scores are quantized to this many levels, so that each fits in a byte. */
const SCORE_LEVEL_COUNT = 255;
const ROLE_WEIGHTS = { word: 1, phrase: 0.5, stem: 0.3 } as const;

export interface Corpus<Owner> {
	readonly index: TextIndex<Owner>;
	/** The score multiplier for each chunk of `index`, from 0 (excluded) to 1. */
	readonly weights: Float32Array;
}

export interface ChunkMatch<Owner> {
	readonly chunk: Chunk<Owner>;
	/** The approximate position in `chunk.text` of the best proximity window. */
	readonly position: number;
	readonly score: number;
	/** The score of the essential terms in the best proximity window, without the length factor or the weight. */
	readonly essentialScore: number;
	readonly hasEveryWord: boolean;
}

interface WeightedTerm extends QueryTerm {
	readonly weight: number;
}

/**
 * Weights each term by its rarity, and estimates each chunk's score as the total weight of the terms that the filter
 * reports for it. `estimatedScores` has the chunks of all corpora in order.
 */
function estimateChunkScores<Owner>(
	corpora: readonly Corpus<Owner>[],
	terms: readonly QueryTerm[],
): { weightedTerms: WeightedTerm[]; estimatedScores: Float32Array } {
	const estimatedScores = new Float32Array(sumBy(corpora, ({ weights }) => weights.length));
	const candidates = new Int32Array(estimatedScores.length);
	const weightedTerms = terms.map((term) => {
		const slots = getTermSlots(term.letters);
		let candidateCount = 0;
		let offset = 0;
		for (const { index } of corpora) {
			index.filter.forEachCandidate(slots, (chunkIndex) => {
				candidates[candidateCount++] = offset + chunkIndex;
			});
			offset += index.chunks.length;
		}
		const weight =
			candidateCount && ROLE_WEIGHTS[term.role] * Math.log(1 + (estimatedScores.length + 1) / candidateCount);
		for (let index = 0; index < candidateCount; index++)
			(estimatedScores[candidates[index] as number] as number) += weight;
		return { ...term, weight };
	});
	return { weightedTerms, estimatedScores };
}

/** Yields each candidate chunk with its weight, by descending estimated score. Ties are yielded newest first. */
function* iterateCandidates<Owner>(
	corpora: readonly Corpus<Owner>[],
	estimatedScores: Float32Array,
): Generator<[Chunk<Owner>, number]> {
	let maxScore = 0;
	for (let index = 0; index < estimatedScores.length; index++)
		maxScore = Math.max(maxScore, estimatedScores[index] as number);
	// Callers consume few chunks, so scanning for one level at a time is faster than sorting all of them.
	let offset = 0;
	const leveledCorpora = corpora.map((corpus) => {
		const levels = new Uint8Array(corpus.weights.length);
		for (let index = 0; index < levels.length; index++) {
			levels[index] = Math.ceil(
				((estimatedScores[offset++] as number) / maxScore) * (corpus.weights[index] as number) * SCORE_LEVEL_COUNT,
			);
		}
		return { ...corpus, levels: Buffer.from(levels.buffer) };
	});
	leveledCorpora.reverse();
	for (let level = SCORE_LEVEL_COUNT; level > 0; level--) {
		for (const { index: textIndex, weights, levels } of leveledCorpora) {
			for (
				let index = levels.lastIndexOf(level);
				index >= 0;
				index = index > 0 ? levels.lastIndexOf(level, index - 1) : -1
			) {
				yield [textIndex.chunks[index] as Chunk<Owner>, weights[index] as number];
			}
		}
	}
}

/**
 * Returns true if `text` is ASCII and contains no word or stem of the query. This cheap test rejects most of the
 * filter's false positives before they are folded.
 */
function isDefiniteMiss(text: string, terms: readonly QueryTerm[]): boolean {
	const lowercase = text.toLowerCase();
	if (terms.some(({ role, letters }) => role !== "phrase" && lowercase.includes(letters))) return false;
	return Buffer.byteLength(text) === text.length;
}

/**
 * Scores `text` by the terms that it contains (80%) and by its best proximity window (20%). Returns undefined if it
 * contains no term.
 */
function scoreText(text: string, terms: readonly WeightedTerm[]): Omit<ChunkMatch<never>, "chunk"> | undefined {
	const folded = foldForSearch(text);
	const occurrences = terms.flatMap((term, termIndex) =>
		term.weight === 0
			? []
			: findOccurrences(term, text, folded).map(({ position, quality }) => ({
					position,
					termIndex,
					value: quality * term.weight,
				})),
	);
	if (occurrences.length === 0) return undefined;
	occurrences.sort((a, b) => a.position - b.position);
	const bestTermValues = new Float64Array(terms.length);
	// Sums the best value of each term among the occurrences from `firstIndex` up to position `end`.
	const scoreWindow = (firstIndex: number, end: number): { sum: number; essential: number } => {
		let [sum, essential] = [0, 0];
		bestTermValues.fill(0);
		for (
			let index = firstIndex, occurrence = occurrences[index];
			occurrence && occurrence.position < end;
			occurrence = occurrences[++index]
		) {
			const gain = Math.max(0, occurrence.value - (bestTermValues[occurrence.termIndex] as number));
			(bestTermValues[occurrence.termIndex] as number) += gain;
			sum += gain;
			if (terms[occurrence.termIndex]?.isEssential) essential += gain;
		}
		return { sum, essential };
	};
	let bestWindow = { position: 0, value: 0, essentialScore: 0 };
	for (const [firstIndex, { position }] of occurrences.entries()) {
		const { sum, essential } = scoreWindow(firstIndex, position + PROXIMITY_WINDOW_LENGTH);
		if (sum > bestWindow.value) bestWindow = { position, value: sum, essentialScore: essential };
	}
	// A longer text is slightly penalized, because it is more likely to contain the terms by chance.
	const lengthFactor = 1 - 0.01 * Math.log2(1 + text.length / 50);
	const score = (0.8 * scoreWindow(0, text.length).sum + 0.2 * bestWindow.value) * lengthFactor;
	return {
		position: bestWindow.position,
		score,
		essentialScore: bestWindow.essentialScore,
		hasEveryWord: terms.every(({ role }, index) => role !== "word" || bestTermValues[index]),
	};
}

/**
 * Returns the best match of each group, sorted by descending score. There are at least `limit` if that many exist. Of
 * several chunks with identical text, only the newest of those with the highest weight is scored.
 */
export function rankMatches<Owner>(
	corpora: readonly Corpus<Owner>[],
	terms: readonly QueryTerm[],
	limit: number,
	getGroup: (owner: Owner) => unknown,
): ChunkMatch<Owner>[] {
	const { weightedTerms, estimatedScores } = estimateChunkScores(corpora, terms);
	const bestMatchByGroup = new Map<unknown, ChunkMatch<Owner>>();
	const scoredTexts = new Set<string>();
	for (const [chunk, weight] of iterateCandidates(corpora, estimatedScores)) {
		if (scoredTexts.size >= MAX_SCORED_CHUNKS && bestMatchByGroup.size >= limit) break;
		const text = getChunkText(chunk);
		if (isDefiniteMiss(text, terms) || scoredTexts.has(text)) continue;
		scoredTexts.add(text);
		const match = scoreText(text, weightedTerms);
		const group = getGroup(chunk.owner);
		if (match && match.score * weight > (bestMatchByGroup.get(group)?.score ?? 0)) {
			bestMatchByGroup.set(group, {
				...match,
				chunk,
				position: chunk.start + match.position,
				score: match.score * weight,
			});
		}
	}
	return [...bestMatchByGroup.values()].sort((a, b) => b.score - a.score);
}
