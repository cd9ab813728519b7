// Selects the commands that the record retains, and masks and truncates them and their output.

import type { Redact } from "../redaction/redactor.ts";
import type { CommandRun } from "../transcript/record-format.ts";
import { formatCount, sumBy, takeHead, takeTail } from "../utils/text.ts";
import { createRelevanceScorer, formatCutMarker, selectWithinBudget, truncateMiddle } from "../utils/truncate.ts";
import {
	analyzeShellCommand,
	getCommandShape,
	getMainSteps,
	hasSideEffect,
	isRoutineCommand,
	runsInlineScript,
} from "./shell-analysis.ts";
import { isLikelyReadOnlyTool } from "./tool-activity.ts";

const MAX_COMMANDS = 40;
const MAX_COMMAND_TOKENS = 60;
/**
 * The number of output characters that are masked before truncation. Large enough to include the header of a private
 * key whose end is in the excerpt.
 */
const REDACTION_WINDOW_LENGTH = 12_000;
const MAX_OUTPUT_LENGTH = 200;
const MAX_HEREDOC_LENGTH = 80;

/** The number of failures that rank above other commands. Older ones are mostly abandoned attempts. */
const MAX_PRIORITY_FAILURES = 6;
/** The lowest rank of a side effect, a failure that still stands, or the last run. */
export const PRIORITY_COMMAND_RANK = 2;

const isSideEffect = ({ tool, command }: CommandRun): boolean => !tool && hasSideEffect(command);
const isFailure = (run: CommandRun): boolean =>
	run.tool
		? run.outcome === "failed"
		: !["exit 0", "aborted", "stopped", "outcome not recorded"].includes(run.outcome) &&
			!run.ranAgain &&
			!isRoutineCommand(run) &&
			!runsInlineScript(run.command);

/**
 * Returns a ranking function for command retention. From highest to lowest: the last run and runs with an unknown
 * outcome, side effects, the newest failures, other commands by their relevance to `goal`, and routine commands.
 */
export function createCommandRanker(commands: readonly CommandRun[], goal: string): (run: CommandRun) => number {
	const scoreRelevance = createRelevanceScorer(goal);
	const lastRunByTool = new Map(commands.map((run) => [run.tool, run]));
	const failures = new Set(commands.toReversed().values().filter(isFailure).take(MAX_PRIORITY_FAILURES));
	return (run) => {
		if (run === commands.at(-1) || run.outcome === "outcome unknown") return 3;
		if (isSideEffect(run)) return 2.6;
		if (failures.has(run)) return 2.3;
		if (!run.tool) return isRoutineCommand(run) ? 0 : 1 + 0.9 * scoreRelevance(run.command);
		if (isLikelyReadOnlyTool(run.tool)) return 0.5 + scoreRelevance(run.command);
		// This run is the only evidence of an unknown tool's effects, and repeating the call could be harmful.
		return lastRunByTool.get(run.tool) === run ? PRIORITY_COMMAND_RANK : 1 + 0.9 * scoreRelevance(run.command);
	};
}

const MIN_FOLDED_RUNS = 5;

/** Replaces each group of nearly identical, successful commands with the last of them. */
function foldSimilarRuns(commands: readonly CommandRun[]): CommandRun[] {
	const foldableRuns = commands.filter((run) => !run.tool && run.outcome === "exit 0" && !isSideEffect(run));
	const groups = Map.groupBy(foldableRuns, ({ command }) => getCommandShape(command));
	const replacements = new Map<CommandRun, CommandRun[]>();
	for (const group of groups.values()) {
		const runCount = sumBy(group, ({ similarCount = 0 }) => similarCount + 1);
		if (runCount < MIN_FOLDED_RUNS) continue;
		for (const run of group)
			replacements.set(run, run === group.at(-1) ? [{ ...run, similarCount: runCount - 1 }] : []);
	}
	return commands.flatMap((run) => replacements.get(run) ?? run);
}

/**
 * Removes a run if the latest later run of each of its main steps passed. A piped run, whose exit code proves nothing,
 * is removed if its steps ran again with any outcome. Other runs with a repeated step are marked `ranAgain`.
 */
