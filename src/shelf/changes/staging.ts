// Prepares incoming code in a temporary working tree and index. Every step that needs disk space or runs a filter
// happens here, so its failure leaves the user's checkout unchanged.

import { copyIndex } from "../../git/checkout.ts";
import { didSucceed, type GitOptions, NO_SSH_PROMPT_ENV, runGit, splitNulFields } from "../../git/exec.ts";
import { SUBMODULE_MODE } from "../../git/status.ts";
import { formatFileList } from "../format.ts";
import {
	APPLY_ARGS,
	describeGitRefusal,
	type Index,
	readIndexEntries,
	SPECIAL_FILE_REASON,
	toIndexKey,
} from "./incoming-patch.ts";
import { decodeLatin1AsUtf8 } from "./review.ts";
import {
	type CheckoutTransaction,
	type CheckoutUpdate,
	CodeRejectedError,
	DISABLE_HOOKS_ARGS,
	fingerprintPath,
	joinPathBytes,
	listParentDirectories,
	statPath,
} from "./transaction.ts";

/** Includes the time for a filter's downloads. */
const STAGING_TIMEOUT_MS = 600_000;

interface StagingRequest {
	/** The hash of HEAD. Undefined before the first commit. */
	readonly baseCommit?: string;
	/** The commit to switch to. Default: stay at `baseCommit`. */
	readonly commit?: string;
	readonly patch?: { readonly bytes: Buffer; readonly files: readonly string[] };
}

/** Returns `-c` arguments that run each filter in the user's working tree, where a relative command is found. */
async function readFilterArgs(root: string): Promise<string[]> {
	const settings = splitNulFields(await runGit(root, ["config", "--list", "-z"]));
	return settings.flatMap((setting) => {
		const [, key, command] = /^(filter\.[^\n]+\.(?:clean|smudge|process))\n(.*)/s.exec(setting) ?? [];
		return key ? ["-c", `${key}=${command && `cd "$PI_HANDOFF_CHECKOUT" && ${command}`}`] : [];
	});
}

/** Returns the paths whose entries differ between two indexes. */
export function listChangedPaths(before: Index, after: Index): string[] {
	return [...new Set([...before.keys(), ...after.keys()])].filter(
		(path) => before.get(path)?.id !== after.get(path)?.id || before.get(path)?.mode !== after.get(path)?.mode,
	);
}

/** Derives the renames that turn the working tree of the index `before` into that of `after`. */
function planFileChanges({ checkout, stagingRoot }: CheckoutTransaction, before: Index, after: Index): CheckoutUpdate {
	const getStats = (path: string) => statPath(joinPathBytes(checkout.root, path));
	const changedPaths = listChangedPaths(before, after);
	const addedFiles: [string, string][] = [];
	const directories = new Set<string>();
	for (const path of changedPaths) {
		const entry = after.get(path);
		const fingerprint = entry && fingerprintPath(joinPathBytes(stagingRoot, path));
		if (!entry || (entry.isSkipped && !fingerprint)) continue;
		if (!fingerprint) throw new Error(`git did not write ${decodeLatin1AsUtf8(path)}`);
		for (const directory of listParentDirectories(path).toReversed()) directories.add(directory);
		if (entry.mode === SUBMODULE_MODE) directories.add(path);
		else addedFiles.push([path, fingerprint]);
	}
	// A directory behind a symbolic link is not part of the working tree.
	const isDirectory = (path: string) =>
		[path, ...listParentDirectories(path)].every((each) => getStats(each)?.isDirectory());
	return {
		removedFiles: changedPaths.filter((path) => before.has(path) && getStats(path)?.isDirectory() === false),
		addedFiles,
		addedDirectories: [...directories].filter((path) => !isDirectory(path)),
	};
}

/** Throws if the patch changes a file in a way that the working tree must not or cannot show. */
function assertPatchFits(files: readonly string[], before: Index, after: Index): void {
	if (files.some((file) => after.get(toIndexKey(file))?.mode.startsWith("100") === false))
		throw new CodeRejectedError(SPECIAL_FILE_REASON);
	const skippedFiles = files.filter((file) => before.get(toIndexKey(file))?.isSkipped && !after.has(toIndexKey(file)));
	if (skippedFiles.length > 0)
		throw new CodeRejectedError(`it deletes ${formatFileList(skippedFiles)}, outside your sparse checkout`);
}

/**
 * Writes the files that `commit` and `patch` change to the transaction's staging directory, and resolves to the renames
 * that would apply them, with the index that they are based on. Rejects with a CodeRejectedError if the patch does
 * not apply.
 */
export async function stageCode(
	transaction: CheckoutTransaction,
	{ baseCommit, commit, patch }: StagingRequest,
	signal?: AbortSignal,
): Promise<{ fileChanges: CheckoutUpdate; baseIndex: Index }> {
	const { checkout, stagingRoot, stagedIndexPath } = transaction;
	const { root, gitDirectory, indexPath } = checkout;
	transaction.createStagingRoot();
	copyIndex(indexPath, stagedIndexPath);
	const [before, filterArgs] = await Promise.all([readIndexEntries(root, stagedIndexPath), readFilterArgs(root)]);
	const configArgs = [...DISABLE_HOOKS_ARGS, ...filterArgs, "-c", "core.splitIndex=false", "-c", "core.fsmonitor="];
	const runStagingGit = (index: string, args: readonly string[], input?: GitOptions["input"]) => {
		const locationEnv = { GIT_DIR: gitDirectory, GIT_WORK_TREE: stagingRoot, GIT_INDEX_FILE: index };
		const env = { ...NO_SSH_PROMPT_ENV, ...locationEnv, PI_HANDOFF_CHECKOUT: root };
		return runGit(stagingRoot, [...configArgs, ...args], { env, input, signal, timeoutMs: STAGING_TIMEOUT_MS });
	};
	if (commit) {
		const trees = baseCommit ? [baseCommit, commit] : [commit];
		await runStagingGit(stagedIndexPath, ["read-tree", "-m", "-u", "--no-recurse-submodules", ...trees]);
	}
	// The patch stays uncommitted, so it is applied to a second index, which only lists the result.
	const resultIndexPath = `${stagedIndexPath}.result`;
	copyIndex(stagedIndexPath, resultIndexPath);
	if (patch) {
		await runStagingGit(resultIndexPath, [...APPLY_ARGS, "--index"], patch.bytes).catch(async (error) => {
			// `--cached --check` writes nothing and runs no filter, so it fails only if the patch itself is at fault.
			const check = runStagingGit(stagedIndexPath, [...APPLY_ARGS, "--cached", "--check"], patch.bytes);
			if ((await didSucceed(check)) || signal?.aborted) throw error;
			throw new CodeRejectedError(describeGitRefusal(error), { cause: error });
		});
	}
	const after = await readIndexEntries(root, resultIndexPath);
	assertPatchFits(patch?.files ?? [], before, after);
	return { fileChanges: planFileChanges(transaction, before, after), baseIndex: before };
}
