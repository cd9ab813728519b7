// The agent-independent model of a session, which every parser produces. These types are never serialized, but
// `mapTexts` identifies their non-text fields by name: update `NON_TEXT_KEYS` when renaming one.

import type { GitBaseline } from "../git/baseline.ts";
import type { DroppedQuote, NoteChange, StoredDeletion, StoredRecord } from "./record-format.ts";

/** Each other adapter adds its program here, and the compiler then requires its entry in `AGENT_ADAPTERS`. */
export interface AgentPrograms {
	readonly pi: true;
}

/** A supported coding agent, identified by the name of its executable. */
export type AgentProgram = keyof AgentPrograms;

export interface TranscriptImage {
	readonly mimeType: string;
	/** Base64-encoded image data. */
	readonly data: string;
}

/** Converts images to the content blocks that Pi's messages and MCP's results have in common. */
export function toImageBlocks(images: readonly TranscriptImage[]): (TranscriptImage & { type: "image" })[] {
	return images.map(({ data, mimeType }) => ({ type: "image", data, mimeType }));
}

/** The text that replaces content that another extension removed from the model's context. */
export const WITHHELD_MARKER = "[left out of the context by an extension]";

/** Fields common to all turns. */
export interface TurnMetadata {
	/** Unique within the session file and stable across reads. The tool's `read` action accepts it. */
	readonly id: string;
	/** Milliseconds since the epoch. */
	readonly timestamp: number;
	/**
	 * Set if another extension removed this turn from a model request: true, or the fingerprints of the removed phrases.
	 */
	readonly withheld?: true | readonly string[];
}

/** A message sent to the model with the user role. */
export interface PromptTurn extends TurnMetadata {
	readonly type: "prompt";
	/**
	 * The author of the prompt.
	 * - `user`: observed as user input, or marked as such by the agent program.
	 * - `extension`: observed as sent by other code.
	 * - `dossier`: written by this package.
	 * - `approvedPlan`: the agent wrote it as a plan, and the user approved it.
	 * - `unknown`: no evidence of the author.
	 */
	readonly from: "user" | "extension" | "dossier" | "approvedPlan" | "unknown";
	/** The text as sent to the model. */
	readonly text: string;
	/** The user's original input, if a skill, a prompt template or an extension expanded it into `text`. */
	readonly rawText?: string;
	/** The segments that were typed. Set only if the rest of the prompt is known to be pasted. */
	readonly typedText?: readonly string[];
	/** The file of the skill or prompt template that the prompt invoked. */
	readonly path?: string;
	readonly skill?: { readonly name: string; readonly body: string };
	readonly images: readonly TranscriptImage[];
	/** The journal id of the held prompt or dossier that this prompt delivered. */
	readonly journalId?: string;
}

/** The effect of a tool call. Each parser classifies its agent's known tools; unknown tools are `other`. */
export type ToolAction =
	| { readonly kind: "shell"; readonly command: string }
	| { readonly kind: "read" | "change"; readonly paths: readonly string[] }
	/** Asks the user a question. */
	| { readonly kind: "ask" }
	/** A call to this package's tools: a history query (`lookup`) or the start of a handoff (`handOff`). */
	| { readonly kind: "lookup" | "handOff" }
	| { readonly kind: "other" };

/** A tool call. Calls are matched to their results by object identity. */
export interface ToolCall {
	readonly tool: string;
	readonly args: Readonly<Record<string, unknown>>;
	readonly action: ToolAction;
	/** True if the agent program did not store the arguments. */
	readonly hasUnknownArgs?: boolean;
}

/** An assistant message. */
export interface ReplyTurn extends TurnMetadata {
	readonly type: "reply";
	/** The reply's text, excluding thinking blocks. */
	readonly text: string;
	readonly calls: readonly ToolCall[];
	/** Why the reply ended. Its `calls` were executed only after `finished` or `calledTools`. */
	readonly ending: "finished" | "calledTools" | "failed" | "aborted" | "cutOff" | "deferred";
	/** The provider's error message. */
	readonly error?: string;
}

/** The status and output of a tool call. */
export interface ToolOutcome {
	readonly failed: boolean;
	/** The complete result text that the model received. */
	readonly text: string;
	/** True if the agent program stored only the beginning of the result. */
	readonly partial?: boolean;
	/** Set for shell commands. `status` is e.g. "exit 1" or "timed out"; `output` is `text` without the status line. */
	readonly shell?: { readonly status: string; readonly output: string };
}

/** A call that a script or a subagent made. */
export interface NestedCall {
	readonly call: ToolCall;
	/** Undefined if the call never finished. */
	readonly outcome?: ToolOutcome;
	/** Set for a subagent's call, which can be older or newer than the turns around its result. */
	readonly timestamp?: number;
}

