// Reads the repository state for the record: commits and changes since the work began, and any operation in progress.

import { existsSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { getErrorMessage } from "../utils/errors.ts";
import { tryLstat } from "../utils/fs.ts";
import {
	type CommitGroup,
	createGitRunner,
	findOtherCommits,
	GIT_OPTIONS,
	getExclusionArgs,
	MAX_COMMITS,
	readCommitOrigins,
	STASH_REF,
	type WorkStart,
} from "./commits.ts";
import { runGit, splitNulFields, splitOutputLines } from "./exec.ts";
import { type GitStatus, readGitStatus } from "./status.ts";

export interface GitChange {
	/** The absolute path. */
	readonly path: string;
	readonly committed: boolean;
	readonly untracked: boolean;
}

interface RepositoryState {
	readonly root: string;
	readonly branch: string;
	/** The abbreviated hash of HEAD. Empty before the first commit. */
	readonly head: string;
	/** The commits made since the work began, newest first. */
	readonly commits: readonly { readonly hash: string; readonly subject: string; readonly pushed: boolean }[];
	/** The committed and uncommitted changes since the work began, including those in submodules. */
	readonly changes: readonly GitChange[];
	/** The operation in progress, such as "rebase of main". Empty if there is none. */
	readonly operation: string;
	/** The absolute paths of unmerged files. */
	readonly conflicts: readonly string[];
	readonly otherCommits: readonly CommitGroup[];
	readonly diffstat: readonly LineCounts[];
	/** The result of `git status`, which a save reuses. */
	readonly status: GitStatus;
}

const MAX_SUBMODULES = 20;

/** The ref, or the path in the git directory, that marks each operation as in progress. The first existing one wins. */
const OPERATION_MARKERS = [
	["rebase-apply/applying", "git am"],
	["rebase-apply", "rebase"],
	["rebase-merge", "rebase"],
	["MERGE_HEAD", "merge"],
	["CHERRY_PICK_HEAD", "cherry-pick"],
	["REVERT_HEAD", "revert"],
	["sequencer", "cherry-pick or revert"],
	["BISECT_LOG", "bisect"],
] as const;

const STATE_REFS = ["CHERRY_PICK_HEAD", "REVERT_HEAD", STASH_REF];

/** Returns those of `STATE_REFS` that exist. Git must be asked, because with reftable storage they are not files. */
async function readStateRefs(cwd: string): Promise<Set<string>> {
	const output = await runGit(cwd, ["cat-file", "--batch-check"], { ...GIT_OPTIONS, input: STATE_REFS.join("\n") });
	return new Set(STATE_REFS.filter((_, index) => splitOutputLines(output)[index]?.includes(" commit ")));
}

function detectOperation(gitDirectory: string, stateRefs: ReadonlySet<string>): string {
	const [marker = "", name = ""] =
		OPERATION_MARKERS.find(([path]) => stateRefs.has(path) || existsSync(join(gitDirectory, path))) ?? [];
	if (name !== "rebase") return name;
	const headNamePath = join(gitDirectory, marker, "head-name");
	const branch = existsSync(headNamePath) && /^refs\/heads\/(.+)/.exec(readFileSync(headNamePath, "utf8"))?.[1];
	return branch ? `rebase of ${branch}` : name;
}

/** Resolves to the operation in progress in the checkout at `cwd`, such as "merge", or to "" if there is none. */
export async function readOperation(cwd: string, gitDirectory: string): Promise<string> {
	return detectOperation(gitDirectory, await readStateRefs(cwd));
}

/** The uncommitted changes to one tracked text file. */
interface LineCounts {
	/** The absolute path. */
	readonly path: string;
	readonly added: number;
	readonly removed: number;
}

/** Returns no counts if git fails or is slow, because the record is useful without them. */
async function readDiffstat(root: string): Promise<LineCounts[]> {
	const args = ["diff-index", "--numstat", "-z", "--no-renames", "--ignore-submodules", "HEAD", "--"];
	const output = await runGit(root, args, { ...GIT_OPTIONS, timeoutMs: 1000 }).catch(() => "");
	return Array.from(output.matchAll(/(?<=^|\0)(\d+)\t(\d+)\t([^\0]+)/g), ([, added, removed, path = ""]) => ({
		path: resolve(root, path),
		added: Number(added),
		removed: Number(removed),
	})).filter(({ added, removed }) => added + removed > 0);
}

const MAX_FILES_PER_UNTRACKED_DIRECTORY = 5000;

/**
 * Replaces the paths in each large directory without tracked files, such as build output, with that of the directory.
 * The record would otherwise call `lstat` for each of them, which takes several times as long as `git status`.
 */
async function collapseUntrackedDirectories(root: string, paths: readonly string[]): Promise<readonly string[]> {
	if (paths.length <= MAX_FILES_PER_UNTRACKED_DIRECTORY) return paths;
	const args = ["ls-files", "--others", "--directory", "--exclude-standard", "-z"];
	const topmostPaths = new Set(splitNulFields(await runGit(root, args, GIT_OPTIONS)));
	let lastDirectory: string | undefined;
	const findUntrackedDirectory = (path: string): string | undefined => {
		// The paths are sorted, so most are in the directory of the one before.
		if (lastDirectory && path.slice(0, lastDirectory.length) === lastDirectory) return lastDirectory;
		for (let end = path.indexOf("/") + 1; end > 0; end = path.indexOf("/", end) + 1) {
			if (!topmostPaths.has(path.slice(0, end))) continue;
			lastDirectory = path.slice(0, end);
			return lastDirectory;
		}
		return undefined;
	};
	return [...Map.groupBy(paths, findUntrackedDirectory)].flatMap(([directory, group]) =>
		directory && group.length > MAX_FILES_PER_UNTRACKED_DIRECTORY ? directory : group,
	);
}

/**
 * Replaces each modified submodule's entry with the changes inside it. The parent's status has only one entry per
 * submodule, and that directory's modification time does not show when its files changed.
 */
async function mergeSubmoduleChanges(
	repository: RepositoryState,
	submodulePaths: readonly string[],
	startedAt: number,
): Promise<RepositoryState> {
	const changes = new Map(repository.changes.map((change) => [change.path, change]));
	const otherCommits = [...repository.otherCommits];
	for (const submodulePath of submodulePaths
		.filter((path) => existsSync(join(path, ".git")))
		.slice(0, MAX_SUBMODULES)) {
		const submodule = await readRepository(submodulePath, { at: startedAt }).catch(() => undefined);
		if (!submodule?.changes.length) continue;
		changes.delete(submodulePath);
		for (const change of submodule.changes) changes.set(change.path, change);
		const [newestCommit] = submodule.commits;
		if (newestCommit)
			otherCommits.push({ ...newestCommit, location: `submodule ${submodulePath}`, count: submodule.commits.length });
	}
	return { ...repository, changes: [...changes.values()], otherCommits };
}

/** Reads the repository at `cwd`, relative to `start`. Rejects outside a repository. */
async function readRepository(cwd: string, start: WorkStart): Promise<RepositoryState> {
	const runCommand = createGitRunner(cwd);
	// `--ignore-missing` prevents an error before the first commit.
	const revisionArgs = [
		"--ignore-missing",
		"--first-parent",
		`--max-count=${MAX_COMMITS}`,
		"HEAD",
		...getExclusionArgs(start),
	];
	const formatArgs = [
		"--no-show-signature",
		"--no-renames",
		"--no-relative",
		"--name-only",
		"-z",
		"--format=%x01%H %s",
	];
	// Started first, because it takes longest.
	const statusPromise = readGitStatus(cwd, GIT_OPTIONS);
	const pathsPromise = runCommand("rev-parse", "--git-dir", "--git-common-dir", "--show-cdup").then((output) =>
		output.split("\n").map((path) => resolve(cwd, path)),
	);
	const refsPromise = readStateRefs(cwd);
	const [[gitDirectory = "", , root = cwd], stateRefs, status, log, otherCommits] = await Promise.all([
		pathsPromise,
		refsPromise,
		statusPromise,
		runCommand("log", ...revisionArgs, ...formatArgs, "--"),
		Promise.all([pathsPromise, refsPromise]).then(([[, commonDirectory = ""], refs]) =>
			findOtherCommits(cwd, commonDirectory, refs.has(STASH_REF), start),
		),
	]);
	const reachedCommits = log
		.split("\x01")
		.slice(1)
		.map((commit) => {
			const [header = "", ...paths] = commit.split(/\0\n?/).filter(Boolean);
			const hash = header.slice(0, header.indexOf(" "));
			return { hash, subject: header.slice(hash.length + 1), paths };
		});
	const [{ isPushed, isFetched }, diffstat, untrackedPaths] = await Promise.all([
		readCommitOrigins(
			cwd,
			reachedCommits.map(({ hash }) => hash),
			start,
		),
		status.tracked.length > 0 ? readDiffstat(root) : [],
		collapseUntrackedDirectories(root, status.untracked.toArray()),
	]);
	const commits = reachedCommits.filter(({ hash }) => !isFetched(hash));
	const entries = status.tracked.map((entry) => ({ ...entry, path: resolve(root, entry.path) }));
	const repository: RepositoryState = {
		root,
		branch: status.branch ?? "(detached)",
		head: status.commit?.slice(0, 7) ?? "",
		commits: commits.map(({ hash, subject }) => ({ hash: hash.slice(0, 7), subject, pushed: isPushed(hash) })),
		changes: [
			...commits.flatMap(({ paths }) =>
				paths.map((path) => ({ path: resolve(root, path), committed: true, untracked: false })),
			),
			...entries.map(({ path }) => ({ path, committed: false, untracked: false })),
			...untrackedPaths.map((path) => ({ path: resolve(root, path), committed: false, untracked: true })),
		],
		operation: detectOperation(gitDirectory, stateRefs),
		conflicts: entries.filter(({ isUnmerged }) => isUnmerged).map(({ path }) => path),
		otherCommits,
		diffstat,
		status,
	};
	const submodules = entries.filter(({ isSubmodule }) => isSubmodule).map(({ path }) => path);
	return mergeSubmoduleChanges(repository, submodules, start.earliest ?? start.at);
}

interface FileInfo {
	/** True for anything but a directory, including a symbolic link. */
	readonly isFile: boolean;
	/** The mtime: when the content last changed, in milliseconds since the epoch. */
	readonly modifiedAt: number;
	/** The ctime: when the content, name or mode last changed, in milliseconds since the epoch. */
	readonly changedAt: number;
}

/** The state of the file system and the repository, from which the record is built. */
export interface Workspace {
	readonly cwd: string;
	readonly repository?: RepositoryState;
	/** The error message if `cwd` is in a repository that could not be read. */
	readonly gitError?: string;
	/** Returns the cached `lstat` data of `path`, resolved against `cwd`, or undefined if it does not exist. */
	getFileInfo(path: string): FileInfo | undefined;
}

function readFileInfo(path: string): FileInfo | undefined {
	const stats = tryLstat(path, "");
	return stats && { isFile: !stats.isDirectory(), modifiedAt: stats.mtimeMs, changedAt: stats.ctimeMs };
}

/**
 * Reads the workspace at `cwd`. Never rejects, because a handoff must also work without git. Without `start`, it does
 * not read the repository.
 */
export async function readWorkspace(cwd: string, start: WorkStart | undefined): Promise<Workspace> {
	const fileInfoCache = new Map<string, FileInfo | undefined>();
	const getFileInfo = (path: string) => fileInfoCache.getOrInsertComputed(path, () => readFileInfo(resolve(cwd, path)));
	try {
		return { cwd, getFileInfo, repository: start && (await readRepository(cwd, start)) };
	} catch (error) {
		const message = getErrorMessage(error);
		return { cwd, getFileInfo, ...(!/not a git repository|ENOENT/.test(message) && { gitError: message }) };
	}
}
