// Collects the files, commands, skills and background jobs from tool calls. Calls to unknown tools can have any effect,
// so they are recorded like shell commands.

import { basename, dirname, relative, resolve, sep } from "node:path";
import type { CommandRun, FileUse, Skill, TurnText } from "../transcript/record-format.ts";
import {
	hasExecutedCalls,
	type ToolCall,
	type ToolOutcome,
	type ToolResultTurn,
	type Turn,
} from "../transcript/types.ts";
import { expandHome, isInsideDirectory } from "../utils/paths.ts";
import { analyzeShellCommand, startsBackgroundJob } from "./shell-analysis.ts";

const PATH_KEY_PATTERN = /path|file|dest|target|source|^(?:from|to|uri|out(?:put)?)$/i;
const PATH_PATTERN = /^[^\n\0:*?"<>|]{1,259}$|^[A-Za-z]:[\\/][^\n\0]{1,256}$/;
const FILE_NAME_PATTERN = /^[\w@~./-]+\.\w{1,8}$/;
/** Matches a file header of a unified diff or of OpenAI's patch format, and captures the path. */
const PATCH_HEADER_PATTERN = /^(?:\*\*\* (?:(?:Add|Update|Delete) File|Move to): |\+\+\+ b\/)(.{1,259})$/gm;

function formatCallAsCommand({ tool, args, hasUnknownArgs }: ToolCall, id: string): string {
	if (hasUnknownArgs) return `${tool} (arguments unknown; they are in the script of id ${id})`;
	return Object.keys(args).length > 0 ? `${tool} ${JSON.stringify(args)}` : tool;
}

/** Returns the strings in tool arguments that look like file paths. `classifyFiles` later checks that they exist. */
function findCandidatePaths(value: unknown, key = ""): string[] {
	if (Array.isArray(value)) return value.flatMap((item) => findCandidatePaths(item, key));
	if (typeof value === "object" && value)
		return Object.entries(value).flatMap(([name, item]) => findCandidatePaths(item, name));
	if (typeof value !== "string") return [];
	const path = value.replace(/^file:\/\//, "");
	if (PATH_PATTERN.test(path)) return PATH_KEY_PATTERN.test(key) || FILE_NAME_PATTERN.test(path) ? [path] : [];
	return Array.from(value.matchAll(PATCH_HEADER_PATTERN), (header) => (header[1] as string).trim());
}

/** Guesses from its name whether a tool is read-only. Reliable enough only for ranking. */
export function isLikelyReadOnlyTool(tool: string): boolean {
	const snakeCaseName = tool.replace(/([a-z])([A-Z])/g, "$1_$2");
	return /(?:^|[_.-])(?:get|list|ls|search|read|fetch|find|grep|glob|view|describe|snapshot|screenshot|todos?)(?:$|[_.-])/i.test(
		snakeCaseName,
	);
}

/** The effects of the tool calls in a sequence of turns. */
export interface ToolActivity {
	/** One entry per path, least recently used first. */
	readonly files: FileUse[];
	/** Every run of a shell command or an unknown tool, in order, with its complete output. */
	readonly commands: CommandRun[];
	readonly skills: Skill[];
	/** Commands that started a background job. */
	readonly jobs: TurnText[];
	/** The time of the last file edit by a tool, in milliseconds since the epoch, or 0. */
	readonly editedAt: number;
}

/** An executed tool call. `id` and `timestamp` are those of its result turn, or of its reply if it has no result. */
interface ExecutedCall {
	readonly id: string;
	readonly timestamp: number;
	readonly call: ToolCall;
	readonly outcome?: ToolOutcome & Pick<ToolResultTurn, "from">;
}

/** Returns `path` as the dossier shows it: with forward slashes, relative if inside `cwd` and otherwise absolute. */
export function toDisplayPath(path: string, cwd: string): string {
	const relativePath = path.startsWith(`${cwd}/`) ? path.slice(cwd.length + 1) : path;
	// Fast path: most paths are already normalized, and a long session has thousands.
	if (/^([\w-][\w.-]*\/)*[\w-][\w.-]*$/.test(relativePath)) return relativePath;
	const absolute = resolve(cwd, expandHome(path));
	return (isInsideDirectory(cwd, absolute) ? relative(cwd, absolute) : absolute).split(sep).join("/");
}

/** Returns the executed calls in order, including nested calls and the user's shell commands. */
function collectExecutedCalls(turns: readonly Turn[]): ExecutedCall[] {
	const executedCalls: ExecutedCall[] = [];
	const indexByCall = new Map<ToolCall | undefined, number>();
	let timestamp = 0;
	let hasSubagentCalls = false;
	for (const turn of turns) {
		const { id } = turn;
		// The times follow the order of the turns, even if the clock was set back.
		timestamp = turn.timestamp < timestamp ? timestamp + 1 : turn.timestamp;
		if (turn.type === "reply" && hasExecutedCalls(turn)) {
			for (const call of turn.calls) indexByCall.set(call, executedCalls.push({ id, timestamp, call }) - 1);
		} else if (turn.type === "result") {
			const index = indexByCall.get(turn.call);
			if (turn.call && index !== undefined) executedCalls[index] = { id, timestamp, call: turn.call, outcome: turn };
			for (const { call, outcome, timestamp: ownTimestamp } of turn.nested) {
				hasSubagentCalls ||= Boolean(ownTimestamp);
				const offset = ownTimestamp ? ownTimestamp - turn.timestamp : 0;
				executedCalls.push({ id, timestamp: timestamp + offset, call, outcome });
			}
		} else if (turn.type === "userCommand") {
			const { command, status, output } = turn;
			const outcome = { failed: status !== "exit 0", text: output, shell: { status, output } };
			executedCalls.push({ id, timestamp, call: { tool: "!", args: {}, action: { kind: "shell", command } }, outcome });
		}
	}
	// A subagent works beside the main agent, so only the times give the order of their calls.
	return hasSubagentCalls ? executedCalls.sort((a, b) => a.timestamp - b.timestamp) : executedCalls;
}

function createShellRun({ id, timestamp, outcome }: ExecutedCall, rawCommand: string, cwd: string): CommandRun {
	const redundantPrefix = `cd ${cwd} && `;
	const command = rawCommand.startsWith(redundantPrefix) ? rawCommand.slice(redundantPrefix.length) : rawCommand;
	return {
		id,
		command,
		at: timestamp,
		outcome: outcome?.shell?.status ?? "outcome unknown",
		output: outcome?.shell?.output ?? "",
		...(analyzeShellCommand(command).piped && { piped: true }),
		...(outcome?.partial && { partial: true }),
	};
}

function createToolRun({ id, timestamp, call, outcome }: ExecutedCall): CommandRun {
	const status = outcome?.failed ? "failed" : "returned";
	const run = {
		id,
		at: timestamp,
		tool: call.tool,
		command: formatCallAsCommand(call, id),
		output: outcome?.text ?? "",
	};
	return { ...run, outcome: outcome ? status : "outcome unknown", ...(outcome?.partial && { partial: true }) };
}

/** Deduplicates `items` by key, keeping the last occurrence of each at its position. */
export function keepLastByKey<Item>(items: readonly Item[], getKey: (item: Item) => string): Item[] {
	const itemsByKey = new Map<string, Item>();
	for (const item of items.toReversed()) itemsByKey.getOrInsert(getKey(item), item);
	return [...itemsByKey.values()].reverse();
}

/**
 * Merges `uses` into one per path, ordered by last use. A change takes precedence over a read, and then direct evidence
 * (no `source`) over indirect.
 */
export function mergeFileUses(uses: readonly FileUse[]): FileUse[] {
	const getPriority = ({ changed, source }: FileUse): number => 2 * Number(changed) + Number(!source);
	const usesByPath = new Map<string, FileUse>();
	for (const use of uses) {
		const previousUse = usesByPath.get(use.path) ?? use;
		usesByPath.delete(use.path);
		usesByPath.set(use.path, getPriority(previousUse) > getPriority(use) ? previousUse : use);
	}
	return [...usesByPath.values()];
}

/** Returns the activity in `turns`. Reading a `SKILL.md` counts as using a skill, not a file. */
export function collectToolActivity(turns: readonly Turn[], cwd: string): ToolActivity {
	const files: FileUse[] = [];
	const commands: CommandRun[] = [];
	const jobs: TurnText[] = [];
	const skills: Skill[] = [];
	for (const turn of turns)
		if (turn.type === "prompt" && turn.skill && turn.path) skills.push({ name: turn.skill.name, path: turn.path });
	let editedAt = 0;
	for (const executedCall of collectExecutedCalls(turns)) {
		const { action, args } = executedCall.call;
		if (action.kind === "shell") {
			const run = createShellRun(executedCall, action.command.trim(), cwd);
			commands.push(run);
			if (run.outcome === "still running" || startsBackgroundJob(run.command))
				jobs.push({ id: executedCall.id, text: action.command });
		} else if (action.kind === "other" || (action.kind === "ask" && executedCall.outcome?.from === "tool")) {
			commands.push(createToolRun(executedCall));
			const candidatePaths = executedCall.outcome?.failed ? [] : findCandidatePaths(args);
			for (const path of candidatePaths) files.push({ path: toDisplayPath(path, cwd), changed: false, source: "tool" });
		} else if ("paths" in action && !executedCall.outcome?.failed) {
			const changed = action.kind === "change";
			if (changed) editedAt = executedCall.timestamp;
			for (const path of action.paths.map((actionPath) => toDisplayPath(actionPath, cwd))) {
				if (!changed && basename(path) === "SKILL.md") skills.push({ name: basename(dirname(path)), path });
				else files.push({ path, changed });
			}
		}
	}
	return { files: mergeFileUses(files), commands, skills, jobs, editedAt };
}
