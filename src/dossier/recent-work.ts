// Converts turns to the steps of the dossier's "Recent work" section, and selects the steps that fit a token budget.

import type { Redact } from "../redaction/redactor.ts";
import type { TemplateData } from "../templates/variables.ts";
import { ENTRY } from "../transcript/pi/entries.ts";
import type { RecordedMessage } from "../transcript/record-format.ts";
import { hasExecutedCalls, type ToolCall, type ToolResultTurn, type Turn } from "../transcript/types.ts";
import { collapseWhitespace } from "../utils/text.ts";
import { collapseLog, estimateListTokens, truncateMiddle } from "../utils/truncate.ts";
import { formatStepLine, formatToolArguments } from "./sections.ts";

/** One item of "Recent work": a message, a tool call or a tool result. */
export interface WorkStep {
	/** The id of the source turn. */
	readonly id: string;
	/**
	 * Selects the step's token limit, and is visible to templates.
	 * - `request`: a marker for a user message.
	 * - `remark`: the agent's text during its work, or a side task's report.
	 * - `lookup`: the result of a file read, which can be repeated.
	 * - `aside`: text that is outdated or appears elsewhere in the dossier.
	 */
	readonly kind: "request" | "remark" | "change" | "call" | "output" | "failure" | "lookup" | "aside";
	/** True for the text of the agent's reply, as opposed to a tool call or result. */
	readonly isAgentText?: true;
	readonly label: string;
	/** Not yet redacted. */
	readonly text: string;
}

/**
 * Formats tool arguments as `name: value` lines. JSON is avoided because its escapes make code hard to read. A
 * multi-line value starts on its own line, and null is shown as an empty value.
 */
function formatArguments(args: unknown): string {
	return formatToolArguments(args, (name, value) => {
		const text = String(value ?? "");
		return `${name}:${text.includes("\n") ? "\n" : " "}${text}`;
	});
}

const findShellCommand = (call: ToolCall | undefined): string | undefined =>
	call?.action.kind === "shell" ? call.action.command : undefined;

function createCallStep(
	id: string,
	{ tool, action, args }: ToolCall,
	shortenPaths: (text: string) => string,
): WorkStep {
	if (action.kind === "shell") return { id, kind: "call", label: "Ran:", text: shortenPaths(action.command) };
	if (action.kind === "read" && action.paths.length > 0)
		return { id, kind: "call", label: "Read:", text: shortenPaths(action.paths.join(", ")) };
	if (action.kind !== "change") return { id, kind: "call", label: `Called ${tool}:`, text: formatArguments(args) };
	const otherArguments = Object.entries(args).filter(([, value]) => !action.paths.some((path) => path === value));
	const label = `Called ${tool} on ${shortenPaths(action.paths.join(", "))}.`;
	return { id, kind: "change", label, text: formatArguments(Object.fromEntries(otherArguments)) };
}

/** `ranAgain` is true if the same shell command ran again later, so that this result is outdated. */
function createResultStep({ id, tool, call, failed, text, shell }: ToolResultTurn, ranAgain: boolean): WorkStep {
	const actionKind = call?.action.kind;
	// A successful exit status is omitted, because that of a pipeline proves nothing.
	const label = failed ? `Result of ${tool}, ${shell?.status ?? "failed"}:` : `Result of ${tool}:`;
	const step = { id, label, text: shell?.output ?? text };
	if (ranAgain || actionKind === "lookup" || actionKind === "handOff") return { ...step, kind: "aside" };
	if (failed) return { ...step, kind: "failure" };
	return { ...step, kind: actionKind === "change" ? "aside" : actionKind === "read" ? "lookup" : "output" };
}

/**
 * Yields the steps of `turns` lazily and newest first, so that a long session is processed only as far back as the
 * budget reaches. Paths under `cwd` are made relative.
 */
