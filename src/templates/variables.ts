// The variables and blocks that templates can use.

import type {
	CommandRun,
	LastTurnEnding,
	NumberedNote,
	RecordedMessage,
	RequestOutcome,
	Rule,
	Skill,
	TurnText,
} from "../transcript/record-format.ts";

/**
 * The variables of a template. Every property name, including nested ones, is public and listed in docs/templates.md,
 * so renaming one breaks users' templates.
 */
export interface TemplateData {
	/** The goal, or an empty string. */
	readonly focus: string;
	/** False if the dossier has the record alone. */
	readonly hasNotes: boolean;
	/** True if the agent was in the middle of its work. */
	readonly working: boolean;
	readonly cwd: string;
	/** The user's messages, oldest first. */
	readonly userWords: readonly RecordedMessage[];
	/** The number of messages that the user has sent, including those omitted from `userWords`. */
	readonly messageCount: number;
	/** The agent's plans that the messages of the active task answer. `place` is the number of the answer. */
	readonly proposals: readonly (TurnText & { readonly place: number })[];
	/** The agent's plan that the user approved. `place` is the number of the last message before the approval. */
	readonly approvedPlan: (TurnText & { readonly place: number }) | undefined;
	/** Set if the work ended in a mode that forbids edits. `place` is the number of the last message in that mode. */
	readonly planMode: { readonly place: number } | undefined;
	/** The entries of Decisions, Findings and Plan that the dossier has room for. */
	readonly numberedNotes: readonly NumberedNote[];
	/** The prompts that extensions sent. */
	readonly relayed: readonly TurnText[];
	/** The pinned rules. */
	readonly rules: readonly Rule[];
	/** The files that were read or changed. `state` is a label such as "Changed, not committed". */
	readonly contextFiles: readonly { readonly path: string; readonly changed: boolean; readonly state: string }[];
	/** The number of files omitted from `contextFiles`. */
	readonly filesCut: number;
	readonly git: GitData | undefined;
	/** The last run of each command. `stale` is true if files have changed since that run. */
	readonly commands: readonly (CommandRun & { readonly stale: boolean })[];
	/** The number of commands omitted from `commands`. */
	readonly commandsCut: number;
	readonly skills: readonly Skill[];
	/** The commands that left a background job running. */
	readonly jobs: readonly TurnText[];
	readonly lastReply: (TurnText & { readonly unprompted?: true }) | undefined;
	/** A question from before `lastReply` that the user has not answered. */
	readonly openQuestion: TurnText | undefined;
	readonly ending: LastTurnEnding | undefined;
	/** A handoff that was taken as a document, without a record. */
	readonly taken: TurnText | undefined;
	readonly outcomes: readonly RequestOutcome[];
	/** The newest steps, oldest first. */
	readonly recentWork: readonly (TurnText & { readonly kind: string; readonly label: string })[];
	/** The newest existing notes. Set only if the dossier has no new notes. */
	readonly earlierNotes: (TurnText & { readonly age: string }) | undefined;
	/** The files that `{{file}}` includes. `text` is undefined for a file that does not exist. */
	readonly projectFiles: readonly { readonly path: string; readonly text: string | undefined }[];
	/** The paths of the earlier session files, oldest first. */
	readonly sessions: readonly string[];
	/** The history id of the dossier that the old session began with, or an empty string. */
	readonly earlierDossier: string;
}

interface GitData {
	readonly branch: string;
	readonly head: string;
	/** The newest few commits made during the work. */
	readonly commits: readonly { readonly hash: string; readonly subject: string; readonly pushed: boolean }[];
	/** The number of commits made during the work, including those omitted from `commits`. */
	readonly commitCount: number;
	readonly unpushedCount: number;
	/** The git operation in progress, such as "merge", or an empty string. */
	readonly operation: string;
	/** The paths with conflicts, joined into one line, or an empty string. */
	readonly conflicts: string;
	/** The lines added and removed in uncommitted changes, in total and for the largest changes, or an empty string. */
	readonly diffstat: string;
	/** One line for each other branch, worktree, submodule or stash that has commits since the work began. */
	readonly elsewhere: readonly string[];
	/** The reason why git could not be queried, or an empty string. */
	readonly problem: string;
}

/** The blocks of the record that a template can insert with `{{> name}}`. */
export const BLOCK_NAMES = [
	"userWords",
	"outcomes",
	"recentWork",
	"earlierNotes",
	"files",
	"git",
	"commands",
	"skills",
	"runtime",
	"lastExchange",
	"sessions",
] as const;

export type BlockRenderers = Readonly<Record<(typeof BLOCK_NAMES)[number], (data: TemplateData) => string>>;
