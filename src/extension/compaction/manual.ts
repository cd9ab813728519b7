// Implements `/compact handoff:GOAL`, which uses a dossier as the compaction summary in the same session.

import type { SessionBeforeCompactEvent, SessionBeforeCompactResult } from "@earendil-works/pi-coding-agent";
import type { DossierDraft } from "../../dossier/build.ts";
import type { Notes } from "../../notes/request.ts";
import { HANDOFF_PREFIX_PATTERN } from "../../transcript/markers.ts";
import { getErrorMessage } from "../../utils/errors.ts";
import { recordCurrentContext } from "../hooks/withheld-entries.ts";
import { DossierDrafter, filterGoal } from "../notes/drafter.ts";
import type { WriterOptions } from "../notes/model-client.ts";
import { getNotesService } from "../notes/service.ts";
import { type CompactionServices, createCompactionResult } from "./result.ts";

/** Resolves to cached or new notes for `draft`. Throws if the request fails or is aborted. */
async function getNotes(services: CompactionServices, draft: DossierDraft, options: WriterOptions): Promise<Notes> {
	const notesService = getNotesService(services);
	await notesService.waitForActiveRun(draft, options.signal);
	const isCurrent = (notes: Notes): boolean => draft.finishWithCachedNotes(notes) !== undefined;
	const result = await notesService.getNotes(draft, { ...options, isCurrent, skipReadinessCheck: true });
	if (result.type === "notes") return result.notes;
	throw new Error(result.type === "failed" ? result.error : "the request was aborted");
}

/**
 * Returns a compaction whose summary is a dossier, without notes if the writer fails. On any other error it cancels the
 * compaction instead of throwing, because Pi would then silently write its own summary.
 */
export async function compactInPlace(
	services: CompactionServices,
	event: SessionBeforeCompactEvent,
): Promise<SessionBeforeCompactResult> {
	const { session, settings, lastRequest } = services;
	const { signal } = event;
	const goalText = (event.customInstructions ?? "").replace(HANDOFF_PREFIX_PATTERN, "").trim();
	try {
		const drafter = new DossierDrafter(session, await settings.load(), {
			goal: await filterGoal(session, goalText ? { text: goalText, by: "user" } : undefined),
		});
		const conversation = { type: "session", sentMessages: await recordCurrentContext(session, lastRequest) } as const;
		const getCurrentDraft = drafter.trackCompactionDraft();
		const draft = await getCurrentDraft();
		const reportFailure = (error: unknown): undefined => {
			signal.throwIfAborted();
			const cause = draft.redactor.redactText(getErrorMessage(error));
			session.notifyAfterCompaction(
				`The model wrote no notes, so the dossier is the record alone: ${cause}`,
				"warning",
			);
		};
		const notes = drafter.needsNotes
			? await getNotes(services, draft, { writerModel: drafter.writerModel, conversation, signal }).catch(reportFailure)
			: undefined;
		const finalDraft = await getCurrentDraft();
		const dossier = (notes && finalDraft.finishWithCachedNotes(notes)) ?? finalDraft.finish(notes);
		return createCompactionResult(session, event, dossier);
	} catch (error) {
		if (!signal.aborted) session.notifyUser(`Nothing was compacted: ${getErrorMessage(error)}`, "error");
		return { cancel: true };
	}
}
