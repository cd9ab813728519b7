// Tracks the context size and triggers the /sh hint, background notes or an automatic handoff.

import {
	type CompactionSettings,
	calculateContextTokens,
	DEFAULT_COMPACTION_SETTINGS,
	type ExtensionContext,
	estimateTokens,
	type MessageEndEvent,
	type SessionEntry,
} from "@earendil-works/pi-coding-agent";
import {
	areCompactionNotesDue,
	type BackgroundOutcome,
	type BackgroundPurpose,
	type ContextLimits,
	calculateHandoffThreshold,
	chooseTriggerAction,
	isHintDue,
	isNearCompaction,
	type TriggerInput,
} from "../../handoff/auto-trigger.ts";
import type { HandoffState } from "../../handoff/state-machine.ts";
import { ENTRY, getEntryData } from "../../transcript/pi/entries.ts";
import type { Session, SessionSettings } from "../session.ts";

const MAX_BACKOFF_TURNS = 8;
/** The context size from which a handoff is likely. */
export const LARGE_CONTEXT_TOKENS = 40_000;

/** The state of the automatic trigger, which applies while `auto.enabled` is on. */
type AutomaticState =
	| { readonly status: "armed"; readonly notesStatus: TriggerInput["notesStatus"] }
	/**
	 * An automatic handoff was started, or its notes were cancelled. Lasts until a compaction or `backOff`, so that Pi's
	 * compaction takes over after a failure.
	 */
	| { readonly status: "suspended" }
	/** The user went back to a session that was handed off. Another handoff would fork the chain, so Pi compacts. */
	| { readonly status: "disabled" };

/** The state of the /sh hint and of the background notes for the next /sh, which apply while `auto.enabled` is off. */
type ManualState =
	| { readonly status: "hintPending" | "hintShown" }
	/** `isRefreshDue` is true if the agent finished another run during the request, so the notes may be stale. */
	| { readonly status: "writingNotes"; isRefreshDue: boolean };

const ARMED_STATE: AutomaticState = { status: "armed", notesStatus: "none" };

/** The handoff operations that the monitor uses. */
interface HandoffActions {
	/** Returns undefined until the controller is loaded. */
	getController():
		| {
				readonly phase: HandoffState["phase"];
				readonly isBusy: boolean;
				readonly isRequestingNotes: boolean;
		  }
		| undefined;
	/** Starts an automatic handoff. */
	startHandoff(): Promise<unknown>;
	/** Resolves to true if a handoff has already moved this session's work to another one. */
	wasHandedOff(): Promise<boolean>;
	/** See `NotesService.isFallingBehind`. */
	isFallingBehind(): boolean;
	/** Must not reject. */
	writeBackgroundNotes(purpose: BackgroundPurpose, onRequestSent?: () => void): Promise<BackgroundOutcome>;
}

/**
 * Updates the token count after each message and compares it with the handoff threshold. Counts incrementally, because
 * Pi's `getContextUsage()` and a `turn_end` handler would each traverse the whole session on every turn.
 */
export class ContextUsageMonitor {
	readonly #session: Session;
	readonly #settings: SessionSettings;
	readonly #actions: HandoffActions;
	#tokens = 0;
	/** The sizes of the last two steps. A step is a reply and its tool results. */
	#stepTokens = { previous: 0, current: 0 };
	/** True once the notes for the next compaction have been requested, which happens at most once. */
	#hasRequestedCompactionNotes = false;
	/** The context size that a handoff gave this session, or 0 without a handoff. Undefined until the first reply. */
	#baselineTokens: number | undefined;
	/** The model of the last reply. If the selected model is virtual, its context window may be missing or different. */
	#lastReplyModel: ExtensionContext["model"];
	/** True if the last run ended with a reply, not with an abort or an error. */
	#endedWithReply = false;
	#automaticState: AutomaticState = ARMED_STATE;
	#manualState: ManualState = { status: "hintPending" };
	#backoffCount = 0;
	/** The number of replies until the back-off ends. Counts down in every state. */
	#turnsToSkip = 0;

