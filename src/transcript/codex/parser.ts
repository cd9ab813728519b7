// Converts Codex's rollout entries to turns. Response items are what the model received; only events identify what the
// user sent.

import type { FileLoader, ResultListener } from "../adapter.ts";
import {
	createTurnIdPrefix,
	extractTagContent,
	type JsonObject,
	joinContentTexts,
	parseJson,
	toArray,
	toObject,
	toStringOrEmpty,
} from "../jsonl.ts";
import { parseOpenedHandoffId } from "../markers.ts";
import { nestSubagentCalls } from "../subagents.ts";
import { type ParsedSession, TurnCollector } from "../turn-collector.ts";
import type { ReplyTurn, ToolCall, ToolOutcome, Transcript, TranscriptImage, TurnMetadata } from "../types.ts";
import {
	extractImages,
	extractRawText,
	findApprovedPlan,
	isInjectedMessage,
	isRelayedMessage,
	parseAsyncAnswers,
	parseUserCommand,
	resolveGoalText,
	stripSummaryPrefix,
} from "./messages.ts";
import {
	type AttachmentReader,
	createAttachmentReader,
	createRolloutFinder,
	parseRolloutEntries,
	type RolloutEntry,
	readEntriesWithBase,
} from "./rollouts.ts";
import { type CodexRowHandling, getCodexRowHandling, getCodexRowType } from "./row-types.ts";
import { listScriptCalls } from "./script.ts";
import {
	type FinishedCall,
	parseAnswers,
	parseCodexOutcome,
	parseCodexToolCall,
	parseCommandEnd,
	parseMcpCallEnd,
	parsePatchEnd,
	parsePlanSteps,
	parseScriptCommands,
	parseShellOutput,
} from "./tools.ts";

/** Converts rollout entries to turns in its constructor. */
class CodexParser extends TurnCollector {
	header: JsonObject | undefined;
	cwd = "";
	startedAt = 0;
	readonly #readAttachment: AttachmentReader;
	readonly #answeredCallIds = new Set<unknown>();
	/** The index in `turns` of each prompt, for rollbacks. */
	readonly #promptIndexes: number[] = [];
	#goal: JsonObject = {};
	/** The objectives that the model passed to `create_goal`. "" stands for one that a script computed. */
	readonly #modelObjectives = new Set<string>();
	#hasEvents = false;
	/** True if the rollout has an entry for each command that a script runs. */
	#recordsScriptCommands = false;
	/** True if the next user message is the prompt that Codex generates for its reviewer. */
	#expectsReviewPrompt = false;
	/** The images of the latest user-role item. The event that follows it contains only their paths. */
	#pendingImages: TranscriptImage[] = [];
	#lastUserMessage = { kind: "", text: "", turnCount: -1 };

	constructor(entries: Iterable<RolloutEntry>, readAttachment: AttachmentReader, onResult?: ResultListener) {
		super(onResult);
		this.#readAttachment = readAttachment;
		let [idPrefix, lineNumber, timestamp] = [createTurnIdPrefix(""), 0, 0];
		for (const entry of entries) {
			const { kind, payload } = entry;
			lineNumber++;
			if (!kind) continue;
			timestamp = Date.parse(entry.timestamp) || timestamp;
			if (kind === "session_meta") {
				this.#hasEvents ||= "cwd" in payload;
				this.#recordsScriptCommands = payload.history_mode === "paginated";
				this.header ??= payload;
				idPrefix = createTurnIdPrefix(toStringOrEmpty(this.header.id));
				this.cwd ||= toStringOrEmpty(payload.cwd);
				this.startedAt = Date.parse(toStringOrEmpty(payload.timestamp)) || timestamp;
			}
			// Skips the copy of the parent's history at the start of a subagent's file.
			else if (lineNumber <= Number(this.header?.subagent_history_start_ordinal)) continue;
			else this.#addEntry({ id: idPrefix + lineNumber, timestamp }, entry);
		}
	}

