// Stores notes in the session until a handoff or a compaction with the same request uses them.

import { createHash } from "node:crypto";
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import type { DossierDraft } from "../../dossier/build.ts";
import type { Notes } from "../../notes/request.ts";
import { hasRemovalSince } from "../../transcript/pi/annotations.ts";
import { ENTRY, getEntryData, type StoredNotes } from "../../transcript/pi/entries.ts";
import type { Session } from "../session.ts";

/**
 * Hashes the template's questions and the goal. The hash is stored in sessions, so the keys of the hashed JSON and
 * their order must not change.
 */
export function hashNotesRequest(draft: DossierDraft): string {
	const questions = draft.getQuestions().map(({ title, maxWords, guidance }) => ({ title, words: maxWords, guidance }));
	return createHash("sha256")
		.update(JSON.stringify([questions, draft.focus]))
		.digest("hex")
		.slice(0, 16);
}

/** Stores redacted notes in the session, under the hash of the request in `draft`. */
export function cacheNotes(session: Session, draft: DossierDraft, { sections, covers }: Notes): void {
	const redactedSections = Object.fromEntries(
		[...sections].map(([title, text]) => [title, draft.redactor.redactText(text)]),
	);
	const storedNotes: StoredNotes = {
		version: 1,
		sections: redactedSections,
		covers,
		request: hashNotesRequest(draft),
	};
	session.writeUnasked(() => session.pi.appendEntry(ENTRY.notes, storedNotes));
}

/**
 * Returns the newest cached notes on this branch for the request in `draft`, unless a compaction has consumed them or
 * text that their writer saw has since been removed.
 */
export function findCachedNotes({ ctx }: Session, draft: DossierDraft): Notes | undefined {
	const branch = ctx.sessionManager.getBranch();
	const requestHash = hashNotesRequest(draft);
	const notesEntry = sliceSinceCompaction(branch).findLast(
		(entry) => getEntryData<StoredNotes>(entry, ENTRY.notes)?.request === requestHash,
	);
	const storedNotes = notesEntry && getEntryData<StoredNotes>(notesEntry, ENTRY.notes);
	if (!storedNotes || hasRemovalSince(branch, notesEntry)) return undefined;
	return { sections: new Map(Object.entries(storedNotes.sections)), covers: storedNotes.covers };
}

/** Returns the entries after the last compaction. */
export function sliceSinceCompaction(entries: readonly SessionEntry[]): SessionEntry[] {
	return entries.slice(entries.findLastIndex(({ type }) => type === "compaction") + 1);
}