	constructor(session: Session, settings: SessionSettings, actions: HandoffActions) {
		this.#session = session;
		this.#settings = settings;
		this.#actions = actions;
		session.pi.on("message_end", (event) => this.#onMessage(event));
		session.pi.on("session_compact", () => {
			this.#tokens = 0;
			this.#setAutomaticState(ARMED_STATE);
			this.#hasRequestedCompactionNotes = false;
		});
		session.pi.on("session_tree", () => {
			this.#hasRequestedCompactionNotes = false;
		});
		session.pi.on("agent_settled", ({ aborted }) => {
			this.#endedWithReply &&= !aborted;
			return this.#onIdle({ isSettling: true });
		});
	}

	/** Reads the baseline from the entries of a session that has just been opened. */
	initialize(entries: readonly SessionEntry[]): void {
		const firstReply = entries.find((entry) => entry.type === "message" && entry.message.role === "assistant");
		if (firstReply) this.#disableIfHandedOff();
		if (!entries.some((entry) => getEntryData(entry, ENTRY.record))) this.#baselineTokens = 0;
		else if (firstReply?.type === "message" && firstReply.message.role === "assistant" && firstReply.message.usage) {
			this.#baselineTokens = calculateContextTokens(firstReply.message.usage);
		}
	}

	/**
	 * Delays the next attempt after the writer answered WAIT. The delay doubles, because each attempt costs a request.
	 */
	backOff(): void {
		this.#setAutomaticState(ARMED_STATE);
		this.#turnsToSkip = Math.min(2 ** this.#backoffCount++, MAX_BACKOFF_TURNS);
	}

	/** Disables the automatic trigger. Called when the user cancels the background notes. */
	suspend(): void {
		this.#setAutomaticState({ status: "suspended" });
	}

	get isLarge(): boolean {
		return this.#tokens >= LARGE_CONTEXT_TOKENS;
	}

	get isNearCompaction(): boolean {
		return isNearCompaction(this.#getLimits(), this.#tokens);
	}

	get #lastStepTokens(): number {
		return Math.max(this.#stepTokens.previous, this.#stepTokens.current);
	}

	/** Returns Pi's settings for the current model. */
	#getCompactionSettings(): CompactionSettings {
		const model = this.#lastReplyModel ?? this.#session.ctx.model;
		const { compaction } = this.#session.pi.getSettings();
		return { ...compaction, ...compaction?.modelOverrides?.[`${model?.provider}/${model?.id}`] };
	}

	#getLimits(): ContextLimits {
		const contextWindow = (this.#lastReplyModel ?? this.#session.ctx.model)?.contextWindow ?? 0;
		const { enabled, reserveTokens = DEFAULT_COMPACTION_SETTINGS.reserveTokens } = this.#getCompactionSettings();
		return { contextWindow, compactionThreshold: enabled === false ? contextWindow : contextWindow - reserveTokens };
	}

	async #onMessage({ message }: MessageEndEvent): Promise<void> {
		if (this.#actions.getController()?.isRequestingNotes) return;
		if (message.role !== "assistant") {
			const messageTokens = estimateTokens(message);
			this.#tokens += messageTokens;
			if (message.role === "toolResult") this.#stepTokens.current += messageTokens;
			return message.role === "toolResult" ? this.#checkThreshold("toolLoop") : undefined;
		}
		const { ctx } = this.#session;
		this.#endedWithReply = message.stopReason !== "error" && message.stopReason !== "aborted";
		if (!this.#endedWithReply) return;
		this.#lastReplyModel = ctx.modelRegistry.find(message.provider, message.model);
		this.#stepTokens = { previous: this.#stepTokens.current, current: estimateTokens(message) };
		const estimatedTokens = this.#tokens + this.#stepTokens.current;
		this.#tokens = calculateContextTokens(message.usage) || estimatedTokens;
		this.#baselineTokens ??= Math.max(0, this.#tokens - estimatedTokens);
		this.#turnsToSkip--;
		if (message.stopReason === "toolUse") return this.#checkThreshold("toolLoop");
		// Print mode outputs the session's last reply, which a handoff after the last turn would replace.
		if (ctx.mode !== "print") return this.#checkThreshold("finalReply");
	}

	async #onIdle({ isSettling = false } = {}): Promise<void> {
		const { isOpen, ctx } = this.#session;
		if (isOpen && this.#endedWithReply && ctx.hasUI && (isSettling || ctx.isIdle())) await this.#checkThreshold("idle");
	}

	async #checkThreshold(activity: TriggerInput["activity"]): Promise<void> {
		if (this.#actions.getController()?.isBusy) return;
		if (this.#settings.current.auto.enabled && this.#automaticState.status !== "disabled")
			return this.#checkAutomaticThreshold(activity);
		this.#checkManualThreshold(activity);
		await this.#checkCompactionThreshold(activity);
	}

	async #checkCompactionThreshold(activity: TriggerInput["activity"]): Promise<void> {
		if (this.#settings.current.compaction === "pi" || this.#hasRequestedCompactionNotes || activity === "finalReply")
			return;
		const limits = this.#getLimits();
		if (limits.contextWindow <= 0 || !areCompactionNotesDue(limits, this.#tokens, this.#lastStepTokens)) return;
		const { enabled, keepRecentTokens = DEFAULT_COMPACTION_SETTINGS.keepRecentTokens } = this.#getCompactionSettings();
		// However small the window, Pi does not compact a context that it would keep whole.
		if (
			enabled === false ||
			!areCompactionNotesDue({ ...limits, compactionThreshold: keepRecentTokens }, this.#tokens, 0)
		)
			return;
		this.#hasRequestedCompactionNotes = true;
		await waitUntilRequestSent(async (onRequestSent) => {
			const outcome = await this.#actions.writeBackgroundNotes("compaction", onRequestSent);
			if (outcome === "skipped") this.#hasRequestedCompactionNotes = false;
		});
	}

	/** Shows the hint once. Above the threshold and with `ahead`, writes notes whenever the agent becomes idle. */
	#checkManualThreshold(activity: TriggerInput["activity"]): void {
		const { auto, ahead } = this.#settings.current;
		const isHintPending = this.#manualState.status === "hintPending";
		const shouldWriteNotes = ahead && activity === "idle";
		if (!isHintPending && !shouldWriteNotes) return;
		const limits = this.#getLimits();
		if (limits.contextWindow <= 0) return;
		const threshold = calculateHandoffThreshold(limits, auto, this.#baselineTokens ?? 0);
		if (isHintPending && isHintDue(limits, threshold, this.#tokens, this.#lastStepTokens)) {
			this.#session.notifyUser(formatUsageHint(this.#tokens / limits.contextWindow, ahead));
			this.#manualState = { status: "hintShown" };
		}
		if (shouldWriteNotes && this.#tokens >= threshold && this.#actions.getController()?.phase !== "postponed")
			void this.#writeManualNotes();
	}

	async #checkAutomaticThreshold(activity: TriggerInput["activity"]): Promise<void> {
		if (this.#automaticState.status !== "armed") return;
		const limits = this.#getLimits();
		if (limits.contextWindow <= 0) return;
		const controller = this.#actions.getController();
		const action = chooseTriggerAction({
			limits,
			settings: this.#settings.current.auto,
			baselineTokens: this.#baselineTokens ?? 0,
			tokens: this.#tokens,
			activity,
			notesStatus: this.#automaticState.notesStatus,
			isFallingBehind: this.#actions.isFallingBehind(),
			hasUI: this.#session.ctx.hasUI,
			isBackingOff: controller?.phase === "postponed" || this.#turnsToSkip > 0,
		});
		if (action === "writeBackgroundNotes") {
			await waitUntilRequestSent((onRequestSent) => this.#writeAutomaticNotes(activity, onRequestSent));
		} else if (action === "handOff") {
			this.suspend();
			await this.#session.runAndReportErrors(() => this.#actions.startHandoff());
		}
	}

	/** Writes notes in the background for the next /sh. If a request is already running, marks it for a refresh. */
	async #writeManualNotes(): Promise<void> {
		if (this.#manualState.status === "writingNotes") {
			this.#manualState.isRefreshDue = true;
			return;
		}
		const state: ManualState = { status: "writingNotes", isRefreshDue: false };
		this.#manualState = state;
		const outcome = await this.#actions.writeBackgroundNotes("ahead");
		this.#manualState = { status: "hintShown" };
		if (state.isRefreshDue && outcome !== "cancelled") await this.#onIdle();
	}

	async #writeAutomaticNotes(activity: TriggerInput["activity"], onRequestSent: () => void): Promise<void> {
		this.#setNotesStatus("writing");
		const outcome = await this.#actions.writeBackgroundNotes("automatic", onRequestSent);
		if (this.#automaticState.status !== "armed") return;
		// An idle agent offers no later opportunity, so a skipped request counts as failed.
		if (outcome === "failed" || (outcome === "skipped" && activity === "idle")) this.#setNotesStatus("failed");
		else this.#setNotesStatus(outcome === "ready" ? "ready" : "none");
		if (outcome === "unready") this.backOff();
		else if (outcome !== "cancelled") await this.#onIdle();
	}

	#setNotesStatus(notesStatus: TriggerInput["notesStatus"]): void {
		this.#setAutomaticState({ status: "armed", notesStatus });
	}

	#setAutomaticState(state: AutomaticState): void {
		if (this.#automaticState.status !== "disabled") this.#automaticState = state;
	}

	/** Checks once, at the first run with `auto.enabled`, because it reads the header of each session of the project. */
	#disableIfHandedOff(): void {
		const unsubscribe = this.#session.pi.on("agent_start", async () => {
			await this.#settings.refresh();
			if (!this.#settings.current.auto.enabled) return;
			unsubscribe();
			if (await this.#actions.wasHandedOff()) this.#automaticState = { status: "disabled" };
		});
	}
}

/**
 * Resolves when `writeNotes` has sent its request or has ended. Awaiting it blocks Pi's loop, so that no tool runs
 * while the request is prepared: Pi loses a command's output if the process is busy for 100 ms as the command ends.
 */
function waitUntilRequestSent(writeNotes: (onRequestSent: () => void) => Promise<void>): Promise<void> {
	return new Promise((resolve) => void writeNotes(resolve).finally(resolve));
}

function formatUsageHint(usageRatio: number, isAheadEnabled: boolean): string {
	const line = `The context is ${Math.round(100 * usageRatio)}% full. /sh moves the work to a fresh session.`;
	return isAheadEnabled ? line : `${line} With /sh-config ahead on, it need not wait for the notes.`;
}
