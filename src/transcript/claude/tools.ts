// Classifies Claude Code's tool calls and parses their results.

import { type JsonObject, toArray, toObject, toStringOrEmpty } from "../jsonl.ts";
import { classifyMcpTool } from "../markers.ts";
import type { Answer } from "../turn-collector.ts";
import type { TodoItem, ToolAction, ToolCall, ToolOutcome } from "../types.ts";

const FILE_WRITE_TOOLS = ["Edit", "MultiEdit", "Write", "NotebookEdit"];
const FILE_READ_TOOLS = ["Read", "NotebookRead"];
/** Matches tools without side effects, and those whose effects the parser reports in another way. */
const READ_ONLY_TOOL_PATTERN =
	/^(Grep|Glob|LS|ToolSearch|Todo(Read|Write)|Task(Create|Update|Get|List|Output|Stop)|BashOutput|Kill(Shell|Bash)|EnterPlanMode)$/;
const REJECTION_PREFIX = "The user doesn't want to proceed with this tool use.";
const FEEDBACK_PATTERN = /the user said:\n([\s\S]*?)(\n\nNote: The user's next message[\s\S]*)?$/;

function classifyToolAction(tool: string, { command, file_path, notebook_path }: JsonObject): ToolAction {
	const path = toStringOrEmpty(file_path ?? notebook_path);
	if ((tool === "Bash" || tool === "PowerShell") && typeof command === "string") return { kind: "shell", command };
	if (path && FILE_WRITE_TOOLS.includes(tool)) return { kind: "change", paths: [path] };
	if (path && FILE_READ_TOOLS.includes(tool)) return { kind: "read", paths: [path] };
	if (READ_ONLY_TOOL_PATTERN.test(tool)) return { kind: "read", paths: [] };
	return { kind: tool === "AskUserQuestion" || tool === "ExitPlanMode" ? "ask" : classifyMcpTool(tool) };
}

/** Converts a `tool_use` block to a `ToolCall`. */
export function parseClaudeToolCall({ name, input }: JsonObject): ToolCall {
	const [tool, args] = [toStringOrEmpty(name), toObject(input)];
	return { tool, args, action: classifyToolAction(tool, args) };
}

/** The parser uses only these fields of `toolUseResult`. The others duplicate whole files, up to half of a session. */
const USED_RESULT_FIELDS = new Set([
	"interrupted",
	"backgroundTaskId",
	"returnCodeInterpretation",
	"answers",
	"annotations",
	"agentId",
	"resumedAgentId",
	"plan",
	"task",
]);

export function pickToolUseResultFields(toolUseResult: unknown): JsonObject {
	return Object.fromEntries(Object.entries(toObject(toolUseResult)).filter(([name]) => USED_RESULT_FIELDS.has(name)));
}

function getShellStatus(failed: boolean, text: string, rowFields: JsonObject): string {
	const { interrupted, backgroundTaskId, returnCodeInterpretation } = toObject(rowFields.toolUseResult);
	if (failed && /^(Exit code \d+\n)?Command timed out/.test(text)) return "timed out";
	if (interrupted || rowFields.toolCallEnded === "stopped_during_run") return "aborted";
	if (backgroundTaskId) return "still running";
	// Claude Code reports exit code 1 of grep, diff and test as a success with a `returnCodeInterpretation`.
	if (!failed) return returnCodeInterpretation ? "exit 1" : "exit 0";
	const exitCode = /^Exit code (\d+)/.exec(text)?.[1];
	return exitCode ? `exit ${exitCode}` : "failed or was blocked";
}

/**
 * Returns the user's answers and notes in the order of the questions. The result text is not used, because it wraps
 * them in a sentence that would be attributed to the user.
 */
export function extractAnswers({ args }: ToolCall, rowFields: JsonObject): Answer[] {
	const { answers, annotations } = toObject(rowFields.toolUseResult);
	const optionsByQuestion = new Map(
		toArray(args.questions)
			.map(toObject)
			.map(({ question, options }) => [toStringOrEmpty(question), options]),
	);
	const questions = new Set([...optionsByQuestion.keys(), ...Object.keys(toObject(answers))]);
	return Array.from(questions, (question) => {
		const texts = [toObject(answers)[question], toObject(toObject(annotations)[question]).notes].flat();
		return {
			question: [question, optionsByQuestion.get(question)],
			text: texts.map(toStringOrEmpty).filter(Boolean).join("\n"),
		};
	});
}

/** Returns the outcome of `call`. */
export function parseClaudeOutcome(
	call: ToolCall | undefined,
	failed: boolean,
	text: string,
	rowFields: JsonObject,
): ToolOutcome {
	if (call?.action.kind !== "shell") return { failed, text };
	const output = failed
		? text.replace(/^Exit code \d+\n?/, "")
		: text.replace(/^\(\w+ completed with no output\)$/, "");
	return { failed, text, shell: { status: getShellStatus(failed, text, rowFields), output } };
}

/**
 * Returns the text that the user typed when rejecting a call, or "". Older versions store it only in the result text,
 * which is trusted only for built-in tools because an MCP server could forge it.
 */
export function extractRejectionFeedback(
	call: ToolCall | undefined,
	{ failed, text }: ToolOutcome,
	rowFields: JsonObject,
): string {
	if (typeof rowFields.userFeedback === "string") return rowFields.userFeedback;
	const isBuiltIn = call !== undefined && !call.tool.startsWith("mcp__");
	return (failed && isBuiltIn && text.startsWith(REJECTION_PREFIX) && FEEDBACK_PATTERN.exec(text)?.[1]) || "";
}

/** Returns true if an item with this `status` is neither completed nor deleted. */
export const isOpenStatus = (status: unknown): boolean => status === "pending" || status === "in_progress";

/** Parses the items of `TodoWrite`, or of a reminder that lists the todos or the tasks. */
export function parseTodoItems(items: unknown): (TodoItem & { id: unknown })[] {
	return toArray(items).map((item) => {
		const { id, content, subject, status } = toObject(item);
		return { id, text: toStringOrEmpty(content ?? subject), isOpen: isOpenStatus(status) };
	});
}

/** Returns the shell status of a background task, or undefined if it is still running. */
export function getTaskEndStatus(taskStatus: unknown, exitCode: unknown): string | undefined {
	if (taskStatus === "killed" || taskStatus === "stopped") return "stopped";
	if (taskStatus !== "completed" && taskStatus !== "failed") return undefined;
	return typeof exitCode === "number" || typeof exitCode === "string" ? `exit ${exitCode}` : "aborted";
}
