// Implements `search` and `read` over the earlier sessions of a chain.

import { readChainDeletions } from "../redaction/deletion-store.ts";
import { type RedactedText, Redactor } from "../redaction/redactor.ts";
import { type AncestorSession, type ChainLink, loadChain } from "../transcript/ancestors.ts";
import type { StoredDeletion } from "../transcript/record-format.ts";
import { mapTreeTurns, type SessionTree } from "../transcript/session-tree.ts";
import type { Turn } from "../transcript/types.ts";
import {
	buildCatalog,
	buildSources,
	type CurrentSession,
	findItem,
	HISTORY_LISTS,
	type HistoryCatalog,
	type HistoryItem,
	type HistorySource,
} from "./catalog.ts";
import {
	createPagedEntry,
	createUnknownIdError,
	describeChainProblems,
	type FormatContext,
	formatReadResult,
	formatSearchResult,
	type HistoryHints,
	type HistoryPage,
	PAGE_LENGTH,
	type PagedEntry,
	splitIntoPages,
	toItemPosition,
	toRedactedPosition,
} from "./format.ts";
import { createHistoryMatch, type MatchList } from "./matches.ts";
import { isGoalPassage, PASSAGE_KIND_WEIGHTS, type Passage } from "./passages.ts";
import { findTitle, loadOtherSessions } from "./project.ts";
import { buildTextIndex, type Corpus, parseQuery, rankMatches, type TextIndex } from "./ranking.ts";
import { promoteSuccessors, type SearchHit } from "./succession.ts";

const MAX_HITS = 8;
/** In characters. The limit for the title of a session outside the chain. */
const MAX_TITLE_LENGTH = 40;
/** The score multiplier for entries on abandoned branches. */
const ABANDONED_WEIGHT = 0.85;
/** Matches `ID@POSITION`, where POSITION is the offset of a match in the entry's text. */
const ID_WITH_POSITION_PATTERN = /^(.+)@(\d+)$/;

/** The data derived from the current state of the sessions. It is reused while `cacheKey` is unchanged. */
interface HistorySnapshot extends FormatContext {
	readonly cacheKey: string;
	/** The sessions of the project that are outside `chain`. */
	readonly otherLinks: readonly ChainLink[];
	readonly sources: readonly HistorySource[];
	readonly catalog: HistoryCatalog;
	/** Built on the first search. */
	corpora?: readonly Corpus<Passage>[];
	/** The entry that was read last, cached because its next page is likely to be requested. */
	lastEntry?: PagedEntry;
}

function isLookupTurn(turn: Turn): boolean {
	const calls = turn.type === "reply" ? turn.calls : turn.type === "result" ? [turn.call] : [];
	return calls.length > 0 && calls.every((call) => call?.action.kind === "lookup");
}

/** Returns a key that changes with the sessions' content. Turns that only search or read the history are ignored. */
function computeCacheKey(chain: readonly ChainLink[], { branch, hiddenEntryIds }: CurrentSession): string {
	const files = chain.map((link) => [link.path, "fileSignature" in link ? link.fileSignature : link.problem]);
	return JSON.stringify([files, hiddenEntryIds, branch.findLast((turn) => !isLookupTurn(turn))?.id]);
}

/** Assigns a weight to each chunk of `index`. Chunks of duplicate passages get 0, which excludes them. */
function createCorpus(index: TextIndex<Passage>, { itemByPassage }: HistoryCatalog): Corpus<Passage> {
	const weights = index.chunks.map(({ owner }) => {
		const item = itemByPassage.get(owner);
		return item ? PASSAGE_KIND_WEIGHTS[owner.kind] * (item.isAbandoned ? ABANDONED_WEIGHT : 1) : 0;
	});
	return { index, weights: Float32Array.from(weights) };
}

/** Loads the list, entry or goal with this `id`. Throws if there is none. */
function loadEntry(id: string, snapshot: HistorySnapshot): PagedEntry {
	const { sources, catalog } = snapshot;
	const redact = snapshot.redactor.redactText;
	const list = HISTORY_LISTS.get(id);
	if (list)
		return {
			id,
			title: list.title,
			pages: splitIntoPages(redact(list.renderText(sources, catalog, redact))),
			images: [],
		};
	const lookupResult = findItem(catalog, id);
	if (!lookupResult) throw createUnknownIdError(id, snapshot);
	return createPagedEntry(lookupResult.item, lookupResult.sameIdItems, redact);
}

