// The interface that each supported agent program implements, and helpers for listing its session files.

import { join } from "node:path";
import { listDirectory } from "../utils/fs.ts";
import { isInsideDirectory, resolveRealPath } from "../utils/paths.ts";
import type { JsonObject, LineBlocks } from "./jsonl.ts";
import type { ToolResultTurn, Transcript } from "./types.ts";

/** Returns the content of `file` up to the byte `endOffset`. When sessions are being listed, it returns only a prefix. */
export type FileLoader = (file: string, endOffset?: number) => LineBlocks;

/** Lets the caller start work on a result while the rest is read. The transcript may lack that result in the end. */
export type ResultListener = (result: ToolResultTurn) => void;

/** Locates, parses and launches the sessions of one agent program. Its key in `AGENT_ADAPTERS` is its executable. */
export interface AgentAdapter {
	/** The display name. */
	readonly name: string;
	/** Returns the session directories as they are configured, so a path may be relative. */
	getSessionDirectories(): string[];
	/** Returns the files that may contain a session whose cwd is in one of `roots`, reading as little as possible. */
	listCandidateFiles(roots: readonly string[]): string[];
	/** Returns true if the JSONL `line` identifies its file as this program's. */
	matchesLine(line: JsonObject): boolean;
	/** Parses the active branch, including compacted turns. `cwd` is empty if the file does not specify it. */
	readTranscript(file: string, loadFile: FileLoader, onResult?: ResultListener): Transcript;
	/** Returns the session's current name from the whole file's `bytes`, if the agent names its sessions. */
	findSessionName?(bytes: Buffer): string | undefined;
	/** If the agent deletes the session `file` after some time, returns its existing files, in or below its directory. */
	listExpiringFiles?(file: string): string[];
	/** Returns the command-line arguments that start the agent with `prompt`, which instructs it to read `file`. */
	buildLaunchArguments(prompt: string, file: string, hasTerminal: boolean): string[];
}

/** Returns the paths of the `.jsonl` files directly in `directory`. */
export function listSessionFiles(directory: string): string[] {
	return listDirectory(directory).flatMap((name) => (name.endsWith(".jsonl") ? join(directory, name) : []));
}

/**
 * Returns the `.jsonl` files in the subdirectories of `parentDirectory` whose names start with one of `prefixes`. Pi and
 * Claude Code have one such subdirectory per working directory, named after its path. Case is ignored, because the name
 * keeps the spelling of the shell that started the agent, such as `c:` for `C:`.
 */
export function listSessionFilesByPrefix(parentDirectory: string, prefixes: readonly string[]): string[] {
	return listDirectory(parentDirectory)
		.filter((name) => prefixes.some((prefix) => name.toLowerCase().startsWith(prefix.toLowerCase())))
		.flatMap((name) => listSessionFiles(join(parentDirectory, name)));
}

/** Returns true if the real path of `path` is in or below one of `roots`. */
export function isInsideRoots(roots: readonly string[], path: string): boolean {
	const realPath = resolveRealPath(path);
	return roots.some((root) => isInsideDirectory(root, realPath));
}
