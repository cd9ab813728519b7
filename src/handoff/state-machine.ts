// The handoff as a pure state machine: `transition` returns the next state and the effects for the controller to run.
// Phase names and event types appear in the debug log.

import type { NotesResult } from "../notes/generate.ts";
import type { Notes } from "../notes/request.ts";
import type { StoredDossier } from "../queue/journal.ts";
import type { HeldPrompt } from "../queue/prompt-queue.ts";
import type { HandoffOptions } from "./options.ts";

/** A completed session switch, with the context size before and after it. */
export interface SessionSwitch {
	readonly dossier: StoredDossier;
	readonly tokensBefore: number;
	readonly tokensAfter: number;
}

/** A handoff in progress, up to the end of its session switch or save. */
export interface ActiveState {
	/**
	 * `waiting`: for a tool boundary. `writing`: the notes. `deciding`: the writer answered WAIT, and the user chooses
	 * what to do. `offering`: the writer failed, and the user is offered a record-only dossier. `switching`: the session
	 * switch.
	 */
	readonly phase: "waiting" | "writing" | "deciding" | "offering" | "composing" | "editing" | "switching" | "shelving";
	readonly options: HandoffOptions;
	readonly heldPrompts: readonly HeldPrompt[];
	/** The number of held prompts already stored in the new session. */
	readonly deliveredCount: number;
	/** How often the notes went stale because the agent continued working. */
	readonly retryCount: number;
	/** True if the writer may not answer WAIT. */
	readonly skipReadinessCheck: boolean;
	/** True if the new session starts working without a prompt. */
	readonly startsWork: boolean;
}

/** Held prompts are being delivered, to the new session or back to the old one. */
export interface DeliveringState {
	readonly phase: "delivering";
	readonly heldPrompts: readonly HeldPrompt[];
	readonly deliveredCount: number;
	/** The session switch to report after delivery, if there was one. */
	readonly sessionSwitch?: SessionSwitch;
	/** The options of a postponed handoff, which is retried when the agent next stops. */
	readonly postponedOptions?: HandoffOptions;
}

export type HandoffState =
	| { readonly phase: "idle" }
	| { readonly phase: "postponed"; readonly options: HandoffOptions }
	| ActiveState
	| DeliveringState;

export type HandoffEvent =
	| { readonly type: "start"; readonly options: HandoffOptions }
	/** `sessionFileToReopen` is set if the held prompts belong to a session other than the current one. */
	| {
			readonly type: "recover";
			readonly heldPrompts: readonly HeldPrompt[];
			readonly dossier?: StoredDossier;
			readonly sessionFileToReopen?: string;
	  }
	| { readonly type: "prompt"; readonly prompt: HeldPrompt }
	| { readonly type: "toolBoundaryReached"; readonly isNearCompaction: boolean }
	| NotesResult
	| { readonly type: "userChose"; readonly choice: "ready" | "wait" | "record" | "cancel" }
	| { readonly type: "composed"; readonly dossier: StoredDossier }
	| { readonly type: "sessionSwitched"; readonly sessionSwitch: SessionSwitch }
	| { readonly type: "reopened" | "shelved" }
	| { readonly type: "delivered"; readonly id: string }
	/** The user asks for the held prompt `id` to return to the editor. */
	| { readonly type: "takeBack"; readonly id: string }
	/** The agent's run has ended. */
	| { readonly type: "settled" }
	| { readonly type: "failed"; readonly error: string }
	/** `cancel` is a request, refused once the switch has begun. `aborted` means that Pi stopped the run. */
	| { readonly type: "cancel" | "aborted" | "shutdown" };

/** The tasks that run in the old session. */
export type StepTask =
	| { readonly type: "waitForToolBoundary" }
	| { readonly type: "requestNotes"; readonly skipReadinessCheck: boolean }
	| { readonly type: "promptReadyOrWait"; readonly reason: string }
	| { readonly type: "offerRecord" }
	| { readonly type: "compose"; readonly notes?: Notes }
	| { readonly type: "edit" | "shelve"; readonly dossier: StoredDossier };

/** Asynchronous effects whose result is dispatched as an event. */
export type HandoffTask =
	| StepTask
	| { readonly type: "switchSession"; readonly dossier: StoredDossier }
	/** With `dossier`, it also prepares the steps that the dossier awaits, and results in `composed`. */
	| { readonly type: "reopen"; readonly sessionFile: string; readonly dossier?: StoredDossier }
	| { readonly type: "deliver"; readonly prompt: HeldPrompt };

