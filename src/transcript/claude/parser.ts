// Converts Claude Code's rows to turns.

import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { listDirectory } from "../../utils/fs.ts";
import type { FileLoader, ResultListener } from "../adapter.ts";
import {
	createTurnIdPrefix,
	extractTagContent,
	getContentTexts,
	type JsonObject,
	joinContentTexts,
	parseJson,
	toObject,
	toStringOrEmpty,
} from "../jsonl.ts";
import { parseOpenedHandoffId } from "../markers.ts";
import { readSessionFile } from "../session-file.ts";
import { nestSubagentCalls } from "../subagents.ts";
import { deriveMetadata, type ParsedSession, TurnCollector } from "../turn-collector.ts";
import type { ReplyTurn, ToolCall, Transcript, TurnMetadata } from "../types.ts";
import { type ClaudeRow, isSameReply, parseActiveBranch } from "./branch.ts";
import { type BranchSegment, prependForkOrigins } from "./forks.ts";
import { getClaudeRowHandling, getClaudeRowType } from "./row-types.ts";
import {
	extractAnswers,
	extractRejectionFeedback,
	getTaskEndStatus,
	isOpenStatus,
	parseClaudeOutcome,
	parseClaudeToolCall,
	parseTodoItems,
} from "./tools.ts";
import {
	collectVersionsWithPromptSource,
	extractCommandRequest,
	extractImages,
	extractPlanFeedback,
	extractSummary,
	extractTypedText,
	isFromUser,
	stripInjectedText,
} from "./user-rows.ts";

/** Converts the rows of one branch to turns in its constructor. */
class ClaudeParser extends TurnCollector {
	readonly #answeredCallIds = new Set<unknown>();
	readonly #versionsWithPromptSource: ReadonlySet<unknown>;

	/** `findSubagentId` returns the subagent that a call started, if it is known. */
	constructor(
		rows: readonly ClaudeRow[],
		sessionId: string,
		findSubagentId: (callId: unknown) => string | undefined,
		onResult?: ResultListener,
	) {
		super(onResult);
		this.#versionsWithPromptSource = collectVersionsWithPromptSource(rows);
		const idPrefix = createTurnIdPrefix(sessionId);
		let timestamp = 0;
		for (const [index, row] of rows.entries()) {
			timestamp = Date.parse(toStringOrEmpty(row.fields.timestamp)) || timestamp;
			this.#addRow({ id: idPrefix + row.lineNumber, timestamp }, row, rows[index - 1], rows[index + 1]);
		}
		// No result names a subagent that is still running or was interrupted.
		for (const [id, call] of this.callsById)
			if ((call.tool === "Agent" || call.tool === "Task") && !this.subagentIdsByCallId.has(id))
				this.linkSubagent(id, findSubagentId(id));
	}

