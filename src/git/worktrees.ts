// Lists the worktrees of a repository from its git directory, synchronously and without starting git.

import { existsSync, readFileSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { listDirectory } from "../utils/fs.ts";
import { isInsideDirectory, resolveRealPath } from "../utils/paths.ts";

/** Returns the path that git stored in `file`, resolved against its directory. Undefined if it is not a file. */
function readStoredPath(file: string): string | undefined {
	if (!existsSync(file) || !statSync(file).isFile()) return undefined;
	return resolve(dirname(file), readFileSync(file, "utf8").replace(/^gitdir: |\r?\n$/g, ""));
}

/** Returns the real paths of `root` and of the other worktrees of the repository whose working tree it is. */
export function listWorktreeRoots(root: string): string[] {
	const gitDirectory = readStoredPath(join(root, ".git")) ?? join(root, ".git");
	const commonDirectory = readStoredPath(join(gitDirectory, "commondir")) ?? gitDirectory;
	const linkedGitFiles = listDirectory(join(commonDirectory, "worktrees")).flatMap(
		(name) => readStoredPath(join(commonDirectory, "worktrees", name, "gitdir")) ?? [],
	);
	// The git directory of a bare repository or a submodule has another name, and is not inside a worktree.
	const gitPaths = [commonDirectory, ...linkedGitFiles].filter((path) => basename(path) === ".git");
	return [...new Set([root, ...gitPaths.map(dirname)].map(resolveRealPath))];
}

/** Returns the innermost worktree of the repository at `root` that contains `directory`, unless that is `root`. */
export function findOtherWorktree(root: string, directory: string): string | undefined {
	const realDirectory = resolveRealPath(directory);
	const [worktree] = listWorktreeRoots(root)
		.filter((worktreeRoot) => isInsideDirectory(worktreeRoot, realDirectory))
		.sort((a, b) => b.length - a.length);
	return worktree === resolveRealPath(root) ? undefined : worktree;
}
