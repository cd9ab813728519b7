// Connects the handoff state machine to Pi: turns Pi's events into state machine events and runs the resulting effects.

import assert from "node:assert";
import { randomUUID } from "node:crypto";
import { setImmediate as nextTick } from "node:timers/promises";
import type { ExtensionCommandContext, InputEvent } from "@earendil-works/pi-coding-agent";
import type { BackgroundOutcome, BackgroundPurpose } from "../../handoff/auto-trigger.ts";
import { HandoffLoopDetector } from "../../handoff/loop-detector.ts";
import type { HandoffOptions } from "../../handoff/options.ts";
import {
	canTakeBack,
	type HandoffEffect,
	type HandoffEvent,
	type HandoffState,
	type HandoffTask,
	IDLE_STATE,
	isBusyState,
	transition,
} from "../../handoff/state-machine.ts";
import type { Journal, StoredDossier } from "../../queue/journal.ts";
import { assertQueueCapacity, type HeldPrompt } from "../../queue/prompt-queue.ts";
import type { InterruptedHandoff } from "../../queue/recovery.ts";
import { getErrorMessage } from "../../utils/errors.ts";
import { importModule } from "../../utils/lazy-import.ts";
import { logTransition } from "../debug-log.ts";
import { getInputSource } from "../hooks/input-origin.ts";
import type { SentRequest } from "../hooks/last-request.ts";
import { getNotesService } from "../notes/service.ts";
import type { NotificationLevel, Session } from "../session.ts";
import { getCurrentTranscript } from "../transcript.ts";
import { canReturnToEditor, HeldPromptList, prependToEditor } from "../ui/held-prompts.ts";
import { notifyRecoverable, restorePromptToEditor, StatusLine, showHandoffReport } from "../ui/status.ts";
import { AgentLoop } from "./agent-loop.ts";
import { HandoffAttempt, type HandoffPlan, prepareHandoff, type SessionServices } from "./attempt.ts";
import { CommandContextProvider } from "./command-context.ts";
import { HandoffSteps } from "./steps.ts";
import { SessionSwitcher, sendHeldPrompt, startWork } from "./switch-session.ts";

/** Runs handoffs and recoveries. One instance serves a whole chain of sessions in a process. */
export class HandoffController {
	#services: SessionServices;
	#state: HandoffState = IDLE_STATE;
	#attempt: HandoffAttempt | undefined;
	/** Set only while a handoff is in its old session. */
	#steps: HandoffSteps | undefined;
	/** Opens another attempt at the most recently started handoff, after it was postponed. */
	#openNextAttempt: (() => HandoffAttempt) | undefined;
	/**
	 * True if the controller started the current run. A prompt submitted just before that has no `streamingBehavior`, so
	 * Pi would drop it.
	 */
	#hasStartedRun = false;
	/** Resolves when the last `halt` or `resume` effect has finished. */
	#pendingRelease: Promise<void> | undefined;
	/** Notifications that arrived between two sessions, when Pi cannot show them. */
	readonly #pendingNotifications: [message: string, level: NotificationLevel][] = [];
	readonly #statusLine = new StatusLine();
	readonly #heldPromptList = new HeldPromptList();
	readonly #loopDetector = new HandoffLoopDetector();
	readonly #commandContext: CommandContextProvider;
	readonly #switcher: SessionSwitcher;

