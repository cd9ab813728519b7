// Controls Pi's agent loop in the old session during a handoff: pauses it, requests notes in it, and resumes or stops
// it.

import { type AssistantMessage, isContextOverflow } from "@earendil-works/pi-ai";
import type {
	BoundaryResult,
	BoundaryState,
	ExtensionContext,
	SessionBoundaryDraft,
	TurnEndEvent,
} from "@earendil-works/pi-coding-agent";
import { collectWriterEntryIds } from "../../transcript/pi/annotations.ts";
import { ENTRY, isNotesRequestEntry } from "../../transcript/pi/entries.ts";
import type { AbandonedRequestFilter } from "../hooks/context-rewrite.ts";
import { isTerminatingBatch } from "../hooks/tool-results.ts";
import type { Session } from "../session.ts";
import type { CommandContextProvider } from "./command-context.ts";
import { resumeWork } from "./switch-session.ts";

/** A pending `turn_end` handler. Pi has no API to pause its tool loop, but it waits for the handler to return. */
interface PausedState {
	readonly status: "paused";
	/** True if the loop continues by default after `release`, because the last reply called tools. */
	readonly continuesOnRelease: boolean;
	/** Returns from the handler with `result`. */
	release(result?: BoundaryResult): void;
}

/** A notes request in the live conversation. */
interface RequestingNotesState {
	readonly status: "requestingNotes";
	reply?: AssistantMessage;
	/** True once the request and its replies have been omitted from the context. */
	isOmitted?: boolean;
	/** Resolves `requestNotes` when the run does not end with the reply, so that Pi does not become idle. */
	onComplete(): void;
}

type LoopState =
	/** The handoff does not interfere with the agent, which may be working or idle. */
	| { readonly status: "released" }
	| { readonly status: "awaitingBoundary"; onBoundary(): void }
	| PausedState
	| RequestingNotesState;

const RELEASED_STATE: LoopState = { status: "released" };

/**
 * The agent loop during one handoff attempt. Subscribes to `turn_end` only until `close`, because any such handler
 * makes Pi rebuild the context on each turn.
 */
export class AgentLoop {
	readonly #session: Session;
	readonly #abandonedRequests: AbandonedRequestFilter;
	readonly #commandContext: CommandContextProvider;
	readonly #onAbort: () => void;
	readonly #subscriptions = new DisposableStack();
	#state: LoopState = RELEASED_STATE;
	/** True if the tool boundary was inside a tool loop, so the agent has unfinished work. */
	#wasInterrupted = false;
	/** True if the agent has started a turn since the tool boundary, or has queued messages that will start one. */
	notesStale = false;
	/** True while `stop` runs, which spans changes of `#state`. An abort during that time is not the user's. */
	isStopping = false;

