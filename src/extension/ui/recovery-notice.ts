// Tells the user what an interrupted handoff has left to recover.

import { isJournalIdle, LEASE_TIMEOUT_MS, listJournals } from "../../queue/journal.ts";
import { findInterruptedHandoffs, type InterruptedHandoff } from "../../queue/recovery.ts";
import type { Session } from "../session.ts";
import { showPromptList } from "./held-prompts.ts";
import { formatRecoverableSummary } from "./status.ts";

/** Lists the project's undelivered prompts above the editor, and returns its interrupted handoffs. */
export function showUndeliveredPrompts(session: Session): InterruptedHandoff[] {
	if (!session.isOpen) return [];
	const interruptedHandoffs = findInterruptedHandoffs(session.dataDirectory, session.ctx.cwd);
	showPromptList(
		session,
		"handoff-undelivered",
		interruptedHandoffs.flatMap(({ prompts }) => prompts),
		{ label: "Not delivered", hint: "/sh-recover to send or discard" },
	);
	return interruptedHandoffs;
}

/** Shows a warning if this project has interrupted handoffs. Returns true if it did. */
function notifyIfInterrupted(session: Session): boolean {
	const interruptedHandoffs = showUndeliveredPrompts(session);
	if (interruptedHandoffs.length === 0) return false;
	const promptCount = interruptedHandoffs.flatMap((handoff) => handoff.prompts).length;
	const hasDossier = interruptedHandoffs.some(({ dossier }) => dossier);
	const contents = formatRecoverableSummary(promptCount, hasDossier) || "a damaged journal";
	session.notifyUser(`An interrupted handoff left ${contents}. /sh-recover shows the details.`, "warning");
	return true;
}

/** Announces interrupted handoffs. If there are none but a journal is leased, checks again after the lease timeout. */
export function announceInterruptedHandoffs(session: Session): void {
	if (notifyIfInterrupted(session) || !session.isOpen) return;
	// A container that restarts immediately still sees the unexpired lease of the killed process.
	const leasedJournals = listJournals(session.dataDirectory, session.ctx.cwd).filter(
		(journal) => !isJournalIdle(journal),
	);
	const checkExpiredLeases = async (): Promise<boolean> =>
		leasedJournals.some(isJournalIdle) && notifyIfInterrupted(session);
	if (leasedJournals.length > 0)
		setTimeout(() => session.runAndReportErrors(checkExpiredLeases), LEASE_TIMEOUT_MS + 1000).unref();
}
