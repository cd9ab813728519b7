// The stored format of the record. Every key and string value in these types is written to session files and the shelf,
// and most are template variables. Renaming one compiles, but breaks stored data and templates.

import type { GitBaseline } from "../git/baseline.ts";

/** A user message in the record. */
export interface RecordedMessage {
	/** The id that the tool's `read` action accepts: the turn id, or `goal-N` or `added-N` with the message number N. */
	readonly id: string;
	/** The message number: the 1-based position among the user's messages in the whole chain. */
	readonly place: number;
	/**
	 * How the message was entered.
	 * - `typed`: as a prompt.
	 * - `goal`: as the goal of a handoff.
	 * - `answer`: through a question tool.
	 * - `added`: by editing a dossier under review, or by confirming a quote.
	 * - `pinned`: as a rule, with `/sh-rules`.
	 * - `unknown`: the author is unconfirmed, e.g. because the message predates the extension's installation or was
	 *   rewritten by another extension.
	 */
	readonly kind: "typed" | "goal" | "answer" | "added" | "pinned" | "unknown";
	/** The text of the message. */
	readonly text: string;
	/** The agent's reply or the tool's question that this message answers. Set for short messages and tool answers. */
	readonly after?: { readonly id: string; readonly text: string };
	/** The plan or the offer in the agent's preceding reply. Stored only while the message belongs to the active task. */
	readonly proposal?: { readonly id: string; readonly text: string };
	/** Set if the message arrived while the agent was working on an earlier one. */
	readonly steers?: true;
	/** The time of the message, in milliseconds since the epoch. Unset in records from before release 0.3.0. */
	readonly at?: number;
	/** The file of the skill or prompt template that `text` invokes. */
	readonly path?: string;
	/** The number of attached images. */
	readonly images?: number;
	/** The segments of `text` that were typed. Set only if the rest is known to be pasted. */
	readonly byHand?: readonly string[];
	/** Set for the result of a question tool: true if the user was observed answering a dialog. */
	readonly dialog?: boolean;
	/** Set if `text` is a model's sentence to which the user added words. Such a message grants no permission. */
	readonly reworded?: true;
	/** Set if the message was sent to another agent program. Such a message grants no permission. */
	readonly elsewhere?: true;
}

/** A verified quote from a user message, expanded to whole sentences. */
export interface Quote
	extends Pick<
		RecordedMessage,
		"id" | "place" | "kind" | "text" | "at" | "after" | "dialog" | "reworded" | "elsewhere"
	> {
	/** True if the quote was found in pasted material. */
	readonly pasted?: boolean;
}

/** A pinned rule. */
export interface Rule extends Quote {
	/** Amendments: the user's later statements about the rule, oldest first. */
	readonly later?: readonly Quote[];
	/** The writer's short explanation of a quote that is unclear by itself. It is never attributed to the user. */
	readonly reading?: string;
}

/** A permission that the user gave, with the question that it answered. */
export type Permission = Pick<Quote, "text" | "after">;

/** A rule or a permission that a dossier does not carry. */
export interface DroppedQuote extends Permission {
	readonly kind: "rule" | "permission";
	readonly reason: string;
}

/** What a dossier dropped. */
export interface Omissions {
	readonly quotes: readonly DroppedQuote[];
	/** Each masked value, as its marker with the words before it. */
	readonly maskedValues: readonly string[];
	/** The numbers of the user's messages whose middle was cut. */
	readonly cutMessageNumbers: readonly number[];
	readonly omittedMessageCount: number;
	readonly omittedNoteCount: number;
}

/** The text that the user deleted in one dossier edit, as fingerprints. Never sent to another machine. */
export interface StoredDeletion {
	/**
	 * The time of the edit, in milliseconds since the epoch. It identifies the deletion, and is not used for ordering.
	 */
	readonly at: number;
	/** Fingerprints of the deleted phrases, from `fingerprintPhrases`. */
	readonly phrases: readonly string[];
	/**
	 * The `phrases` that the user cut from within a line or from their own message. Only the user can restore them. The
	 * others were whole lines, probably deleted to save space, and a later tool call that repeats one restores it too.
	 */
	readonly hidden?: readonly string[];
	/** The `phrases` that have recurred since, and so are no longer removed from new text. Set only in a record. */
	readonly restored?: readonly string[];
	/** Fingerprints of deleted values that look like passwords, in the format of `StoredRecord.secrets`. */
	readonly secrets?: readonly string[];
}