/** Effects that notify the user. */
export type ReportEffect =
	/** `waitsForUser` is true if the new session stays idle until the user sends a prompt. */
	| {
			readonly type: "reportSwitch";
			readonly sessionSwitch: SessionSwitch;
			readonly deliveredCount: number;
			readonly waitsForUser: boolean;
	  }
	| { readonly type: "reportWait"; readonly automatic: boolean }
	| { readonly type: "reportFailure"; readonly error: string; readonly automatic: boolean }
	| { readonly type: "reportCancel" | "reportTooLate" };

export type HandoffEffect =
	| HandoffTask
	| ReportEffect
	/** Continues the work in the old session. `hasPendingPrompt` is true if a held prompt will start the agent. */
	| { readonly type: "resume"; readonly hasPendingPrompt: boolean }
	/** Stops the agent in the old session and returns control to the user. */
	| { readonly type: "halt" }
	/** Starts the agent in the new session. */
	| { readonly type: "startWork" }
	/** Puts the prompts that are no longer held into the editor, as far as it can hold them. */
	| { readonly type: "returnToEditor"; readonly prompts: readonly HeldPrompt[] }
	/**
	 * Closes the journal. `undeliveredPrompts` remain in it for /sh-recover unless they are in the editor, as does the
	 * dossier if `keepDossier`.
	 */
	| { readonly type: "close"; readonly undeliveredPrompts: readonly HeldPrompt[]; readonly keepDossier: boolean };

export type Transition = readonly [HandoffState, readonly HandoffEffect[]];

export const IDLE_STATE: HandoffState = { phase: "idle" };

const MAX_RETRIES = 2;
const CLOSE_EFFECT: HandoffEffect = { type: "close", undeliveredPrompts: [], keepDossier: false };
const RECOVERY_OPTIONS: HandoffOptions = { attended: true, now: true };

/** What to report or retry after the delivery. */
type DeliveryFollowUp = Pick<DeliveringState, "sessionSwitch" | "postponedOptions">;

/** Returns true for the states in which prompts are held and the user may not leave the session. */
export function isBusyState(state: HandoffState): state is ActiveState | DeliveringState {
	return "heldPrompts" in state;
}

function createActiveState(options: HandoffOptions): ActiveState {
	return {
		phase: "waiting",
		options,
		heldPrompts: [],
		deliveredCount: 0,
		retryCount: 0,
		skipReadinessCheck: false,
		startsWork: false,
	};
}

function requestNotes(state: ActiveState): Transition {
	return [{ ...state, phase: "writing" }, [{ type: "requestNotes", skipReadinessCheck: state.skipReadinessCheck }]];
}

function createSwitchReport({ sessionSwitch, deliveredCount }: DeliveringState): HandoffEffect[] {
	return sessionSwitch ? [{ type: "reportSwitch", sessionSwitch, deliveredCount, waitsForUser: false }] : [];
}

function finishDelivery(state: DeliveringState): Transition {
	return [
		state.postponedOptions ? { phase: "postponed", options: state.postponedOptions } : IDLE_STATE,
		[CLOSE_EFFECT, ...createSwitchReport(state)],
	];
}

function startDelivery(
	heldPrompts: readonly HeldPrompt[],
	followUp: DeliveryFollowUp = {},
	deliveredCount = 0,
): Transition {
	const state: DeliveringState = { phase: "delivering", heldPrompts, deliveredCount, ...followUp };
	return heldPrompts.length > 0
		? [state, heldPrompts.map((prompt) => ({ type: "deliver", prompt }))]
		: finishDelivery(state);
}

/** Resumes the work in the old session and delivers the held prompts there. */
function resumeOldSession(
	{ heldPrompts }: ActiveState,
	followUp: DeliveryFollowUp,
	...reports: HandoffEffect[]
): Transition {
	const [state, effects] = startDelivery(heldPrompts, followUp);
	return [state, [...reports, { type: "resume", hasPendingPrompt: heldPrompts.length > 0 }, ...effects]];
}

/** Stops the agent and keeps the held prompts in the journal for /sh-recover. */
function abortHandoff(
	{ heldPrompts }: ActiveState | DeliveringState,
	keepDossier: boolean,
	...reports: HandoffEffect[]
): Transition {
	return [IDLE_STATE, [{ type: "halt" }, ...reports, { type: "close", undeliveredPrompts: heldPrompts, keepDossier }]];
}

/** Like `abortHandoff`, but first returns the held prompts to the editor, as Pi does with its own queue. */
function cancelHandoff(state: ActiveState, ...reports: HandoffEffect[]): Transition {
	const { heldPrompts: prompts } = state;
	const returnEffects: HandoffEffect[] = prompts.length > 0 ? [{ type: "returnToEditor", prompts }] : [];
	return abortHandoff(state, false, ...reports, ...returnEffects);
}

