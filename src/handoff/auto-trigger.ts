// Decides from the context size when to write notes in the background, suggest /sh or start an automatic handoff.

/** The limits of the model's context, in tokens. */
export interface ContextLimits {
	readonly contextWindow: number;
	/** The context size above which Pi compacts. */
	readonly compactionThreshold: number;
}

/** The `auto.percent` and `auto.tokens` settings. The lower threshold applies. */
export interface ThresholdSettings {
	readonly percent: number;
	readonly tokens?: number;
}

/** Keeps the handoff ahead of Pi's compaction, although our token count may differ slightly from Pi's. */
const COMPACTION_MARGIN_TOKENS = 2000;
/** The fraction of the context window by which a session must grow first, so that a low threshold cannot loop. */
const MIN_GROWTH_RATIO = 0.05;
/** Background notes start this far below the threshold: `ratio` of the context window, up to `maxTokens`. */
const NOTES_LEAD = { ratio: 0.03, maxTokens: 8000 };

/**
 * Returns the context size in tokens at which a handoff is due, minus `leadTokens`. `baselineTokens` is the size that
 * the session started with.
 */
export function calculateHandoffThreshold(
	{ contextWindow, compactionThreshold }: ContextLimits,
	{ percent, tokens = Number.POSITIVE_INFINITY }: ThresholdSettings,
	baselineTokens: number,
	leadTokens = 0,
): number {
	return Math.max(
		Math.min((contextWindow * percent) / 100, tokens, compactionThreshold - COMPACTION_MARGIN_TOKENS) - leadTokens,
		baselineTokens + Math.min(contextWindow * MIN_GROWTH_RATIO, tokens / 2),
	);
}

/** Returns true if `tokens` is so close to Pi's compaction threshold that the handoff cannot be delayed again. */
export function isNearCompaction({ contextWindow, compactionThreshold }: ContextLimits, tokens: number): boolean {
	return tokens >= compactionThreshold - COMPACTION_MARGIN_TOKENS - contextWindow * MIN_GROWTH_RATIO;
}

/** The /sh hint comes at least this fraction of the context window before Pi's compaction, or else not at all. */
const HINT_LEAD = { preferredRatio: 0.15, minRatio: 0.05 };

/** Returns true if the user should be told about /sh now. It is too late if Pi may compact after one more step. */
export function isHintDue(
	limits: ContextLimits,
	handoffThreshold: number,
	tokens: number,
	lastStepTokens: number,
): boolean {
	const getLatestTokens = (ratio: number): number => limits.compactionThreshold - limits.contextWindow * ratio;
	return (
		tokens >= Math.min(handoffThreshold, getLatestTokens(HINT_LEAD.preferredRatio)) &&
		tokens + lastStepTokens < getLatestTokens(HINT_LEAD.minRatio)
	);
}

/**
 * The notes for a compaction start `tokens` before it. That is about as much work as an agent does while they are
 * written. Each further token would stay in the context and be paid for again.
 */
const COMPACTION_LEAD = { tokens: 5000, stepMarginTokens: 1000, maxRatio: 0.15 };

/** Returns true if Pi will soon compact, or would after one more step of `lastStepTokens`. */
export function areCompactionNotesDue(
	{ contextWindow, compactionThreshold }: ContextLimits,
	tokens: number,
	lastStepTokens: number,
): boolean {
	const leadTokens = Math.max(COMPACTION_LEAD.tokens, lastStepTokens + COMPACTION_LEAD.stepMarginTokens);
	return tokens >= compactionThreshold - Math.min(leadTokens, contextWindow * COMPACTION_LEAD.maxRatio);
}

/** What notes are written in the background for: a later /sh, an automatic handoff, or Pi's automatic compaction. */
export type BackgroundPurpose = "ahead" | "automatic" | "compaction";

/**
 * The result of a background notes request. `skipped`: no request was possible at that point. `unready`: the writer
 * answered WAIT.
 */
export type BackgroundOutcome = "ready" | "skipped" | "unready" | "failed" | "cancelled";

export interface TriggerInput {
	readonly limits: ContextLimits;
	readonly settings: ThresholdSettings;
	/** The context size that the session started with. */
	readonly baselineTokens: number;
	/** The current context size. */
	readonly tokens: number;
	/** Whether the agent is in a tool loop, has just given its final reply, or is idle. */
	readonly activity: "toolLoop" | "finalReply" | "idle";
	/** The status of the background notes. */
	readonly notesStatus: "none" | "writing" | "ready" | "failed";
	/** True if the work done since the notes were started is about to exceed its share of the dossier's budget. */
	readonly isFallingBehind: boolean;
	/** True if Pi keeps running after the agent's run ends. */
	readonly hasUI: boolean;
	/** True after the writer answered WAIT. A handoff then starts only if compaction is near. */
	readonly isBackingOff: boolean;
}

/** Returns whether to start background notes, to hand off at the next tool boundary, or to do nothing (undefined). */
export function chooseTriggerAction(input: TriggerInput): "writeBackgroundNotes" | "handOff" | undefined {
	const { limits, settings, baselineTokens, tokens, activity, notesStatus, isFallingBehind, hasUI, isBackingOff } =
		input;
	const threshold = calculateHandoffThreshold(limits, settings, baselineTokens);
	if (tokens >= threshold && isNearCompaction(limits, tokens)) return "handOff";
	const leadTokens = Math.min(limits.contextWindow * NOTES_LEAD.ratio, NOTES_LEAD.maxTokens);
	if (isBackingOff || tokens < calculateHandoffThreshold(limits, settings, baselineTokens, leadTokens))
		return undefined;
	// If the notes are falling behind, the handoff waits for them. Otherwise they would go stale and be paid for twice.
	if (notesStatus === "ready" || (notesStatus === "writing" && isFallingBehind)) return "handOff";
	const isInToolLoop = activity === "toolLoop";
	if (tokens >= threshold && (notesStatus === "failed" || !(isInToolLoop || hasUI))) return "handOff";
	return notesStatus === "none" && (isInToolLoop || (activity === "idle" && tokens >= threshold))
		? "writeBackgroundNotes"
		: undefined;
}
