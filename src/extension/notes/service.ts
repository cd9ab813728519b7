// The only caller of the writer. It decides whether cached notes are current, whether to await a running request,
// whether to request only the changes, and whether a background request is worth its cost.

import { estimateTokens } from "@earendil-works/pi-coding-agent";
import type { DossierDraft } from "../../dossier/build.ts";
import { createNotesRequest } from "../../dossier/notes-request.ts";
import type { BackgroundOutcome, BackgroundPurpose } from "../../handoff/auto-trigger.ts";
import type { NotesResult, Writer } from "../../notes/generate.ts";
import type { Notes, NotesRequest } from "../../notes/request.ts";
import { ENTRY, getEntryData } from "../../transcript/pi/entries.ts";
import { getErrorMessage } from "../../utils/errors.ts";
import { importModule } from "../../utils/lazy-import.ts";
import { sumBy } from "../../utils/text.ts";
import { appendDebugLog } from "../debug-log.ts";
import type { SentRequest } from "../hooks/last-request.ts";
import { watchForSlowResponse } from "../hooks/response-timer.ts";
import type { Session, SessionSettings } from "../session.ts";
import { setBackgroundNotesStatus } from "../ui/status.ts";
import { cacheNotes, findCachedNotes, hashNotesRequest, sliceSinceCompaction } from "./cache.ts";
import { DossierDrafter } from "./drafter.ts";
import type { WriterOptions } from "./model-client.ts";
import { type ConversationSnapshot, createSnapshot, findCoveredTurnId } from "./snapshot.ts";

/** Imports the modules that request notes. They load lazily, so a handoff without notes does not wait for them. */
export function loadWriterModules() {
	return importModule(async () => ({
		...(await import("../../notes/generate.ts")),
		...(await import("./model-client.ts")),
		...(await import("./route-inputs.ts")),
	}));
}

/** The maximum number of background runs for a handoff in one context. A compaction resets the count. */
const MAX_BACKGROUND_RUNS = 8;
/**
 * The share of the dossier budget that work since the notes may use before `isFallingBehind` is true. The dossier
 * allows half of its budget; the difference is reserved for the current turn.
 */
const RECENT_WORK_BUDGET_RATIO = 0.35;
/** The approximate size of a long tool call or result after truncation in Recent work. */
const TRUNCATED_MESSAGE_TOKENS = 170;
/** How long the agent may wait for output from a local server before a run for a later /sh is cancelled. */
const AGENT_RESPONSE_TIMEOUT_MS = 1000;

interface BackgroundRun {
	readonly abortController: AbortController;
	readonly outcome: Promise<BackgroundOutcome>;
	/** The result of `hashNotesRequest`. Undefined until the draft exists. */
	requestHash?: string;
	/** How many more tokens of recent work fit in the dossier. */
	remainingTokens: number;
}

/** Returns true if `notes`, which were written earlier, can be used with `draft` as they are. */
type IsCurrent = (notes: Notes, draft: DossierDraft) => boolean;

interface BackgroundOptions {
	readonly purpose: BackgroundPurpose;
	readonly isCurrent: IsCurrent;
	readonly onRequestSent?: () => void;
}

interface ForegroundOptions extends WriterOptions, Pick<Writer, "isStale"> {
	readonly skipReadinessCheck: boolean;
	/** If undefined, no cached notes are used. */
	readonly isCurrent?: IsCurrent;
}

/** Returns true if the writer delivered the sections that have most of the requested words. */
export function isMostlyComplete({ missingTitles = [] }: Notes, { getQuestions }: DossierDraft): boolean {
	const balance = sumBy(getQuestions(), ({ title, maxWords }) =>
		missingTitles.includes(title) ? -maxWords : maxWords,
	);
	return balance > 0;
}