export function* iterateStepsNewestFirst(
	turns: readonly Turn[],
	userMessages: readonly RecordedMessage[],
	cwd: string,
): Generator<WorkStep> {
	const messageNumbers = new Map(userMessages.map(({ id, place }) => [id, place]));
	const shortenPaths = (text: string): string => text.replace(`cd ${cwd} && `, "").replaceAll(`${cwd}/`, "");
	const laterCommands = new Set<string | undefined>();
	for (const turn of turns.toReversed()) {
		const { id } = turn;
		const messageNumber = messageNumbers.get(id);
		if (messageNumber) yield { id, kind: "request", label: `The user's message #${messageNumber}.`, text: "" };
		else if (turn.type === "reply") {
			for (const call of hasExecutedCalls(turn) ? turn.calls.toReversed() : []) {
				if (call.action.kind === "shell") laterCommands.add(call.action.command);
				if (call.action.kind !== "handOff") yield createCallStep(id, call, shortenPaths);
			}
			const kind = turn.ending === "finished" ? "aside" : "remark";
			if (turn.text.trim()) yield { id, kind, isAgentText: true, label: "Agent:", text: turn.text };
		} else if (turn.type === "result") yield createResultStep(turn, laterCommands.has(findShellCommand(turn.call)));
		else if (turn.type === "userCommand") {
			const kind = laterCommands.has(turn.command) ? "aside" : "output";
			laterCommands.add(turn.command);
			yield { id, kind, label: `The user ran a command, ${turn.status}:`, text: `$ ${turn.command}\n${turn.output}` };
		} else if (turn.type === "notice" && turn.source === ENTRY.report) {
			yield { id, kind: "remark", label: "A side task's report, not from the user:", text: turn.text };
		} else if (turn.type === "prompt" && turn.from === "approvedPlan") {
			yield { id, kind: "request", label: "The user approved the agent's plan.", text: "" };
		} else if (turn.type === "notice" || turn.type === "summary" || turn.type === "prompt")
			yield { id, kind: "aside", label: "Not from the user:", text: turn.text };
	}
}

type StepData = TemplateData["recentWork"][number];
type TokenLimits = Readonly<Record<WorkStep["kind"], number>>;

const UNLIMITED = Number.POSITIVE_INFINITY;
/** If not all steps fit, the newest get this fraction of the budget in detail, and older ones get one line each. */
const DETAILED_STEPS_SHARE = 0.65;
/** Token limits for one tool call or result, which `selectAllSteps` tries in order. */
const OUTPUT_TOKEN_LIMITS = [UNLIMITED, 1200, 600, 300, 150];
/** Token limits for one-line steps. A kind with a limit of 0 is omitted. */
const BRIEF_LIMITS: TokenLimits = {
	request: UNLIMITED,
	remark: 90,
	change: 30,
	call: 30,
	output: 0,
	failure: 40,
	lookup: 0,
	aside: 0,
};

/** Returns the token limits for steps that are shown in detail. File reads are omitted from small budgets. */
function getDetailedLimits(tokenBudget: number): TokenLimits {
	const [largeLimit, smallLimit] = [Math.max(100, tokenBudget / 4), Math.max(60, tokenBudget / 7)];
	const lookupLimit = tokenBudget < 3000 ? 0 : tokenBudget / 20;
	return {
		...BRIEF_LIMITS,
		remark: largeLimit,
		change: largeLimit,
		call: smallLimit,
		output: smallLimit,
		failure: largeLimit,
		lookup: lookupLimit,
	};
}

/** Returns true if a one-line `step` repeats `nextStep`, or only announces it, as in "Now the tests:". */
function isRedundantLine({ kind, label, text }: StepData, nextStep: StepData | undefined): boolean {
	if (kind === "remark" && /^[^.!?。]*[:：]$/.test(text)) return true;
	return label === nextStep?.label && text === nextStep.text;
}

export const estimateStepTokens = (steps: readonly StepData[]): number => estimateListTokens(steps, formatStepLine);

/** Selects steps for any number of budgets. Each step is read and redacted on first use, and then cached. */
export class RecentWork {
	readonly #unreadSteps: Iterator<WorkStep>;
	readonly #steps: WorkStep[] = [];
	readonly #redactedSteps = new Map<WorkStep, StepData>();
	readonly #collapsedTexts = new Map<WorkStep, string>();
	readonly #redact: Redact;

	constructor(stepsNewestFirst: Iterator<WorkStep>, redact: Redact) {
		this.#unreadSteps = stepsNewestFirst;
		this.#redact = redact;
	}