function removeSupersededRuns(commands: readonly CommandRun[]): CommandRun[] {
	const lastRunPassedByKey = new Map<string, boolean>();
	const retainedRuns: CommandRun[] = [];
	for (const run of commands.toReversed()) {
		const steps = run.tool ? [] : getMainSteps(run.command);
		const laterResults = steps.map(({ key }) => lastRunPassedByKey.get(key));
		const ranAgain = laterResults.some((passed) => passed !== undefined);
		const isSuperseded = ranAgain && laterResults.every((passed) => (run.piped ? passed !== undefined : passed));
		if (!isSuperseded) retainedRuns.push(ranAgain ? { ...run, ranAgain } : run);
		for (const { key, isCoveredByExitCode } of steps)
			lastRunPassedByKey.getOrInsert(key, isCoveredByExitCode && run.outcome === "exit 0");
	}
	return retainedRuns.reverse();
}

/**
 * Returns the end of `output` without duplicate lines. Includes the first error line, because tools often print
 * boilerplate after it.
 */
function summarizeOutputTail(output: string): string {
	const lines = [...new Set(output.split("\n").map((line) => line.trim()))].filter(Boolean);
	const errorLine = takeHead(
		lines.find((line) => /\b(error|fail(ed)?|panic(ked)?)\b/i.test(line) && !/\b0 fail/.test(line)) ?? "",
		MAX_OUTPUT_LENGTH * 0.6,
	);
	const outputTail = takeTail(lines.join("\n"), MAX_OUTPUT_LENGTH);
	return outputTail.includes(errorLine)
		? `…${outputTail}`
		: `…${errorLine} … ${takeTail(outputTail, MAX_OUTPUT_LENGTH - errorLine.length)}`;
}

/** Returns a masked excerpt of about `MAX_OUTPUT_LENGTH` characters. An existing excerpt is not truncated again. */
function truncateOutput({ output, tool, partial }: CommandRun, redact: Redact): string {
	// A tool usually identifies what it created at the start of its result, and partial output has no end.
	const keepsStart = tool !== undefined || partial;
	const redactedOutput = redact(
		keepsStart ? takeHead(output, REDACTION_WINDOW_LENGTH) : takeTail(output, REDACTION_WINDOW_LENGTH),
	).trim();
	const wasTruncated = redactedOutput.length <= MAX_OUTPUT_LENGTH + 10 && /^…|…$/.test(redactedOutput);
	if (redactedOutput.length <= MAX_OUTPUT_LENGTH || wasTruncated) return redactedOutput;
	return keepsStart
		? `${takeHead(redactedOutput.replace(/\s*\n\s*/g, "\n"), MAX_OUTPUT_LENGTH)}…`
		: summarizeOutputTail(redactedOutput);
}

/**
 * Masks a command and truncates it to `MAX_COMMAND_TOKENS`. Long heredoc bodies are removed first, to preserve the
 * surrounding commands. A command that already has a cut marker is only masked.
 */
export function truncateCommand(
	{ id, command, tool }: Pick<CommandRun, "id" | "command" | "tool">,
	redact: Redact,
): string {
	let text: string = redact(command);
	if (text.includes(formatCutMarker(id).slice(1))) return text;
	for (const { pos, end } of tool ? [] : analyzeShellCommand(text).heredocs.toSorted((a, b) => b.pos - a.pos)) {
		if (end - pos <= MAX_HEREDOC_LENGTH) continue;
		const lineCountLabel = formatCount(text.slice(pos, end).trimEnd().split("\n").length, "line");
		text = `${text.slice(0, pos)}${formatCutMarker(id, lineCountLabel)}\n${text.slice(end)}`;
	}
	return truncateMiddle(text, MAX_COMMAND_TOKENS, id);
}

/**
 * Returns up to `MAX_COMMANDS` runs, masked and truncated. Output is omitted if the exit code proves that every step
 * succeeded, except for the last run and for a side effect, whose output may identify what it created.
 */
export function limitCommands(commands: readonly CommandRun[], goal: string, redact: Redact): CommandRun[] {
	const currentRuns = foldSimilarRuns(removeSupersededRuns(commands));
	const retainedRuns = selectWithinBudget(currentRuns, MAX_COMMANDS, () => 1, createCommandRanker(currentRuns, goal));
	return retainedRuns.map((run) => {
		const command = truncateCommand(run, redact);
		const passed =
			run.outcome === "exit 0" &&
			!run.piped &&
			analyzeShellCommand(run.command).steps.every(({ isCoveredByExitCode }) => isCoveredByExitCode);
		return {
			...run,
			command,
			output: passed && run !== retainedRuns.at(-1) && !isSideEffect(run) ? "" : truncateOutput(run, redact),
		};
	});
}
