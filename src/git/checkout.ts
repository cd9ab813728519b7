// Asks git where a checkout keeps its files, and where its HEAD points.

import { cpSync, existsSync } from "node:fs";
import { resolve } from "node:path";
import { queryGit, runGit } from "./exec.ts";

/** The absolute paths of a checkout. */
export interface CheckoutPaths {
	readonly root: string;
	readonly gitDirectory: string;
	/** The directory that has the branches. It differs from `gitDirectory` in a linked worktree. */
	readonly commonDirectory: string;
	readonly indexPath: string;
}

export async function readCheckoutPaths(root: string): Promise<CheckoutPaths> {
	const output = await runGit(root, ["rev-parse", "--git-dir", "--git-common-dir", "--git-path", "index"]);
	const [gitDirectory = "", commonDirectory = "", indexPath = ""] = output
		.split("\n")
		.map((path) => resolve(root, path));
	return { root, gitDirectory, commonDirectory, indexPath };
}

/** The result has no `commit` before the first commit, and no `branch` if HEAD is detached. */
export async function readHead(root: string): Promise<{ commit?: string; branch?: string }> {
	const [commit, branch] = await Promise.all([
		queryGit(root, "rev-parse", "--verify", "--quiet", "HEAD"),
		queryGit(root, "branch", "--show-current"),
	]);
	return { commit, branch };
}

/**
 * Copies the index at `sourcePath`, if it exists. Preserves its mtime, which git uses to detect files edited within the
 * same timestamp ("racy git").
 */
export function copyIndex(sourcePath: string, targetPath: string): void {
	if (existsSync(sourcePath)) cpSync(sourcePath, targetPath, { preserveTimestamps: true });
}