	/**
	 * Returns every step of the turns in `turnIds`, oldest first, or undefined if they exceed `tokenBudget`. `turnIds`
	 * must be the newest turns. With `truncateOutputs`, everything but the agent's own text may be truncated to fit.
	 */
	selectAllSteps(turnIds: ReadonlySet<string>, tokenBudget: number, truncateOutputs: boolean): StepData[] | undefined {
		const steps: WorkStep[] = [];
		for (let step = this.#getStep(0); step && turnIds.has(step.id); step = this.#getStep(steps.length))
			steps.unshift(step);
		const applyLimit = (limit: number): StepData[] =>
			steps.map((step) =>
				limit === UNLIMITED || step.isAgentText ? this.#redactStep(step) : this.#truncateStep(step, limit, false),
			);
		for (const limit of truncateOutputs ? OUTPUT_TOKEN_LIMITS : [UNLIMITED]) {
			const selected = applyLimit(limit);
			if (estimateStepTokens(selected) <= tokenBudget) return selected;
		}
		return undefined;
	}

	/**
	 * Returns the newest steps that fit `tokenBudget`, oldest first. Omits the newest `skipCount` steps, and the agent's
	 * text in turn `lastReplyId`, which the dossier shows under "Last exchange".
	 */
	selectNewestSteps(tokenBudget: number, skipCount: number, lastReplyId: string | undefined): StepData[] {
		const takeSteps = (
			limits: TokenLimits,
			startIndex: number,
			maxTokens: number,
		): { selected: StepData[]; nextIndex: number } => {
			const selected: StepData[] = [];
			let [nextIndex, remainingTokens] = [startIndex, maxTokens];
			for (let step = this.#getStep(nextIndex); step; step = this.#getStep(++nextIndex)) {
				if (limits[step.kind] === 0 || (step.kind === "remark" && step.id === lastReplyId)) continue;
				const truncatedStep = this.#truncateStep(step, limits[step.kind], limits === BRIEF_LIMITS);
				if (limits === BRIEF_LIMITS && isRedundantLine(truncatedStep, selected[0])) continue;
				remainingTokens -= estimateStepTokens([truncatedStep]);
				if (remainingTokens < 0) break;
				selected.unshift(truncatedStep);
			}
			return { selected, nextIndex };
		};
		const detailedLimits = getDetailedLimits(tokenBudget);
		// If the whole session fits with generous limits or with the detailed limits, no step is reduced to one line.
		const attempts = [
			{
				...detailedLimits,
				remark: tokenBudget,
				change: tokenBudget,
				call: tokenBudget,
				output: tokenBudget,
				failure: tokenBudget,
			},
			detailedLimits,
		];
		let selected = attempts
			.values()
			.map((limits) => takeSteps(limits, skipCount, tokenBudget))
			.find(({ nextIndex }) => !this.#getStep(nextIndex))?.selected;
		if (!selected) {
			const detailed = takeSteps(detailedLimits, skipCount, tokenBudget * DETAILED_STEPS_SHARE);
			selected = [
				...takeSteps(BRIEF_LIMITS, detailed.nextIndex, tokenBudget - estimateStepTokens(detailed.selected)).selected,
				...detailed.selected,
			];
		}
		// Drop each marker for a user message that is not followed by any work.
		return selected.filter(({ kind }, index) => kind !== "request" || (selected[index + 1]?.kind ?? kind) !== kind);
	}

	/** Returns the step at `index`, counted from the newest. Indexes must be requested without gaps. */
	#getStep(index: number): WorkStep | undefined {
		if (index === this.#steps.length) {
			const { done, value } = this.#unreadSteps.next();
			if (!done) this.#steps.push(value);
		}
		return this.#steps[index];
	}

	#redactStep(step: WorkStep): StepData {
		return this.#redactedSteps.getOrInsertComputed(step, ({ id, kind, label, text }) => ({
			id,
			kind,
			label: collapseWhitespace(this.#redact(label)),
			text: this.#redact(text).trim(),
		}));
	}

	#truncateStep(step: WorkStep, maxTokens: number, isSingleLine: boolean): StepData {
		// An edit is unreadable on one line, so only its label with the path is shown.
		if (isSingleLine && step.kind === "change") return this.#redactStep({ ...step, text: "" });
		const redactedStep = this.#redactStep(step);
		const mayBeLog = step.kind === "output" || step.kind === "failure" || step.kind === "lookup";
		const text = this.#collapsedTexts.getOrInsertComputed(step, () =>
			mayBeLog ? collapseLog(redactedStep.text.replace(/\n\s*\n/g, "\n"), step.id) : redactedStep.text,
		);
		const truncatedText = truncateMiddle(text, maxTokens, step.id);
		return { ...redactedStep, text: isSingleLine ? collapseWhitespace(truncatedText) : truncatedText };
	}
}
