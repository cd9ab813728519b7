// The state of a repository when the work began. Later changes are found by comparing with it, and not with a clock,
// which may be wrong or be corrected.

import { createHash } from "node:crypto";
import { resolve } from "node:path";
import { tryLstat } from "../utils/fs.ts";
import { runGit, splitOutputLines } from "./exec.ts";
import { listStatusPaths, readGitStatus } from "./status.ts";

/** Stored in sessions and records. A list is omitted if it could not be read in time, or is too long. */
export interface GitBaseline {
	/** The hash of HEAD. Empty in a repository without commits. */
	readonly commit: string;
	/** The tracked files that were already deleted, relative to the repository root. */
	readonly deleted?: readonly string[];
	/** The results of `fingerprintFile` for the other files with uncommitted changes. */
	readonly uncommitted?: readonly string[];
	/**
	 * The commits of all local branches, worktrees and stashes. Each commit that already existed is reachable from one.
	 */
	readonly tips?: readonly string[];
}

const MAX_FILES = 1000;
/** They must fit on a command line. */
const MAX_TIPS = 300;
/** Short, because the first prompt waits for the baseline. */
const LIST_OPTIONS = { timeoutMs: 500 };

/**
 * Returns a value that changes when the file is written or moved or its mode changes, or undefined if it is missing.
 */
export function fingerprintFile(absolutePath: string): string | undefined {
	const stats = tryLstat(absolutePath, "");
	const state = stats && [absolutePath, stats.size, stats.mtimeMs, stats.mode].join(" ");
	return state && createHash("sha256").update(state).digest("base64url").slice(0, 11);
}

async function readUncommittedFiles(cwd: string): Promise<Pick<GitBaseline, "deleted" | "uncommitted">> {
	const [status, rootPath] = await Promise.all([
		readGitStatus(cwd, LIST_OPTIONS),
		runGit(cwd, ["rev-parse", "--show-cdup"], LIST_OPTIONS),
	]);
	const root = resolve(cwd, rootPath.trim());
	const deleted = status.tracked.flatMap(({ path }) => (tryLstat(root, path) ? [] : path));
	const paths = listStatusPaths(status);
	// A submodule has one entry, which does not show which of its files have changed.
	const isComparable = paths.length <= MAX_FILES && !status.tracked.some(({ isSubmodule }) => isSubmodule);
	return {
		deleted: deleted.length <= MAX_FILES ? deleted : undefined,
		uncommitted: isComparable ? paths.flatMap((path) => fingerprintFile(resolve(root, path)) ?? []) : undefined,
	};
}

async function readTips(cwd: string): Promise<Pick<GitBaseline, "tips">> {
	const outputs = await Promise.all([
		runGit(cwd, ["rev-list", "--no-walk", "--exclude=refs/tags/*", "--exclude=refs/remotes/*", "--all"], LIST_OPTIONS),
		runGit(cwd, ["rev-list", "--walk-reflogs", "--ignore-missing", "refs/stash", "--"], LIST_OPTIONS),
	]);
	const tips = [...new Set(outputs.flatMap(splitOutputLines))];
	return tips.length <= MAX_TIPS ? { tips } : {};
}

/** Reads the baseline of the repository at `cwd`. Rejects outside a repository. */
export async function readGitBaseline(cwd: string): Promise<GitBaseline> {
	const [commit, files, tips] = await Promise.all([
		runGit(cwd, ["rev-list", "--max-count=1", "--ignore-missing", "HEAD", "--"], { timeoutMs: 10_000 }),
		readUncommittedFiles(cwd).catch(() => ({})),
		readTips(cwd).catch(() => ({})),
	]);
	return { commit: commit.trim(), ...files, ...tips };
}