	/** `onAbort` is called if the user or Pi aborts the run while the loop is paused. */
	constructor(
		session: Session,
		abandonedRequests: AbandonedRequestFilter,
		commandContext: CommandContextProvider,
		onAbort: () => void,
	) {
		this.#session = session;
		this.#abandonedRequests = abandonedRequests;
		this.#commandContext = commandContext;
		this.#onAbort = onAbort;
		const { pi } = session;
		this.#subscriptions.defer(
			pi.on("turn_end", (event, ctx) =>
				this.#state.status === "requestingNotes"
					? this.#onWriterTurnEnd(this.#state, event, ctx)
					: this.#onAgentTurnEnd(event, ctx),
			),
		);
		// Pi retries a failed turn, so an error is final only when the run is about to settle.
		this.#subscriptions.defer(
			pi.on("agent_before_settle", (event) =>
				this.#state.status === "requestingNotes"
					? { entries: this.#omitWriterMessages(this.#state, event) }
					: undefined,
			),
		);
		this.#subscriptions.defer(
			pi.on("turn_start", (_, { signal }) => {
				this.notesStale ||= !this.isRequestingNotes && !signal?.aborted;
			}),
		);
		this.#subscriptions.defer(
			pi.on("tool_call", () =>
				this.isRequestingNotes
					? { block: true, terminate: true, reason: "No tool runs while handoff notes are written." }
					: undefined,
			),
		);
	}

	get isRequestingNotes(): boolean {
		return this.#state.status === "requestingNotes";
	}

	/** Resolves when Pi is idle, or when the loop is paused after a tool batch with no queued messages. */
	async waitForToolBoundary(): Promise<void> {
		if (this.#state.status === "paused") this.#state.release({ continue: this.#wasInterrupted });
		this.#wasInterrupted = false;
		const boundary = Promise.withResolvers<void>();
		const state: LoopState = { status: "awaitingBoundary", onBoundary: boundary.resolve };
		this.#state = state;
		await Promise.race([boundary.promise, this.#commandContext.waitForIdle()]);
		this.#exitState(state);
		this.notesStale = false;
	}

	/**
	 * Sends `content` as a hidden message and returns the writer's reply, or undefined if there was none. The request and
	 * the reply are omitted from the context afterwards.
	 */
	async requestNotes(content: string): Promise<AssistantMessage | undefined> {
		const request = { customType: ENTRY.request, content, display: false };
		const completion = Promise.withResolvers<void>();
		const previousState = this.#state;
		const state: RequestingNotesState = { status: "requestingNotes", onComplete: completion.resolve };
		this.#state = state;
		if (previousState.status === "paused")
			previousState.release({ entries: [{ type: "custom_message", ...request }], continue: true });
		else this.#session.pi.sendMessage(request, { triggerTurn: true });
		await Promise.race([completion.promise, this.#commandContext.waitForIdle()]);
		this.#exitState(state);
		if (!state.isOmitted && this.#session.isOpen) this.#abandonedRequests.enable();
		return state.reply;
	}

	/** Ends the run and waits until Pi is idle. Does nothing unless the loop is paused or a notes request is running. */
	async stop(): Promise<void> {
		const state = this.#state;
		if (state.status !== "paused" && state.status !== "requestingNotes") return;
		this.isStopping = true;
		if (state.status === "requestingNotes" || state.continuesOnRelease) this.#session.ctx.abort();
		if (state.status === "paused") state.release();
		await this.#commandContext.waitForIdle();
		this.isStopping = false;
	}

	/**
	 * Continues the work that the handoff interrupted, or stops the run if there was none. If `hasPendingPrompt` is true,
	 * no resume message is sent, because a held prompt will start the agent.
	 */
	async resume(hasPendingPrompt: boolean): Promise<void> {
		if (!this.#wasInterrupted) await this.stop();
		else if (this.#state.status === "paused") this.#state.release({ continue: true });
		else if (!hasPendingPrompt && this.#session.ctx.isIdle()) resumeWork(this.#session.pi);
	}

	/** Releases the pause, if any, and unsubscribes from Pi's events. */
	close(): void {
		if (this.#state.status === "paused") this.#state.release();
		this.#subscriptions.dispose();
	}

	/** Returns to the released state, unless another state has already replaced `state`. */
	#exitState(state: LoopState): void {
		if (this.#state === state) this.#state = RELEASED_STATE;
	}

	/** Returns `entries` plus context edits that omit the notes request and its replies. */
	#omitWriterMessages(state: RequestingNotesState, { entries, context }: BoundaryState): SessionBoundaryDraft[] {
		state.isOmitted = true;
		const branch = this.#session.ctx.sessionManager.getBranch();
		const requestIndex = branch.findLastIndex(isNotesRequestEntry);
		const replies = branch
			.slice(requestIndex)
			.filter((entry) => entry.type === "message" && ["assistant", "toolResult"].includes(entry.message.role));
		// Includes the entries of earlier requests, which remain in the context if Pi was killed.
		const writerIds = new Set([...collectWriterEntryIds(branch), ...replies.map(({ id }) => id)]);
		const entriesToOmit = context.contextEntries.filter(
			({ sourceEntry, messages }) => writerIds.has(sourceEntry.id) && messages.length > 0,
		);
		return [
			...entries,
			...entriesToOmit.map(({ sourceEntry }) => ({
				type: "context_edit" as const,
				targetId: sourceEntry.id,
				replacement: null,
			})),
		];
	}

	/** Returns the promise for a `turn_end` handler. It resolves when the pause is released. */
	#pauseLoop(
		entries: SessionBoundaryDraft[],
		continuesOnRelease: boolean,
		{ signal }: ExtensionContext,
	): Promise<BoundaryResult> {
		return new Promise((resolve) => {
			// Pi's abort waits for this handler, so `agent_settled` cannot report the abort.
			const onAbort = (): void => {
				if (!this.isStopping) this.#onAbort();
			};
			signal?.addEventListener("abort", onAbort);
			const state: PausedState = {
				status: "paused",
				continuesOnRelease,
				release: (result = {}) => {
					this.#exitState(state);
					signal?.removeEventListener("abort", onAbort);
					resolve({ ...result, entries: [...entries, ...(result.entries ?? [])] });
				},
			};
			this.#state = state;
		});
	}

	/** Pauses the loop if `waitForToolBoundary` is waiting and this turn ends at a tool boundary. */
	#onAgentTurnEnd(event: TurnEndEvent, ctx: ExtensionContext): Promise<BoundaryResult> | undefined {
		if (this.#state.status !== "awaitingBoundary") return undefined;
		const hasQueuedMessages = ctx.hasPendingMessages() || event.context.pendingMessages.length > 0;
		const isBetweenToolBatches = event.outcome === "completed" && event.toolResults.length > 0 && !ctx.signal?.aborted;
		if (!isBetweenToolBatches || hasQueuedMessages || isTerminatingBatch(event, ctx)) return undefined;
		this.#wasInterrupted = true;
		this.#state.onBoundary();
		return this.#pauseLoop(event.entries, true, ctx);
	}

	/** Stores the writer's reply, omits it from the context, and pauses the loop if the run would otherwise continue. */
	#onWriterTurnEnd(
		state: RequestingNotesState,
		event: TurnEndEvent,
		ctx: ExtensionContext,
	): Promise<BoundaryResult> | BoundaryResult | undefined {
		if (event.message.role !== "assistant") return undefined;
		state.reply = event.message;
		// Pi may retry, and without the request the retry would continue the agent's work. It does not retry an overflow.
		if (event.outcome === "error" && !isContextOverflow(event.message)) return undefined;
		const entries = this.#omitWriterMessages(state, event);
		// Later turns belong to the agent, not to the writer.
		this.#exitState(state);
		if (event.outcome !== "completed" || ctx.signal?.aborted) return { entries };
		this.notesStale = event.context.pendingMessages.length > 0;
		const continuesOnRelease = event.toolResults.length > 0;
		if (!this.notesStale && !this.#wasInterrupted && !continuesOnRelease) return { entries };
		state.onComplete();
		return this.notesStale
			? { entries, continue: this.#wasInterrupted }
			: this.#pauseLoop(entries, continuesOnRelease, ctx);
	}
}
