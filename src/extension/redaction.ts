// Connects the redactor to the running session.

import type { AutocompleteItem } from "@earendil-works/pi-tui";
import { getTurnDeletions } from "../redaction/deleted-text.ts";
import { readChainDeletions } from "../redaction/deletion-store.ts";
import { createSessionRedactor, type Redactor } from "../redaction/redactor.ts";
import { ENTRY } from "../transcript/pi/entries.ts";
import type { Session } from "./session.ts";
import { getCurrentTranscript } from "./transcript.ts";

/** Creates the redactor for the session's current branch. */
export function createCurrentRedactor({ ctx, dataDirectory }: Session): Redactor {
	return createSessionRedactor(dataDirectory, getCurrentTranscript(ctx));
}

/**
 * Copies into the session the deletions that were made in other sessions or forks of its chain. Call it before a prompt
 * is stored, so that the prompt counts as newer and keeps its words.
 */
export function adoptChainDeletions({ ctx, pi, dataDirectory }: Session): void {
	const transcript = getCurrentTranscript(ctx);
	const knownIds = new Set(transcript.turns.flatMap(getTurnDeletions).map(({ at }) => at));
	for (const deletion of readChainDeletions(dataDirectory, transcript)) {
		if (!knownIds.has(deletion.at)) pi.appendEntry(ENTRY.deletion, { version: 1, ...deletion });
		knownIds.add(deletion.at);
	}
}

const MAX_DESCRIPTION_LENGTH = 60;

/** Redacts and truncates the descriptions of `items`. The redactor scans the session, so it is created only if needed. */
export function redactCompletions(session: Session, items: readonly AutocompleteItem[]): AutocompleteItem[] {
	if (items.length === 0) return [];
	const redactor = createCurrentRedactor(session);
	return items.map((item) => ({
		...item,
		description: redactor.redactPreview(item.description ?? "", MAX_DESCRIPTION_LENGTH),
	}));
}
