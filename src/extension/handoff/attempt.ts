// The resources of one handoff attempt, and the validation that precedes it.

import type { HandoffOptions } from "../../handoff/options.ts";
import { Journal } from "../../queue/journal.ts";
import { type HeldPrompt, PromptQueue } from "../../queue/prompt-queue.ts";
import { isTakeoverMessage } from "../../transcript/pi/entries.ts";
import { getErrorMessage } from "../../utils/errors.ts";
import { importModule } from "../../utils/lazy-import.ts";
import type { AbandonedRequestFilter } from "../hooks/context-rewrite.ts";
import type { ContextUsageMonitor } from "../hooks/context-usage.ts";
import type { InputOriginTracker } from "../hooks/input-origin.ts";
import type { LastRequestTracker } from "../hooks/last-request.ts";
import { DossierDrafter, filterGoal } from "../notes/drafter.ts";
import type { NotesServiceOwner } from "../notes/service.ts";
import type { InternalCommands, Session, SessionSettings } from "../session.ts";
import type { ShelfSavePlan } from "../shelf/save.ts";

/**
 * One attempt at a handoff, or one recovery. It lasts as long as its journal is open. A postponed handoff has several
 * attempts.
 */
export class HandoffAttempt {
	readonly journal: Journal;
	readonly promptQueue: PromptQueue;
	/** The start time, from `performance.now()`. */
	startedAt: number = performance.now();
	/** True if the journal contains a dossier. */
	hasDossier = false;
	/** True if state transitions are written to the debug log. */
	isLogged = false;
	readonly #abortController = new AbortController();
	readonly #releasedPromptIds = new Set<string>();

	/**
	 * Creates a journal, or reuses `claimedJournal` for a recovery. Throws if the journal cannot be written, so that the
	 * handoff fails before any prompt is held.
	 */
	constructor(
		{ dataDirectory, ctx }: Session,
		sendPrompt: (prompt: HeldPrompt, signal: AbortSignal) => Promise<"stored" | "consumed">,
		claimedJournal?: Journal,
	) {
		this.promptQueue = new PromptQueue(async (prompt) => {
			if ((await sendPrompt(prompt, this.signal)) === "consumed") this.releasePrompt(prompt);
		});
		this.journal = claimedJournal ?? Journal.create(dataDirectory, ctx.cwd);
		const sessionFile = ctx.sessionManager.getSessionFile();
		try {
			if (sessionFile) this.journal.append({ type: "session", file: sessionFile });
		} catch (error) {
			if (claimedJournal) this.journal.release();
			else this.journal.remove();
			throw new Error(`The handoff cannot start: ${getErrorMessage(error)}`, { cause: error });
		}
	}

	/** Aborted when the attempt is closed. */
	get signal(): AbortSignal {
		return this.#abortController.signal;
	}

	get elapsedMs(): number {
		return performance.now() - this.startedAt;
	}

	/** Records that `prompt` has left the handoff without reaching a session, so that it is not recovered. */
	releasePrompt({ id }: HeldPrompt): void {
		this.#releasedPromptIds.add(id);
		this.journal.append({ type: "consumed", id });
	}

	isReleased({ id }: HeldPrompt): boolean {
		return this.#releasedPromptIds.has(id);
	}

	/** Aborts `signal` and deletes the journal, unless its prompts or its dossier are kept for /sh-recover. */
	close(keepPrompts: boolean, keepDossier: boolean): void {
		this.#abortController.abort();
		if (!keepPrompts && !keepDossier) {
			this.journal.remove();
			return;
		}
		try {
			if (this.hasDossier && !keepDossier) this.journal.append({ type: "dossier" });
		} finally {
			this.journal.release();
		}
	}
}

/** The validated inputs of a handoff. */
export interface HandoffPlan {
	readonly drafter: DossierDrafter;
	/** Set only if the dossier is saved to the shelf. */
	readonly savePlan: ShelfSavePlan | undefined;
}

/**
 * Resolves `options` against the settings. Throws if the handoff cannot succeed, before any model request is paid for.
 * For a save to the shelf, it also validates `recoveredText`, or else a trial dossier with empty notes.
 */
export async function prepareHandoff(
	session: Session,
	settings: SessionSettings,
	options: HandoffOptions,
	recoveredText?: string,
): Promise<HandoffPlan> {
	const { ctx } = session;
	session.hooks.assertConnected();
	if (!ctx.sessionManager.getSessionFile()) {
		throw new Error("Pi runs with --no-session, so there is no saved session to hand off from.");
	}
	const hasMessages = ctx.sessionManager
		.getEntries()
		.some((entry) => (entry.type === "message" ? entry.message.role !== "system" : isTakeoverMessage(entry)));
	if (!hasMessages && ctx.isIdle()) throw new Error("This session is empty, so there is nothing to hand off.");
	if (options.edit && !ctx.hasUI) throw new Error("Editing the dossier needs a terminal or an RPC client.");

	const drafter = new DossierDrafter(session, await settings.load(), {
		...options,
		goal: await filterGoal(session, options.goal),
	});
	if (drafter.needsNotes && !drafter.writerModel && !ctx.model)
		throw new Error("No model is selected. /sh --now hands off without one.");
	await drafter.readAttachments();
	if (!options.shelf) return { drafter, savePlan: undefined };

	const { planShelfSave } = await importModule(() => import("../shelf/save.ts"));
	const savePlan = await planShelfSave(session, ctx, options.shelf);
	const renderTrialDossier = async (): Promise<string> => {
		const draft = await drafter.createDraft({ isTrial: true });
		return draft.finish(drafter.needsNotes ? { sections: new Map(), covers: draft.covers } : undefined).text;
	};
	savePlan.validateDocument(recoveredText ?? (await renderTrialDossier()));
	return { drafter, savePlan };
}

/** The services that belong to one session. The controller receives a new set after each session switch. */
export interface SessionServices extends NotesServiceOwner {
	readonly internalCommands: InternalCommands;
	readonly inputOrigins: InputOriginTracker;
	readonly contextUsage: ContextUsageMonitor;
	readonly abandonedRequests: AbandonedRequestFilter;
	readonly lastRequest: LastRequestTracker;
	/** While `isPending` is true, the next extension instance that Pi creates adopts the controller. */
	setTransferPending(isPending: boolean): void;
}
