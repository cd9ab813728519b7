// Adapts Pi's live session to the history module, for the handoff tool and for /sh-search.

import type { ImageContent, TextContent } from "@earendil-works/pi-ai";
import { buildContextEntries, type ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { CurrentSession } from "../history/catalog.ts";
import { PI_HINTS } from "../history/format.ts";
import { History } from "../history/history.ts";
import type { MatchList } from "../history/matches.ts";
import type { RedactedText } from "../redaction/redactor.ts";
import { createPiSessionTree } from "../transcript/pi/adapter.ts";
import { getBranchEntries } from "../transcript/pi/annotations.ts";
import type { ParsedPiSession } from "../transcript/pi/files.ts";
import { parsePiTurns } from "../transcript/pi/parser.ts";
import type { SessionListing } from "../transcript/registry.ts";
import { toImageBlocks } from "../transcript/types.ts";

/** The history as seen from one session. Its search index lives as long as this object. */
export class SessionHistory {
	readonly #history: History;

	constructor(dataDirectory: string) {
		this.#history = new History(PI_HINTS, dataDirectory);
	}

	search(ctx: ExtensionContext, query: string): RedactedText {
		return this.#history.search(getCurrentSession(ctx), query);
	}

	/** Searches for the user, and therefore also the entries that are still in the model's context. */
	listMatches(
		ctx: ExtensionContext,
		query: string,
		limit: number,
		projectSessions?: readonly SessionListing[],
	): MatchList {
		const hiddenEntryIds = ctx.sessionManager.getEntries().map(({ id }) => id);
		return this.#history.listMatches({ ...getCurrentSession(ctx), hiddenEntryIds, projectSessions }, query, limit);
	}

	read(ctx: ExtensionContext, id: string, page: number | undefined): (TextContent | ImageContent)[] {
		const { text, images } = this.#history.read(getCurrentSession(ctx), id, page);
		return [{ type: "text", text }, ...toImageBlocks(images)];
	}
}

function getCurrentSession({ sessionManager: manager }: ExtensionContext): CurrentSession {
	const storedSession = { header: manager.getHeader(), entries: manager.getEntries(), damagedLineCount: 0 };
	return createCurrentSession(manager.getSessionFile(), storedSession, manager.getLeafId());
}

/** Describes the branch that ends at `leafId`, and which entries are outside the model's context. */
export function createCurrentSession(
	file: string | undefined,
	storedSession: ParsedPiSession,
	leafId: string | null,
): CurrentSession {
	const { entries } = storedSession;
	const contextEntries = buildContextEntries([...entries], leafId);
	// Context edits count as hidden. `hiddenEntryIds` is part of the history's cache key, so a new edit refreshes it.
	const visibleIds = new Set(contextEntries.flatMap(({ id, type }) => (type === "context_edit" ? [] : id)));
	return {
		tree: createPiSessionTree(file, storedSession),
		branch: parsePiTurns(getBranchEntries(entries, leafId)),
		hiddenEntryIds: entries.flatMap(({ id }) => (visibleIds.has(id) ? [] : id)),
		isLive: true,
	};
}