/** Searches and reads the history of one session. Session files are loaded on first use and never written. */
export class History {
	readonly #hints: HistoryHints;
	#snapshot: HistorySnapshot | undefined;
	readonly #indexes = new WeakMap<readonly Passage[], TextIndex<Passage>>();
	readonly #dataDirectory: string;
	readonly #redactor = new Redactor();
	/** The filtered copy of each earlier session that has been added to `#redactor`. It is kept to keep its index. */
	readonly #filteredTrees = new WeakMap<SessionTree, { filterKey: string; tree: SessionTree }>();
	/** The turns of the current session that have been added to `#redactor`. */
	readonly #scannedTurnIds = new Set<string>();
	/** The position of the last match in each item, by id. It is removed when the item is read. */
	readonly #matchPositions = new Map<string, number>();

	constructor(hints: HistoryHints, dataDirectory: string) {
		this.#dataDirectory = dataDirectory;
		this.#hints = hints;
	}

	/**
	 * Returns the formatted best matches. Throws if `query` has no word or is too long. An unreadable session file is
	 * reported in the result.
	 */
	search(session: CurrentSession, query: string): RedactedText {
		const { hits, snapshot } = this.#findHits(session, query, MAX_HITS);
		return formatSearchResult(
			hits.map((hit) => [this.#registerHit(hit), hit]),
			snapshot,
		);
	}

	/** Like `search`, but returns up to `limit` matches as data, to be shown to the user. */
	listMatches(session: CurrentSession, query: string, limit: number): MatchList {
		const { hits, snapshot } = this.#findHits(session, query, limit);
		const problems = describeChainProblems([...snapshot.chain, ...snapshot.otherLinks]);
		return {
			matches: hits.map((hit) => createHistoryMatch(hit, this.#redactor)),
			sessionCount: snapshot.sources.length,
			problems: problems.map((problem) => this.#redactor.redactDocument(problem)),
		};
	}

	/**
	 * Returns one page of an entry, a goal or a list. Without `page`, it is the page of the last search match, or else
	 * the first. Throws if the id or the page does not exist.
	 */
	read(session: CurrentSession, idWithPosition: string, page?: number): HistoryPage {
		const [, id = idWithPosition, positionSuffix] = ID_WITH_POSITION_PATTERN.exec(idWithPosition) ?? [];
		const snapshot = this.#getSnapshot(session);
		if (snapshot.lastEntry?.id !== id) snapshot.lastEntry = loadEntry(id, snapshot);
		const matchPosition = positionSuffix ? Number(positionSuffix) : this.#matchPositions.get(id);
		this.#matchPositions.delete(id);
		const item = findItem(snapshot.catalog, id)?.item;
		const opensAtMatch =
			page === undefined && matchPosition !== undefined && item && snapshot.lastEntry.pages.length > 1;
		const target = opensAtMatch
			? { matchPosition: toRedactedPosition(item, matchPosition, this.#redactor.redactText) }
			: { page: page ?? 1 };
		return formatReadResult(snapshot.lastEntry, target, snapshot);
	}

	#findHits(session: CurrentSession, query: string, limit: number): { hits: SearchHit[]; snapshot: HistorySnapshot } {
		const terms = parseQuery(query);
		const snapshot = this.#getSnapshot(session);
		snapshot.corpora ??= this.#buildCorpora(snapshot, session);
		const getItem = (passage: Passage): HistoryItem => snapshot.catalog.itemByPassage.get(passage) as HistoryItem;
		const matches = rankMatches(snapshot.corpora, terms, limit, getItem);
		const hits = matches.map((match) => ({ ...match, item: getItem(match.chunk.owner) }));
		return { hits: promoteSuccessors(hits, limit), snapshot };
	}

	/**
	 * Returns the id to show for a hit, and stores its match position for `read`. If the interface keeps no state, a
	 * position beyond the first half page is appended to the id instead.
	 */
	#registerHit({ item, chunk, position: passagePosition }: SearchHit): string {
		const position = toItemPosition(item, chunk.owner, passagePosition);
		if (!this.#hints.remembersMatches) return position < PAGE_LENGTH / 2 ? item.id : `${item.id}@${position}`;
		this.#matchPositions.set(item.id, position);
		return item.id;
	}

	#getSnapshot(session: CurrentSession): HistorySnapshot {
		const chain = loadChain(session.tree, session.branch, this.#snapshot?.chain);
		const otherLinks = loadOtherSessions(session.projectSessions ?? [], session.tree, chain);
		const otherTrees = otherLinks.flatMap((link) => ("tree" in link ? link.tree : []));
		const deletions = [{ ...session.tree, turns: session.branch }, ...otherTrees].flatMap(({ root, turns }) =>
			readChainDeletions(this.#dataDirectory, { startedAt: root?.timestamp ?? Number.NaN, turns }),
		);
		const cacheKey = `${deletions.length} ${computeCacheKey([...otherLinks, ...chain], session)}`;
		if (this.#snapshot?.cacheKey === cacheKey) return this.#snapshot;
		const sources = this.#buildFilteredSources(chain, otherLinks, session, deletions);
		this.#snapshot = {
			cacheKey,
			chain,
			otherLinks,
			sources,
			catalog: buildCatalog(sources),
			redactor: this.#redactor,
			hints: this.#hints,
			isLive: session.isLive,
		};
		return this.#snapshot;
	}

	/** Returns a corpus for each earlier session, and one for the current session's entries that are out of context. */
	#buildCorpora({ sources, catalog }: HistorySnapshot, { hiddenEntryIds }: CurrentSession): Corpus<Passage>[] {
		const hiddenIds = new Set(hiddenEntryIds);
		// Goals are always searched, because the dossier in the context may have only a part of one.
		const hiddenPassages = (sources.at(-1) as HistorySource).passages.filter(
			(passage) => isGoalPassage(passage) || hiddenIds.has(passage.id),
		);
		const earlierIndexes = sources
			.slice(0, -1)
			.map(({ passages }) => this.#indexes.getOrInsertComputed(passages, buildTextIndex));
		return [...earlierIndexes, buildTextIndex(hiddenPassages)].map((index) => createCorpus(index, catalog));
	}

	/**
	 * Teaches the redactor the whole chain, so that what one session identifies is removed from all, and then filters it.
	 */
	#buildFilteredSources(
		chain: readonly ChainLink[],
		otherLinks: readonly ChainLink[],
		session: CurrentSession,
		deletions: readonly StoredDeletion[],
	): HistorySource[] {
		const redactor = this.#redactor;
		const trees = [...otherLinks, ...chain].flatMap((link) => ("tree" in link ? link.tree : []));
		for (const cwd of new Set([session.tree, ...trees].map((tree) => tree.cwd).filter(Boolean)))
			redactor.addProject(cwd);
		for (const tree of trees.filter((earlierTree) => !this.#filteredTrees.has(earlierTree)))
			redactor.addTurns(tree.turns);
		const newTurns = session.tree.turns.filter(({ id }) => !this.#scannedTurnIds.has(id));
		for (const { id } of newTurns) this.#scannedTurnIds.add(id);
		const { filterKey } = redactor.addTurns(session.tree.turns, newTurns).addDeletions(deletions);
		const filterTree = (tree: SessionTree): SessionTree => mapTreeTurns(tree, (turns) => redactor.filterTurns(turns));
		const filterLink = (link: AncestorSession): AncestorSession => {
			const cached = this.#filteredTrees.get(link.tree);
			const tree = cached?.filterKey === filterKey ? cached.tree : filterTree(link.tree);
			this.#filteredTrees.set(link.tree, { filterKey, tree });
			return { ...link, tree };
		};
		const otherSessions = otherLinks
			.flatMap((link) => ("tree" in link ? filterLink(link) : []))
			.map((link) => ({ link, title: redactor.redactPreview(findTitle(link), MAX_TITLE_LENGTH) }));
		return buildSources(
			chain.map((link) => ("tree" in link ? filterLink(link) : link)),
			{ ...session, tree: filterTree(session.tree), branch: redactor.filterTurns(session.branch) },
			otherSessions,
		);
	}
}
