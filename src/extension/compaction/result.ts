// Turns a dossier into the result of Pi's `session_before_compact` event.

import type { SessionBeforeCompactEvent, SessionBeforeCompactResult } from "@earendil-works/pi-coding-agent";
import type { RenderedDossier } from "../../dossier/compose.ts";
import type { LastRequestTracker } from "../hooks/last-request.ts";
import type { NotesServiceOwner } from "../notes/service.ts";
import type { Session } from "../session.ts";
import { writeCompactionMetadata } from "../session-metadata.ts";

export interface CompactionServices extends NotesServiceOwner {
	readonly lastRequest: LastRequestTracker;
}

/** Returns the compaction whose summary is `dossier`. Without `firstKeptEntryId`, no message stays in the context. */
export function createCompactionResult(
	session: Session,
	{ preparation }: SessionBeforeCompactEvent,
	dossier: RenderedDossier,
	firstKeptEntryId?: string,
): SessionBeforeCompactResult {
	if (session.ctx.mode === "tui") writeCompactionMetadata(session, dossier);
	for (const warning of dossier.warnings ?? []) session.notifyAfterCompaction(warning, "warning");
	return {
		compaction: {
			summary: dossier.text,
			// Pi's session manager accepts null to keep no entries, but Pi's type does not allow it.
			firstKeptEntryId: firstKeptEntryId ?? (null as unknown as string),
			tokensBefore: preparation.tokensBefore,
			details: { handoff: dossier.carried },
		},
	};
}