	#addRow(metadata: TurnMetadata, row: ClaudeRow, previousRow?: ClaudeRow, nextRow?: ClaudeRow): void {
		const rowType = getClaudeRowType(row.fields);
		const attachment = toObject(row.fields.attachment);
		const { prompt, commandMode = "prompt", content } = attachment;
		switch (getClaudeRowHandling(rowType)) {
			case "userRow":
				this.#addUserRow(metadata, row, nextRow?.fields);
				break;
			case "reply":
				this.#addReply(metadata, row, isSameReply(row, previousRow));
				break;
			case "queuedMessage":
				this.#addMessage(metadata, prompt, (text) => commandMode === "prompt" && isFromUser(attachment, text, false));
				break;
			case "hookOutput":
				this.#addNotice(metadata, "hook", [content].flat().map(toStringOrEmpty).join("\n"));
				break;
			case "planModeStart":
				this.setMode(metadata, "plan");
				break;
			case "planModeEnd":
				this.setMode(metadata, "default");
				break;
			case "todoList": {
				// It includes the changes that subagents made. An empty one only reminds the model of the tool.
				const items = parseTodoItems(content);
				if (items.length > 0) this.replaceTodos(metadata, items);
				break;
			}
			case undefined:
				this.addUnknownRow(rowType, row.fields);
		}
	}

	/** Adds an assistant row. If `isContinuation` is true, merges it into the preceding reply. */
	#addReply(metadata: TurnMetadata, row: ClaudeRow, isContinuation: boolean): void {
		const { content, model, stop_reason } = toObject(row.fields.message);
		const text = joinContentTexts(content);
		if (row.fields.isApiErrorMessage) {
			this.turns.push({ type: "reply", ...metadata, text: "", calls: [], ending: "failed", error: text });
			return;
		}
		// Skips placeholders such as "No response requested.", which no model generated.
		if (model === "<synthetic>") return;
		const previousReply =
			isContinuation && this.turns.at(-1)?.type === "reply" ? (this.turns.pop() as ReplyTurn) : undefined;
		const calls = [...(previousReply?.calls ?? [])];
		for (const block of row.blocks) {
			if (block.type !== "tool_use" || this.callsById.has(block.id)) continue;
			const call = parseClaudeToolCall(block);
			this.callsById.set(block.id, call);
			calls.push(call);
		}
		const stopEnding = row.fields.isAbortedMidStream ? "aborted" : stop_reason === "max_tokens" ? "cutOff" : "finished";
		this.turns.push({
			type: "reply",
			id: previousReply?.id ?? metadata.id,
			timestamp: metadata.timestamp,
			text: [previousReply?.text, text].filter(Boolean).join("\n"),
			calls,
			ending: calls.length > 0 ? "calledTools" : stopEnding,
		});
	}

	/** Adds a tool result, followed by a prompt if the user typed feedback into the call's dialog. */
	#addToolResult(metadata: TurnMetadata, block: JsonObject, rowFields: JsonObject): void {
		if (this.#answeredCallIds.has(block.tool_use_id)) return;
		this.#answeredCallIds.add(block.tool_use_id);
		const call = this.callsById.get(block.tool_use_id);
		const text = joinContentTexts(block.content);
		const outcome = parseClaudeOutcome(call, block.is_error === true, text, rowFields);
		if (call?.tool === "AskUserQuestion" && !outcome.failed)
			this.addAnswers(metadata, call, extractAnswers(call, rowFields), text);
		else {
			const from = call?.tool === "ExitPlanMode" ? "tool" : undefined;
			this.addResult(metadata, call, outcome, { from, images: extractImages(block.content) });
		}
		const { backgroundTaskId, agentId, resumedAgentId } = toObject(rowFields.toolUseResult);
		if (call && backgroundTaskId) this.startJob(call, backgroundTaskId, block.tool_use_id);
		this.linkSubagent(block.tool_use_id, agentId ?? resumedAgentId);
		if (call && !outcome.failed) this.#applyToolEffect(metadata, call, rowFields);
		this.#addUserText(deriveMetadata(metadata, "u"), extractRejectionFeedback(call, outcome, rowFields));
	}

	/** Applies the effect of a successful call on the todo list, the background jobs or the mode. */
	#applyToolEffect(metadata: TurnMetadata, { tool, args }: ToolCall, rowFields: JsonObject): void {
		const result = toObject(rowFields.toolUseResult);
		const task = toObject(result.task);
		if (tool === "TodoWrite") this.replaceTodos(metadata, parseTodoItems(args.todos));
		else if (tool === "TaskCreate" || tool === "TaskUpdate") {
			const isOpen = args.status === undefined ? undefined : isOpenStatus(args.status);
			this.updateTodo(metadata, args.taskId ?? task.id, { text: toStringOrEmpty(args.subject) || undefined, isOpen });
		} else if (/^(TaskStop|KillShell|KillBash)$/.test(tool))
			this.endJob(args.task_id ?? args.shell_id, { status: "stopped" });
		else if (tool === "TaskOutput") {
			const status = getTaskEndStatus(task.status, task.exitCode);
			if (status) this.endJob(args.task_id, { status, output: toStringOrEmpty(task.output) });
		} else if (tool === "ExitPlanMode") {
			this.setMode(metadata, "default");
			// A hook or a setting can approve a plan too.
			const { source = "user" } = toObject(rowFields.permissionDecision);
			const plan = toStringOrEmpty(result.plan ?? args.plan);
			if (plan && toStringOrEmpty(source).startsWith("user")) this.addApprovedPlan(metadata, plan);
		}
	}

	#addUserRow(metadata: TurnMetadata, row: ClaudeRow, nextFields: JsonObject | undefined): void {
		const { fields } = row;
		const { content } = toObject(fields.message);
		const results = row.blocks.filter(({ type }) => type === "tool_result");
		for (const [index, block] of results.entries()) {
			this.#addToolResult(index > 0 ? deriveMetadata(metadata, `-${index}`) : metadata, block, fields);
		}
		if (results.length > 0) return;
		const text = joinContentTexts(content);
		const isPlain = !fields.promptSource && !fields.isMeta;
		const getNextText = (): string => joinContentTexts(toObject(nextFields?.message).content);
		const plan = toStringOrEmpty(fields.planContent);
		if (fields.permissionMode) this.setMode(metadata, fields.permissionMode === "plan" ? "plan" : "default");
		if (plan) {
			this.addApprovedPlan(metadata, plan);
			this.#addUserText(deriveMetadata(metadata, "u"), extractPlanFeedback(fields, plan));
		} else if (fields.isCompactSummary)
			this.turns.push({ type: "summary", ...metadata, kind: "compaction", text: extractSummary(text) });
		else if (!fields.promptSource && text.startsWith("[Request interrupted by user")) this.#addInterruption(metadata);
		else if (isPlain && text.startsWith("<bash-input>")) this.#addUserCommand(metadata, text, getNextText());
		else if (!fields.isMeta && /^<command-(name|message)>.*<\/command-/.test(text)) {
			const expansion = nextFields?.isMeta ? getNextText() : "";
			if (isFromUser(fields, "", false)) this.#addUserText(metadata, extractCommandRequest(text, expansion));
		} else
			this.#addMessage(metadata, content, (strippedText) =>
				isFromUser(fields, strippedText, this.#versionsWithPromptSource.has(fields.version)),
			);
	}

	#addInterruption(metadata: TurnMetadata): void {
		const lastTurn = this.turns.at(-1);
		if (lastTurn?.type === "reply" && lastTurn.calls.length === 0)
			this.turns.splice(-1, 1, { ...lastTurn, ending: "aborted" });
		else this.turns.push({ type: "reply", ...metadata, text: "", calls: [], ending: "aborted" });
	}

	#addUserCommand(metadata: TurnMetadata, input: string, result: string): void {
		const output = [extractTagContent(result, "bash-stdout"), extractTagContent(result, "bash-stderr")]
			.filter(Boolean)
			.join("\n");
		const command = extractTagContent(input, "bash-input") ?? "";
		this.turns.push({ type: "userCommand", ...metadata, command, output, status: "outcome unknown" });
	}

	#addUserText(metadata: TurnMetadata, text: string | undefined): void {
		if (text) this.turns.push({ type: "prompt", ...metadata, from: "user", text, images: [] });
	}

	/** Adds `content` as a prompt if `isUserText` accepts it, otherwise as a notice. */
	#addMessage(metadata: TurnMetadata, content: unknown, isUserText: (text: string) => boolean): void {
		const texts = getContentTexts(content);
		const text = stripInjectedText(texts);
		const images = extractImages(content);
		if ((text || images.length > 0) && isUserText(text)) {
			this.turns.push({
				type: "prompt",
				...metadata,
				from: parseOpenedHandoffId(text) ? "dossier" : "user",
				text,
				typedText: extractTypedText(texts),
				images,
			});
			return;
		}
		if (text.startsWith("<task-notification>")) this.#endBackgroundCommand(text);
		if (!/^<(local-command|bash)-/.test(text)) this.#addNotice(metadata, "Claude Code", texts.join("\n"));
	}

	#addNotice(metadata: TurnMetadata, source: string, text: string): void {
		if (text.trim()) this.turns.push({ type: "notice", ...metadata, source, text, images: [] });
	}

	/** Ends a background command with the status in its `<task-notification>`. */
	#endBackgroundCommand(notification: string): void {
		const exitCode = /exit code (\d+)\)?$/.exec(extractTagContent(notification, "summary") ?? "")?.[1];
		const status = getTaskEndStatus(extractTagContent(notification, "status"), exitCode);
		const jobId = extractTagContent(notification, "tool-use-id") ?? extractTagContent(notification, "task-id");
		const outputFile = extractTagContent(notification, "output-file");
		if (status) this.endJob(jobId, { status, output: outputFile && `The output is in ${outputFile}` });
	}
}

