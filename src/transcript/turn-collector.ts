// Collects the turns of another agent's session. It implements what agents have in common, so that a reader only
// translates its format: plan mode, todo lists, answers to questions, background jobs and links to subagents.

import { collectStrings } from "../utils/text.ts";
import type { ResultListener } from "./adapter.ts";
import type { JsonObject } from "./jsonl.ts";
import { containsProse, formatRowType, type RowType } from "./row-types.ts";
import type { TodoItem, ToolCall, ToolOutcome, ToolResultTurn, Turn, TurnMetadata } from "./types.ts";

/** The contents of one session file. */
export interface ParsedSession {
	readonly turns: readonly Turn[];
	/** The calls that started or resumed each subagent. */
	readonly callsBySubagentId: ReadonlyMap<string, readonly ToolCall[]>;
	/** See `Transcript.unknownRowTypes`. */
	readonly unknownRowTypes: readonly string[];
}

/** The user's answer to one question of a tool call. */
export interface Answer {
	/** The question's text and options, in any structure. */
	readonly question: unknown;
	readonly text: string;
}

type ResultDetails = Partial<Pick<ToolResultTurn, "tool" | "from" | "question" | "images" | "nested">>;

/** Returns the metadata for a further turn from the same row. */
export function deriveMetadata({ id, timestamp }: TurnMetadata, idSuffix: string): TurnMetadata {
	return { id: id + idSuffix, timestamp };
}

/** The base class of a parser, which appends all other kinds of turn to `turns` itself. */
export class TurnCollector {
	readonly turns: Turn[] = [];
	/** The calls so far, by the id that the agent program gave them. */
	protected readonly callsById = new Map<unknown, ToolCall>();
	/** The subagent that each call started or resumed. */
	protected readonly subagentIdsByCallId = new Map<unknown, string>();
	#todosById = new Map<unknown, TodoItem>();
	readonly #jobCallsById = new Map<unknown, ToolCall>();
	readonly #jobEndsByCall = new Map<ToolCall | undefined, (startOutcome: ToolOutcome) => ToolOutcome>();
	readonly #unknownRowTypes = new Set<string>();
	readonly #onResult: ResultListener | undefined;

	constructor(onResult?: ResultListener) {
		this.#onResult = onResult;
	}

	addResult(
		{ id, timestamp }: TurnMetadata,
		call: ToolCall | undefined,
		{ failed, text, partial, shell }: ToolOutcome,
		{ tool = call?.tool ?? "", from, question, images = [], nested = [] }: ResultDetails = {},
	): void {
		const turn: ToolResultTurn = {
			type: "result",
			id,
			timestamp,
			tool,
			call,
			failed,
			text,
			partial,
			shell,
			from,
			question,
			images,
			nested,
		};
		this.turns.push(turn);
		this.#onResult?.(turn);
	}

	/** Adds one result for each answered question. Without any, adds a failed result with `resultText`. */
	addAnswers(metadata: TurnMetadata, call: ToolCall, allAnswers: readonly Answer[], resultText: string): void {
		const answers = allAnswers.filter(({ text }) => text);
		if (answers.length === 0) this.addResult(metadata, call, { failed: true, text: resultText });
		for (const [index, { question, text }] of answers.entries())
			this.addResult(
				deriveMetadata(metadata, index > 0 ? `q${index + 1}` : ""),
				call,
				{ failed: false, text },
				{ question: collectStrings(question).join(" / ") || undefined },
			);
	}

	/** Adds the agent's `plan` as a request that the user approved but did not write. */
	addApprovedPlan(metadata: TurnMetadata, plan: string): void {
		this.turns.push({ type: "prompt", ...deriveMetadata(metadata, "p"), from: "approvedPlan", text: plan, images: [] });
	}

	/** States the mode from here on. A reader calls this whenever its format states the mode, even if it is unchanged. */
	setMode(metadata: TurnMetadata, kind: "plan" | "default"): void {
		this.turns.push({ type: "mode", ...deriveMetadata(metadata, "m"), kind });
	}

	/** Replaces the whole todo list. An item needs an `id` only if `updateTodo` refers to it. */
	replaceTodos(metadata: TurnMetadata, items: readonly (TodoItem & { readonly id?: unknown })[]): void {
		this.#todosById = new Map(items.map(({ id, ...item }) => [id ?? item, item]));
		this.#addTodos(metadata);
	}

	/** Creates or changes the item `id` of the todo list. An undefined field keeps its value. */
	updateTodo(metadata: TurnMetadata, id: unknown, { text, isOpen }: Partial<TodoItem>): void {
		const item = this.#todosById.get(id) ?? { text: "", isOpen: true };
		this.#todosById.set(id, { text: text ?? item.text, isOpen: isOpen ?? item.isOpen });
		this.#addTodos(metadata);
	}

	#addTodos(metadata: TurnMetadata): void {
		const items = [...this.#todosById.values()].filter(({ text }) => text.trim());
		this.turns.push({ type: "todos", ...deriveMetadata(metadata, "t"), items });
	}

	/** Registers a shell `call` that is still running, under each id by which later rows refer to it. */
	startJob(call: ToolCall, ...jobIds: unknown[]): void {
		for (const id of jobIds) if (id !== undefined) this.#jobCallsById.set(id, call);
	}

	/** Gives a job its final `status` and, if it is known, its `output`. Only the first call for a job has an effect. */
	endJob(jobId: unknown, { status, output = "" }: { readonly status: string; readonly output?: string }): void {
		const call = this.#jobCallsById.get(jobId);
		if (!call) return;
		this.#jobEndsByCall.getOrInsert(call, ({ text }) => ({
			failed: status !== "exit 0",
			text: output || text,
			// The output from the start says that the job is running, so it is not kept.
			shell: { status, output },
		}));
	}

	linkSubagent(callId: unknown, subagentId: unknown): void {
		if (typeof subagentId === "string") this.subagentIdsByCallId.set(callId, subagentId);
	}

	/** Reports a row whose type is not in the reader's table, unless its `fields` cannot have mattered. */
	addUnknownRow(rowType: RowType, fields: JsonObject): void {
		const name = formatRowType(rowType);
		if (!this.#unknownRowTypes.has(name) && containsProse(fields)) this.#unknownRowTypes.add(name);
	}

	/** Returns the session, in which each job that has ended has its final outcome. */
	finish(): ParsedSession {
		const applyJobEnd = <Outcome extends ToolOutcome>(call: ToolCall | undefined, outcome: Outcome): Outcome => ({
			...outcome,
			...this.#jobEndsByCall.get(call)?.(outcome),
		});
		const applyJobEnds = (turn: Turn): Turn => {
			if (turn.type !== "result") return turn;
			const nested = turn.nested.map(({ call, outcome }) => ({ call, outcome: outcome && applyJobEnd(call, outcome) }));
			return { ...applyJobEnd(turn.call, turn), nested };
		};
		const callsBySubagentId = new Map<string, ToolCall[]>();
		for (const [callId, subagentId] of this.subagentIdsByCallId) {
			const call = this.callsById.get(callId);
			if (call) callsBySubagentId.getOrInsert(subagentId, []).push(call);
		}
		return {
			turns: this.#jobEndsByCall.size > 0 ? this.turns.map(applyJobEnds) : this.turns,
			callsBySubagentId,
			unknownRowTypes: [...this.#unknownRowTypes],
		};
	}
}
