// Records facts about tool calls that Pi does not store: whether a result is the user's answer, and whether it ended
// the run.

import type { ExtensionAPI, ExtensionContext, TurnEndEvent } from "@earendil-works/pi-coding-agent";
import type { ObservedDialog } from "../../transcript/pi/annotations.ts";
import { type AnswerData, ENTRY, getEntryData, type StopData } from "../../transcript/pi/entries.ts";
import { importModule } from "../../utils/lazy-import.ts";

interface RunningCall {
	readonly args: Readonly<Record<string, unknown>>;
	dialog?: ObservedDialog;
}

/** Pi's built-in tools never prompt the user. A dialog during one of them belongs to another extension's guard. */
const NON_INTERACTIVE_TOOLS = new Set(["bash", "powershell", "read", "edit", "write", "grep", "find", "ls"]);

/** Records which tool results are the user's answers. Pi reports that a dialog was shown, but not for which call. */
export function trackUserAnswers(pi: ExtensionAPI): void {
	const runningCalls = new Map<string, RunningCall>();
	pi.on("tool_execution_start", ({ toolCallId, toolName, args }) => {
		if (!NON_INTERACTIVE_TOOLS.has(toolName)) runningCalls.set(toolCallId, { args: args ?? {} });
	});
	pi.on("ui_prompt_end", ({ kind, title }) => {
		const dialog = { kind, title, isOnlyRunningCall: runningCalls.size === 1, justClosed: true };
		for (const call of runningCalls.values()) call.dialog = dialog;
		setImmediate(() => {
			dialog.justClosed = false;
		});
	});
	pi.on("tool_execution_end", async ({ toolCallId, toolName }) => {
		const call = runningCalls.get(toolCallId);
		if (!call) return;
		runningCalls.delete(toolCallId);
		// Copied because `justClosed` may be reset during the import.
		const dialog = call.dialog && { ...call.dialog };
		const { inferResultSender } = await importModule(() => import("../../transcript/pi/annotations.ts"));
		const sender = inferResultSender(toolName, call.args, dialog);
		if (sender) pi.appendEntry<AnswerData>(ENTRY.answer, { version: 1, call: toolCallId, from: sender });
	});
}

/** Records the tool calls that end the run. Without that entry, the session would appear to be interrupted mid-task. */
export function trackTerminatingCalls(pi: ExtensionAPI): void {
	pi.on("tool_execution_end", ({ toolCallId, parentToolCallId, result }) => {
		if (result?.terminate !== true || parentToolCallId) return;
		pi.appendEntry(ENTRY.stop, { version: 1, call: toolCallId } satisfies StopData);
	});
}

/** Returns true if every call in the batch asked to end the run. */
export function isTerminatingBatch({ toolResults }: TurnEndEvent, ctx: ExtensionContext): boolean {
	const entries = ctx.sessionManager.getEntries();
	const replyIndex = entries.findLastIndex((entry) => entry.type === "message" && entry.message.role === "assistant");
	const terminatingCallIds = entries.slice(replyIndex).map((entry) => getEntryData<StopData>(entry, ENTRY.stop)?.call);
	return toolResults.every(({ toolCallId }) => terminatingCallIds.includes(toolCallId));
}