	constructor(services: SessionServices) {
		this.#services = services;
		this.#commandContext = new CommandContextProvider(
			() => this.#services,
			() => this.isBusy,
		);
		this.#switcher = new SessionSwitcher(this.#commandContext, () => this.#services);
		this.attachSession(services);
	}

	get phase(): HandoffState["phase"] {
		return this.#state.phase;
	}

	get isBusy(): boolean {
		return isBusyState(this.#state);
	}

	/** True while the running turn is the writer's. */
	get isRequestingNotes(): boolean {
		return this.#steps?.agentLoop.isRequestingNotes ?? false;
	}

	get #heldPrompts(): readonly HeldPrompt[] {
		return isBusyState(this.#state) ? this.#state.heldPrompts : [];
	}

	get #session(): Session {
		return this.#services.session;
	}

	/** Makes `services` the current session and subscribes to its events. */
	attachSession(services: SessionServices): void {
		this.#services = services;
		const { session, inputOrigins } = services;
		const { pi } = session;
		session.fallbackNotifier = (message, level) => {
			if (this.#session.isOpen) this.#session.notifyUser(message, level);
			else this.#pendingNotifications.push([message, level]);
		};
		pi.on("session_before_switch", () =>
			this.#switcher.claimSwitchEvent() ? undefined : this.vetoIfBusy("Changing the session"),
		);
		pi.on("session_before_fork", () => this.vetoIfBusy("/fork"));
		pi.on("session_before_tree", () => this.vetoIfBusy("/tree"));
		pi.on("agent_settled", ({ aborted }) => this.#onSettled(aborted));
		// Blocks tools until the agent has seen every held prompt.
		pi.on("tool_call", () => {
			const hasUndeliveredPrompts =
				this.phase === "delivering" && this.#heldPrompts.at(-1)?.id !== inputOrigins.lastDelivered?.promptId;
			return hasUndeliveredPrompts
				? { block: true, reason: "Not run: more messages from the user follow. Read them first." }
				: undefined;
		});
	}

	assertNotBusy(): void {
		if (this.isBusy) throw new Error("A handoff is already running. Wait for it, or stop it with /sh-cancel.");
	}

	/**
	 * Returns a cancellation for Pi's `session_before_*` events while a handoff is running. Warns the user that
	 * `actionName` was refused, unless it is undefined.
	 */
	vetoIfBusy(actionName: string | undefined): { cancel: true } | undefined {
		if (!this.isBusy) return undefined;
		if (actionName)
			this.#session.notifyUser(`${actionName} must wait: a handoff is running. /sh-cancel stops it.`, "warning");
		return { cancel: true };
	}

	/**
	 * Starts a handoff and returns without waiting for it to finish. Throws if it cannot start. `shelfId` is the id that
	 * the handoff will have if it is saved to the shelf.
	 */
	async start(options: HandoffOptions, commandCtx?: ExtensionCommandContext): Promise<{ shelfId?: string }> {
		const startedAt = performance.now();
		this.assertNotBusy();
		const { session, settings } = this.#services;
		if (options.automatic && this.phase === "postponed") {
			this.#openNextAttempt?.();
			this.dispatch({ type: "start", options });
			return {};
		}
		const plan = await prepareHandoff(session, settings, options);
		// Waits for a cancelled handoff's abort, which would otherwise cancel this handoff.
		await this.#pendingRelease;
		await this.#commandContext.acquire(commandCtx);
		this.assertNotBusy();
		const openNextAttempt = (): HandoffAttempt => {
			const attempt = this.#openAttempt();
			this.#createSteps(attempt, plan, options);
			return attempt;
		};
		openNextAttempt().startedAt = startedAt;
		this.#openNextAttempt = openNextAttempt;
		this.dispatch({
			type: "start",
			options: { ...options, attended: session.ctx.hasUI, now: !plan.drafter.needsNotes },
		});
		return { shelfId: plan.savePlan?.id };
	}

	/** Writes the notes for a later handoff in the background. See `NotesService.writeInBackground`. */
	async prepareNotes(
		request: SentRequest,
		purpose: BackgroundPurpose,
		onRequestSent?: () => void,
	): Promise<BackgroundOutcome> {
		const isAutomatic = purpose === "automatic";
		if (this.isBusy) return "skipped";
		if (isAutomatic && this.#loopDetector.isStuck(getCurrentTranscript(this.#session.ctx).turns)) return "failed";
		return getNotesService(this.#services).writeInBackground(request, {
			purpose,
			onRequestSent,
			isCurrent: (notes, draft) => draft.finishWithCachedNotes(notes, { truncateOutputs: isAutomatic }) !== undefined,
		});
	}

	/** Finishes an interrupted handoff. The caller must have claimed its `journal`. */
	async recover(
		journal: Journal,
		{ prompts, dossier }: InterruptedHandoff,
		sessionFileToReopen: string | undefined,
		commandCtx: ExtensionCommandContext,
	): Promise<void> {
		await this.#commandContext.acquire(commandCtx);
		this.#openAttempt(journal).hasDossier = dossier !== undefined;
		this.dispatch({ type: "recover", heldPrompts: prompts, dossier, sessionFileToReopen });
	}

	/** In print and JSON mode, resolves when the handoff and the work that it starts are done. Await it in a command. */
	waitIfHeadless(): Promise<void> {
		return this.#commandContext.keepAliveInCommand();
	}

	/**
	 * Holds the prompt if a handoff is running or Pi would drop it. Returns true if the prompt was consumed, which
	 * includes returning it to the editor after an error. `sourceSession` may be closed, so its `pi` and `ctx` must not
	 * be used.
	 */
	holdPrompt(event: InputEvent, sourceSession: Session, typedText: HeldPrompt["byHand"]): boolean {
		const session = this.#session;
		const wouldBeDropped =
			sourceSession !== session || (this.#hasStartedRun && !event.streamingBehavior && !session.ctx.isIdle());
		if (!this.isBusy && !wouldBeDropped) return false;
		const prompt: HeldPrompt = {
			id: randomUUID(),
			text: event.text,
			images: event.images ?? [],
			source: getInputSource(event),
			byHand: typedText,
		};
		try {
			assertQueueCapacity(this.#heldPrompts, prompt);
			(this.#attempt ?? this.#openAttempt()).journal.append({ type: "held", prompt });
		} catch (error) {
			// Between two sessions there is no editor, so the prompt is held in memory only. Delivery is imminent.
			if (session.isOpen) {
				restorePromptToEditor(session, prompt, error);
				return true;
			}
		}
		this.dispatch({ type: "prompt", prompt });
		return true;
	}

	/** Aborts the handoff, unless the shutdown is part of its own session switch. */
	onShutdown(): void {
		if (!this.#switcher.isSwitching) this.dispatch({ type: "shutdown" });
	}

	/** Applies `event` to the state machine and starts the resulting effects, in order and without awaiting them. */
	dispatch(event: HandoffEvent): void {
		const [previousState, attempt, steps] = [this.#state, this.#attempt, this.#steps];
		const [state, effects] = transition(previousState, event);
		this.#state = state;
		if (attempt?.isLogged && state !== previousState)
			logTransition(this.#session, attempt.elapsedMs, previousState, event, state);
		for (const notification of this.#pendingNotifications.splice(0)) this.#session.notifyUser(...notification);
		this.#statusLine.update(this.#session, state, attempt?.startedAt ?? 0);
		this.#heldPromptList.update(
			this.#session,
			// Pi shows the prompts that are being delivered in its own queue.
			state.phase === "delivering" ? [] : this.#heldPrompts,
			canTakeBack(state) ? ({ id }) => this.dispatch({ type: "takeBack", id }) : undefined,
		);
		for (const effect of effects) this.#commandContext.keepAliveFor(this.#runEffect(effect, attempt, steps));
	}

	#createSteps(attempt: HandoffAttempt, plan: HandoffPlan, options: HandoffOptions): void {
		const { session, contextUsage, abandonedRequests, lastRequest } = this.#services;
		this.#steps = new HandoffSteps({
			...plan,
			options,
			session,
			contextUsage,
			lastRequest,
			attempt,
			notesService: getNotesService(this.#services),
			loopDetector: options.automatic ? this.#loopDetector : undefined,
			agentLoop: new AgentLoop(session, abandonedRequests, this.#commandContext, () =>
				this.dispatch({ type: "aborted" }),
			),
			cancel: () => this.dispatch({ type: "cancel" }),
		});
	}

	/**
	 * Reopens the session `sessionFile` unless it is open. With `dossier`, resumes the steps that were interrupted there.
	 */
	async #reopenSession(
		{ sessionFile, dossier }: Extract<HandoffTask, { type: "reopen" }>,
		attempt: HandoffAttempt,
	): Promise<HandoffEvent> {
		if (sessionFile !== this.#session.ctx.sessionManager.getSessionFile())
			await this.#switcher.reopenSession(sessionFile);
		if (!dossier) return { type: "reopened" };
		const options = { ...dossier.pending, now: true };
		const plan = await prepareHandoff(this.#session, this.#services.settings, options, dossier.text);
		attempt.signal.throwIfAborted();
		this.#createSteps(attempt, plan, options);
		return { type: "composed", dossier };
	}

	#openAttempt(claimedJournal?: Journal): HandoffAttempt {
		const send = (prompt: HeldPrompt, signal: AbortSignal): Promise<"stored" | "consumed"> =>
			sendHeldPrompt(this.#session, this.#services.inputOrigins, prompt, signal);
		this.#attempt = new HandoffAttempt(this.#session, send, claimedJournal);
		this.#attempt.isLogged = this.#services.settings.current.debug;
		return this.#attempt;
	}

	#onSettled(aborted: boolean): void {
		this.#hasStartedRun = false;
		if (aborted && !this.#steps?.agentLoop.isStopping) this.dispatch({ type: "aborted" });
		else if (this.phase === "postponed") {
			try {
				this.#openNextAttempt?.();
				this.dispatch({ type: "settled" });
			} catch (error) {
				this.#session.notifyUser(getErrorMessage(error), "error");
			}
		}
		this.#commandContext.keepAliveAfterSettling();
	}

	/** `attempt` and `steps` are the values at dispatch time, because an earlier effect may have cleared the fields. */
	async #runEffect(
		effect: HandoffEffect,
		attempt: HandoffAttempt | undefined,
		steps: HandoffSteps | undefined,
	): Promise<void> {
		switch (effect.type) {
			case "resume":
			case "halt":
				this.#pendingRelease = this.#session.runAndReportErrors(() => this.#releaseAgentLoop(effect, steps?.agentLoop));
				return this.#pendingRelease;
			case "startWork":
				this.#hasStartedRun = true;
				return startWork(this.#session.pi);
			case "reportWait":
				return effect.automatic ? this.#services.contextUsage.backOff() : showHandoffReport(this.#session, effect, 0);
			case "reportSwitch":
			case "reportFailure":
			case "reportCancel":
			case "reportTooLate":
				return showHandoffReport(this.#session, effect, attempt?.elapsedMs ?? 0);
			case "returnToEditor":
				return this.#returnToEditor(effect.prompts, attempt);
			case "close": {
				[this.#attempt, this.#steps] = [undefined, undefined];
				const keepDossier = effect.keepDossier && attempt?.hasDossier === true;
				const { length: promptCount } = effect.undeliveredPrompts.filter((prompt) => !attempt?.isReleased(prompt));
				notifyRecoverable(this.#session, promptCount, keepDossier);
				attempt?.close(promptCount > 0, keepDossier);
				if (promptCount > 0)
					(await importModule(() => import("../ui/recovery-notice.ts"))).showUndeliveredPrompts(this.#session);
				return;
			}
			default: {
				// There is no attempt if a prompt arrived between two sessions and its journal could not be written.
				const currentAttempt = attempt ?? this.#openAttempt();
				const event = await this.#runTask(effect, currentAttempt, steps).catch(
					(error): HandoffEvent => ({ type: "failed", error: getErrorMessage(error) }),
				);
				if (!currentAttempt.signal.aborted) this.dispatch(event);
			}
		}
	}

	#returnToEditor(heldPrompts: readonly HeldPrompt[], attempt: HandoffAttempt | undefined): void {
		const prompts = heldPrompts.filter((prompt) => this.#session.isOpen && canReturnToEditor(this.#session, prompt));
		if (prompts.length === 0) return;
		prependToEditor(this.#session, prompts);
		for (const prompt of prompts) {
			if (prompt.byHand) this.#services.inputOrigins.markAsPasted(prompt.text, prompt.byHand);
			attempt?.releasePrompt(prompt);
		}
	}

	async #runTask(task: HandoffTask, attempt: HandoffAttempt, steps: HandoffSteps | undefined): Promise<HandoffEvent> {
		switch (task.type) {
			case "switchSession":
				return this.#switchSession(task.dossier, attempt, steps?.agentLoop);
			case "reopen":
				return this.#reopenSession(task, attempt);
			case "deliver":
				this.#hasStartedRun = true;
				await attempt.promptQueue.deliver(task.prompt);
				return { type: "delivered", id: task.prompt.id };
			default:
				assert(steps, "a step task requires an attempt in the old session");
				return steps.runTask(task);
		}
	}

	async #switchSession(
		dossier: StoredDossier,
		attempt: HandoffAttempt,
		agentLoop: AgentLoop | undefined,
	): Promise<HandoffEvent> {
		await agentLoop?.stop();
		attempt.signal.throwIfAborted();
		if (agentLoop?.notesStale) return { type: "notesStale" };
		if ("options" in this.#state && this.#state.options.automatic)
			this.#loopDetector.recordHandoff(getCurrentTranscript(this.#session.ctx).turns);
		const onStored = ({ id }: HeldPrompt): void => this.dispatch({ type: "delivered", id });
		const sessionSwitch = await this.#switcher.switchToNewSession(
			dossier,
			attempt.journal,
			() => this.#heldPrompts,
			onStored,
		);
		// Both reference the old session and would keep it in memory.
		[this.#steps, this.#openNextAttempt] = [undefined, undefined];
		return { type: "sessionSwitched", sessionSwitch };
	}

	/** Stops or resumes the agent in the old session, then closes `agentLoop`. */
	async #releaseAgentLoop(
		effect: Extract<HandoffEffect, { type: "halt" | "resume" }>,
		agentLoop: AgentLoop | undefined,
	): Promise<void> {
		// Lets the first held prompt reach Pi's queue before the loop continues.
		if (effect.type === "resume" && effect.hasPendingPrompt) await nextTick();
		if (this.#session.isOpen)
			await (effect.type === "halt" ? agentLoop?.stop() : agentLoop?.resume(effect.hasPendingPrompt));
		agentLoop?.close();
	}
}