/** A file that was read or changed during the work. */
export interface FileUse {
	/** Relative to the working directory, or absolute if outside it. */
	readonly path: string;
	/** True if the file was written or deleted; false if it was only read or named. */
	readonly changed: boolean;
	/**
	 * The evidence for this entry, if no tool call is known to have read or written the file.
	 * - `tool`: the arguments of an unknown tool named it.
	 * - `git`: git reports the change.
	 * - `others`: git reports the change, and it was made while the agent was idle.
	 */
	readonly source?: "tool" | "git" | "others";
}

/** One execution of a shell command or of an unknown tool. */
export interface CommandRun {
	/** The id of the turn with the result, or of the turn with the call if there is no result. */
	readonly id: string;
	/** The command line. */
	readonly command: string;
	/** The status, e.g. "exit 0" or "outcome unknown". */
	readonly outcome: string;
	/** The output. A stored record has only an excerpt, which is empty if the exit code proves success. */
	readonly output: string;
	/** The end time, in milliseconds since the epoch. */
	readonly at: number;
	/** The tool's name, if this is a call to an unknown tool. `command` is then that name and the JSON arguments. */
	readonly tool?: string;
	/** True if the command has a pipeline that hides the exit codes of its earlier steps. */
	readonly piped?: boolean;
	/** True if the agent program stored only the beginning of the output. */
	readonly partial?: boolean;
	/** True if a later command repeated some of its steps, so that `outcome` may be stale. */
	readonly ranAgain?: boolean;
	/** The number of earlier, nearly identical runs that this one stands for. */
	readonly similarCount?: number;
}

/** The state in which the last turn left the conversation. */
export interface LastTurnEnding {
	/**
	 * - `answered`: the agent finished its reply.
	 * - `working`: the agent was between tool calls.
	 * - `waiting`: a tool is waiting for the user's input.
	 * - `unanswered`: the last prompt got no reply.
	 * - `silent`: the reply was empty.
	 * - The other values are those of `ReplyTurn.ending`.
	 */
	readonly kind:
		| "answered"
		| "working"
		| "waiting"
		| "unanswered"
		| "silent"
		| "failed"
		| "aborted"
		| "cutOff"
		| "deferred";
	/** The id of the turn that determined `kind`. */
	readonly id: string;
	/** The provider's error for `failed`, or the tool's arguments and result for `waiting`. */
	readonly text?: string;
	/** True if the agent has produced no text and run no tool since the last prompt. */
	readonly untouched: boolean;
}

/** A skill that was invoked, or whose `SKILL.md` was read. */
export interface Skill {
	/** The skill's name. */
	readonly name: string;
	/** The path of the skill's file. */
	readonly path: string;
}

/** A text and the id of the turn that it came from. */
export interface TurnText {
	/** The turn id, which the tool's `read` action accepts. */
	readonly id: string;
	/** The text, possibly truncated. */
	readonly text: string;
}

/** A reply or an error that describes the outcome of a user request. */
export interface RequestOutcome extends TurnText {
	/** The message number of the request. */
	readonly place: number;
	/** The number of the message that started the run, if `place` is a later message that arrived during it. */
	readonly firstPlace?: number;
	/** The number of tool calls made for the request. */
	readonly calls: number;
	/**
	 * - `closing`: the final reply.
	 * - `midway`: a remark between tool calls.
	 * - `failed`: the provider's error.
	 * - `unprompted`: the final reply of a later run, which an extension or the agent program started.
	 */
	readonly kind: "closing" | "midway" | "failed" | "unprompted";
}

/** An entry of Decisions, Findings or Plan. It is a claim, never a rule or a permission. */
export interface NumberedNote {
	/** `D`, `F` or `P`, and a number that is never reused in the chain. */
	readonly id: string;
	readonly text: string;
	/** The hop number of the session in which the entry last changed. */
	readonly hop: number;
	/** The time of that change, in milliseconds since the epoch. */
	readonly at: number;
	/** Set if the user made that change. */
	readonly byUser?: true;
	/** Set if the dossier of this record had no room for the entry. */
	readonly omitted?: true;
}

type NoteList = "decisions" | "findings" | "plan";