/** The result of a tool call. */
export interface ToolResultTurn extends TurnMetadata, ToolOutcome {
	readonly type: "result";
	readonly tool: string;
	/**
	 * The author of `text`: `user` if the user was observed answering a dialog. If unset, the result of an `ask` call is
	 * attributed to the user.
	 */
	readonly from?: "user" | "unknown" | "tool";
	/** The same object as in the `calls` of its reply. Undefined if that reply is missing. */
	readonly call: ToolCall | undefined;
	readonly images: readonly TranscriptImage[];
	/** True if the tool asked to end the run without another reply, e.g. after showing the user a choice. */
	readonly endsRun?: boolean;
	/** The question that `text` answers. A call with several questions has one result for each. */
	readonly question?: string;
	/** Calls made by the tool itself. */
	readonly nested: readonly NestedCall[];
}

/** A shell command that the user ran and whose output was sent to the model. */
interface UserCommandTurn extends TurnMetadata {
	readonly type: "userCommand";
	readonly command: string;
	readonly status: string;
	readonly output: string;
}

/** Text injected into the context by the agent program, a hook or an extension. Never attributed to the user. */
export interface NoticeTurn extends TurnMetadata {
	readonly type: "notice";
	/** The message type, as named by the extension or the agent program. */
	readonly source: string;
	readonly text: string;
	/** For the report of a side task, its changes to the numbered notes. */
	readonly noteChanges?: readonly NoteChange[];
	readonly images: readonly TranscriptImage[];
}

/** A summary that replaces compacted turns or an abandoned branch in the context. */
interface SummaryTurn extends TurnMetadata {
	readonly type: "summary";
	readonly kind: "compaction" | "branch";
	readonly text: string;
	/** The first of the turns before a compaction that the summary does not cover, because they stayed in the context. */
	readonly firstKeptId?: string;
	/** Set if the summary is a dossier. The record then covers all preceding turns. */
	readonly record?: StoredRecord;
}

/** State that this extension stored in the session (see `ENTRY`). Never sent to a model. */
type InternalTurn = TurnMetadata &
	(
		| { readonly type: "record"; readonly record: StoredRecord }
		/** Cached notes. `lastTurnId` is the last turn that the writer saw. */
		| { readonly type: "notes"; readonly sections: Readonly<Record<string, string>>; readonly lastTurnId: string }
		/** The user set the text of a numbered note, or retired it. */
		| { readonly type: "noteEdit"; readonly noteId: string; readonly text?: string }
		| { readonly type: "start"; readonly baseline: GitBaseline }
		| { readonly type: "deletion"; readonly deletion: StoredDeletion }
		| { readonly type: "pinned"; readonly text: string; readonly messageNumber: number; readonly replaces?: string }
		/** The user confirmed `quote` as their own statement. */
		| { readonly type: "confirmed"; readonly quote: Omit<DroppedQuote, "reason"> }
		| { readonly type: "unpinned"; readonly text: string; readonly messageNumber: number }
	);

/** An item of the todo list that an agent keeps for itself. */
export interface TodoItem {
	readonly text: string;
	readonly isOpen: boolean;
}

/** The state of an agent program from this turn on. Never sent to a model. */
type AgentStateTurn = TurnMetadata &
	/** In `plan` mode, the agent may not edit files. */
	(
		| { readonly type: "mode"; readonly kind: "plan" | "default" }
		/** The whole todo list. */
		| { readonly type: "todos"; readonly items: readonly TodoItem[] }
	);

/** One event in a session. */
export type Turn =
	PromptTurn | ReplyTurn | ToolResultTurn | UserCommandTurn | NoticeTurn | SummaryTurn | InternalTurn | AgentStateTurn;

/** The active branch of a session. */
export interface Transcript {
	readonly program: AgentProgram;
	/** Undefined if the session is not persisted. */
	readonly file: string | undefined;
	readonly cwd: string;
	/** Milliseconds since the epoch. */
	readonly startedAt: number;
	readonly turns: readonly Turn[];
	/** The row types that the reader does not know, and whose rows contain text. Such rows produce no turns. */
	readonly unknownRowTypes?: readonly string[];
}

const MODEL_VISIBLE_TURN_TYPES: readonly Turn["type"][] = [
	"prompt",
	"reply",
	"result",
	"userCommand",
	"notice",
	"summary",
];

/** Returns true if the turn is state that no model sees. */
export function isInternalTurn({ type }: Turn): boolean {
	return !MODEL_VISIBLE_TURN_TYPES.includes(type);
}

/** Returns true if the reply ended normally, so that any tool calls in it were executed. */
export function hasExecutedCalls({ ending }: ReplyTurn): boolean {
	return ending === "finished" || ending === "calledTools";
}

/** Returns the record that `turn` stores from an earlier session or a `/compact handoff:`, if any. */
export function getStoredRecord(turn: Turn): StoredRecord | undefined {
	return turn.type === "record" || turn.type === "summary" ? turn.record : undefined;
}

/** Returns a turn that stands for the session that wrote `record`. */
export function createRecordTurn(record: StoredRecord): Turn {
	return { type: "record", id: "record", timestamp: Number.NaN, record };
}

/** Returns the text that the user is known to have entered in `turn`, if any. */
export function getTypedText(turn: Turn): string | undefined {
	if (turn.type === "prompt") return turn.from === "user" ? (turn.rawText ?? turn.text) : undefined;
	return turn.type === "pinned" || turn.type === "noteEdit" ? turn.text : undefined;
}
