// Decides from which directory a session is reported, and adjusts its paths if it ran in another one.

import { existsSync } from "node:fs";
import { basename, join, relative, resolve, sep } from "node:path";
import { findOtherWorktree } from "../git/worktrees.ts";
import type { ShelfContext } from "../shelf/context.ts";
import type { StoredRecord } from "../transcript/record-format.ts";
import type { ToolCall, Transcript, Turn } from "../transcript/types.ts";
import { expandHome, isInsideDirectory, resolveRealPath } from "../utils/paths.ts";

type Directories = Pick<ShelfContext, "cwd" | "root">;

/** A session, prepared for a dossier that is requested in the current working directory. */
export interface RelocatedSession {
	/** Its `cwd` is the directory whose files and git state the dossier reports. */
	readonly transcript: Transcript;
	/** The session's working directory, if it differs from the current one. */
	readonly originalCwd?: string;
	/** The root of the session's worktree, if that is another worktree of the current repository. */
	readonly worktree?: string;
}

/** Applies `mapPath` to the paths of all tool calls. A reply and its result still share one `ToolCall` object. */
function mapCallPaths(turns: readonly Turn[], mapPath: (path: string) => string): Turn[] {
	const mappedCalls = new Map<ToolCall, ToolCall>();
	const mapCall = (call: ToolCall): ToolCall => {
		const { action } = call;
		if (!("paths" in action)) return call;
		return mappedCalls.getOrInsertComputed(call, () => ({
			...call,
			action: { ...action, paths: action.paths.map(mapPath) },
		}));
	};
	return turns.map((turn) => {
		if (turn.type === "reply") return { ...turn, calls: turn.calls.map(mapCall) };
		if (turn.type !== "result") return turn;
		const nested = turn.nested.map((nestedResult) => ({ ...nestedResult, call: mapCall(nestedResult.call) }));
		return { ...turn, call: turn.call && mapCall(turn.call), nested };
	});
}

/**
 * Returns the path in this checkout for `relativePath` from another checkout. If its session began above the project,
 * the path includes the project's directory name, and the file is looked up by the segments after that name.
 */
function resolveInCheckout(relativePath: string, { cwd, root = cwd }: Directories): string {
	const segments = relativePath.split(sep);
	const pathFromRoot = join(root, ...segments.slice(segments.indexOf(basename(root)) + 1));
	return [join(cwd, relativePath), pathFromRoot].find(existsSync) ?? relativePath;
}

/**
 * The user's own session in another worktree is reported from there, and any other session from the current directory.
 * Its tool call paths then become absolute if it ran on this machine, and otherwise refer to this checkout.
 */
export function relocateSession(transcript: Transcript, isOwn: boolean, directories: Directories): RelocatedSession {
	const { cwd, root } = directories;
	const originalCwd = transcript.cwd;
	if (!originalCwd) return { transcript: { ...transcript, cwd } };
	if (resolveRealPath(originalCwd) === resolveRealPath(cwd)) return { transcript };
	const isOnThisMachine = isOwn && existsSync(originalCwd);
	const worktree = isOnThisMachine && root ? findOtherWorktree(root, originalCwd) : undefined;
	if (worktree) return { transcript, originalCwd, worktree };
	const mappedPaths = new Map<string, string>();
	const mapPath = (path: string): string => {
		const absolutePath = resolve(originalCwd, expandHome(path));
		if (isOnThisMachine || !isInsideDirectory(originalCwd, absolutePath)) return absolutePath;
		return resolveInCheckout(relative(originalCwd, absolutePath), directories);
	};
	const turns = mapCallPaths(transcript.turns, (path) => mappedPaths.getOrInsertComputed(path, mapPath));
	return { transcript: { ...transcript, cwd, turns }, originalCwd };
}

/** Makes the record's paths absolute if it describes another worktree, so that they stay valid in the current one. */
export function anchorRecordPaths(record: StoredRecord, { transcript, worktree }: RelocatedSession): StoredRecord {
	if (!worktree) return record;
	return { ...record, files: record.files.map((file) => ({ ...file, path: resolve(transcript.cwd, file.path) })) };
}
