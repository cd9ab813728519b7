// Finds the commits that were made since the work began, and tells which of them are pushed or were only fetched.

import { existsSync } from "node:fs";
import { join } from "node:path";
import type { GitBaseline } from "./baseline.ts";
import { runGit, splitOutputLines } from "./exec.ts";

/** The state in which the work began. Without `tips`, commits are selected by their dates. */
export interface WorkStart extends Partial<GitBaseline> {
	/** In milliseconds since the epoch. `earliest` takes precedence. */
	readonly at: number;
	readonly earliest?: number;
}

/** The commits in one location that were made since the work began and are not reachable from HEAD. */
export interface CommitGroup {
	/** A description such as "branch fix in worktree /repo/fix". */
	readonly location: string;
	readonly count: number;
	/** The abbreviated hash of the newest commit. `subject` belongs to the same commit. */
	readonly hash: string;
	readonly subject: string;
}

export const GIT_OPTIONS = { timeoutMs: 10_000, env: { LC_ALL: "C" } };
export const MAX_COMMITS = 1000;
export const STASH_REF = "refs/stash";

export function createGitRunner(cwd: string): (...args: string[]) => Promise<string> {
	return (...args) => runGit(cwd, args, GIT_OPTIONS);
}

/** Returns the arguments of `git log` that exclude the commits that existed at `start`. */
export function getExclusionArgs({ at, earliest = at, commit, tips }: WorkStart): string[] {
	const existingCommits = [...(commit ? [commit] : []), ...(tips ?? [])].map((hash) => `^${hash}`);
	return tips ? existingCommits : [`--since=@${Math.floor(earliest / 1000)}`, ...existingCommits];
}

/** Matches the subject of a reflog entry that moved a ref to a commit without creating it. */
const REF_MOVE_PATTERN =
	/^(?:checkout|reset|clone|branch|fetch|initial pull|update by push)\b|^[^:]*: Fast-forward|^[^:]*\((?:start|finish|abort)\)|^$/;

/** Tells which of the commits that became reachable during the work are pushed, and which were only fetched. */
interface CommitOrigins {
	isPushed(hash: string): boolean;
	/** True for a commit that a pull or a checkout brought from a remote. It is not part of the work. */
	isFetched(hash: string): boolean;
}

export async function readCommitOrigins(
	cwd: string,
	hashes: readonly string[],
	start: WorkStart,
): Promise<CommitOrigins> {
	const revisionArgs = ["--ignore-missing", "--stdin", ...getExclusionArgs(start), "--not", "--remotes", "--"];
	const input = hashes.join("\n");
	const unpushedHashes = new Set(
		splitOutputLines(input && (await runGit(cwd, ["rev-list", ...revisionArgs], { ...GIT_OPTIONS, input }))),
	);
	const isPushed = (hash: string): boolean => !unpushedHashes.has(hash);
	if (!hashes.some(isPushed)) return { isPushed, isFetched: () => false };
	const reflog = await runGit(
		cwd,
		["log", "--no-show-signature", "--walk-reflogs", "--all", "--format=%H %gs", "--"],
		GIT_OPTIONS,
	);
	const createdHashes = new Set(
		splitOutputLines(reflog).flatMap((line) => {
			const hash = line.slice(0, line.indexOf(" "));
			return REF_MOVE_PATTERN.test(line.slice(hash.length + 1)) ? [] : hash;
		}),
	);
	return { isPushed, isFetched: (hash) => isPushed(hash) && !createdHashes.has(hash) };
}

/** Finds new commits on other branches, in other worktrees and in the stash, grouped by location. */
export async function findOtherCommits(
	cwd: string,
	commonDirectory: string,
	hasStash: boolean,
	start: WorkStart,
): Promise<CommitGroup[]> {
	const runCommand = createGitRunner(cwd);
	const worktreeList = existsSync(join(commonDirectory, "worktrees"))
		? await runCommand("worktree", "list", "--porcelain")
		: "";
	const worktrees = worktreeList.split("\n\n").map((lines) => ({
		path: /^worktree (.+)/.exec(lines)?.[1],
		branch: /^branch refs\/heads\/(.+)/m.exec(lines)?.[1],
		head: /^HEAD (\w+)/m.exec(lines)?.[1],
	}));
	const detachedHeads = worktrees.flatMap(({ branch, head }) => (!branch && head) || []);
	const logArgs = ["log", "--no-show-signature", "--ignore-missing", `--max-count=${MAX_COMMITS}`];
	const exclusionArgs = getExclusionArgs(start);
	const [commits, stashes] = await Promise.all([
		runCommand(
			...logArgs,
			"--source",
			"--format=%S %H %h %s",
			"--branches",
			...detachedHeads,
			...exclusionArgs,
			"--not",
			"HEAD",
			"--",
		),
		hasStash
			? runCommand(
					...logArgs,
					"--walk-reflogs",
					"--format=: %H %h %s",
					STASH_REF,
					...exclusionArgs.filter((arg) => !arg.startsWith("^")),
					"--",
				)
			: "",
	]);
	const describeLocation = (source: string): string => {
		if (source === ":") return "the stash";
		const worktree = worktrees.find(({ branch, head }) => (branch ?? head) === source);
		const branch = detachedHeads.includes(source) ? "a detached HEAD" : `branch ${source}`;
		return worktree ? `${branch} in worktree ${worktree.path}` : branch;
	};
	const groupsBySource = new Map<string, CommitGroup>();
	const rows = splitOutputLines(stashes + commits)
		.map((line) => line.split(" "))
		.filter(([, fullHash = ""]) => !start.tips?.includes(fullHash));
	const { isFetched } = await readCommitOrigins(
		cwd,
		rows.map(([, fullHash = ""]) => fullHash),
		start,
	);
	for (const [source = "", fullHash = "", hash = "", ...subject] of rows) {
		if (isFetched(fullHash)) continue;
		const group = groupsBySource.get(source) ?? {
			location: describeLocation(source),
			count: 0,
			hash,
			subject: subject.join(" "),
		};
		groupsBySource.set(source, { ...group, count: group.count + 1 });
	}
	return [...groupsBySource.values()];
}