/** Returns true if a held prompt can return to the editor. It cannot while the dossier is in it, or during a switch. */
export function canTakeBack(state: HandoffState): boolean {
	return isBusyState(state) && !["editing", "switching", "delivering"].includes(state.phase);
}

function onFailure(state: ActiveState, error: string): Transition {
	const { automatic = false, attended } = state.options;
	const report: HandoffEffect = { type: "reportFailure", error, automatic };
	// The user did not request this handoff, so its failure must not stop the work or block a held prompt such as "stop".
	if (automatic) return resumeOldSession(state, {}, report);
	if (state.phase === "writing" && attended)
		return [{ ...state, phase: "offering" }, [report, { type: "offerRecord" }]];
	return abortHandoff(state, true, report);
}

function onStaleNotes(state: ActiveState): Transition {
	if (state.retryCount === MAX_RETRIES)
		return onFailure(state, `no usable notes in ${MAX_RETRIES + 1} tries; the agent kept working`);
	return [{ ...state, phase: "waiting", retryCount: state.retryCount + 1 }, [{ type: "waitForToolBoundary" }]];
}

function onUnready(state: ActiveState, reason: string): Transition {
	if (state.options.automatic) return resumeOldSession(state, {}, { type: "reportWait", automatic: true });
	return [{ ...state, phase: "deciding" }, [{ type: "promptReadyOrWait", reason }]];
}

function onChoice(state: ActiveState, choice: "ready" | "wait" | "record" | "cancel"): Transition | undefined {
	if (state.phase === "offering") {
		return choice === "record" ? [{ ...state, phase: "composing" }, [{ type: "compose" }]] : cancelHandoff(state);
	}
	if (state.phase !== "deciding") return undefined;
	if (choice === "ready") return requestNotes({ ...state, skipReadinessCheck: true });
	if (choice === "wait")
		return resumeOldSession(state, { postponedOptions: state.options }, { type: "reportWait", automatic: false });
	return cancelHandoff(state, { type: "reportCancel" });
}

function onSessionSwitched(
	{ heldPrompts, deliveredCount, startsWork }: ActiveState,
	sessionSwitch: SessionSwitch,
): Transition {
	if (heldPrompts.length > 0) return startDelivery(heldPrompts, { sessionSwitch }, deliveredCount);
	const report: HandoffEffect = { type: "reportSwitch", sessionSwitch, deliveredCount, waitsForUser: !startsWork };
	return [IDLE_STATE, startsWork ? [CLOSE_EFFECT, report, { type: "startWork" }] : [CLOSE_EFFECT, report]];
}

function markDelivered<BusyState extends ActiveState | DeliveringState>(state: BusyState, id: string): BusyState {
	const heldPrompts = state.heldPrompts.filter((prompt) => prompt.id !== id);
	return {
		...state,
		heldPrompts,
		deliveredCount: state.deliveredCount + state.heldPrompts.length - heldPrompts.length,
	};
}

function transitionActive(state: ActiveState, event: HandoffEvent): Transition | undefined {
	const { phase, options } = state;
	switch (event.type) {
		case "prompt":
			return [{ ...state, heldPrompts: [...state.heldPrompts, event.prompt] }, []];
		case "takeBack": {
			const prompts = state.heldPrompts.filter(({ id }) => id === event.id);
			if (!canTakeBack(state) || prompts.length === 0) return undefined;
			const heldPrompts = state.heldPrompts.filter(({ id }) => id !== event.id);
			return [{ ...state, heldPrompts }, [{ type: "returnToEditor", prompts }]];
		}
		case "cancel":
			return phase === "switching"
				? [state, [{ type: "reportTooLate" }]]
				: cancelHandoff(state, { type: "reportCancel" });
		case "aborted":
		case "shutdown": {
			const hasDossier = phase === "editing" || phase === "switching";
			return hasDossier || event.type === "shutdown"
				? abortHandoff(state, hasDossier, { type: "reportCancel" })
				: cancelHandoff(state, { type: "reportCancel" });
		}
		case "failed":
			return onFailure(state, event.error);
		case "toolBoundaryReached": {
			if (phase !== "waiting") return undefined;
			if (options.now) return [{ ...state, phase: "composing" }, [{ type: "compose" }]];
			// A requested handoff skips the check if no user can choose between Ready and Wait.
			const skipReadinessCheck =
				state.skipReadinessCheck || (options.automatic ? event.isNearCompaction : !options.attended);
			return requestNotes({ ...state, skipReadinessCheck });
		}
		case "notes":
			return phase === "writing"
				? [{ ...state, phase: "composing" }, [{ type: "compose", notes: event.notes }]]
				: undefined;
		case "unready":
			return phase === "writing" ? onUnready(state, event.reason) : undefined;
		case "notesStale":
			return phase === "writing" || phase === "switching" ? onStaleNotes(state) : undefined;
		case "userChose":
			return onChoice(state, event.choice);
		case "composed": {
			const { dossier } = event;
			if (phase !== "composing" && phase !== "editing") return undefined;
			if (phase === "composing" && options.edit) return [{ ...state, phase: "editing" }, [{ type: "edit", dossier }]];
			if (options.shelf) return [{ ...state, phase: "shelving" }, [{ type: "shelve", dossier }]];
			return [{ ...state, phase: "switching", startsWork: dossier.starts }, [{ type: "switchSession", dossier }]];
		}
		case "delivered":
			return phase === "switching" ? [markDelivered(state, event.id), []] : undefined;
		case "sessionSwitched":
			return phase === "switching" ? onSessionSwitched(state, event.sessionSwitch) : undefined;
		case "reopened":
			return phase === "switching" ? startDelivery(state.heldPrompts) : undefined;
		case "shelved":
			if (phase !== "shelving") return undefined;
			// Shelving does not shrink the context, so an automatic handoff is still due.
			return options.automatic
				? resumeOldSession(state, {}, { type: "reportWait", automatic: true })
				: resumeOldSession(state, {});
		default:
			return undefined;
	}
}