/** Writes and caches the notes of one session. */
export class NotesService {
	/** Why the notes for the next compaction could not be written, if they could not. */
	compactionFailure: string | undefined;
	readonly #session: Session;
	readonly #settings: SessionSettings;
	#activeRun: BackgroundRun | undefined;
	/** The number of runs that sent a request but cached no notes. */
	#unsavedRunCount = 0;

	constructor(session: Session, settings: SessionSettings) {
		this.#session = session;
		this.#settings = settings;
		const { pi } = session;
		pi.on("message_end", ({ message }) => {
			if (this.#activeRun)
				this.#activeRun.remainingTokens -= Math.min(estimateTokens(message), TRUNCATED_MESSAGE_TOKENS) + 10;
		});
		pi.on("session_shutdown", () => void this.cancel());
		pi.on("session_tree", () => {
			this.cancel();
			this.compactionFailure = undefined;
		});
		pi.on("session_compact", () => {
			this.cancel();
			[this.#unsavedRunCount, this.compactionFailure] = [0, undefined];
		});
	}

	get isWriting(): boolean {
		return this.#activeRun !== undefined;
	}

	/** True if the work done during the active run has used up its share of the dossier budget. */
	get isFallingBehind(): boolean {
		return this.#activeRun !== undefined && this.#activeRun.remainingTokens <= 0;
	}

	/** Aborts the active run. Returns true if there was one. */
	cancel(): boolean {
		this.#activeRun?.abortController.abort();
		return this.isWriting;
	}

	/**
	 * Waits for the active run if it has the same request as `draft`, and cancels it otherwise or when `signal` aborts.
	 * Resolves to true if it waited.
	 */
	async waitForActiveRun(draft: DossierDraft, signal: AbortSignal): Promise<boolean> {
		const activeRun = this.#activeRun;
		if (!activeRun) return false;
		if (activeRun.requestHash !== hashNotesRequest(draft) || signal.aborted) {
			this.cancel();
			return false;
		}
		const cancelRun = (): void => activeRun.abortController.abort();
		signal.addEventListener("abort", cancelRun);
		await activeRun.outcome;
		signal.removeEventListener("abort", cancelRun);
		return true;
	}

	/**
	 * Resolves to the cached notes if they are current. Otherwise it requests what has changed since them, or all notes.
	 * Call `waitForActiveRun` first.
	 */
	async getNotes(draft: DossierDraft, options: ForegroundOptions): Promise<NotesResult> {
		const { isCurrent, isStale, conversation } = options;
		const cachedNotes = isCurrent && findCachedNotes(this.#session, draft);
		if (cachedNotes && isCurrent(cachedNotes, draft)) return { type: "notes", notes: cachedNotes };
		const { createWriter, writeNotes } = await loadWriterModules();
		const request = this.#createRequest(
			draft,
			cachedNotes,
			conversation.type === "snapshot" ? conversation : undefined,
		);
		return writeNotes(request, { ...createWriter(this.#session, request, options), isStale }, options);
	}

	/**
	 * Starts a run from `lastRequest` while the agent keeps working, or resolves to "skipped" if that is not possible
	 * now. Never rejects. A failure is only logged, and reported when the notes are needed.
	 */
	writeInBackground(lastRequest: SentRequest, options: BackgroundOptions): Promise<BackgroundOutcome> {
		const snapshot = this.#session.isOpen && !this.#activeRun && createSnapshot(this.#session, lastRequest);
		if (!snapshot) return Promise.resolve("skipped");
		const abortController = new AbortController();
		const { signal } = abortController;
		const outcome = this.#runInBackground(snapshot, options, signal)
			.catch((error): BackgroundOutcome => {
				this.#logOutcome(`failed: ${getErrorMessage(error)}`);
				if (options.purpose === "compaction" && !signal.aborted) this.compactionFailure = getErrorMessage(error);
				return "failed";
			})
			.then((runOutcome) => {
				this.#activeRun = undefined;
				setBackgroundNotesStatus(this.#session, false);
				return signal.aborted ? "cancelled" : runOutcome;
			});
		this.#activeRun = { abortController, outcome, remainingTokens: Number.POSITIVE_INFINITY };
		return outcome;
	}

	#createRequest(
		draft: DossierDraft,
		cachedNotes: Notes | undefined,
		snapshot: ConversationSnapshot | undefined,
	): NotesRequest {
		const covers = snapshot ? findCoveredTurnId(this.#session, snapshot, draft.turns) : draft.covers;
		return { ...createNotesRequest(draft, cachedNotes), covers };
	}

	async #runInBackground(
		snapshot: ConversationSnapshot,
		{ purpose, isCurrent, onRequestSent }: BackgroundOptions,
		signal: AbortSignal,
	): Promise<BackgroundOutcome> {
		const session = this.#session;
		const drafter = new DossierDrafter(session, this.#settings.current, {});
		if (!drafter.needsNotes || (purpose !== "compaction" && this.#countRuns() >= MAX_BACKGROUND_RUNS)) return "failed";
		const [draft, { createWriter, writeNotes, isAffordable, isLocalModel }] = await Promise.all([
			drafter.createDraft(),
			loadWriterModules(),
		]);
		signal.throwIfAborted();
		const cachedNotes = findCachedNotes(session, draft);
		if (cachedNotes && isCurrent(cachedNotes, draft)) return "ready";

		const { writerModel } = drafter;
		const request = this.#createRequest(draft, cachedNotes, snapshot);
		const writer = createWriter(session, request, { writerModel, signal, conversation: snapshot });
		// The other purposes need their notes in a moment anyway.
		if (purpose === "ahead" && cachedNotes && !isAffordable(session, request, writer.sideCall)) return "skipped";
		if (this.#activeRun) {
			this.#activeRun.requestHash = hashNotesRequest(draft);
			this.#activeRun.remainingTokens = drafter.tokenBudget * RECENT_WORK_BUDGET_RATIO;
		}
		setBackgroundNotesStatus(session, true);
		this.#unsavedRunCount++;
		if (onRequestSent) setImmediate(onRequestSent);
		const { model } = snapshot;
		const mayBlockAgent = isLocalModel(model) && (writerModel ?? model).provider === model.provider;
		// A server with one slot would block the user's prompt until the notes are complete.
		const stopWatching =
			mayBlockAgent && purpose === "ahead"
				? watchForSlowResponse(session.pi, AGENT_RESPONSE_TIMEOUT_MS, () => this.cancel())
				: undefined;
		const result = await writeNotes(request, writer, { skipReadinessCheck: purpose === "compaction" }).finally(
			stopWatching,
		);
		signal.throwIfAborted();
		if (result.type === "failed") throw new Error(draft.redactor.redactText(result.error));
		if (result.type === "notes" && !isMostlyComplete(result.notes, draft))
			throw new Error(`the notes lack ${result.notes.missingTitles?.join(", ")}`);
		this.#logOutcome(result.type);
		if (result.type !== "notes") return result.type === "unready" ? "unready" : "failed";
		cacheNotes(session, draft, result.notes);
		this.#unsavedRunCount--;
		return "ready";
	}

	/** Counts the runs since the last compaction: those without notes, plus all cached notes. */
	#countRuns(): number {
		const entries = sliceSinceCompaction(this.#session.ctx.sessionManager.getEntries());
		return this.#unsavedRunCount + entries.filter((entry) => getEntryData(entry, ENTRY.notes)).length;
	}

	#logOutcome(outcome: string): void {
		if (this.#settings.current.debug) appendDebugLog(this.#session, "in the background:", outcome);
	}
}

/** The owner of a session's service, which is created on first use. */
export interface NotesServiceOwner {
	readonly session: Session;
	readonly settings: SessionSettings;
	notesService?: NotesService;
}

export function getNotesService(owner: NotesServiceOwner): NotesService {
	owner.notesService ??= new NotesService(owner.session, owner.settings);
	return owner.notesService;
}
