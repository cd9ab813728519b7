// Reads the state of the working tree, and defines the size and file-mode checks for sent and received code.

import { mkdtempDisposableSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { GitOptions } from "../../git/exec.ts";
import { type GitStatus, readGitStatus } from "../../git/status.ts";
import { MAX_HANDOFF_FILES, MAX_PATCH_BYTES } from "../handoff.ts";

export interface WorkingTreeState {
	readonly commit?: string;
	readonly branch?: string;
	/** The number of modified, staged and untracked files. Ignored files are excluded. */
	readonly fileCount: number;
	/** The paths of the first MAX_HANDOFF_FILES of these files. */
	readonly files: readonly string[];
	/** The paths of the first MAX_HANDOFF_FILES untracked files, and possibly a few more. */
	readonly untracked: readonly string[];
	/** The paths of modified submodules and of untracked repositories. */
	readonly nestedRepositories: readonly string[];
}

/** The environment variables that select git's object directories and index. */
export type GitEnv = NonNullable<GitOptions["env"]>;

/** Runs `callback` with a new temporary directory, and deletes the directory afterwards. */
export async function withTempDirectory<Result>(callback: (directory: string) => Promise<Result>): Promise<Result> {
	const directory = mkdtempDisposableSync(join(tmpdir(), "pi-handoff-"));
	try {
		return await callback(directory.path);
	} finally {
		directory.remove();
	}
}

/** Reads HEAD and the uncommitted changes. Returns an empty state if `root` is undefined (outside a repository). */
export async function readWorkingTreeState(root: string | undefined): Promise<WorkingTreeState> {
	if (!root) return { fileCount: 0, files: [], untracked: [], nestedRepositories: [] };
	return toWorkingTreeState(await readGitStatus(root));
}

export function toWorkingTreeState({ commit, branch, tracked, untracked }: GitStatus): WorkingTreeState {
	const untrackedRepositories = untracked.findDirectories();
	const firstPaths = untracked.toArray(untrackedRepositories.length + MAX_HANDOFF_FILES);
	const untrackedFiles = firstPaths.filter((path) => !path.endsWith("/"));
	// After `git rm --cached`, a file is both tracked and untracked.
	const files = new Set([...tracked.flatMap(({ path, isSubmodule }) => (isSubmodule ? [] : path)), ...untrackedFiles]);
	const laterFileCount = untracked.countPaths() - untrackedRepositories.length - untrackedFiles.length;
	return {
		commit,
		branch,
		fileCount: files.size + laterFileCount,
		files: [...files].slice(0, MAX_HANDOFF_FILES),
		untracked: untrackedFiles,
		nestedRepositories: [
			...tracked.flatMap(({ path, isSubmodule }) => (isSubmodule ? path : [])),
			...untrackedRepositories,
		],
	};
}

/** Code that is not sent. It is displayed as "NAME, since REASON". */
export interface WithheldItem {
	readonly name: string;
	readonly reason: string;
	/** Undefined for uncommitted changes. */
	readonly kind?: "commits";
}

export const TOO_LARGE_REASON = `the code would be larger than ${MAX_PATCH_BYTES / 1024 / 1024} MB`;
/** The limit on the total uncompressed size of the files in a patch or a bundle. */
export const MAX_UNPACKED_BYTES = 10 * MAX_PATCH_BYTES;

/** Selects files in ascending order of size, as long as their total is at most `maxBytes`. */
export function selectSmallestFiles(
	files: readonly string[],
	getSize: (file: string) => number,
	maxBytes: number,
): Set<string> {
	let remainingBytes = maxBytes;
	const filesBySize = files.map((file) => ({ file, size: getSize(file) })).sort((a, b) => a.size - b.size);
	const selectedFiles = new Set<string>();
	for (const { file, size } of filesBySize) {
		remainingBytes -= size;
		if (remainingBytes >= 0) selectedFiles.add(file);
	}
	return selectedFiles;
}

/** Completes a sentence whose subject is a file. */
export const LFS_REASON = "is stored in Git LFS, whose content only git push can transfer";

/** Returns whether `content` is the pointer that Git LFS stores in a file's place. */
export function isLfsPointer(content: string): boolean {
	return /^version https:\/\/git-lfs\.github\.com\/spec\/v1\n(?:ext-.*\n)*oid /.test(content);
}

/**
 * Matches a diff header with any mode other than a regular file's. Such a patch is refused, because a symbolic link
 * could redirect later edits outside the repository.
 */
export const SPECIAL_FILE_MODE_PATTERN = /^(?:new (?:file )?mode|index \S+) (?!100[67][0-7]{2}\r?$)/m;