function transitionDelivering(state: DeliveringState, event: HandoffEvent): Transition | undefined {
	switch (event.type) {
		case "prompt":
			return [
				{ ...state, heldPrompts: [...state.heldPrompts, event.prompt] },
				[{ type: "deliver", prompt: event.prompt }],
			];
		case "delivered": {
			const nextState = markDelivered(state, event.id);
			return nextState.heldPrompts.length > 0 ? [nextState, []] : finishDelivery(nextState);
		}
		case "cancel":
			if (!state.postponedOptions) return [state, [{ type: "reportTooLate" }]];
			return [{ ...state, postponedOptions: undefined }, [{ type: "reportCancel" }]];
		case "aborted":
		case "shutdown":
			return abortHandoff(state, false, ...createSwitchReport(state));
		case "failed":
			return abortHandoff(state, false, ...createSwitchReport(state), {
				type: "reportFailure",
				error: event.error,
				automatic: false,
			});
		default:
			return undefined;
	}
}

function transitionInactive(
	state: Exclude<HandoffState, ActiveState | DeliveringState>,
	event: HandoffEvent,
): Transition | undefined {
	const postponedOptions = state.phase === "postponed" ? state.options : undefined;
	switch (event.type) {
		case "start": {
			// An automatic start ends the wait of a postponed handoff, but keeps the options that the user chose.
			const options =
				postponedOptions && event.options.automatic ? { ...postponedOptions, automatic: true } : event.options;
			return [createActiveState(options), [{ type: "waitForToolBoundary" }]];
		}
		case "settled":
			return postponedOptions && [createActiveState(postponedOptions), [{ type: "waitForToolBoundary" }]];
		// The prompt was in flight during a session switch, or when the controller started a run.
		case "prompt":
			return startDelivery([event.prompt], { postponedOptions });
		case "recover": {
			const { heldPrompts, dossier, sessionFileToReopen } = event;
			const switchingState: ActiveState = { ...createActiveState(RECOVERY_OPTIONS), phase: "switching", heldPrompts };
			if (dossier?.pending?.edit || dossier?.pending?.shelf) {
				const options = { ...RECOVERY_OPTIONS, ...dossier.pending };
				return [
					{ ...switchingState, phase: "composing", options },
					[{ type: "reopen", sessionFile: dossier.parent, dossier }],
				];
			}
			if (dossier) return [{ ...switchingState, startsWork: dossier.starts }, [{ type: "switchSession", dossier }]];
			return sessionFileToReopen
				? [switchingState, [{ type: "reopen", sessionFile: sessionFileToReopen }]]
				: startDelivery(heldPrompts);
		}
		case "cancel":
		case "aborted":
		case "shutdown":
			return postponedOptions && [IDLE_STATE, [{ type: "reportCancel" }]];
		default:
			return undefined;
	}
}

/**
 * Returns the next state and its effects. An event that does not apply to `state`, such as a reply after a
 * cancellation, changes nothing.
 */
export function transition(state: HandoffState, event: HandoffEvent): Transition {
	if (!isBusyState(state)) return transitionInactive(state, event) ?? [state, []];
	return (
		(state.phase === "delivering" ? transitionDelivering(state, event) : transitionActive(state, event)) ?? [state, []]
	);
}