	#addEntry(metadata: TurnMetadata, entry: RolloutEntry): void {
		const rowType = getCodexRowType(entry);
		const fields = entry.payload.type === "item_completed" ? toObject(entry.payload.item) : entry.payload;
		const handling = getCodexRowHandling(rowType);
		if (handling) this.#handlers[handling]?.(metadata, fields);
		else this.addUnknownRow(rowType, fields);
	}

	/** The handlings without a function are ignored. `fields` are those of the payload, or of its completed item. */
	readonly #handlers: Partial<Record<CodexRowHandling, (metadata: TurnMetadata, fields: JsonObject) => unknown>> = {
		turnSettings: (metadata, { collaboration_mode }) =>
			this.setMode(metadata, toObject(collaboration_mode).mode === "plan" ? "plan" : "default"),
		summary: (metadata, { message }) => this.#addSummary(metadata, toStringOrEmpty(message)),
		message: (metadata, { role, content }) => {
			if (role === "assistant") this.#addReply(metadata, joinContentTexts(content));
			else if (role === "user") this.#addUserItem(metadata, joinContentTexts(content), extractImages(content));
		},
		subagentMessage: (metadata, { content }) =>
			this.turns.push({
				type: "notice",
				...metadata,
				source: "helper agent",
				text: joinContentTexts(content),
				images: [],
			}),
		call: (metadata, item) => this.#addCall(metadata, item),
		output: (metadata, item) => this.#addOutput(metadata, item),
		userMessage: (metadata, { type, kind, content, message }) => {
			if (this.#expectsReviewPrompt) this.#expectsReviewPrompt = false;
			else if ((kind ?? "plain") === "plain")
				this.#addUserMessage(metadata, toStringOrEmpty(type), joinContentTexts(content ?? message));
		},
		goal: (metadata, { goal }) => this.#addGoal(metadata, toObject(goal)),
		reviewStart: (metadata, { target }) => {
			this.#addUserMessage(metadata, "review", `/review ${toStringOrEmpty(toObject(target).instructions)}`.trim());
			this.#expectsReviewPrompt = true;
		},
		reviewEnd: () => {
			this.#expectsReviewPrompt = false;
		},
		abort: (metadata) => this.#addEnding(metadata, "aborted"),
		error: (metadata, { message }) => this.#addEnding(metadata, "failed", toStringOrEmpty(message)),
		turnEnd: (metadata, { error }) =>
			error && this.#addEnding(metadata, "failed", toStringOrEmpty(toObject(error).message)),
		rollback: (_, { num_turns }) => this.#rollBack(Number(num_turns)),
		subagentLink: (_, { id, event_id, call_id, agent_thread_id, new_thread_id, receiver_thread_ids }) =>
			this.linkSubagent(id ?? event_id ?? call_id, agent_thread_id ?? new_thread_id ?? toArray(receiver_thread_ids)[0]),
		commandEnd: (metadata, fields) => {
			this.#recordsScriptCommands = true;
			if (fields.source !== "user_shell") this.#addCallEnd(metadata, fields, parseCommandEnd(fields, this.cwd));
		},
		patchEnd: (metadata, fields) => this.#addCallEnd(metadata, fields, parsePatchEnd(fields)),
		mcpCallEnd: (metadata, fields) => this.#addCallEnd(metadata, fields, parseMcpCallEnd(fields)),
	};

	#addEnding(metadata: TurnMetadata, ending: ReplyTurn["ending"], error?: string): void {
		this.turns.push({ type: "reply", ...metadata, text: "", calls: [], ending, error });
	}

	/** Adds a goal as the user's request, unless the model set it. Codex repeats it whenever its status changes. */
	#addGoal(metadata: TurnMetadata, goal: JsonObject): void {
		const objective = toStringOrEmpty(goal.objective);
		const isRepeated = objective === this.#goal.objective && goal.createdAt === this.#goal.createdAt;
		if (!objective || isRepeated || this.#modelObjectives.has(objective)) return;
		this.#goal = goal;
		const from = this.#modelObjectives.has("") ? "unknown" : "user";
		const text = resolveGoalText(objective, this.#readAttachment);
		this.turns.push({ type: "prompt", ...metadata, from, text, images: [] });
	}

	#addUserItem(metadata: TurnMetadata, text: string, images: TranscriptImage[]): void {
		this.#pendingImages = images;
		this.cwd ||= extractTagContent(text, "cwd") ?? /^Current working directory: (.+)$/m.exec(text)?.[1] ?? "";
		if (text.startsWith("<user_shell_command>"))
			this.turns.push({ type: "userCommand", ...metadata, ...parseUserCommand(text) });
		else if (!this.#hasEvents && !isInjectedMessage(text)) this.#addUserMessage(metadata, "item", text);
	}

	#addUserMessage(metadata: TurnMetadata, kind: string, text: string): void {
		const lastMessage = this.#lastUserMessage;
		// Some versions store the same message in two event types.
		if (lastMessage.turnCount === this.turns.length && lastMessage.text === text && lastMessage.kind !== kind) return;
		if (text.startsWith("<send_user_message_question_reply>")) this.#addAsyncAnswers(metadata, text);
		else {
			const isGenerated = isRelayedMessage(text) || "subagent" in toObject(this.header?.source);
			const from = isGenerated ? "extension" : parseOpenedHandoffId(text) ? "dossier" : "user";
			const rawText = extractRawText(text);
			this.#promptIndexes.push(this.turns.length);
			const plan = from === "user" ? findApprovedPlan(rawText ?? text, this.turns, this.#readAttachment) : undefined;
			if (plan) this.addApprovedPlan(metadata, plan);
			else this.turns.push({ type: "prompt", ...metadata, from, text, rawText, images: this.#pendingImages });
		}
		this.#pendingImages = [];
		this.#lastUserMessage = { kind, text, turnCount: this.turns.length };
	}

	/** Adds the answers to asynchronous questions. The questions that `message` repeats are not user text. */
	#addAsyncAnswers(metadata: TurnMetadata, message: string): void {
		const { callId, answers } = parseAsyncAnswers(message);
		const text = answers.map((answer) => answer.text).join("\n");
		const call = this.callsById.get(callId);
		if (call) this.addAnswers(metadata, call, answers, "");
		else this.turns.push({ type: "prompt", ...metadata, from: "user", text, images: [] });
	}

	#addSummary(metadata: TurnMetadata, text: string): void {
		// Codex also stores the summary as a reply, which would be mistaken for the agent's last message to the user.
		const lastTurn = this.turns.at(-1);
		if (lastTurn?.type === "reply" && lastTurn.text && text.endsWith(lastTurn.text)) this.turns.pop();
		// A summary generated by the provider is encrypted, so `text` is empty.
		if (text) this.turns.push({ type: "summary", ...metadata, kind: "compaction", text: stripSummaryPrefix(text) });
	}

	#addReply({ id, timestamp }: TurnMetadata, text: string): void {
		this.turns.push({ type: "reply", id, timestamp, text, calls: [], ending: "finished" });
	}

	#addCall(metadata: TurnMetadata, item: JsonObject): void {
		const id = item.call_id ?? item.id;
		if (this.callsById.has(id)) return;
		const call = parseCodexToolCall(item, this.cwd);
		this.callsById.set(id, call);
		if (call.tool === "create_goal") this.#addModelObjective(call.args);
		for (const { tool, input } of listScriptCalls(call, "create_goal"))
			if (tool === "create_goal") this.#addModelObjective(input);
		const lastTurn = this.turns.at(-1);
		const isContinued = lastTurn?.type === "reply" && lastTurn.ending !== "failed" && lastTurn.ending !== "aborted";
		if (!isContinued) this.#addReply(metadata, "");
		const { id: replyId, timestamp, text: replyText, calls } = this.turns.pop() as ReplyTurn;
		const messageText = call.tool === "send_message_to_user_async" ? toStringOrEmpty(call.args.message) : "";
		const text = messageText ? [replyText, messageText].filter(Boolean).join("\n") : replyText;
		this.turns.push({ type: "reply", id: replyId, timestamp, text, calls: [...calls, call], ending: "calledTools" });
	}

	#addModelObjective(args: unknown): void {
		this.#modelObjectives.add(toStringOrEmpty(toObject(args).objective).trim());
	}

	#addOutput(metadata: TurnMetadata, { call_id, output }: JsonObject): void {
		const call = this.callsById.get(call_id);
		// An output without `call_id` is another thread's message, or context that Codex adds, such as the goal.
		if (!call_id && isRelayedMessage(joinContentTexts(output)))
			this.#addUserMessage(metadata, "output", joinContentTexts(output));
		// The output of `request_user_input_async` only confirms that the question was displayed.
		if (!call_id || this.#answeredCallIds.has(call_id) || call?.tool === "request_user_input_async") return;
		this.#answeredCallIds.add(call_id);
		const outcome = parseCodexOutcome(call, output);
		if (call?.action.kind === "ask") {
			this.addAnswers(metadata, call, parseAnswers(call, outcome.text), outcome.text);
			return;
		}
		const scriptCalls = listScriptCalls(call);
		const nested = this.#recordsScriptCommands ? [] : parseScriptCommands(scriptCalls, output, this.cwd);
		this.addResult(metadata, call, outcome, { images: extractImages(output), nested });
		for (const command of nested) this.#trackJob(command.call, command.outcome);
		if (call) this.#trackJob(call, outcome, call_id);

		const planArguments =
			call?.tool === "update_plan"
				? outcome.text === "Plan updated" && call.args
				: scriptCalls.findLast(({ tool }) => tool === "update_plan")?.input;
		const steps = planArguments && !outcome.failed ? parsePlanSteps(planArguments) : undefined;
		if (steps) this.replaceTodos(metadata, steps);
		// Only a legacy rollout has no entry that links the subagent.
		if (call?.tool === "spawn_agent") this.linkSubagent(call_id, toObject(parseJson(outcome.text)).agent_id);
	}

	/** Starts a job if `call` left its command running, or ends one if `call` polled it and got its exit code. */
	#trackJob(call: ToolCall, { text, shell }: ToolOutcome, callId?: unknown): void {
		if ((!shell || shell.status.startsWith("exit")) && call.tool !== "write_stdin") return;
		const { sessionId, exitCode, output } = parseShellOutput(text);
		if (call.action.kind === "shell" && sessionId) this.startJob(call, sessionId, callId);
		else if (exitCode && typeof call.args.session_id === "number")
			this.endJob(String(call.args.session_id), { status: `exit ${exitCode}`, output });
	}

	/** Ends the job of a known call. An unknown call was made by a script, and is added as a nested call. */
	#addCallEnd(metadata: TurnMetadata, { id, call_id }: JsonObject, finishedCall: FinishedCall): void {
		const { failed, text, shell } = finishedCall.outcome;
		if (this.callsById.has(id ?? call_id)) {
			if (shell) this.endJob(id ?? call_id, shell);
			return;
		}
		// A command can finish after the final reply. It is inserted before that reply, which determines how the turn
		// ended.
		const lastTurn = this.turns.at(-1);
		const finalReplies = lastTurn?.type === "reply" && lastTurn.calls.length === 0 ? this.turns.splice(-1) : [];
		this.addResult(metadata, undefined, { failed, text }, { tool: finishedCall.call.tool, nested: [finishedCall] });
		this.turns.push(...finalReplies);
	}

	/** Removes the last `promptCount` prompts and all turns after the first of them. */
	#rollBack(promptCount: number): void {
		if (!(promptCount > 0)) return;
		const [firstRemovedIndex = this.turns.length] = this.#promptIndexes.splice(-promptCount);
		this.turns.length = firstRemovedIndex;
	}
}

/** Reads a Codex session. A subagent's calls are nested in the result of the call that started it. */
export function readCodexTranscript(file: string, loadFile: FileLoader, onResult?: ResultListener): Transcript {
	const readAttachment = createAttachmentReader(file);
	const parser = new CodexParser(readEntriesWithBase(file, loadFile), readAttachment, onResult);
	const session = parser.finish();
	const findRollout = createRolloutFinder(file);
	const readSubagent = (threadId: string): ParsedSession | undefined => {
		const subagentFile = findRollout(threadId);
		if (!subagentFile) return undefined;
		return new CodexParser(parseRolloutEntries(loadFile(subagentFile)), readAttachment).finish();
	};
	return {
		program: "codex",
		file,
		cwd: parser.cwd,
		startedAt: parser.startedAt || Date.now(),
		turns: nestSubagentCalls(session, readSubagent),
		unknownRowTypes: session.unknownRowTypes,
	};
}
