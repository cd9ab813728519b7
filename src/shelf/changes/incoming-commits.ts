// Fetches a teammate's commits from their bundle, and decides whether they may be checked out. No ref of the user's
// changes here, except for remote-tracking branches.

import type { CheckoutPaths } from "../../git/checkout.ts";
import { didSucceed, NO_SSH_PROMPT_ENV, queryGit, runGit, splitOutputLines } from "../../git/exec.ts";
import { readOperation } from "../../git/repository.ts";
import { listStatusPaths, readGitStatus } from "../../git/status.ts";
import { formatFileList } from "../format.ts";
import { sanitizeStoredPath } from "../handoff.ts";
import { listFilesInRange, listObjectsInRange, sumObjectSizes } from "./bundle.ts";
import { type CheckoutUpdate, CodeRejectedError, DISABLE_HOOKS_ARGS } from "./transaction.ts";
import { MAX_UNPACKED_BYTES } from "./working-tree.ts";

type Branch = NonNullable<CheckoutUpdate["branch"]>;

/** A teammate's commits, saved as a bundle in the local store. */
export interface IncomingCommits {
	readonly bundlePath: string;
	/** The paths that the commits change, according to the handoff's metadata. */
	readonly files: readonly string[];
	/** The branch for the newest commit. */
	readonly branch: Branch;
}

/** Overrides every setting with which a fetch would change a ref that its arguments do not name. */
const FETCH_ARGS = [
	...DISABLE_HOOKS_ARGS,
	"fetch",
	"--quiet",
	"--refmap=",
	"--no-tags",
	"--no-prune",
	"--no-prune-tags",
	"--no-write-fetch-head",
	"--no-recurse-submodules",
	"--no-auto-gc",
];
const FETCH_TIMEOUT_MS = 120_000;
/** The options of successive fetches in a shallow clone. Most bases are recent, so the whole history comes last. */
const DEEPENING_OPTIONS = [["--deepen=100"], ["--unshallow"]];

/** Returns whether `commit` is HEAD or one of its ancestors. False if the repository lacks the commit. */
export function isAncestorOfHead(root: string, commit: string): Promise<boolean> {
	return didSucceed(runGit(root, ["merge-base", "--is-ancestor", commit, "HEAD"]));
}

/** Returns whether the repository has the pushed commits that the bundle is based on. */
export function hasBundlePrerequisites(root: string, { bundlePath }: IncomingCommits): Promise<boolean> {
	return didSucceed(runGit(root, ["bundle", "verify", "--quiet", bundlePath]));
}

export async function isShallowRepository(root: string): Promise<boolean> {
	return (await queryGit(root, "rev-parse", "--is-shallow-repository")) === "true";
}

/**
 * Chooses the branch `handoff-ID`, with a numeric suffix if needed. Reuses a branch that an earlier take left at
 * `commit`, unless a worktree has it checked out.
 */
export async function chooseBranch(root: string, id: string, commit: string): Promise<Branch> {
	for (let suffix = 1; ; suffix++) {
		const name = `handoff-${id}${suffix > 1 ? `-${suffix}` : ""}`;
		const tip = await queryGit(root, "for-each-ref", "--format=%(objectname)%(worktreepath)", `refs/heads/${name}`);
		if (!tip || tip === commit) return { name, commit, isNew: !tip };
	}
}