/** The numbered notes in a record. */
export interface StoredNumberedNotes {
	/** The entries that hold, in the order of their last change. */
	readonly entries: readonly NumberedNote[];
	/** The highest number that each list has assigned. */
	readonly lastNumbers: Readonly<Record<NoteList, number>>;
}

/**
 * A change to a numbered note, which is identified by its text. A new entry has no `before`, and a retired one no
 * `text`.
 */
export interface NoteChange {
	readonly list: NoteList;
	readonly before?: string;
	readonly text?: string;
}

/** The notes in a record: either a writer's `sections` or a compaction's `summary`. */
export interface RecordedNotes {
	/** The text of each section, by title. */
	readonly sections?: Readonly<Record<string, string>>;
	/** The summary of a compaction that produced no dossier. */
	readonly summary?: string;
	/** The time of writing, in milliseconds since the epoch. */
	readonly at: number;
	/** The number of agent replies since the notes were written. */
	readonly turnsSince: number;
}

/** The record that is passed to the next session, or across `/compact handoff:`. Secrets are masked. */
export interface StoredRecord {
	/** The format version. `getEntryRecord` rejects any other value. */
	readonly version: 1;
	/** The files of the earlier sessions, oldest first. */
	readonly chain: readonly string[];
	/**
	 * The files in `chain` from outside the user's session directories. Their messages are not attributed to the user.
	 */
	readonly othersFiles?: readonly string[];
	/**
	 * The start of the first session, with the repository's state if it is known. `at` is the time of its first entry,
	 * and identifies the chain. `earliest` is set if a later entry has an earlier time, because the clock was set back.
	 */
	readonly start: { readonly at: number; readonly earliest?: number } & Partial<GitBaseline>;
	/** The total number of user messages in the chain. `words` may contain fewer. */
	readonly places: number;
	/** The retained user messages, oldest first. */
	readonly words: readonly RecordedMessage[];
	/** Prompts sent by extensions. */
	readonly relayed?: readonly TurnText[];
	/** The user's deletions from dossiers. */
	readonly struck?: readonly StoredDeletion[];
	/** The pinned rules. */
	readonly rules: readonly Rule[];
	/** The permissions that the dossier showed. They grant nothing, and only tell the user which ones lapse later. */
	readonly permissions?: readonly Permission[];
	/** The `text` of each unpinned rule, with the message number (`place`) of the newest user message at that time. */
	readonly unpinned: readonly { readonly text: string; readonly place: number }[];
	/** Files read or changed, least recently used first. */
	readonly files: readonly FileUse[];
	/** Commands and calls to unknown tools, oldest first. */
	readonly commands: readonly CommandRun[];
	/** Skills that were used, least recently used first. */
	readonly skills: readonly Skill[];
	/** Commands that started a background job. */
	readonly jobs: readonly TurnText[];
	/**
	 * The agent's last reply, unless a user message followed it. `unprompted` is set if the user did not start its run.
	 */
	readonly lastReply?: TurnText & { readonly unprompted?: true };
	/** A question that the agent asked before `lastReply`, and that no user message has followed. */
	readonly openQuestion?: TurnText;
	/** The outcomes of the user's requests, oldest first. */
	readonly outcomes?: readonly RequestOutcome[];
	/** The most recent plain notes in the chain. Before release 0.3.0, they included Decisions and Findings. */
	readonly notes?: RecordedNotes;
	readonly numbered?: StoredNumberedNotes;
	/** The value of `places` when a writer last wrote notes. No writer has seen the later messages. */
	readonly notedPlaces?: number;
	/** The roles that the dossier's template declared, by the note's title. */
	readonly roles?: Readonly<Record<string, "rules" | "permissions" | NoteList>>;
	/** Set if the work ended in a mode that forbids edits. `place` is the number of the last message in that mode. */
	readonly planMode?: { readonly place: number };
	/** The agent's newest plan that the user approved. `place` is the number of the last message before the approval. */
	readonly approvedPlan?: TurnText & { readonly place: number };
	/** How the last turn ended. */
	readonly ending?: LastTurnEnding;
	/** The document of a handoff that was taken without a record. None of it is attributed to the user. */
	readonly taken?: TurnText;
	/** Fingerprints of the secrets detected so far. They must not be sent to another machine. */
	readonly secrets?: readonly string[];
}
