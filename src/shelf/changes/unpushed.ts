// Finds the commits that a teammate cannot fetch from the project's remote.

import { GitError, runGit, splitOutputLines } from "../../git/exec.ts";
import { MAX_BUNDLE_COMMITS } from "../handoff.ts";
import type { GitEnv } from "./working-tree.ts";

/**
 * Resolves to the `git rev-list` options that select the remote-tracking branches whose commits a teammate can fetch,
 * strictest first. A remote other than `upstream`, or else `origin`, may be a private fork.
 */
export async function listRemoteFilters(root: string): Promise<string[]> {
	const listArgs = ["for-each-ref", "--count=1", "--sort=-refname", "--format=%(refname)"];
	const ref = await runGit(root, [...listArgs, "refs/remotes/upstream", "refs/remotes/origin"]);
	return [...(ref ? [`--remotes=${ref.split("/")[2]}`] : []), "--remotes"];
}

export type UnpushedRange =
	| { readonly kind: "empty" }
	| { readonly kind: "unsendable"; readonly reason: string }
	| {
			readonly kind: "unpushed";
			/** The tip, followed by each of `bases` with a `^`. */
			readonly revisions: readonly string[];
			/** The pushed commits that the range builds on. */
			readonly bases: readonly string[];
			/** The parents of each commit in the range. */
			readonly parentsById: ReadonlyMap<string, readonly string[]>;
	  };

/** Finds the commits up to `commit` that are on no branch of `remoteFilter`, a result of `listRemoteFilters`. */
export async function findUnpushedRange(
	root: string,
	commit: string,
	remoteFilter: string,
	env?: GitEnv,
): Promise<UnpushedRange> {
	const revListArgs = ["rev-list", "--boundary", "--parents", `--max-count=${MAX_BUNDLE_COMMITS + 1}`];
	const output = await runGit(root, [...revListArgs, commit, "--not", remoteFilter, "--"], { env }).catch((error) => {
		if (!(error instanceof GitError)) throw error;
	});
	if (output === undefined) return { kind: "unsendable", reason: "the repository no longer has their history" };
	const rows = splitOutputLines(output).map((line) => line.split(" "));
	const parentsById = new Map(rows.flatMap(([id = "", ...parents]) => (id.startsWith("-") ? [] : [[id, parents]])));
	if (parentsById.size === 0) return { kind: "empty" };
	if (parentsById.size > MAX_BUNDLE_COMMITS)
		return { kind: "unsendable", reason: `there are more than ${MAX_BUNDLE_COMMITS}` };
	if (parentsById.values().some((parents) => parents.length === 0))
		return { kind: "unsendable", reason: "they would be the project's whole history" };
	const bases = rows.flatMap(([id = ""]) => (id.startsWith("-") ? id.slice(1) : []));
	return { kind: "unpushed", revisions: [commit, ...bases.map((id) => `^${id}`)], bases, parentsById };
}