/** Yields the arguments of fetches that may bring a missing pushed commit, in ascending order of cost. */
async function* generatePrerequisiteFetches(root: string): AsyncGenerator<string[]> {
	const remotes = await Promise.all(
		splitOutputLines(await runGit(root, ["remote"])).map(async (name) => {
			const refspecs = splitOutputLines((await queryGit(root, "config", "--get-all", `remote.${name}.fetch`)) ?? "");
			return { name, refspecs: refspecs.filter((refspec) => /^\^|:refs\/remotes\//.test(refspec)) };
		}),
	);
	const trackedRemotes = remotes.filter(({ refspecs }) => refspecs.length > 0);
	for (const options of [[], ...((await isShallowRepository(root)) ? DEEPENING_OPTIONS : [])])
		for (const { name, refspecs } of trackedRemotes) yield [...options, "--", name, ...refspecs];
	// A single-branch clone does not track the branch that the commits may be based on.
	for (const { name, refspecs } of trackedRemotes) {
		const allBranches = `+refs/heads/*:refs/remotes/${name}/*`;
		if (!refspecs.includes(allBranches)) yield ["--", name, allBranches];
	}
}

async function fetchPrerequisites(root: string, incoming: IncomingCommits, signal?: AbortSignal): Promise<void> {
	if (await hasBundlePrerequisites(root, incoming)) return;
	for await (const args of generatePrerequisiteFetches(root)) {
		const options = { signal, timeoutMs: FETCH_TIMEOUT_MS, env: NO_SSH_PROMPT_ENV };
		// A remote that fails is skipped, because another may have the commits.
		await didSucceed(runGit(root, [...FETCH_ARGS, ...args], options));
		signal?.throwIfAborted();
		if (await hasBundlePrerequisites(root, incoming)) return;
	}
	throw new CodeRejectedError("this repository lacks a commit that they build on, and could not fetch it");
}

/** Adds the commits to the object database. Rejects with a CodeRejectedError if the bundle cannot be used. */
export async function fetchCommits(root: string, incoming: IncomingCommits, signal?: AbortSignal): Promise<void> {
	const { bundlePath, branch } = incoming;
	if ((await queryGit(root, "bundle", "list-heads", bundlePath)) !== `${branch.commit} HEAD`)
		throw new CodeRejectedError("they are not the commits that the handoff names");
	await fetchPrerequisites(root, incoming, signal);
	await runGit(root, [...FETCH_ARGS, "--", bundlePath, "HEAD"], { signal });
}

/** Before the fetch, this is provisional: the sender's commits may contain the user's. */
export const UNPUSHED_WORK = "unpushed commits of your own";

/** Describes the user's own work that a branch switch would affect. Resolves to undefined if there is none. */
export async function describeLocalWork(
	{ root, gitDirectory }: CheckoutPaths,
	{ branch }: IncomingCommits,
): Promise<string | undefined> {
	const [status, unpushedCommit, operation] = await Promise.all([
		readGitStatus(root),
		runGit(root, ["rev-list", "--max-count=1", "--ignore-missing", "HEAD", "--not", "--remotes", branch.commit, "--"]),
		readOperation(root, gitDirectory),
	]);
	if (listStatusPaths(status).length > 0) return "changes of your own";
	if (operation) return `a ${operation} in progress`;
	return unpushedCommit ? UNPUSHED_WORK : undefined;
}

/**
 * Rejects with a CodeRejectedError if the checkout has local work, or if the fetched commits change undeclared files,
 * are too large, or contain a symbolic link or a submodule.
 */
export async function assertSwitchable(checkout: CheckoutPaths, incoming: IncomingCommits): Promise<void> {
	const { root } = checkout;
	const range = ["--ignore-missing", incoming.branch.commit, "--not", "--remotes", "HEAD"];
	const [localWork, files, objects, rawLog] = await Promise.all([
		describeLocalWork(checkout, incoming),
		listFilesInRange(root, range),
		listObjectsInRange(root, range),
		runGit(root, ["log", "--cc", "--raw", "--no-show-signature", "--no-color", "--format=", ...range, "--"]),
	]);
	if (localWork) throw new CodeRejectedError(`this checkout has ${localWork}`);
	const declaredFiles = new Set(incoming.files);
	const undeclaredFiles = files.filter((file) => !declaredFiles.has(sanitizeStoredPath(file)));
	if (undeclaredFiles.length > 0)
		throw new CodeRejectedError(`they also change ${formatFileList(undeclaredFiles)}, which the handoff did not name`);
	if (sumObjectSizes(objects) > MAX_UNPACKED_BYTES) throw new CodeRejectedError("their files are too large");
	if (/^:[:\d ]* 1[26]0000 [0-9a-f]{4}/m.test(rawLog))
		throw new CodeRejectedError("they have a symbolic link or a submodule");
}
