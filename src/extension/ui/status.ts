// The footer status and the notices that report a handoff's progress and result.

import type { HandoffState, ReportEffect } from "../../handoff/state-machine.ts";
import type { HeldPrompt } from "../../queue/prompt-queue.ts";
import { Redactor } from "../../redaction/redactor.ts";
import { getErrorMessage } from "../../utils/errors.ts";
import { formatCompactNumber, formatCount, formatPreview } from "../../utils/text.ts";
import type { Session } from "../session.ts";
import { formatDroppedQuote } from "./card-omissions.ts";
import { prependToEditor } from "./held-prompts.ts";

const STATUS_KEY = "handoff";

const PHASE_LABELS: Readonly<Record<Exclude<HandoffState["phase"], "idle">, string>> = {
	postponed: "asks again when the agent stops",
	waiting: "waiting for a break",
	writing: "writing",
	deciding: "deciding",
	offering: "failed",
	composing: "writing",
	editing: "editing",
	switching: "swapping",
	shelving: "shelving",
	delivering: "delivering",
};

/** The handoff's status in Pi's footer: the phase, the elapsed time and the number of held prompts. */
export class StatusLine {
	#refreshTimer: NodeJS.Timeout | undefined;
	#currentText: string | undefined;

	/** Shows `state`, and refreshes every second during a handoff. `startedAt` is a `performance.now()` value. */
	update(session: Session, state: HandoffState, startedAt: number): void {
		clearTimeout(this.#refreshTimer);
		if (!session.isOpen) return;
		let text: string | undefined;
		if (state.phase !== "idle") text = `Handoff: ${PHASE_LABELS[state.phase]}`;
		if ("heldPrompts" in state) {
			const elapsedMs = performance.now() - startedAt;
			text += ` · ${Math.floor(elapsedMs / 1000)} s${state.heldPrompts.length > 0 ? ` · ${state.heldPrompts.length} held` : ""}`;
			this.#refreshTimer = setTimeout(() => this.update(session, state, startedAt), 1005 - (elapsedMs % 1000)).unref();
		}
		if (text !== this.#currentText) session.ctx.ui.setStatus(STATUS_KEY, text);
		this.#currentText = text;
	}
}

const sessionsShowingBackgroundStatus = new WeakSet<Session>();

/** Shows or clears the footer status for notes that are being written in the background. */
export function setBackgroundNotesStatus(session: Session, isWriting: boolean): void {
	if (!session.isOpen || isWriting === sessionsShowingBackgroundStatus.has(session)) return;
	if (isWriting) sessionsShowingBackgroundStatus.add(session);
	else sessionsShowingBackgroundStatus.delete(session);
	const { ui, mode } = session.ctx;
	const text = "Writing handoff notes ahead";
	ui.setStatus("handoff-ahead", !isWriting ? undefined : mode === "tui" ? ui.theme.fg("dim", text) : text);
}

/** Formats a saving, such as "120k → 9k tokens". Omits `tokensBefore` if it is unknown, or if nothing was saved. */
export function formatSizeChange(tokensBefore: number | undefined, tokensAfter: number): string {
	const isSaving = tokensBefore !== undefined && tokensBefore > tokensAfter;
	return `${isSaving ? `${formatCompactNumber(tokensBefore)} → ` : ""}${formatCompactNumber(tokensAfter)} tokens`;
}

/** If the new context is a larger fraction of the old one, the user is told. */
const MAX_USEFUL_SIZE_RATIO = 0.67;

type SwitchReport = Extract<ReportEffect, { type: "reportSwitch" }>;

/** Formats the notice after a session switch. With `hasCard`, it omits what the card shows. */
function formatSwitchReport(
	{ sessionSwitch, deliveredCount, waitsForUser }: SwitchReport,
	elapsedMs: number,
	hasCard: boolean,
): string {
	const { dossier, tokensBefore, tokensAfter } = sessionSwitch;
	const { length: ruleCount } = dossier.carried.rules;
	const facts = [
		`${formatSizeChange(tokensBefore, tokensAfter)} in ${(elapsedMs / 1000).toFixed(1)} s`,
		ruleCount > 0 && `${formatCount(ruleCount, "rule")} pinned`,
		deliveredCount > 0 && `${formatCount(deliveredCount, "prompt")} delivered`,
	];
	const savesLittle = tokensBefore > 0 && tokensAfter > tokensBefore * MAX_USEFUL_SIZE_RATIO;
	const line = `Handed off: ${facts.filter(Boolean).join(", ")}.${savesLittle ? " A handoff this early saves little or no context." : ""}`;
	if (hasCard) return waitsForUser ? `${line} It is your turn.` : line;
	const droppedLines = dossier.omissions?.quotes.map((quote) => `Dropped: ${formatDroppedQuote(quote)}`) ?? [];
	return [line, ...droppedLines, ...(waitsForUser ? [dossier.next || "It is your turn."] : [])].join("\n");
}

function formatFailureReport(error: string, isAutomatic: boolean): string {
	const cause = new Redactor().redactText(error).replace(/\.?$/, ".");
	return isAutomatic
		? `The automatic handoff failed: ${cause} The work continues in this session.`
		: `The handoff failed: ${cause}`;
}

/** Shows the notice for `report`. `elapsedMs` is the time since the handoff started. */
export function showHandoffReport(session: Session, report: ReportEffect, elapsedMs: number): void {
	if (report.type === "reportSwitch")
		session.notifyUser(formatSwitchReport(report, elapsedMs, session.ctx.mode === "tui"));
	else if (report.type === "reportFailure")
		session.notifyUser(formatFailureReport(report.error, report.automatic), "error");
	else if (report.type === "reportCancel") session.notifyUser("Handoff cancelled.");
	else if (report.type === "reportTooLate")
		session.notifyUser("Too late to cancel: the session switch has started. Esc stops the agent.", "warning");
	else
		session.notifyUser(
			"The work continues in this session. The handoff is tried again when the agent next stops; /sh-cancel cancels it.",
		);
}

/** Tells the user what remains in the journal for /sh-recover, if anything does. */
export function notifyRecoverable(session: Session, promptCount: number, hasDossier: boolean): void {
	const summary = formatRecoverableSummary(promptCount, hasDossier);
	if (summary) session.notifyUser(`Kept for /sh-recover: ${summary}.`, "warning");
}

/** Returns a prompt to the editor after `error` prevented it from being held, and reports the error. */
export function restorePromptToEditor(session: Session, prompt: HeldPrompt, error: unknown): void {
	prependToEditor(session, [prompt]);
	session.notifyUser(
		`"${formatPreview(prompt.text, 60)}" was not held: ${getErrorMessage(error)}. It is back in the editor.`,
		"error",
	);
}

/** Returns text such as "the dossier and 2 held prompts", or "" if there is neither. */
export function formatRecoverableSummary(promptCount: number, hasDossier: boolean): string {
	return [hasDossier && "the dossier", promptCount > 0 && formatCount(promptCount, "held prompt")]
		.filter(Boolean)
		.join(" and ");
}
