// Supplies a dossier as the summary when Pi compacts by itself, at its threshold or after an overflow.

import {
	estimateTokens,
	type SessionBeforeCompactEvent,
	type SessionBeforeCompactResult,
} from "@earendil-works/pi-coding-agent";
import type { DossierDraft } from "../../dossier/build.ts";
import { type KeptTurns, type RecentRange, selectKeptTurns } from "../../dossier/kept-turns.ts";
import { findTurnsSinceNotes } from "../../dossier/notes-request.ts";
import type { BackgroundOutcome } from "../../handoff/auto-trigger.ts";
import type { Notes } from "../../notes/request.ts";
import { ENTRY } from "../../transcript/pi/entries.ts";
import { getErrorMessage } from "../../utils/errors.ts";
import { sumBy } from "../../utils/text.ts";
import type { SentRequest } from "../hooks/last-request.ts";
import { recordCurrentContext } from "../hooks/withheld-entries.ts";
import { DossierDrafter, getContextWindow } from "../notes/drafter.ts";
import { getNotesService, isMostlyComplete } from "../notes/service.ts";
import { createSnapshot } from "../notes/snapshot.ts";
import { createCurrentRedactor } from "../redaction.ts";
import type { Session } from "../session.ts";
import { findCompactingExtension } from "./other-extension.ts";
import { type CompactionServices, createCompactionResult } from "./result.ts";

function findKeptTurns(
	{ ctx }: Session,
	{ turns }: DossierDraft,
	coveredId: string,
	recentRange?: RecentRange,
): KeptTurns {
	const entries = ctx.sessionManager.buildSessionProjection().entries.filter(({ messages }) => messages.length > 0);
	const tokensById = new Map(
		entries.map(({ sourceEntry, messages }) => [sourceEntry.id, sumBy(messages, estimateTokens)]),
	);
	return selectKeptTurns(turns, coveredId, tokensById, getContextWindow(ctx) ?? Number.POSITIVE_INFINITY, recentRange);
}

/** Returns true if the work since `notes` can be kept within `maxKeptTokens`, including every prompt. */
function canCompactWith(
	session: Session,
	notes: Notes,
	draft: DossierDraft,
	maxKeptTokens = Number.POSITIVE_INFINITY,
): boolean {
	const newerTurns = findTurnsSinceNotes(draft.turns, notes);
	if (!newerTurns) return false;
	const { turns, tokenCount, isOverLimit } = findKeptTurns(session, draft, notes.covers);
	if (isOverLimit || tokenCount > maxKeptTokens) return false;
	return turns.length > 0 || !newerTurns.some(({ type }) => type === "prompt");
}

/** Notes that were written for a handoff are reused if at most this many tokens of work have followed them. */
const MAX_TOKENS_SINCE_NOTES = 5000;

/** Writes the notes for the coming compaction in the background, unless another extension will supply its summary. */
export async function prepareCompactionNotes(
	services: CompactionServices,
	request: SentRequest,
	onRequestSent?: () => void,
): Promise<BackgroundOutcome> {
	const { session } = services;
	if (findCompactingExtension(session)) return "cancelled";
	const isCurrent = (notes: Notes, draft: DossierDraft): boolean =>
		canCompactWith(session, notes, draft, MAX_TOKENS_SINCE_NOTES);
	return getNotesService(services).writeInBackground(request, { purpose: "compaction", isCurrent, onRequestSent });
}

/** Throws if there are no notes, or too few to be worth as much as Pi's summary. */
async function compactWithDossier(
	services: CompactionServices,
	event: SessionBeforeCompactEvent,
): Promise<SessionBeforeCompactResult> {
	const { session, settings, lastRequest } = services;
	const { signal } = event;
	const drafter = new DossierDrafter(session, await settings.load(), {});
	// After an overflow, the agent's last request does not fit.
	const request = event.reason === "overflow" ? undefined : lastRequest.getRequest(session.ctx);
	const sentMessages = await recordCurrentContext(session, lastRequest);
	const getCurrentDraft = drafter.trackCompactionDraft();
	const draft = await getCurrentDraft();
	if (!drafter.needsNotes) return createCompactionResult(session, event, draft.finish());

	const notesService = getNotesService(services);
	await notesService.waitForActiveRun(draft, signal);
	signal.throwIfAborted();
	if (notesService.compactionFailure) throw new Error(notesService.compactionFailure);
	const result = await notesService.getNotes(draft, {
		writerModel: drafter.writerModel,
		conversation: (request && createSnapshot(session, request)) ?? { type: "session", sentMessages },
		signal,
		skipReadinessCheck: true,
		isCurrent: (notes) => canCompactWith(session, notes, draft),
	});
	if (result.type !== "notes") throw new Error(result.type === "failed" ? result.error : "the request was aborted");
	const { notes } = result;
	if (!isMostlyComplete(notes, draft)) throw new Error(`the notes lack ${notes.missingTitles?.join(", ")}`);
	const finalDraft = await getCurrentDraft();
	const { branchEntries, preparation } = event;
	const recentEntries = branchEntries.slice(
		branchEntries.findLastIndex(({ id }) => id === preparation.firstKeptEntryId),
	);
	const { turns } = findKeptTurns(session, finalDraft, notes.covers, {
		ids: new Set(recentEntries.map(({ id }) => id)),
		maxPromptTokens: drafter.tokenBudget / 2,
	});
	const dossier = turns.length > 0 ? finalDraft.finishBeforeTurns(notes, turns) : finalDraft.finish(notes);
	return createCompactionResult(session, event, dossier, turns[0]?.id);
}

/**
 * Returns a compaction whose summary is a dossier. If that fails, it returns undefined, so that Pi writes its own
 * summary, to which the rules and the user's messages are then appended.
 */
export async function compactAutomatically(
	services: CompactionServices,
	event: SessionBeforeCompactEvent,
): Promise<SessionBeforeCompactResult | undefined> {
	const { session } = services;
	try {
		return await compactWithDossier(services, event);
	} catch (error) {
		if (event.signal.aborted) return undefined;
		const cause = createCurrentRedactor(session).redactPreview(getErrorMessage(error), 300);
		session.notifyAfterCompaction(
			`Pi wrote this summary itself, and your rules and messages were added. There was no dossier: ${cause}`,
			"warning",
		);
		session.pi.appendEntry(ENTRY.fallback, { version: 1 });
		return undefined;
	}
}