/** Returns the id of each subagent in `directory`, by the id of the call that started it. */
function readSubagentIds(directory: string): Map<unknown, string> {
	const idsByCallId = new Map<unknown, string>();
	for (const name of listDirectory(directory)) {
		const subagentId = /^agent-(.+)\.meta\.json$/.exec(name)?.[1];
		if (subagentId)
			idsByCallId.set(toObject(parseJson(readSessionFile(join(directory, name)).toString())).toolUseId, subagentId);
	}
	return idsByCallId;
}

const getFirstValue = (rows: readonly ClaudeRow[], field: string): string =>
	toStringOrEmpty(rows.find(({ fields }) => fields[field])?.fields[field]);

/** Converts the rows of one file. A subagent's calls are nested in the result that it produced. */
function parseSegment({ file, rows }: BranchSegment, loadFile: FileLoader, onResult?: ResultListener): ParsedSession {
	const subagentsDirectory = join(dirname(file), basename(file, ".jsonl"), "subagents");
	let subagentIds: Map<unknown, string> | undefined;
	const findSubagentId = (callId: unknown): string | undefined => {
		subagentIds ??= readSubagentIds(subagentsDirectory);
		return subagentIds.get(callId);
	};
	const readSubagent = (id: string): ParsedSession | undefined => {
		// Older versions store a subagent's file next to the session's.
		const directories = /^[\w-]+$/.test(id) ? [subagentsDirectory, dirname(file)] : [];
		const subagentFile = directories.map((directory) => join(directory, `agent-${id}.jsonl`)).find(existsSync);
		if (!subagentFile) return undefined;
		return new ClaudeParser(parseActiveBranch(loadFile(subagentFile), true).rows, id, findSubagentId).finish();
	};
	const session = new ClaudeParser(rows, getFirstValue(rows, "sessionId"), findSubagentId, onResult).finish();
	return { ...session, turns: nestSubagentCalls(session, readSubagent) };
}

/** Returns the directory to which the session last moved, such as a worktree that it entered, or "" if it did not. */
function findRelocatedCwd(stateByType: ReadonlyMap<unknown, JsonObject>): string {
	return toStringOrEmpty(
		stateByType.get("relocated")?.relocatedCwd ??
			toObject(stateByType.get("worktree-state")?.worktreeSession).worktreePath,
	);
}

/** Reads the active branch of a Claude Code session, including the history that a fork left in its origin. */
export function readClaudeTranscript(file: string, loadFile: FileLoader, onResult?: ResultListener): Transcript {
	const { rows, stateByType } = parseActiveBranch(loadFile(file));
	const segments = prependForkOrigins({ file, rows }, loadFile);
	const sessions = segments.map((segment) => parseSegment(segment, loadFile, onResult));
	return {
		program: "claude",
		file,
		cwd: findRelocatedCwd(stateByType) || getFirstValue(rows, "cwd"),
		startedAt: Date.parse(getFirstValue(segments[0]?.rows ?? rows, "timestamp")) || Date.now(),
		turns: sessions.flatMap(({ turns }) => turns),
		unknownRowTypes: [...new Set(sessions.flatMap(({ unknownRowTypes }) => unknownRowTypes))],
	};
}
