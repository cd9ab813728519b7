// Moves a search hit ahead of the earlier hit that it supersedes. This is a heuristic that only affects the order of
// the hits.

import type { HistoryItem } from "./catalog.ts";
import type { Passage } from "./passages.ts";
import type { ChunkMatch } from "./ranking.ts";

export interface SearchHit extends ChunkMatch<Passage> {
	readonly item: HistoryItem;
}

/** A successor needs only this fraction of the earlier hit's `essentialScore`, since its wording may differ. */
const MIN_SUCCESSOR_SCORE_RATIO = 0.8;
/** The number of successors listed before a hit. More would push the best match too far down. */
const MAX_SUCCESSORS = 3;

/**
 * A user message can supersede a user message or a reply, and a reply only another reply. Any other passage can
 * supersede one about the same file or command.
 */
function canSupersede(later: Passage, earlier: Passage): boolean {
	if (later.kind === "prompt") return earlier.kind === "prompt" || earlier.kind === "reply";
	if (later.kind === "reply") return earlier.kind === "reply";
	return later.subject !== undefined && later.subject === earlier.subject;
}

function isSuccessor(later: SearchHit, earlier: SearchHit): boolean {
	return (
		later.item.sequenceNumber > earlier.item.sequenceNumber &&
		!later.item.isAbandoned &&
		canSupersede(later.chunk.owner, earlier.chunk.owner) &&
		(later.hasEveryWord || !earlier.hasEveryWord) &&
		later.essentialScore >= MIN_SUCCESSOR_SCORE_RATIO * earlier.essentialScore
	);
}

/** Returns up to `limit` of `hits`, which must be sorted best first. Each is preceded by its newest successors. */
export function promoteSuccessors(hits: readonly SearchHit[], limit: number): SearchHit[] {
	const orderedHits = new Set<SearchHit>();
	for (const hit of hits) {
		if (orderedHits.size >= limit) break;
		const successors = hits.filter((other) => !orderedHits.has(other) && isSuccessor(other, hit));
		successors.sort((a, b) => b.item.sequenceNumber - a.item.sequenceNumber);
		for (const nextHit of [...successors.slice(0, Math.min(MAX_SUCCESSORS, limit - orderedHits.size - 1)), hit])
			orderedHits.add(nextHit);
	}
	return [...orderedHits];
}
